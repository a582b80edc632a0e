"""InfluxDB's line protocol, from InfluxDB's own client."""

import gzip
import time
import uuid
from datetime import UTC, datetime
from itertools import product

import httpx
import pytest
from influxdb_client import InfluxDBClient, Point, WriteOptions
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from benchmarks.processes import Redis, Service, wait_until
from cnpserve import Client
from cnpserve.api.line_protocol import Parser, session_id
from cnpserve.core.options import SessionOptions
from cnpserve.settings import Settings
from support import assert_problem, needs

T = 1_700_000_000


class Sender:
    """Writes under a measurement of its own, and reads what came of that."""

    def __init__(self, url, key="any", **options):
        self.name, self.client = f"m{uuid.uuid4().hex[:8]}", Client(url, api_key=key)
        self.influx = InfluxDBClient(url, key, org="any", **options)

    def write(self, record, precision="s"):
        if isinstance(record, str):
            record = record.replace("$M", self.name)
        self.influx.write_api(SYNCHRONOUS).write("any", record=record, write_precision=precision)

    def refusal(self, record, precision="s"):
        with pytest.raises(ApiException) as caught:
            self.write(record, precision)
        return caught.value.status, caught.value.message

    def sessions(self):
        return self.client.sessions(tags={"measurement": self.name})

    def points(self, field="v"):
        found = self.client.open(f"{self.name}.{field}").context()
        assert (found.count == 1).all()
        return {x - T: y for x, y in zip(found.x, found.y, strict=True)}


@pytest.fixture
def sender(http):
    return Sender(str(http.base_url))


def parsed(body, **limits):
    parser = Parser("s", 0, Settings(**limits))
    series = parser.read(body if isinstance(body, bytes) else body.encode())
    return {s.id: [r.y for r in s.readings.values()] for s in series}, parser.refusals


def test_each_number_is_a_watched_session_and_text_is_skipped(sender):
    point = Point(sender.name).tag("site", "north").tag("room", "03").time(T, "s")
    fields = {"float": -1.5e-7, "int": -3, "big": 2**64 - 1, "on": True, "off": False}
    for name, value in (fields | {"note": 'say "hi", x=1 \\\nother v=1 1\n'}).items():
        point.field(name, value)
    point._field_types["big"] = "u"
    sender.write(point)
    found = {each.id: each for each in sender.sessions()}
    assert len(found) == len(fields) and not sender.client.sessions(tags={"measurement": "other"})
    for name, value in fields.items():
        session = found[f"{sender.name}.room:03.site:north.{name}"]
        own = {"measurement": sender.name, "field": name}
        assert session.watch and session.tags == {"site": "north", "room": "03"} | own
        assert session.status.last == {"x": T, "y": float(value)}


def test_names_come_through_their_escapes(sender):
    tags = {"a b,c=d": "e f,g=h", "path": r"\\host\temp\,x", '"größe"': "#1 ☃", "field": "north"}
    sender.name += " x,y"
    sender.write(Point.from_dict({"measurement": sender.name, "tags": tags, "fields": {"a =,": 1}}))
    (session,) = sender.sessions()
    assert session.tags == tags | {"measurement": sender.name, "field": "a =,", "field_": "north"}


def test_a_moment_is_the_same_in_every_precision(sender):
    for value, precision in enumerate(["s", "ms", "us", "ns"]):
        moments = [T] if precision == "s" else [T, T + 0.125]
        for moment in moments:
            when = datetime.fromtimestamp(moment, UTC)
            sender.write(Point(sender.name).field("v", value).time(when, precision))
        assert sender.points() == {moment - T: value for moment in moments}


def test_a_line_with_no_time_is_read_now(sender):
    before = time.time()
    sender.write("$M v=1")
    assert before <= sender.sessions()[0].status.last["x"] <= time.time()


