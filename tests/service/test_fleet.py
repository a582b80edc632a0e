"""Status, the listing and metrics over HTTP."""

import time
import uuid

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from benchmarks.sensors import DAY, HOUR, hourly
from cnpserve import Client, Session
from cnpserve.api.app import create_app
from cnpserve.core.summary import Summary
from cnpserve.sessions import fleet, fleet_record
from cnpserve.settings import Settings
from service.faults import redis_cluster
from support import add, assert_problem, needs, new_session

STATES = ["learning", "ok", "shift", "silent", "spike", "stuck"]
AWKWARD = {"a-b": 'x"} 1\nup{job="', "a_b": "back\\slash", "id": "é + {{ 1 }}", "größe": "a:b"}


def readings(state):
    """Hourly readings that end now, in that state."""
    x, y = hourly(20 if state == "learning" else 300, np.random.default_rng(0))
    x += time.time() // 60 * 60 - x[-1] - (DAY if state == "silent" else 0)
    if state == "stuck":
        y[-20:] = y[-21]
    y[-20 if state == "shift" else -1 :] += 15 * (state in ("shift", "spike"))
    return {"x": x.tolist(), "y": y.tolist()}


def make_fleet(http, **tags):
    """A watched session for each state, named after it, and one that is not watched."""
    name = uuid.uuid4().hex[:8]
    operations = [
        {
            "session": f"{name}.{state}",
            "create": {"watch": state != "unwatched", "tags": {"fleet": name, **tags}},
            "context": readings(state),
            "status": True,
        }
        for state in [*STATES, "unwatched"]
    ]
    results = http.post("/v1/batch", json={"operations": operations}).json()["results"]
    assert [each["status"]["state"] for each in results] == [*STATES, "ok"]
    return name


def listed(http, name, **query):
    found, cursor = {}, ""
    while cursor is not None:
        asked = {"tag": f"fleet:{name}", "cursor": cursor} | query
        page = http.get("/v1/sessions", params=asked).raise_for_status().json()
        assert len(page["sessions"]) <= query.get("limit", 100)
        found |= {each["id"].partition(".")[2]: each for each in page["sessions"]}
        cursor = page["next_cursor"]
    return found


def samples(http, metric, **arguments):
    text = http.get("/v1/metrics", **arguments).raise_for_status().text
    return [s for f in text_string_to_metric_families(text) for s in f.samples if s.name == metric]


def test_the_gauges_give_each_value_and_its_band(http):
    name = make_fleet(http)

    def gauges(metric):
        own = (each for each in samples(http, metric) if each.labels.get("tag_fleet") == name)
        return {(each.labels["id"], each.labels.get("bound")): each.value for each in own}

    statuses = {each["id"]: each["status"] for each in listed(http, name, watch=True).values()}
    assert gauges("cnp_session_value") == {(id, None): s["last"]["y"] for id, s in statuses.items()}
    assert statuses.pop(f"{name}.learning")["expected"] is None
    assert gauges("cnp_session_expected") == {
        (id, bound): value for id, s in statuses.items() for bound, value in s["expected"].items()
    }


def test_sessions_are_listed_by_model_and_by_version(http):
    client, tags = Client(str(http.base_url)), {"fleet": uuid.uuid4().hex}
    newest, pinned, field = (client.session(m, tags=tags) for m in ("curve", "curve@1", "field"))
    for model, wanted in {
        "curve": [newest, pinned],
        "curve@1": [pinned],
        f"curve@{newest.info().model_version}": [newest],
        "field": [field],
        "cur": [],
    }.items():
        found = client.sessions(tags=tags, model=model)
        assert {each.id for each in found} == {each.id for each in wanted}


def test_a_copy_and_a_local_session_have_the_same_status(http):
    session, points = new_session(http), readings("shift")
    assert http.get(f"{session}/status").json()["state"] == "learning"
    add(http, session, **points)
    local = Session()
    local.observe(**points)
    copy = new_session(http, source=session.rpartition("/")[2])
    status = http.get(f"{session}/status").json()
    assert status == http.get(f"{copy}/status").json() == vars(local.status())
    assert (status["state"], status["since"]) == ("shift", points["x"][-20])
    late = http.get(f"{session}/status?now=2999-01-01T00:00+01:00").json()
    assert late["state"] == "silent" and late["last"]["x"].endswith("Z")


def test_bad_questions_are_refused(http):
    for path in (f"{new_session(http)}/status", "/v1/sessions", "/v1/metrics"):
        assert_problem(http.get(path, params={"now": "soon"}), 422, "invalid_value", "now")
    assert_problem(http.get("/v1/sessions?tag=north"), 422, "invalid_value", "NAME:VALUE")
    assert_problem(http.get("/v1/sessions?state=broken"), 422, "invalid_value", "state", "alarm")
    assert_problem(http.get(f"{new_session(http, model='field')}/status"), 422, "unsupported")
    assert_problem(http.get("/v1/sessions/nothing/status"), 404, "session_not_found")


