"""The routes, on both stores."""

import time
import uuid

import numpy as np
import pytest

from benchmarks.processes import wait_until
from cnpserve import Session
from support import MODELS, add, assert_problem, new_session, points_for


def test_models_have_cards(http):
    cards = http.get("/v1/models").json()["models"]
    assert {card["name"] for card in cards} == set(MODELS)
    assert all(card["quality"] and card["licence"] and card["training_data"] for card in cards)
    assert "window" in http.get("/v1/models/curve@1").json()["capabilities"]
    assert_problem(http.get("/v1/models/curve@99"), 404, "model_not_found", "curve@3")


@pytest.mark.parametrize("model", MODELS)
def test_a_session_and_a_stateless_call_answer_as_the_core_does(http, model):
    (x, y), targets, local = points_for(model, 24), points_for(model, 3, seed=1)[0], Session(model)
    local.observe(x[:20], y[:20])
    session = new_session(http, model=model, inputs=local.info().inputs)
    add(http, session, x[:10], y[:10])
    assert add(http, session, x[10:], y[10:]).json() == {"count": 24, "revision": 2, "warnings": []}
    assert (
        http.post(f"{session}/retractions", json={"x": x[20:], "y": y[20:]}).json()["count"] == 20
    )
    stateless = {"context": {"x": x[:20], "y": y[:20]}, "x": targets}
    field = "probabilities" if model == "characters" else "mean"
    for reply in (
        http.post(f"{session}/predictions", json={"x": targets}).json(),
        http.post(f"/v1/models/{model}/predictions", json=stateless).json(),
    ):
        np.testing.assert_allclose(reply[field], getattr(local.predict(targets), field), atol=1e-4)
        assert reply["model"] == {"name": model, "version": MODELS[model].version}
        assert reply["count"] == 20


def test_put_makes_a_session_once_and_never_resets_it(http):
    session = f"/v1/sessions/site:{uuid.uuid4()}"
    assert_problem(add(http, session, [1], [1]), 404, "session_not_found")
    assert http.put(session, json={"window": 5}).status_code == 201
    add(http, session, [1], [1])
    again = http.put(session, json={"window": 5.0, "model": "curve"})
    assert (again.status_code, again.json()["count"]) == (200, 1)
    assert_problem(http.put(session), 409, "session_exists", "window")
    assert_problem(http.put("/v1/sessions/-bad"), 422, "invalid_value", "id")
    assert http.delete(session).status_code == 204
    assert_problem(http.delete(session), 404, "session_not_found")


def test_a_session_made_again_has_nothing_of_the_old_one(http):
    http.put(session := f"/v1/sessions/{uuid.uuid4()}")
    add(http, session, [1], [100], headers={"Idempotency-Key": "k"})
    http.get(f"{session}/predictions?x=1")
    http.delete(session)
    http.put(session, json={"model": "field"})
    assert add(http, session, [[1, 1]], [5], headers={"Idempotency-Key": "k"}).json()["count"] == 1
    assert http.get(f"{session}/predictions?x=1,1").json()["mean"] == [5]


def test_a_copy_goes_its_own_way(http):
    source = new_session(http, transform="log")
    add(http, source, [1, 2], [3, 4])
    name = source.rpartition("/")[2]
    copy = new_session(http, source=name)
    add(http, copy, [3], [5])
    assert [http.get(s).json()["count"] for s in (source, copy)] == [2, 3]
    assert http.get(copy).json()["transform"] == "log"
    clash = http.post("/v1/sessions", json={"source": name, "model": "field"})
    assert_problem(clash, 409, "options_conflict", "model")


def test_clearing_keeps_the_session(http):
    session = new_session(http)
    add(http, session, [1, 2], [3, 4])
    assert http.delete(f"{session}/context").json().items() >= {"count": 0, "revision": 2}.items()
    assert_problem(http.get(f"{session}/predictions?x=1"), 409, "empty_session")
    assert add(http, session, [7], [8]).json()["count"] == 1


