"""The Python interface: both clients, and the session in process."""

import asyncio
import inspect
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import httpx
import numpy as np
import pandas
import pytest

import cnpserve
from benchmarks.processes import free_port
from cnpserve import AsyncClient, Client, InvalidError, NotFoundError, Session, UnavailableError
from support import assert_same_answers, points_for


@pytest.fixture
def client(sqlite_service):
    with Client(sqlite_service.url, chunk_size=16) as client:
        yield client


@pytest.fixture(params=["local", "remote"])
def make(request, client):
    return Session if request.param == "local" else client.session


def test_arrays_columns_and_datetimes_are_all_taken(make):
    times = pandas.Series(pandas.date_range("2024-03-01", periods=40, freq="h", tz="Europe/Oslo"))
    session, plain = make("curve", window=timedelta(days=9)), Session(window=9 * 86400)
    y, seconds = (
        np.sin(np.arange(40, dtype=np.float32)),
        times[0].timestamp() + 3600 * np.arange(40),
    )
    plain.observe(seconds.tolist(), y.tolist())
    session.observe(times[:20], pandas.Series(y[:20]))
    session.observe(times[20:39].dt.tz_convert(None).to_numpy(), y[20:39])
    assert session.observe(times[39].to_pydatetime(), y[39]).count == 40
    frame = session.predict([datetime(2024, 3, 1, 9, 30, tzinfo=UTC)], interval=0.5).to_frame()
    assert list(frame) == ["x", "mean", "variance", "lower", "upper"]
    assert frame["x"][0].minute == 30
    assert frame["mean"][0] == pytest.approx(plain.predict(seconds[10] + 1800).mean[0], abs=1e-5)
    assert session.info().window == 9 * 86400 and session.clear().count == 0


def test_a_missing_value_anywhere_adds_nothing(make):
    session = make("curve")
    with pytest.raises(InvalidError, match=r"y\[39\] is NaN"):
        session.observe(range(40), [*range(39), np.nan])
    assert session.info().count == 0


def test_wide_results_get_a_column_for_each_part(make):
    session, (x, y) = make("field"), points_for("field", 20)
    session.observe(pandas.DataFrame(x), y)
    assert list(session.predict(x).to_frame()) == ["x0", "x1", "mean", "variance"]
    assert session.sample(x, 2).to_frame().shape == (20, 4)
    assert session.suggest(3).to_frame().shape == (3, 2)


@pytest.mark.parametrize(
    "start", ["2024-03-10 16:00", "20240310 1600", "2024-03-10 17:00:00+01:00"]
)
def test_spaces_and_plus_signs_in_a_query_stay_what_they_are(make, start):
    session = make()
    session.observe([f"2024-03-10T{hour}:00Z" for hour in range(10, 20)], np.arange(10))
    assert session.context(start, None).count.sum() == 4


def test_chunks_make_no_difference(client):
    (x, y), local, remote, told = points_for("curve", 50), Session(), client.session(), []
    local.observe(x, y)
    written = remote.observe(x, y, score=True, progress=told.append)
    assert told == [16, 16, 16, 2] and np.isnan(written.z).tolist() == [True] * 16 + [False] * 34
    assert_same_answers(local.predict(x), remote.predict(x))
    assert_same_answers(local.predict(x), client.predict(x, y, x))
    assert_same_answers(local.predict([0, 5, 10]), remote.predict_grid((0, 10, 3)))


def test_a_write_whose_reply_is_lost_is_applied_once(sqlite_service):
    class Lossy(httpx.HTTPTransport):
        sent = 0

        def handle_request(self, request):
            (reply := super().handle_request(request)).read()
            self.sent += 1
            if self.sent % 2:
                raise httpx.ReadError("lost")
            return reply

    session = Client(sqlite_service.url, transport=Lossy()).session()
    assert session.observe([1, 2], [3, 4]).count == 2
    assert session.retract([1], [3]).count == session.info().count == 1


def test_a_call_that_failed_half_way_can_be_repeated_with_its_key(sqlite_service, client):
    class Failing(httpx.HTTPTransport):
        sent = 0

        def handle_request(self, request):
            (reply := super().handle_request(request)).read()
            self.sent += 1
            if self.sent > 2:
                raise httpx.ReadError("lost")
            return reply

    failing = Client(sqlite_service.url, retries=0, chunk_size=16, transport=Failing())
    session, (x, y) = failing.session(), points_for("curve", 50)
    with pytest.raises(UnavailableError, match="first 16 points") as raised:
        session.observe(x, y)
    session, key = client.open(session.id), raised.value.idempotency_key
    assert key in str(raised.value) and session.info().count == 32
    assert session.observe(x, y, idempotency_key=key).count == 50


def test_every_write_takes_a_key(client):
    (x, y), key = points_for("curve", 40), uuid.uuid4().hex
    for _ in range(2):
        session = client.session(idempotency_key=key)
        session.clear(idempotency_key="clear")
        session.observe(x, y, idempotency_key="observe")
        session.retract(x[:20], y[:20], idempotency_key="retract")
        tick = {"session": session.id, "context": {"x": [11, 12], "y": [1, 2]}}
        client.batch([tick], idempotency_key="batch")
        assert session.delete_context(11.5, None, idempotency_key="delete").deleted == 1
        assert session.info().count == 21
    with pytest.raises(InvalidError, match="printable ASCII"):
        session.observe(x, y, idempotency_key="clé")


