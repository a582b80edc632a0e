"""A session leaves a service as a snapshot, and comes into one. Anyone may have made the bytes."""

import asyncio
import gzip
import struct
import zlib
from dataclasses import replace

import numpy as np
import orjson
import pytest
from fastapi.testclient import TestClient

from cnpserve import AsyncClient, Client, InvalidError, NotFoundError, Session
from cnpserve.api.app import create_app
from cnpserve.core.catalog import Catalog
from cnpserve.sessions.saved import MOST_BYTES, Saved, received
from cnpserve.settings import Settings
from release.snapshot import CASES, SNAPSHOTS, fill
from support import assert_problem, points_for

CATALOG, NAN = Catalog(), float("nan")
X, (HEAT, NOISE) = (
    1.7e9 + 3600.0 * np.arange(4000),
    np.random.default_rng(0).normal(size=(2, 4000)),
)
OPTIONS = {"drivers": ["heat"], "holidays": "US", "watch": True, "tags": {"site": "north"}}


def filled(session):
    """It has merged cells, and a cell of two points."""
    session.observe(X, 3 * HEAT + NOISE, drivers={"heat": HEAT})
    session.observe(X[-5:-4], [1], drivers={"heat": 0})
    return session


def small(name):
    fill(session := Session(**CASES[name]), CASES[name]["model"])
    return session._to_bytes()


def forged(data, **changes):
    """With other fields in its summary, and the right CRC for them."""
    saved = Saved.from_bytes(data, "")
    return saved._replace(summary=replace(saved.summary, **changes)).to_bytes()


def with_line(data, index, line):
    lines = data.split(b"\n", 3)
    return b"\n".join([*lines[:index], line, *lines[index + 1 :]])


def with_options(data, **options):
    config = orjson.loads(data.split(b"\n")[1])
    return with_line(data, 1, orjson.dumps(config | {"options": config["options"] | options}))


def test_a_session_is_the_same_here_and_in_a_service(http, tmp_path):
    client, local = Client(str(http.base_url)), filled(Session(**OPTIONS))
    local.save(tmp_path / "here")
    filled(client.session(**OPTIONS)).save(tmp_path / "there")
    assert (tmp_path / "there").read_bytes() == (tmp_path / "here").read_bytes()
    loaded = client.load(tmp_path / "here")
    assert replace(loaded.info(), id=None) == local.info()
    (listed,) = [each for each in client.sessions(now=X[-1]) if each.id == loaded.id]
    assert listed.status.expected == local.status(X[-1]).expected
    for session in (local, loaded):
        assert session.observe([X[-1] + 3600], [0], drivers={"heat": 0}).revision == 3
    means = [each.predict(ahead="3h", drivers={"heat": 2}).mean for each in (local, loaded)]
    np.testing.assert_allclose(*means, 1e-6)


def test_the_awaited_client_saves_and_loads_with_the_lifetime(sqlite_service, tmp_path):
    async def steps():
        async with AsyncClient(sqlite_service.url) as client:
            await (session := await client.session(ttl_seconds=500)).observe([1, 2], [3, 4])
            await session.save(tmp_path / "file")
            await session.delete()
            with pytest.raises(NotFoundError):
                await session.save(tmp_path / "file")
            return await (await client.load(tmp_path / "file", id="restored")).info()

    info = asyncio.run(steps())
    assert (info.id, info.count, info.ttl_seconds) == ("restored", 2, 500)
    assert Session.load(tmp_path / "file").context().y.tolist() == [3, 4]


def test_a_snapshot_may_be_sent_again_but_overwrites_nothing(http):
    path, data = "/v1/sessions/sent-again", small("curve")
    assert [http.put(f"{path}/snapshot", content=data).status_code for _ in "12"] == [201, 200]
    assert_problem(http.put(f"{path}/snapshot", content=small("field")), 409, "session_exists")
    http.post(f"{path}/context", json={"x": [1], "y": [1]})
    assert_problem(http.put(f"{path}/snapshot", content=data), 409, "session_exists")
    assert http.get(path).json()["count"] == 13


def test_every_file_that_a_release_saved_is_taken_as_it_loads():
    paths = [path for path in SNAPSHOTS.glob("*/*.session") if path.stem != "own"]
    assert len(paths) > 20
    for path in paths:
        assert received(path.read_bytes(), CATALOG).to_bytes() == Session.load(path)._to_bytes()


@pytest.mark.parametrize("model", ["curve", "curve@1", "field", "field@1"])
def test_full_and_empty_states_are_taken(model):
    name = model.partition("@")[0]
    for options in [{}, {"window": 4}][: 1 + (name == "curve")]:
        session, (x, y) = Session(model, **options), points_for(name, 12_000)
        empty = session._to_bytes()
        session.observe(x, y)
        session.retract(x[:20], y[:20])
        for data in (empty, session._to_bytes()):
            assert received(data, CATALOG).to_bytes() == data


