"""cnp copy, between SQLite and a real Redis."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from cnpserve.api.app import create_app
from cnpserve.cli import app
from cnpserve.settings import Settings
from cnpserve.stores import open_store
from cnpserve.stores.base import Address
from release.snapshot import SNAPSHOTS
from support import add, points_for

X = (1.7e9 + 3600.0 * np.arange(300)).tolist()
Y = np.random.default_rng(0).normal(size=300).tolist()
ANN, BO = ({"Authorization": f"Bearer {key}"} for key in "12")


@contextmanager
def serving(store):
    with TestClient(create_app(Settings(store=store, api_keys="ann:1,bo:2")), headers=ANN) as http:
        yield http


def copy(*arguments):
    return CliRunner().invoke(app, ["copy", *arguments])


@pytest.fixture
def source(tmp_path):
    with serving(url := f"sqlite:///{tmp_path}/source.db") as http:
        options = {"watch": True, "tags": {"site": "north"}, "drivers": ["a"], "holidays": "US"}
        http.put("/v1/sessions/meter", json=options)
        http.post("/v1/sessions/meter/context", json={"x": X, "y": Y, "drivers": {"a": Y[::-1]}})
        add(http, "/v1/sessions/meter", [X[-1] + 3600], [40])
        http.put("/v1/sessions/brief:ids", json={"ttl_seconds": 1000})
        old = (SNAPSHOTS / "0.1.0/gp-fixed.session").read_bytes()
        http.put("/v1/sessions/paper/snapshot", content=old)
        http.put("/v1/sessions/meter", json={"model": "field"}, headers=BO)
        add(http, "/v1/sessions/meter", *points_for("field", 20), headers=BO)
        many = [{"session": f"s{n}", "create": {}} for n in range(31)]
        http.post("/v1/batch", json={"operations": many}, headers=BO)
    with closing(sqlite3.connect(tmp_path / "source.db")) as db, db:
        db.execute("UPDATE sessions SET expires = ? WHERE ttl", [time.time() + 400])
    return url


def seen(store):
    with serving(store) as http:
        now = {"now": X[-1] + 3600}
        listed = [http.get("/v1/sessions", params=now, headers=each).json() for each in (ANN, BO)]
        asked = [("meter", "ahead=3h", ANN), ("paper", "x=1", ANN), ("meter", "x=1,2", BO)]
        return listed, [
            http.get(f"/v1/sessions/{id}/predictions?{query}", headers=owner).json()["mean"]
            for id, query, owner in asked
        ]


def of_store(url, method, id):
    async def call():
        store = open_store(url)
        try:
            return await getattr(store, method)(Address("ann", id))
        finally:
            await store.close()

    return asyncio.run(call())


def test_sessions_are_the_same_in_redis_and_back_in_sqlite(source, redis, tmp_path):
    back, expected = f"sqlite:///{tmp_path}/back.db", seen(source)
    assert [len(page["sessions"]) for page in expected[0]] == [3, 32]
    assert expected[0][0]["sessions"][1]["status"]["state"] == "spike"
    for first, second in [(source, redis.url), (redis.url, back)]:
        assert copy(first, second).stdout == "35 copied, 0 there already.\n"
        assert of_store(second, "entry", "meter").current
        assert 200 < of_store(second, "expires_in", "brief:ids") < 400
        assert seen(second) == expected
    for first, second in [(source, redis.url), (redis.url, source)]:
        assert copy(first, second).stdout == "0 copied, 35 there already.\n"
    for store in (redis.url, back):
        with serving(store) as http:
            add(http, "/v1/sessions/brief:ids", [1], [1]).raise_for_status()
        assert of_store(store, "expires_in", "brief:ids") > 900


def test_a_session_that_differs_is_named_and_kept_unless_it_is_to_be_replaced(source, redis):
    copy(source, redis.url)
    with serving(redis.url) as http:
        add(http, "/v1/sessions/paper", [1], [1])
        result = copy(source, redis.url)
        assert result.exit_code == 1 and result.stderr.startswith("ann/paper: TO_STORE has")
        assert http.get("/v1/sessions/paper/predictions?x=1").json()["count"] == 13
        assert copy(source, redis.url, "--replace").stdout == "1 copied, 34 there already.\n"
        assert http.get("/v1/sessions/paper/predictions?x=1").json()["count"] == 12


def test_a_damaged_session_is_named_and_the_rest_are_copied(source, tmp_path):
    with closing(sqlite3.connect(tmp_path / "source.db")) as db, db:
        paper = "SELECT key FROM sessions WHERE id = 'paper'"
        db.execute(f"UPDATE log SET summary = x'00' WHERE session IN ({paper})")
    result = copy(source, f"sqlite:///{tmp_path}/target.db")
    assert "ann/paper: The session's stored state is damaged" in result.stderr
    assert (result.exit_code, result.stdout) == (1, "34 copied, 0 there already.\n")


def test_a_mistyped_source_is_not_taken_for_an_empty_store(tmp_path):
    result = copy(f"sqlite:///{tmp_path}/typo.db", f"sqlite:///{tmp_path}/target.db")
    assert "There is no store at" in result.exception.detail and not list(tmp_path.iterdir())


def test_a_store_is_not_copied_onto_itself(tmp_path):
    assert "are the same" in copy(*[f"sqlite:///{tmp_path}/a.db"] * 2, "--replace").exception.detail
