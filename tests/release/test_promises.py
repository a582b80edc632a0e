"""Programs written against a release keep working, and what it stored still opens."""

import gzip
import json

import numpy as np
import pytest

from benchmarks.processes import Redis, Service
from cnpserve import Client, Session
from cnpserve.api.app import create_app
from cnpserve_training.runs import export_weights
from release.snapshot import CASES, SNAPSHOTS, surface
from support import needs

every_snapshot = pytest.mark.parametrize(
    "snapshot", sorted(SNAPSHOTS.iterdir()), ids=lambda p: p.name
)
PROSE = {"description", "summary", "title", "example", "examples", "info"}


def facts(node, path=""):
    """A document's leaves with their paths, without prose and whatever the order of lists."""
    if isinstance(node, dict):
        named = f"{path}[{node['name']}]" if "in" in node else path
        kept = (key for key in node if key not in PROSE or path.endswith("properties"))
        return {fact for key in kept for fact in facts(node[key], f"{named}/{key}")}
    if isinstance(node, list):
        return {fact for item in node for fact in facts(item, path)}
    return {f"{path} = {node}"}


@every_snapshot
def test_the_openapi_document_only_grows(snapshot):
    old, new = (
        facts(json.loads((snapshot / "openapi.json").read_text())),
        facts(create_app().openapi()),
    )
    # A request may ask for less than it did.
    assert {f for f in old - new if not ("/requestBody" in f and "/required = " in f)} == set()
    routes = {fact.partition("/requestBody")[0] for fact in old}
    demands = {fact for fact in new - old if "/requestBody" in fact and "/required" in fact}
    assert not [fact for fact in demands if fact.partition("/requestBody")[0] in routes]


@every_snapshot
def test_public_names_arguments_and_flags_are_all_still_there(snapshot):
    assert set((snapshot / "surface.txt").read_text().splitlines()) - set(surface()) == set()


def assert_whole(snapshot, opened):
    for name, then in json.loads((snapshot / "answers.json").read_text()).items():
        found = (session := opened(name)).predict(then["x"])
        assert (found.count, found.revision, found.label) == (12, 3, then["label"])
        # A better decoder may move an answer, but not by more than the old one's sd.
        assert (np.abs(found.mean - then["mean"]) <= np.sqrt(then["variance"])).all()
        assert session.observe(then["x"], then["label"] or then["mean"]).count == 15


@every_snapshot
def test_saved_sessions_open(snapshot):
    assert_whole(snapshot, lambda name: Session.load(snapshot / f"{name}.session"))


@every_snapshot
def test_a_sqlite_store_opens(snapshot, tmp_path):
    (tmp_path / "sessions.db").write_bytes(
        gzip.decompress((snapshot / "sessions.db.gz").read_bytes())
    )
    with Service(tmp_path) as service:
        assert_whole(snapshot, Client(service.url).open)


@every_snapshot
def test_a_redis_store_opens(snapshot, tmp_path):
    needs("redis-server")
    (tmp_path / "dump.rdb").write_bytes(gzip.decompress((snapshot / "dump.rdb.gz").read_bytes()))
    with Redis(tmp_path) as redis, Service(tmp_path, redis.url) as service:
        assert_whole(snapshot, Client(service.url).open)


@every_snapshot
def test_a_trained_model_opens_and_exports_again(snapshot, tmp_path):
    export_weights(str(snapshot / "models/own"), tmp_path / "own")
    for models in (snapshot / "models", tmp_path):
        found = Session.load(snapshot / "own.session", models=models).predict([36, 60])
        assert found.mean == pytest.approx(json.loads((snapshot / "own.json").read_text()))


def test_every_model_has_a_stored_session():
    assert {path.stem for path in SNAPSHOTS.glob("*/*.session")} >= set(CASES)
