"""Each option and field gives the same by every way in as it does from a `Session`."""

import numpy as np
import pytest
from starlette.testclient import TestClient

from cnpserve import Client, InvalidError, Session
from cnpserve.api.app import create_app
from cnpserve.settings import Settings
from support import add, assert_problem, new_session, points_for

HOURS = (1.71e9 + 3600 * np.arange(60)).tolist()
READINGS = (5 + 3 * np.sin(np.arange(60) / 3.8) + np.cos(np.arange(60) ** 2)).tolist()
SPREAD = {"interval": 0.8, "quantiles": [0.1, 0.5, 0.99], "above": 0.6}
PLACES, HEIGHTS = points_for("field", 30)
CASES = [
    ("curve", {"y_min": 0.5, "y_max": 9.5, "window": "3d"}, {}, {"x": HOURS[-3:], **SPREAD}),
    ("curve", {"transform": "log"}, {}, {"ahead": 9000, "step": "30min", **SPREAD}),
    ("curve", {"timezone": "Asia/Tokyo", "periods": ["24h"]}, {}, {"ahead": "3h", **SPREAD}),
    ("field", {}, {"noise": [0, 0.1] * 15}, {"x": [[1, 2], [3, 4]], "latent": True, **SPREAD}),
    ("field", {}, {"noise": 0.2}, {"x": [[1, 2]]}),
]
FIELDS = ("mean", "variance", "lower", "upper", "quantiles", "above")


@pytest.fixture
def client(sqlite_service):
    with Client(sqlite_service.url, chunk_size=16) as client:
        yield client


@pytest.mark.parametrize(("model", "options", "noise", "question"), CASES)
def test_every_way_in_answers_as_a_session_does(
    sqlite_service, client, model, options, noise, question
):
    x, y = (HOURS, READINGS) if model == "curve" else (PLACES, HEIGHTS)
    local, remote = Session(model, **options), client.session(model, **options)
    for session in (local, remote):
        session.observe(x, y, **noise)
    wanted = local.predict(**question)
    operation = {"session": f"{remote.id}-2", "create": {"model": model, **options}, **question}
    for found in (
        remote.predict(**question),
        client.predict(x, y, model=model, **options, **noise, **question),
        *client.batch([operation | {"context": {"x": x, "y": y, **noise}}]),
    ):
        assert (found.x, found.warnings) == (wanted.x, wanted.warnings)
        assert found.to_frame().dtypes.equals(wanted.to_frame().dtypes)
        for name in FIELDS:
            np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), 1e-4, 1e-6)
    path = f"/v1/sessions/{remote.id}/predictions"
    query = question | {"x": [str(each).strip("[]") for each in question.get("x", [])]}
    posted = sqlite_service.http.post(path, json=question).json()
    assert sqlite_service.http.get(path, params=query).json() == posted
    assert remote.info().extent == local.info().extent


def test_grids_samples_and_suggestions_take_the_new_fields(client):
    local, remote = Session(timezone="Asia/Tokyo"), client.session(timezone="Asia/Tokyo")
    for session in (local, remote):
        session.observe(HOURS, READINGS)
    grid = remote.predict_grid((HOURS[0], HOURS[4], 3), **SPREAD)
    np.testing.assert_allclose(grid.quantiles, local.predict(HOURS[:5:2], **SPREAD).quantiles, 1e-5)
    here, there = (each.sample(ahead="2h", count=2, seed=1) for each in (local, remote))
    assert here.x == there.x and there.x[0].endswith("+09:00")
    np.testing.assert_allclose(there.samples, here.samples, 1e-5)
    box = [["2024-03-20", "2024-03-21"]]
    assert remote.suggest(2, bounds=box) == local.suggest(2, bounds=box)
    with pytest.raises(InvalidError, match="above is nan"):
        remote.predict([1], above=float("nan"))