def test_a_resent_request_changes_nothing_even_where_its_points_have_merged(http):
    sender = Sender(str(http.base_url), enable_gzip=True)
    history = "\n".join(f"$M v={n % 7},w=1 {T + 60 * n}" for n in range(5000))
    for lines in (history, f"$M v=1 {T + 300_000}"):
        sender.write(lines)
    before = sender.sessions()
    for lines in (history, f"$M v=1 {T + 300_000}"):
        sender.write(lines)
    assert [each.count for each in before] == [5001, 5000]
    assert [(s.count, s.revision) for s in sender.sessions()] == [(5001, 2), (5000, 1)]
    status, message = sender.refusal(f"$M v=9 {T + 300_060}\n$M v=9 {T + 6000}")
    assert status == 409 and message.startswith("Line 2, ") and "merged" in message
    assert sender.sessions()[0].count == 5002


def test_the_last_value_for_a_time_holds_even_if_it_was_sent_before(sender):
    for lines, wanted in [("v=1", 1), ("v=2", 2), ("v=1", 1), (f"v=3 {T}\n$M v=4", 4)]:
        sender.write(f"$M {lines} {T}")
        assert sender.points() == {0: wanted}
    sender.client.open(f"{sender.name}.v").clear()
    sender.write(f"$M v=4 {T}")
    assert sender.points() == {0: 4}


def test_a_bad_line_is_named_and_costs_no_other(sender):
    lines = f'# v=1\n$M v=1,t="a\nb" {T}\r\n\n$M v=oops {T + 1}\n$M v=3 {T + 2}\nnonsense\n'
    status, message = sender.refusal(lines)
    assert status == 422 and message.startswith("Line 5: The field 'v' is 'oops'")
    assert "Also refused: line 7." in message
    assert sender.points() == {0: 1, 2: 3}


def test_a_wrong_clock_costs_only_its_own_reading_and_the_present_is_no_leap(sender):
    sender.write("\n".join(f"$M v=1 {T + n}" for n in range(100)))
    lines = [f"$M v=2 {T + 100 + n}" for n in range(20)]
    status, message = sender.refusal("\n".join([*lines[:7], "$M v=2 12", *lines[7:]]))
    assert status == 409 and message.startswith(f"Line 8, for the session {sender.name}.v: ")
    sender.write("$M v=3")
    assert sender.sessions()[0].count == 121