def claiming_more_cells(data):
    summary = bytearray(data.split(b"\n", 3)[3])
    struct.pack_into("<I", summary, 8, 2**32 - 1)
    struct.pack_into("<I", summary, 1, zlib.crc32(summary[5:], summary[0] - 1))
    return with_line(data, 3, bytes(summary))


def with_many_cells(data):
    keys = np.arange(100_000.0).view(np.int64)[:, None]
    return forged(data, keys=keys, sums=np.ones((len(keys), 2)), count=len(keys))


BAD = "invalid_snapshot"
DAMAGE = {
    "empty": (lambda data: b"", 422, BAD, "not a file that Session.save wrote"),
    "cut short": (lambda data: data[:-9], 422, BAD, "cut short"),
    "one bit": (lambda data: data[:-1] + bytes([data[-1] ^ 1]), 422, BAD, "have changed"),
    "claims": (claiming_more_cells, 422, BAD, "cut short"),
    "cells": (with_many_cells, 422, BAD, "100,000 cells"),
    "count": (lambda data: forged(data, count=13), 422, BAD, "counts disagree"),
    "revision": (lambda data: with_line(data, 2, b"9" * 19), 422, BAD, "out of range"),
    "digits": (lambda data: with_line(data, 2, b"9" * 9000), 422, BAD, "not a file"),
    "nested": (lambda data: with_line(data, 1, b"[" * 10**5), 422, BAD, "damaged"),
    "tags": (lambda data: with_options(data, tags={"a": "b" * 999}), 422, BAD, "damaged"),
    "drivers": (lambda data: with_options(data, drivers=["a"]), 422, BAD, "model and options"),
    "option": (lambda data: with_options(data, inputs=2), 422, "unsupported", "`inputs`"),
    "model": (lambda data: with_options(data, model="../x"), 409, "model_unavailable", "../x"),
    "newer": (lambda data: with_line(data, 1, b'{"format":99}'), 409, "state_too_new", "Upgrade"),
    "large": (lambda data: data + bytes(MOST_BYTES), 413, "too_large", f"{MOST_BYTES:,}"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_snapshot_is_refused_and_makes_nothing(sqlite_service, name):
    http, (damage, *problem) = sqlite_service.http, DAMAGE[name]
    body, zipped = gzip.compress(damage(small("curve")), 1), {"Content-Encoding": "gzip"}
    assert_problem(http.put("/v1/sessions/bad/snapshot", content=body, headers=zipped), *problem)
    assert http.get("/v1/sessions/bad").status_code == 404


def forgeries(summary):
    """Changes that no points could have made, in every column and every part."""
    for column in range(min(summary.sums.shape[1], 17)):
        for value in (np.inf, -1e300):
            sums = summary.sums.copy()
            sums[-1, column] = value
            yield {"sums": sums}
    yield {"sums": summary.sums * NAN}
    yield {"sums": summary.sums[:, :-1]}
    yield {"sums": np.tile(summary.sums, (2, 1)), "keys": np.tile(summary.keys, (2, 1))}
    yield {"keys": np.full_like(summary.keys, 2**63 - 1)}
    yield {"keys": np.tile(summary.keys, 2)}
    yield {"extra": np.append(summary.extra, 1)}
    yield from ({"count": count} for count in (-summary.count, 0, 1, 2**62))
    names = "layout", "earliest", "levels", "marks", "newest", "partition", "extent", "labels"
    yield from ({"frame": summary.frame | {name: [1e300]}} for name in names)
    yield from ({"frame": frame} for frame in ([], None, {"layout": {"level": 10**9}}))


@pytest.mark.parametrize(
    "name", ["windowed", "pinned", "lonlat", "gp-grid", "gp-fixed", "digits", "characters", "long"]
)
def test_a_forged_state_is_refused_whatever_its_model(name):
    data = filled(Session(**OPTIONS))._to_bytes() if name == "long" else small(name)
    for changes in forgeries(Saved.from_bytes(data, "").summary):
        with pytest.raises(InvalidError, match="The snapshot is damaged"):
            received(forged(data, **changes), CATALOG)


def test_a_snapshot_counts_towards_its_own_owners_quota(tmp_path):
    settings = Settings(store=f"sqlite:///{tmp_path}/db", api_keys="a:1,b:2", max_sessions=1)
    with TestClient(create_app(settings)) as http:

        def send(method, id, key):
            data, headers = small("curve") * (method == "PUT"), {"Authorization": f"Bearer {key}"}
            return http.request(
                method, f"/v1/sessions/{id}/snapshot", content=data, headers=headers
            )

        assert [send("PUT", "first", 1).status_code for _ in "12"] == [201, 200]
        assert_problem(send("PUT", "second", 1), 409, "quota_exceeded")
        assert_problem(send("GET", "first", 2), 404, "session_not_found")
        assert_problem(send("PUT", "first", 3), 401, "unauthorized")