def test_a_batch_in_parts_can_be_repeated_in_another_order(client, monkeypatch):
    monkeypatch.setattr("cnpserve.client.plans._OPERATIONS_AT_ONCE", 3)
    session, *_ = sessions = [client.session() for _ in range(8)]
    operations = [{"session": each.id, "context": {"x": 1, "y": 1}} for each in sessions]
    for sent in (operations, operations[::-1], operations[4:]):
        client.batch(sent, idempotency_key="distinct")
    for _ in range(2):
        client.batch([operations[0]] * 7, idempotency_key="alike")
    assert [each.info().count for each in sessions] == [8, 1, 1, 1, 1, 1, 1, 1]
    assert session.info().revision == 8


def behind(*replies):
    """A client that gets these replies in turn, and the list of requests that it has sent."""
    sent = []

    def handle(request):
        sent.append(request)
        if isinstance(reply := replies[min(len(sent), len(replies)) - 1], Exception):
            raise reply
        return reply

    return Client(transport=httpx.MockTransport(handle), retries=2), sent


def test_retry_after_is_obeyed_as_seconds_or_as_a_date(monkeypatch):
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    client, _ = behind(
        httpx.Response(429, headers={"Retry-After": "7"}),
        httpx.Response(503, headers={"Retry-After": formatdate(time.time() + 50, usegmt=True)}),
        httpx.Response(200, json={"models": []}),
    )
    assert client.models() == [] and slept[0] == 7 and 10 < slept[1] <= 50
    client, sent = behind(httpx.Response(429, headers={"Retry-After": "3600"}, text="Slow down"))
    with pytest.raises(UnavailableError, match="Slow down") as raised:
        client.models()
    assert (raised.value.status, raised.value.code, len(sent)) == (429, "rate_limited", 1)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (httpx.Response(200, html="<h1>Log in</h1>"), "not cnpserve's.*Log in"),
        (httpx.Response(200, json=[1]), "not cnpserve's"),
        (httpx.Response(302, headers={"Location": "/login"}), "a redirect to /login"),
        (httpx.Response(403, text="<p>No", headers={"Content-Type": "application/json"}), "403"),
        (httpx.Response(400, json={"code": 3, "message": "Bad route"}), "Bad route"),
        (httpx.Response(522, html="<h1>Timed out</h1>"), "522"),
    ],
)
def test_a_gateways_own_reply_is_an_error_of_ours(reply, words):
    client, _ = behind(reply)
    for call in (client.models, client.session, client.metrics):
        with pytest.raises(cnpserve.CnpError, match=words):
            call()
    assert not client.ready()


def test_samples_that_time_out_are_not_asked_for_again():
    client, sent = behind(httpx.ReadTimeout("slow"))
    with pytest.raises(UnavailableError, match="timeout"):
        cnpserve.RemoteSession(client, "a").sample([1], 500)
    assert len(sent) == 1


def test_an_unreachable_service_is_an_error_of_ours():
    client = Client(f"http://127.0.0.1:{free_port()}", retries=1)
    assert not client.alive()
    with pytest.raises(UnavailableError, match="Is it running"):
        client.models()


def test_the_async_client_covers_every_route(sqlite_service):
    (x, y), local = points_for("curve", 12), Session()
    local.observe(x[1:], y[1:])

    async def use():
        async with AsyncClient(sqlite_service.url) as client:
            assert (
                await client.alive() and await client.ready() and "cnp_" in await client.metrics()
            )
            assert await client.model("curve") in await client.models()
            session = await client.open((await client.session(id="async", ttl_seconds=60)).id)
            await asyncio.gather(*map(session.observe, x, y))
            assert (await session.retract(x[0], y[0])).count == 11
            assert_same_answers(await session.predict([3.5]), local.predict([3.5]))
            assert await session.status(20) == local.status(20)
            assert (await session.update(tags={"a": "b c"})).tags == {"a": "b c"}
            assert [each.id for each in await client.sessions(tags={"a": "b c"})] == ["async"]
            assert (await session.context(2, 8)).count.sum() == local.context(2, 8).count.sum()
            assert (await session.delete_context(50, 60)).deleted == 0
            assert (await session.predict_grid((1, 2, 2))).x == [1, 2]
            assert (await session.sample([1, 2], 3)).samples.shape == (3, 2)
            assert (await session.suggest(candidates=[4.5])).x == [4.5]
            assert_same_answers(await client.predict(x[1:], y[1:], [1]), local.predict([1]))
            found, absent = await client.batch(
                [{"session": id, "x": [1]} for id in ("async", "no")]
            )
            assert found.count == 11 and isinstance(absent, NotFoundError)
            assert await session.info() in await client.sessions()
            assert (await session.clear()).count == 0
            await session.delete()
            with pytest.raises(NotFoundError):
                await session.info()

    asyncio.run(use())


@pytest.mark.parametrize("name", ["Client", "RemoteSession"])
def test_the_two_clients_have_the_same_methods(name):
    def methods(kind):
        return {
            n: list(inspect.signature(m).parameters) for n, m in vars(kind).items() if n[0] != "_"
        }

    assert methods(getattr(cnpserve, name)) == methods(getattr(cnpserve, f"Async{name}"))


def test_a_remote_session_takes_all_that_a_local_one_does():
    def arguments(method):
        return set(inspect.signature(method).parameters)

    for name in {n for n in vars(Session) if n[0] != "_"} - {"save", "load", "representation"}:
        assert arguments(getattr(Session, name)) <= arguments(getattr(cnpserve.RemoteSession, name))
    assert arguments(Session) - {"models"} <= arguments(Client.session)


def test_importing_the_client_loads_no_runtime():
    program = "import sys, cnpserve; cnpserve.Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "httpx" in loaded and not {"onnxruntime", "torch", "fastapi", "pandas"} & set(loaded)


def test_a_file_that_is_no_session_is_refused(tmp_path):
    (tmp_path / "other").write_text("x,y\n1,2\n")
    with pytest.raises(InvalidError, match="not a file that"):
        Session.load(tmp_path / "other")
