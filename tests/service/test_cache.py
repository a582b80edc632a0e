"""A fleet that does not fit in the cache still finds a part of itself there."""

import numpy as np
import pytest
from fastapi.testclient import TestClient

from cnpserve.api.app import create_app
from cnpserve.sessions import loader
from cnpserve.sessions.cache import SteadyCache
from cnpserve.settings import Settings

FITS, WEIGHT = 640, 100


def round_of(cache, keys):
    """The share of hits. As in a batch, states are read in groups, and then grow."""
    hits = 0
    for group in np.array_split(keys, len(keys) // 100 + 1):
        for key in group.tolist():
            hits += (found := cache.get(key) is not None)
            cache.put(key, "read", WEIGHT if found else 70)
        for key in group.tolist():
            cache.update(key, "judged", WEIGHT)
            assert cache.weight <= FITS * WEIGHT
    return hits / len(keys)


@pytest.mark.parametrize(
    ("size", "least"), [(FITS - 1, 1), (FITS + 1, 0.95), (2 * FITS, 0.46), (8 * FITS, 0.11)]
)
def test_hits_fall_gradually_as_a_fleet_outgrows_the_cache(size, least):
    cache = SteadyCache(FITS * WEIGHT)
    assert min([round_of(cache, np.arange(size)) for _ in range(6)][2:]) >= least


@pytest.mark.parametrize(("jitter", "least"), [(50, 0.46), (1e9, 0.42)])
def test_readings_need_not_come_in_one_order(jitter, least):
    cache, rng = SteadyCache(FITS * WEIGHT), np.random.default_rng(0)
    orders = rng.normal(np.arange(2 * FITS), jitter, (8, 2 * FITS)).argsort()
    assert np.mean([round_of(cache, order) for order in orders][2:]) >= least


@pytest.mark.parametrize(("size", "rounds"), [(1, 1), (100, 2), (FITS - 1, 5)])
def test_sessions_that_have_gone_idle_give_way(size, rounds):
    cache = SteadyCache(FITS * WEIGHT)
    round_of(cache, np.arange(-3 * FITS, 0))
    assert [round_of(cache, np.arange(size)) for _ in range(rounds + 1)][-1] == 1


def test_a_large_state_that_comes_again_is_kept_but_one_that_cannot_fit_displaces_nothing():
    cache = SteadyCache(FITS * WEIGHT)
    round_of(cache, np.arange(FITS))
    for _ in range(2):
        cache.put("large", "state", FITS * WEIGHT // 4)
        cache.put("too large", "state", FITS * WEIGHT + 1)
    assert (cache.get("large"), cache.get("too large")) == ("state", None)
    assert cache.weight > 0.9 * FITS * WEIGHT


def test_a_service_reads_only_part_of_a_fleet_that_does_not_fit(tmp_path, monkeypatch):
    reads, folded = [], loader.folded
    monkeypatch.setattr(loader, "folded", lambda *given: reads.append(1) or folded(*given))
    monkeypatch.setattr(loader, "_weight", lambda _: 2**20 * 7 // 8 // 64)
    settings = Settings(store=f"sqlite:///{tmp_path}/sessions.db", cache_megabytes=1)
    with TestClient(create_app(settings)) as http:
        for tick in range(4):
            reads.clear()
            each = {"create": {"watch": True}, "context": {"x": [tick], "y": [1]}, "status": True}
            operations = [each | {"session": f"s{n}"} for n in range(128)]
            results = http.post("/v1/batch", json={"operations": operations}).json()["results"]
            assert {result["count"] for result in results} == {tick + 1}
    assert 64 <= len(reads) <= 68
