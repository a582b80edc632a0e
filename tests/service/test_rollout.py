"""New models are served with no restart, and live sessions move between them."""

import json
import shutil

import numpy as np
import pytest

from benchmarks.processes import Service, wait_until
from cnpserve import Client, ConflictError, NotFoundError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.families import family_of
from cnpserve.core.live_catalog import LiveCatalog
from support import assert_problem, assert_same_answers

BUILT_IN = Catalog()
X = 1.7e9 + 3600 * np.arange(200)
Y = np.sin(np.arange(200) / 3.8) + np.random.default_rng(0).normal(0, 0.1, 200)


def install(models, source, name, version=1, **fields):
    """A built-in model's graphs under another name."""
    model, folder = BUILT_IN.find(source), models / name / str(version)
    shutil.copytree(model.folder, folder, ignore=lambda _, n: [f for f in n if ".onnx" not in f])
    fields |= {"name": name, "version": str(version)}
    model.manifest.model_copy(update=fields).write(folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def service(tmp_path_factory, models):
    with Service(tmp_path_factory.mktemp("rollout"), models=models) as service:
        yield service


def test_a_live_session_moves_to_a_new_model_follows_its_versions_and_moves_back(service, models):
    client, http = Client(service.url), service.http
    live = client.session(id="pump", watch=True)
    live.observe(X, Y)
    client.session(id="fan")
    before = live.predict(ahead="3h")
    install(models, "curve", "plant")
    assert live.update(model="plant").count == 200
    assert live.predict(ahead="3h").model == {"name": "plant", "version": "1"}
    assert [each.id for each in client.sessions(model="plant")] == ["pump"]
    assert (
        'cnp_session_model{id="pump",model="plant",version="1"} 1' in http.get("/v1/metrics").text
    )

    # A program that makes its sessions with PUT goes on working, unless it names another model.
    assert client.session(id="pump", watch=True).info().model == "plant"
    assert_problem(http.put("/v1/sessions/pump", json={"model": "curve"}), 409, "session_exists")

    second = install(models, "curve", "plant", 2)
    wait_until(lambda: live.predict(ahead="3h").model["version"] == "2", 20)
    (second / "manifest.json").unlink()
    wait_until(lambda: live.predict(ahead="3h").model["version"] == "1", 20)
    assert live.update(model=None).model == "curve"
    assert_same_answers(before, live.predict(ahead="3h"))


def test_a_model_that_cannot_read_the_state_is_refused(service):
    live, http = Client(service.url).session("gp-fixed", id="paper"), service.http
    for model, status, code in [
        ("gp-switching", 409, "model_incompatible"),
        (None, 409, "model_incompatible"),
        ("lost", 404, "model_not_found"),
    ]:
        assert_problem(http.patch("/v1/sessions/paper", json={"model": model}), status, code)
    assert_problem(http.put("/v1/sessions/paper"), 409, "session_exists", "gp-fixed")
    assert live.info().model == "gp-fixed"


def test_a_session_of_the_first_curve_moves_to_a_tuned_one_but_never_back(service, models):
    install(models, "curve", "heir")
    for session in (Client(service.url).session("curve@1"), Session("curve@1", models=models)):
        session.observe(X[:150], Y[:150])
        session.update(model="heir")
        assert session.observe(X[150:], Y[150:]).count == 200
        assert session.predict(X[-1:]).mean == pytest.approx(Y[-1:], abs=0.3)
        with pytest.raises(ConflictError, match="cannot read"):
            session.update(model="curve@1")


def test_the_same_encoder_on_another_scale_of_y_cannot_read_the_state(tmp_path):
    install(tmp_path, "gp-fixed", "logs", options={"transform": "log"})
    with pytest.raises(ConflictError, match="cannot read"):
        Session("gp-fixed", models=tmp_path).update(model="logs")


def test_a_replica_looks_on_disk_before_it_refuses_a_version(tmp_path):
    install(tmp_path, "gp-fixed", "mine")
    catalog = LiveCatalog(tmp_path)
    install(tmp_path, "gp-switching", "mine", 2)
    encoder = BUILT_IN.find("gp-switching").manifest.encoder
    assert catalog.compatible("mine", encoder)[0].reference == "mine@2"


@pytest.mark.parametrize(
    ("source", "file"),
    [("gp-fixed", "manifest.json"), ("gp-fixed", "decoder.onnx"), ("curve", "screen.onnx")],
)
def test_a_folder_is_not_served_until_it_is_whole(tmp_path, source, file):
    catalog, path = LiveCatalog(tmp_path), install(tmp_path, source, "plant") / file
    whole = path.read_bytes()
    for spoil in (path.unlink, lambda: path.write_bytes(whole[: len(whole) // 2])):
        spoil()
        with pytest.raises(NotFoundError):
            catalog.find("plant")
    path.write_bytes(whole)
    assert catalog.find("plant").reference == "plant@1"


def test_a_bad_folder_harms_no_other_model(tmp_path, caplog):
    catalog = LiveCatalog(tmp_path)
    install(tmp_path, "gp-fixed", "curve", 9)
    install(tmp_path, "gp-fixed", "later", family="series-99")
    install(tmp_path, "gp-fixed", "mine")
    assert catalog.find("mine") and catalog.find("curve").manifest.family == "series-3"
    catalog.refresh()
    assert [record.levelname for record in caplog.records].count("WARNING") == 2


def test_the_log_says_that_renaming_a_folder_makes_no_new_version(tmp_path, caplog):
    install(tmp_path, "gp-fixed", "mine").rename(tmp_path / "mine/2")
    assert LiveCatalog(tmp_path).find("mine").reference == "mine@1"
    assert "mine/2 holds mine@1" in caplog.text


def test_each_family_knows_all_of_its_graphs():
    for path in BUILT_IN.find("curve@1").folder.parents[1].glob("*/*/manifest.json"):
        fields = json.loads(path.read_text())
        manifest = BUILT_IN.find(f"{fields['name']}@{fields['version']}").manifest
        assert set(family_of(manifest).graphs) == {file.stem for file in path.parent.glob("*.onnx")}