def test_a_model_of_any_number_of_inputs_is_told_how_many(client):
    x, local = np.random.default_rng(0).random((20, 3)), Session("surface")
    local.observe(x, y := np.sin(3 * x).sum(1))
    with pytest.raises(InvalidError, match="inputs"):
        client.session("surface")
    (remote := client.session("surface", inputs=3)).observe(x, y)
    wanted = local.predict([[0.5] * 3]).mean
    for found in (
        remote.predict_grid(*[(0.5, 0.5, 1)] * 3),
        client.predict(x, y, [[0.5] * 3], model="surface"),
    ):
        assert found.mean == pytest.approx(wanted, abs=1e-4)


def test_a_stretch_can_be_read_deleted_and_written_again(http):
    session, local, stretch = new_session(http), Session(), {"from": HOURS[10], "to": HOURS[12]}
    local.observe(HOURS, READINGS)
    add(http, session, HOURS, [*READINGS[:10], 99, 99, 99, *READINGS[13:]])
    held = http.get(f"{session}/context", params=stretch).json()
    assert held == {"x": HOURS[10:13], "y": [99] * 3, "count": [1] * 3}
    key = {"Idempotency-Key": "delete"}
    for _ in range(2):
        gone = http.delete(f"{session}/context", params=stretch, headers=key).json()
        assert (gone["deleted"], gone["count"], gone["revision"]) == (3, 57, 2)
        add(http, session, HOURS[10:13], READINGS[10:13], headers={"Idempotency-Key": "mend"})
    found = http.get(f"{session}/predictions?ahead=2h").json()
    assert found["mean"] == pytest.approx(local.predict(ahead="2h").mean, 1e-5)
    other = http.delete(f"{session}/context?from=0", headers=key)
    assert_problem(other, 422, "idempotency_key_reused")
    assert_problem(http.delete(f"{session}/context?from=&to="), 422, "invalid_value", "from")
    left = http.delete(f"{session}/context", params={"to": HOURS[49]}).json()
    assert (left["deleted"], left["extent"]) == (50, [[HOURS[50], HOURS[59]]])


def test_patch_changes_only_the_options_that_it_names(http):
    session = new_session(http, ttl_seconds=500, tags={"a": "1"})
    add(http, session, HOURS, READINGS)
    before = http.get(session).json()
    changes = {"tags": {"b": "2"}, "watch": True, "ttl_seconds": None}
    assert http.patch(session, json=changes).json() == before | changes == http.get(session).json()
    assert http.put(session).status_code == 200
    assert_problem(http.put(session, json={"tags": {}}), 409, "session_exists", "tags")
    assert_problem(http.patch(session, json={"window": 5}), 422, "unknown_field")
    assert_problem(http.patch("/v1/sessions/absent"), 404, "session_not_found")
    field = new_session(http, model="field")
    assert_problem(http.patch(field, json={"watch": True}), 422, "unsupported")
    assert http.get(field).json()["watch"] is False


def test_quantiles_count_against_a_limit(sqlite_service):
    add(http := sqlite_service.http, session := new_session(http), HOURS, READINGS)
    query = {"grid": "0,1,100000", "quantiles": np.linspace(0.1, 0.9, 50).tolist()}
    reply = http.get(f"{session}/predictions", params=query)
    assert_problem(reply, 413, "too_large", "CNP_MAX_QUANTILE_VALUES")


def test_a_batchs_quantiles_count_against_that_limit_together(tmp_path):
    settings = Settings(store=f"sqlite:///{tmp_path}/sessions.db", max_quantile_values=10)
    with TestClient(create_app(settings)) as http:
        add(http, session := new_session(http), HOURS, READINGS)
        ask = {"session": session.rpartition("/")[2], "ahead": "3h", "quantiles": [0.1, 0.9]}
        first, second = http.post("/v1/batch", json={"operations": [ask] * 2}).json()["results"]
    assert len(first["quantiles"]) == 3 and "CNP_MAX_QUANTILE_VALUES" in second["detail"]
