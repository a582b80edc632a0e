"""A batch's forecasts share graph calls, and a session's revisions share a memo."""

from collections import Counter

import numpy as np
import pytest
from fastapi.testclient import TestClient

from cnpserve import Session
from cnpserve.api.app import create_app
from cnpserve.core.memo import Memo
from cnpserve.core.model import OnnxGraph
from cnpserve.errors import UnavailableError
from cnpserve.sessions import questions
from cnpserve.settings import Settings

X = (1.7e9 + 3600.0 * np.arange(202)).tolist()
Y = np.random.default_rng(0).normal(size=(20, 202)).cumsum(1).tolist()


@pytest.fixture
def run(tmp_path):
    """Runs a batch in this process, on 20 sessions of 200 points."""
    with TestClient(create_app(Settings(store=f"sqlite:///{tmp_path}/sessions.db"))) as http:

        def run(operations):
            return http.post("/v1/batch", json={"operations": operations}).json()["results"]

        run([write(index, slice(200)) | {"create": {}} for index in range(20)])
        yield run


def write(index, rows, **asked):
    return {"session": f"s{index}", "context": {"x": X[rows], "y": Y[index][rows]}, **asked}


def assert_as_alone(result, index, count):
    session = Session()
    session.observe(X[:count], Y[index][:count])
    assert result["count"] == count
    np.testing.assert_allclose(result["mean"], session.predict(ahead="48h").mean, atol=0.01)


def test_two_ticks_of_many_sessions_make_few_graph_calls(run, monkeypatch):
    calls, call = Counter(), OnnxGraph.__call__

    def counted(graph, *arrays):
        calls[graph.path.stem] += 1
        return call(graph, *arrays)

    monkeypatch.setattr(OnnxGraph, "__call__", counted)
    ticks = [(index, n) for index in range(20) for n in (200, 201)]
    results = run([write(index, slice(n, n + 1), ahead="48h") for index, n in ticks])
    # Each tick has a group of 16 and one of 4.
    assert calls["decoder"] == calls["screen"] == 4
    for place in (0, 1, 17, 39):
        assert_as_alone(results[place], ticks[place][0], ticks[place][1] + 1)


def test_a_question_that_fails_leaves_its_group_alone(run):
    empty = {"session": "empty", "create": {}, "x": X[:48]}
    results = run([{"session": "s0", "ahead": "48h"}, empty, {"session": "s1", "ahead": "48h"}])
    assert results[1]["code"] == "empty_session"
    assert_as_alone(results[0], 0, 200)
    assert_as_alone(results[2], 1, 200)


def test_a_full_queue_does_not_refuse_a_batch_of_small_questions(run, monkeypatch):
    def busy(_):
        raise UnavailableError("The queue is full.", "busy")

    monkeypatch.setattr(questions, "run_together", busy)
    assert_as_alone(run([{"session": f"s{n}", "ahead": "48h"} for n in range(3)])[2], 2, 200)


def test_the_memo_outlives_a_write_here_and_in_a_service(run, monkeypatch):
    memos, get = [], Memo.get
    monkeypatch.setattr(Memo, "get", lambda memo, *given: memos.append(memo) or get(memo, *given))
    session = Session()
    session.observe(X[:200], Y[0][:200])
    for n in (200, 201):
        session.observe(X[n], Y[0][n])
        session.predict([X[50] + 60])
        run([write(0, slice(n, n + 1), x=[X[50] + 60])])
    assert len(memos) >= 4 and len(set(map(id, memos))) == 2