def test_a_session_that_exists_keeps_its_options(sender):
    session = sender.client.session(id=f"{sender.name}.v", timezone="Asia/Tokyo", y_min=0)
    status, message = sender.refusal(f"$M v=1 {T}\n$M v=-1 {T + 1}")
    assert status == 422 and "Line 2, " in message and "y_min" in message
    assert (session.info().count, session.info().watch) == (1, False)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("m", "must be `measurement"),
        ("m v=1,", "must be `measurement"),
        ('m v="a"b', "must be `measurement"),
        ("m,a=b c v=1", "must be `measurement"),
        (",a=b v=1", "name of a measurement"),
        ("m,a v=1", "NAME=VALUE"),
        ("m,a= v=1", "NAME=VALUE"),
        ("m,a=1,a=2 v=1", "twice"),
        ("m,a:b=1 v=1", "no colon"),
        (f"m,a={'x' * 129} v=1", "up to 128"),
        ("m" + "".join(f",t{n}=1" for n in range(15)) + " v=1", "the most is 14"),
        *((f"m w=1,v={v}", "must be a number") for v in ["", "NaN", "1_0", "-1u", "1.5i", '"a']),
        ("m v=1 1.5", "whole number"),
        ("m v=1 1 2", "whole number"),
        (f"m v=1 {T}000", "precision=s"),
        (b"m\xff v=1", "UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_wrong_with_a_line_is_said(line, words):
    line = line if isinstance(line, bytes) else line.encode()
    series, refusals = parsed(b"a v=1\n" + line + b"\nb v=2")
    assert (series, refusals.lines) == ({"a.v": [1], "b.v": [2]}, {2})
    assert words in refusals.first[2].detail


def test_the_text_in_a_bad_line_is_not_taken_for_lines():
    series, refusals = parsed('m note="\ninner v=1\n",\nm v=2')
    assert (series, refusals.lines) == ({"m.v": [2]}, {1, 2, 3})


def test_ids_never_change_and_never_collide():
    assert parsed("room,site=n,id=3 t=1 1\nroom,id=3,site=n t=2 2")[0] == {
        "room.id:3.site:n.t": [1, 2]
    }
    assert (
        session_id("disk", {"path": "/var"}, "used")
        == "disk.path:-var.used::164dc99f42b16fca4092b379"
    )
    names = ["a", "b", "a.b", "a:b", "a-b", "a b", "b.a", "_", "é", "a" * 128, "a" * 127 + "b"]
    tag_sets = [{}, *({name: value} for name, value in product(names, names))]
    ids = {session_id(*series) for series in product(names, tag_sets, names)}
    assert len(ids) == len(names) ** 2 * len(tag_sets)
    assert all(SessionOptions(source=id) for id in ids)


def test_a_web_page_cannot_write_unasked(sqlite_service):
    def post(**headers):
        return sqlite_service.http.post("/api/v2/write", content="#", headers=headers)

    assert_problem(post(Origin="https://example.com"), 415, "unsupported_media_type")
    assert post(Origin="https://example.com", Authorization="Token any").status_code == 204


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A service with keys and low limits, and its store."""
    needs("redis-server")
    folder = tmp_path_factory.mktemp("strict")
    limits = {"max_sessions": 2, "max_points": 20, "max_batch": 4, "max_body_bytes": 5000}
    with (
        Redis(folder / "redis") as redis,
        Service(folder, redis.url, api_keys="ann:a,bob:b,cy:c", **limits) as service,
    ):
        yield service, redis


def test_keys_and_quotas_hold(strict):
    url = strict[0].url
    assert Sender(url, "wrong").refusal("$M v=1")[0] == 401
    sender = Sender(url, "a")
    sender.write(f"$M v=1,w=1 {T}")
    status, message = sender.refusal(f"$M third=1 {T}\n$M v=2 {T + 1}")
    assert status == 409 and "Line 1, " in message and "CNP_MAX_SESSIONS" in message
    assert sender.points() == {0: 1, 1: 2} and len(sender.sessions()) == 2
    assert not Client(url, api_key="b").sessions()


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("m v=1\n" * 21, "MAX_POINTS"),
        ("m v=1,w=1\n" * 11, "MAX_POINTS"),
        ("m a=1,b=1,c=1,d=1,e=1", "MAX_BATCH"),
        ("m v=1\n#" + " " * 5000, "MAX_BODY_BYTES"),
    ],
    ids=["lines", "fields", "series", "inflated bytes"],
)
def test_a_request_past_a_limit_writes_nothing_so_that_it_can_be_split(strict, body, limit):
    headers = {"Authorization": "Token b", "Content-Encoding": "gzip"}
    url, content = f"{strict[0].url}/api/v2/write", gzip.compress(body.encode())
    assert_problem(httpx.post(url, content=content, headers=headers), 413, "too_large", limit)
    assert not Client(strict[0].url, api_key="b").sessions()


def test_the_client_retries_until_the_store_takes_its_readings(strict):
    service, redis = strict
    sender, retried, failed = Sender(service.url, "c"), [], []
    options = WriteOptions(batch_size=3, retry_interval=50)
    callbacks = {
        "retry_callback": lambda *given: retried.append(given[-1]),
        "error_callback": lambda *given: failed.append(given[-1]),
    }
    lines = [f"{sender.name} v=1 {T}", "bad", f"{sender.name} v=2 {T + 1}"]
    redis.client.config_set("maxmemory", 1)
    with sender.influx.write_api(options, **callbacks) as api:
        api.write("any", record=lines, write_precision="s")
        wait_until(lambda: retried)
        redis.client.config_set("maxmemory", 0)
        wait_until(lambda: failed)
    assert "full" in retried[0].message and "Line 2" in failed[0].message
    assert sender.points() == {0: 1, 1: 2}
