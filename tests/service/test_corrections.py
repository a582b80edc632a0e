"""Points that are sent again: replaced, or else warned about."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cnpserve import AsyncClient, Client, ConflictError, InvalidError, Session
from support import add, assert_problem, codes, new_session

X = 1_700_000_000 + 3600.0 * np.arange(5000)
Y = (10 + np.sin(np.arange(5000) / 4)).round(3)
REPLACE = {"params": {"replace": True}}


@pytest.fixture(params=["local", "sqlite", "redis"])
def make(request):
    if request.param == "local":
        return Session
    return Client(request.getfixturevalue(f"{request.param}_service").url).session


def assert_same_points(found, wanted):
    assert found.info().count == wanted.info().count
    first, second = found.context(), wanted.context()
    np.testing.assert_array_equal(first.count, second.count)
    np.testing.assert_allclose(first.y, second.y, 1e-12)
    np.testing.assert_equal(first.drivers, second.drivers)


@pytest.mark.parametrize(
    "options", [{}, {"watch": True}, {"window": "30d"}, {"transform": "log"}, {"model": "curve@2"}]
)
def test_a_correction_leaves_no_trace_of_what_it_replaced(make, options):
    session, right = make(**options), Session(**options)
    right.observe(X, Y)
    session.observe(X[:-2], np.append(Y[:-24], Y[-24:-2] / 2))
    session.observe(X[-9:-2], np.full(7, 1e9))
    for _ in range(2):
        written = session.observe(X[-24:][::-1], Y[-24:][::-1], replace=True)
        assert (written.count, codes(written)) == (5000, set())
    assert_same_points(session, right)


def test_every_point_can_be_replaced_and_those_of_one_write_all_stay(make):
    session = make()
    assert session.observe([1, 2], [5, 6], replace=True).count == 2
    assert session.observe([1, 2, 2], [7, 8, 10], replace=True).count == 3
    assert session.context().y.tolist() == [7, 9]


def test_drivers_go_with_their_points(make):
    session, right = make(drivers=["heat"]), Session(drivers=["heat"])
    for each in (session, right):
        each.observe([1, 1, 4, 4], [1, 2, 3, 4], drivers={"heat": [5, None, 6, 8]})
    session.observe([2, 2, 3], [0, 0, 0], drivers={"heat": [9, 7, 9]})
    for each in (session, right):
        each.observe([2, 3], [1, 2], drivers={"heat": [3, None]}, replace=True)
    assert_same_points(session, right)


@pytest.mark.parametrize(
    ("given", "heat", "wind"),
    [
        (None, [5, 7, np.nan], [1, 2, np.nan]),
        ({"heat": 9}, [9, 9, 9], [1, 2, np.nan]),
        ({"wind": None}, [5, 7, np.nan], [np.nan] * 3),
    ],
)
def test_a_correction_keeps_the_drivers_that_it_does_not_name(make, given, heat, wind):
    session = make(drivers=["heat", "wind"])
    session.observe([1, 2, 2], [0, 0, 0], drivers={"heat": [5, 6, 8], "wind": [1, 2, None]})
    session.observe([2, 1.5, 1], [4, 5, 3], drivers=given, replace=True)
    held, order = session.context(), [0, 2, 1]
    np.testing.assert_equal(held.y[order], [3, 4, 5])
    np.testing.assert_equal(held.drivers["heat"][order], heat)
    np.testing.assert_equal(held.drivers["wind"][order], wind)


def test_a_key_tells_a_driver_that_is_cleared_from_one_that_is_kept(sqlite_service):
    session = Client(sqlite_service.url).session(drivers=["heat", "wind"])
    options = {"replace": True, "idempotency_key": "once"}
    session.observe([1], [2], drivers={"heat": 5}, **options)
    with pytest.raises(InvalidError, match="another request"):
        session.observe([1], [2], drivers={"heat": 5, "wind": None}, **options)


@pytest.mark.parametrize("x", [X[:100], 1000 * X[:100], np.arange(100.0)], ids=["s", "ms", "count"])
def test_an_acceptance_far_past_the_data_is_refused_in_any_units(make, x):
    session = make()
    session.observe(x, Y[:100])
    planned = float(2 * x[-1] - x[0])
    session.update(accepted_until=planned)
    with pytest.raises(InvalidError, match=r"accepted_until.*seconds or milliseconds"):
        session.update(accepted_until=float(x[-1] * 1000))
    assert session.info().accepted_until == planned
    session.clear()
    assert session.update(tags={"site": "north"}).accepted_until == planned


def test_no_session_is_made_with_an_acceptance_in_milliseconds(http):
    source, now = new_session(http).rsplit("/", 1)[-1], time.time()
    http.post(f"/v1/sessions/{source}/context", json={"x": X[:9].tolist(), "y": Y[:9].tolist()})
    for options in ({}, {"source": source}):
        path, wrong = f"/v1/sessions/{uuid.uuid4().hex}", options | {"accepted_until": now * 1000}
        batch = [{"session": path.rsplit("/", 1)[-1], "create": wrong}]
        for reply in (
            http.put(path, json=wrong),
            http.post("/v1/sessions", json=wrong),
            http.post("/v1/batch", json={"operations": batch}),
        ):
            assert "seconds or milliseconds" in reply.text
        assert http.put(path, json=options | {"accepted_until": now + 86400}).status_code == 201


def test_merged_points_are_not_replaced_and_nothing_else_is_then(make):
    session, untouched = make(), Session()
    for each in (session, untouched):
        each.observe(X, Y)
    for old in (X[0], X[700], X[700] + 1):
        with pytest.raises(ConflictError, match=r"x\[1\] = .*2023-") as refusal:
            session.observe([X[-1], old], [0, 0], replace=True)
        assert refusal.value.code == "points_merged"
    assert_same_points(session, untouched)
    assert session.observe([X[-3072], X[0] - 1e6], [0, 0], replace=True).count == 5001


@pytest.mark.parametrize(("model", "x"), [("field", [[0, 0]]), ("curve@1", [0])])
def test_other_models_refuse_to_replace(make, model, x):
    with pytest.raises(InvalidError, match="does not support `replace`"):
        make(model).observe(x, [1], replace=True)


def test_a_correction_is_scored_without_the_reading_that_it_replaces():
    session, without = Session(), Session()
    session.observe(X[:100], np.append(Y[:99], 11.5))
    without.observe(X[:99], Y[:99])
    found, wanted = (s.observe(X[99], Y[99], score=True, replace=True) for s in (session, without))
    assert found.z == wanted.z


@pytest.mark.parametrize("watch", [False, True])
def test_a_stream_that_repeats_an_x_with_another_y_is_told_of_replace(make, watch):
    session = make(watch=watch)
    session.observe(X[:50], Y[:50])
    assert not any(codes(session.observe(X[n], Y[n])) for n in (50, 51, 53, 52, 54, 55))
    assert not codes(session.observe(X[40], np.float32(Y[40])))
    for n in (56, 57, 58):
        session.observe(X[n], Y[n])
    (warning,) = session.observe(X[58:60], Y[58:60] * 2).warnings
    assert warning.code == "repeated_x" and "replace" in warning.message
    assert "1 of 2" in warning.message and f"{X[58]:.0f}" in warning.message
    assert codes(session.observe(X[3], 0)) == {"repeated_x"}


@pytest.mark.parametrize(
    "x", [np.random.default_rng(0).random(50), np.arange(20.0).repeat(3), np.arange(6.0)]
)
def test_repeated_measurements_draw_no_warning(x):
    session = Session()
    session.observe(x, np.sin(x))
    assert not codes(session.observe(x, np.sin(x) + 0.1))


def test_racing_corrections_leave_one_point_at_each_x_and_lose_no_other(http):
    session = new_session(http)
    add(http, session, list(range(30)), [0] * 30)

    def write(n):
        add(http, session, [30 + n], [0]).raise_for_status()
        add(http, session, [5, 100 + n // 8], [n, n], **REPLACE).raise_for_status()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(32)))
    assert http.get(f"{session}/context").json()["count"] == [1] * 66


def test_a_late_retry_does_not_undo_a_later_correction(http):
    session, key = new_session(http), {"headers": {"Idempotency-Key": "k"}}
    add(http, session, [1], [1])
    first = add(http, session, [1], [2], **REPLACE, **key).json()
    add(http, session, [1], [3], **REPLACE)
    assert add(http, session, [1], [2], **REPLACE, **key).json() == first
    assert http.get(f"{session}/context").json()["y"] == [3]
    assert_problem(add(http, session, [1], [2], **key), 422, "idempotency_key_reused")


def test_a_batch_replaces_and_the_stored_status_follows(sqlite_service):
    client, id = Client(sqlite_service.url), uuid.uuid4().hex
    session = client.session(id=id, watch=True, tags={"test": id})
    session.observe(X[:200], np.append(Y[:199], 90))
    assert client.sessions(tags={"test": id}, now=X[199])[0].status.state == "spike"
    correction = {"session": id, "context": {"x": X[199], "y": Y[199]}, "replace": True}
    written, refused = client.batch([correction, {"session": id, "status": True, "replace": True}])
    assert written.count == 200 and "go with context" in str(refused)
    assert client.sessions(tags={"test": id}, now=X[199])[0].status.state == "ok"


def test_a_client_sends_a_correction_whole(sqlite_service):
    async def corrected():
        async with AsyncClient(sqlite_service.url, chunk_size=2) as client:
            session = await client.session()
            await session.observe([1, 2], [0, 0])
            return await session.observe([1, 2, 2], [1, 2, 3], replace=True)

    written = asyncio.run(corrected())
    assert (written.count, written.revision) == (3, 2)
