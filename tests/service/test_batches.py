"""Batches, on both stores."""

import uuid

import numpy as np
import pytest
from PIL import Image

from cnpserve import Session
from support import add, assert_problem, new_session, png, points_for


def run(http, operations, key=None):
    headers = {"Idempotency-Key": key} if key else {}
    reply = http.post("/v1/batch", json={"operations": operations}, headers=headers)
    return reply.raise_for_status().json()["results"]


def new_id(http, **options):
    return new_session(http, **options).rpartition("/")[2]


def test_each_operation_stands_or_falls_alone(http):
    a, b, (x, y), local = new_id(http), new_id(http), points_for("curve", 20), Session()
    local.observe(x, y)
    first, rest = {"x": x[:5], "y": y[:5]}, {"x": x[5:], "y": y[5:]}
    operations = [
        {"session": a, "context": first},
        {"session": "absent", "context": first},
        {"session": b, "context": first, "x": [None]},
        {"session": a, "context": rest, "x": [1.5]},
        {"session": b, "colour": 1},
        {"session": b, "context": first, "ahead": "soon"},
        {"session": b, "context": first, "interval": 0.9},
        {"session": b, "context": first, "status": True, "now": "soon"},
        {"session": b, "context": first, "create": {"window": 3}},
    ]
    for _ in range(2):
        results = run(http, operations, "tick")
        outcomes = [r.get("status", r.get("count")) for r in results]
        assert outcomes == [5, 404, 422, 20, 422, 422, 422, 422, 409]
        assert results[3]["mean"] == pytest.approx(local.predict([1.5]).mean, 1e-5)
    assert [http.get(f"/v1/sessions/{id}").json()["count"] for id in (a, b)] == [20, 0]


def test_a_long_batch_on_one_session_is_applied_once(http):
    id = new_id(http, model="gp-fixed")
    operations = [{"session": id, "context": {"x": [n / 1500], "y": [1]}} for n in range(1500)]
    first = run(http, operations, "long")
    for _ in range(2):
        add(http, f"/v1/sessions/{id}", [0], [0])
    assert run(http, operations, "long") == first
    assert http.get(f"/v1/sessions/{id}").json()["count"] == 1502


def test_a_repeat_may_leave_sessions_out_and_other_points_under_its_key_are_refused(http):
    a, b = new_id(http), uuid.uuid4().hex
    operations = [{"session": id, "context": {"x": [n], "y": [2]}} for n in (1, 2) for id in (b, a)]
    twice = [operations[1]] * 2
    assert [r.get("status") for r in run(http, operations, "k")] == [404, None, 404, None]
    http.put(f"/v1/sessions/{b}")
    assert [r["count"] for r in run(http, operations[::2], "k")] == [1, 2]
    assert [r["count"] for r in run(http, operations[1::2] + operations[::2], "k")] == [1, 2, 1, 2]
    for unlike in (operations[::-1], operations[3:]):
        assert {r["code"] for r in run(http, unlike, "k")} == {"idempotency_key_reused"}
    for _ in range(2):
        run(http, twice, "another")
    assert [http.get(f"/v1/sessions/{id}").json()["count"] for id in (a, b)] == [4, 2]


def test_ticks_that_create_go_on_after_a_patch(http):
    id, options = uuid.uuid4().hex, {"watch": True, "tags": {"site": "north"}}
    tick = {"session": id, "create": options, "context": {"x": 1, "y": 1}}
    assert run(http, [tick])[0]["warnings"] == []
    http.patch(session := f"/v1/sessions/{id}", json={"timezone": "Asia/Tokyo"}).raise_for_status()
    assert http.put(session, json=options).status_code == 200
    http.patch(session, json={"watch": False, "ttl_seconds": 600}).raise_for_status()
    (found,) = run(http, [tick])
    assert found["count"] == 2 and found["warnings"][0]["code"] == "options_differ"
    assert_problem(http.put(session), 409, "session_exists", "ttl_seconds")


def test_a_tick_creates_scores_judges_and_predicts_as_a_session_does(http):
    id, local, options = uuid.uuid4().hex, Session(watch=True), {"watch": True}
    x = 1.7e9 + 3600 * np.arange(300)
    y = np.sin(np.arange(300) / 3.82) + np.random.default_rng(0).normal(0, 0.1, 300)
    y[-1] += 9
    for part in (slice(298), slice(298, 299), slice(299, 300)):
        context, now = {"x": x[part].tolist(), "y": y[part].tolist()}, x[part][-1]
        operation = {"session": id, "create": options, "context": context, "score": True}
        (found,) = run(http, [operation | {"status": True, "now": now, "ahead": "2h"}])
        z = local.observe(**context, score=True).z
        np.testing.assert_allclose(np.array(found["z"], float), z, 1e-4)
        assert found["status"] == vars(local.status(now))
        assert found["mean"] == pytest.approx(local.predict(ahead="2h").mean, 1e-4)
    assert found["status"]["state"] == "spike"


def test_points_that_went_in_are_never_reported_as_a_problem(http):
    operation = {"session": new_id(http), "context": {"x": [1], "y": [1]}, "ahead": 5}
    (found,) = run(http, [operation])
    assert found["count"] == 1 and "mean" not in found
    assert [warning["code"] for warning in found["warnings"]] == ["not_answered"]


def test_the_limit_on_drawn_pixels_is_for_the_whole_batch(sqlite_service):
    http, drawing = sqlite_service.http, png(Image.new("1", (4096, 4096)))
    id = new_id(http, model="characters")
    operations = [{"session": id, "context": {"x": [drawing], "y": ["a"]}, "x": drawing}] * 3
    reply = http.post("/v1/batch", json={"operations": operations})
    assert_problem(reply, 413, "too_large", "pixels")