def test_a_write_renews_the_lifetime_and_a_read_does_not(http):
    # On a stalled machine the write can come too late, and then a longer lifetime is tried.
    for ttl in (0.6, 3, 15):
        session = http.post("/v1/sessions", json={"ttl_seconds": ttl}).headers.get("location")
        time.sleep(ttl / 2)
        before_write = time.time()
        if session and add(http, session, [1], [1]).is_success:
            break
    wait_until(lambda: http.get(session).status_code == 404)
    assert time.time() >= before_write + ttl
    assert_problem(add(http, session, [1], [1]), 404, "session_not_found", "expired")


def test_the_list_pages_through_every_session(http):
    made = {new_session(http).rpartition("/")[2] for _ in range(9)}
    listed, cursor = [], ""
    while cursor is not None:
        page = http.get("/v1/sessions", params={"limit": 4, "cursor": cursor}).json()
        listed, cursor = listed + [each["id"] for each in page["sessions"]], page["next_cursor"]
    assert made <= set(listed) and listed == sorted(set(listed))


def test_times_grids_and_intervals(http):
    session, local, y = new_session(http), Session(), [0.3, 1.9, 1.2, 2.6]
    local.observe(1704067200 + 86400 * np.arange(4), y)
    add(http, session, ["2024-01-01", "2024-01-02T01:00+01:00", "1704240000", "2024-01-04"], y)
    found = http.get(
        f"{session}/predictions?grid=2024-01-01,2024-01-03T02:00+02:00,5&interval=0.9"
    ).json()
    assert found["x"][:2] == ["2024-01-01T00:00:00Z", "2024-01-01T12:00:00Z"]
    wanted = local.predict(1704067200 + 43200 * np.arange(5), interval=0.9)
    for name in ("mean", "lower", "upper"):
        np.testing.assert_allclose(found[name], getattr(wanted, name), atol=1e-5)
    for noon in ("1.7041104e+9", "2024-01-01+12%3A00", "2024-01-01T13:00+01:00", "+1704110400+"):
        mean = http.get(f"{session}/predictions?x={noon}").json()["mean"]
        assert mean == pytest.approx(wanted.mean[1:2], abs=1e-5)
    picks = http.post(f"{session}/suggestions", json={"count": 1, "candidates": ["2024-02-01"]})
    assert picks.json()["x"] == ["2024-02-01"]


def test_a_fields_targets_in_a_query(http):
    add(http, field := new_session(http, model="field"), *points_for("field", 20))
    grid = http.get(f"{field}/predictions?grid=0,1,2&grid=5,+7,+3").json()["x"]
    assert grid == [[0, 5], [0, 6], [0, 7], [1, 5], [1, 6], [1, 7]]
    posted = http.post(f"{field}/predictions", json={"x": [[1, -2]]}).json()
    for query in ("x=1,-2", "x=1,+-2", "x=1,%20-2", "x=1%2C+-2", "x=1+,+-2"):
        assert http.get(f"{field}/predictions?{query}").json() == posted


def test_a_repeated_write_is_applied_once_and_answers_as_the_first(http):
    session, key = new_session(http), {"Idempotency-Key": "first"}
    add(http, session, [0, 1], [0.2, 0.9])
    first = add(http, session, [2], [9], headers=key, params={"score": True}).json()
    assert first["z"][0] > 1
    add(http, session, [3], [3])
    assert add(http, session, [2], [9], headers=key, params={"score": True}).json() == first | {
        "z": [None]
    }
    assert_problem(add(http, session, [2], [8], headers=key), 422, "idempotency_key_reused")
    for _ in range(2):
        undo = http.post(
            f"{session}/retractions", json={"x": [2], "y": [9]}, headers={"Idempotency-Key": "undo"}
        )
        assert (undo.json()["count"], undo.json()["revision"]) == (3, 4)


def test_a_repeated_create_gives_the_same_session(http):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    first, again = (http.post("/v1/sessions", headers=key) for _ in range(2))
    assert first.json() == again.json() and first.headers["location"].endswith(first.json()["id"])
    assert_problem(
        http.post("/v1/sessions", json={"window": 3}, headers=key), 422, "idempotency_key_reused"
    )


def test_a_long_log_is_folded_without_changing_the_answer(http):
    session, (x, y), local = new_session(http), points_for("curve", 300), Session()
    local.observe(x, y)
    for point in zip(x, y, strict=True):
        add(http, session, *point)
    np.testing.assert_allclose(
        http.get(f"{session}/predictions?x=5").json()["mean"], local.predict([5]).mean, 1e-6
    )