def test_sessions_are_listed_by_tag_and_state_and_fall_silent_without_a_write(http):
    name = make_fleet(http, **AWKWARD)
    everything = listed(http, name, limit=2)
    assert list(everything) == [*STATES, "unwatched"] and "status" not in everything["unwatched"]
    for state in STATES:
        assert list(listed(http, name, state=state)) == [state]
    path = f"/v1/sessions/{name}.stuck"
    assert everything["stuck"] == http.get(path).json() | {
        "status": http.get(f"{path}/status").json()
    }
    assert list(listed(http, name, state="alarm", limit=3)) == ["shift", "silent", "spike", "stuck"]
    assert list(listed(http, name, watch=False)) == ["unwatched"]
    assert list(listed(http, name, state="silent", now=time.time() + 6 * HOUR)) == STATES
    tags = [f"fleet:{name}", *(f"{tag}:{value}" for tag, value in AWKWARD.items())]
    assert len(listed(http, name, tag=tags)) == 7 and not listed(http, name, tag=[*tags, "id:é"])


def test_a_reading_dated_next_year_hides_no_alarm_from_the_listing(http):
    name = make_fleet(http)
    for state in ("shift", "silent"):
        path = f"/v1/sessions/{name}.{state}"
        add(http, path, [time.time() + 365 * DAY], [20]).raise_for_status()
        assert listed(http, name, state=state)[state]["status"]["last"]["x"] < time.time()


def test_every_kind_of_change_reaches_the_listing(http):
    name = make_fleet(http)
    path, spike = f"/v1/sessions/{name}", readings("spike")
    spike["x"] = http.get(f"{path}.spike/context").json()["x"]
    http.put(f"{path}.copy", json={"source": f"{name}.stuck"})
    http.post(f"{path}.spike/retractions", json={key: each[-1:] for key, each in spike.items()})
    http.delete(f"{path}.stuck/context")
    http.delete(f"{path}.ok/context", params={"from": time.time() - DAY})
    http.patch(f"{path}.silent", json={"watch": False})
    http.patch(f"{path}.unwatched", json={"watch": True})
    http.delete(f"{path}.shift")
    found = {id: each["status"]["state"] for id, each in listed(http, name, watch=True).items()}
    assert found == {
        "copy": "stuck",
        "learning": "learning",
        "ok": "silent",
        "spike": "ok",
        "stuck": "learning",
        "unwatched": "ok",
    }


def test_accepting_a_shift_ends_its_alarm_in_the_listing_with_no_new_reading(http):
    name = make_fleet(http)
    path = f"/v1/sessions/{name}.shift"
    assert list(listed(http, name, state="shift")) == ["shift"]
    since = http.get(f"{path}/status").json()["since"]
    assert http.patch(path, json={"accepted_until": since}).json()["accepted_until"] == since
    assert not listed(http, name, state="shift")
    assert http.get(f"{path}/status").json()["state"] == "ok"
    assert http.patch(path, json={"accepted_until": "soon"}).status_code == 422
    http.patch(path, json={"accepted_until": None})
    assert list(listed(http, name, state="shift")) == ["shift"]


def test_listing_decodes_no_state_except_once_to_mend_a_record(store_url, monkeypatch):
    def service():
        return TestClient(create_app(Settings(store=store_url, access_log=False)))

    with service() as http:
        name = make_fleet(http)
    decoded, decode = [], Summary.from_bytes
    monkeypatch.setattr(Summary, "from_bytes", lambda data: decoded.append(1) or decode(data))
    with service() as http:
        alarms = list(listed(http, name, state="alarm"))
        assert len(alarms) == 4 and len(samples(http, "cnp_session_state")) == 6 and not decoded
        monkeypatch.setattr(fleet_record, "_RULE", "another")
        # Small parts and short pages, so that the cursor must cross every kind of boundary.
        for constant in ("_STATES_AT_ONCE", "_MOST_SCANNED"):
            monkeypatch.setattr(fleet, constant, 2)
        monkeypatch.setattr(fleet, "_ENTRIES_AT_ONCE", 5)
        assert list(listed(http, name, state="alarm", limit=1)) == alarms and decoded
        decoded.clear()
        assert list(listed(http, name, state="alarm")) == alarms and not decoded


def test_a_cluster_lists_the_alarms_of_all_its_nodes(tmp_path):
    needs("redis-server")
    with redis_cluster(tmp_path) as nodes:
        url = nodes[0].url.replace("redis://", "redis+cluster://")
        with TestClient(create_app(Settings(store=url, access_log=False))) as http:
            names = [make_fleet(http) for _ in range(3)]
            assert sum(bool(node.client.keys("*.*")) for node in nodes) > 1
            assert list(listed(http, names[1], state="alarm", limit=3)) == STATES[2:]
            assert sum(each.value for each in samples(http, "cnp_session_alarm")) == 12


def test_a_session_that_cannot_be_read_is_an_alarm(redis):
    with TestClient(create_app(Settings(store=redis.url, access_log=False))) as http:
        name = make_fleet(http)
        (key,) = redis.client.keys(f"*{name}.ok*")
        redis.client.hset(key, "config", b"{")
        (damaged,) = [
            s for s in samples(http, "cnp_session_state") if s.labels["id"].endswith("ok")
        ]
        assert damaged.labels["state"] == "unreadable"
        gauges = {s.labels["id"]: s.value for s in samples(http, "cnp_session_alarm")}
        assert gauges[f"{name}.ok"] == 1
        alarms = http.get("/v1/sessions?state=alarm").json()["sessions"]
        assert alarms[0]["problem"]["code"] == "state_corrupt" and len(alarms) == 5
