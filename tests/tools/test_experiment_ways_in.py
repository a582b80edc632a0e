"""A table of runs, through HTTP, the client and the command line."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas
import polars
import pytest

from cnpserve import Client, InvalidError, NotFoundError, Session
from support import assert_problem, new_session

FILES = Path(__file__).parent / "files"
SOLVENTS = {"1,4-dioxane": 1.0, "none": 0.0, "water": 3.0}
INPUTS = [{"name": "solvent", "choices": list(SOLVENTS)}, {"name": "a"}, {"name": "b", "step": 1}]
RNG = np.random.default_rng(0)
X = pandas.DataFrame(
    {"solvent": 8 * list(SOLVENTS), "a": RNG.random(24), "b": RNG.integers(1, 9, 24)}
)
RUNS = X.assign(gain=X["solvent"].map(SOLVENTS) + 2 * X["a"], cost=X["a"] + X["b"] / 100)
FLAGS = "--x solvent a b --y gain"


@pytest.fixture
def client(sqlite_service):
    with Client(sqlite_service.url) as client:
        yield client


def test_every_way_in_gives_a_sessions_answer(client, sqlite_service, tmp_path):
    local, remote = Session("surface", inputs=INPUTS), client.session("surface", inputs=INPUTS)
    turned, at = X[["b", "a", "solvent"]], X[["b", "solvent", "a"]][:1]
    local.observe(polars.DataFrame(turned.to_dict("list")), RUNS["gain"])
    client.batch([{"session": remote.id, "context": {"x": turned, "y": RUNS["gain"]}}])
    remote.save(tmp_path / "saved")
    answers = [
        client.open(remote.id).predict(at),
        client.session(source=remote.id).predict(at.to_dict("records")),
        client.batch([{"session": remote.id, "x": at}])[0],
        client.predict(turned, RUNS["gain"], at, model="surface", inputs=INPUTS),
        Session.load(tmp_path / "saved").predict(at),
    ]
    wanted = local.predict(at)
    for found in answers:
        assert found.x == wanted.x and found.mean == pytest.approx(wanted.mean)
    query = {"x": '"1,4-dioxane",{},{}'.format(*wanted.x[0][1:])}
    reply = sqlite_service.http.get(f"/v1/sessions/{remote.id}/predictions", params=query)
    assert reply.json()["mean"] == pytest.approx(wanted.mean)
    importance = remote.importance()
    assert importance.inputs == list(X) and importance.shares == pytest.approx(
        local.importance().shares
    )
    assert remote.info().inputs == INPUTS


def test_the_service_suggests_under_a_limit_on_another_session(client):
    gain, cost = (client.session("surface", inputs=INPUTS) for _ in range(2))
    gain.observe(X, RUNS["gain"])
    cost.observe(X, RUNS["cost"])
    asked = {"goal": "maximize", "constraints": [{"session": cost, "max": 0.5}]}
    first = gain.suggest(**asked)
    [(solvent, a, b)] = first.x
    assert solvent == "water" and 0.4 < a + b / 100 <= 0.5
    assert gain.suggest(pending=first.to_frame(), **asked).x != first.x
    with pytest.raises(NotFoundError, match="absent"):
        gain.suggest(constraints=[{"session": "absent", "max": 1}])
    with pytest.raises(InvalidError, match="NaN"):
        gain.suggest(constraints=[{"session": cost, "min": 0, "max": np.nan}])


def test_what_cannot_be_done_is_refused(sqlite_service):
    http = sqlite_service.http
    curve, named = (
        new_session(http, model="gp-fixed"),
        new_session(http, model="surface", inputs=INPUTS),
    )
    for field in ({"pending": [1]}, {"constraints": [{"weights": [1], "max": 1}]}):
        reply = http.post(f"{curve}/suggestions", json={"count": 1} | field)
        assert_problem(reply, 422, "unsupported", *field)
    assert_problem(http.get(f"{curve}/importance"), 422, "unsupported", "importance")
    reply = http.put(named, json={"model": "surface", "inputs": 3})
    assert_problem(reply, 409, "session_exists", "solvent")
    reply = http.get(f"{named}/predictions", params={"grid": 3 * ["0,1,2"]})
    assert reply.status_code == 422 and "choices" in reply.text


def test_a_snapshot_whose_points_have_other_choices_is_refused(client, tmp_path):
    session = Session("surface", inputs=INPUTS)
    session.observe(X, RUNS["gain"])
    session.save(tmp_path / "whole")
    assert client.load(tmp_path / "whole").info().count == 24
    fewer = [{"name": "solvent", "choices": ["water"]}, *INPUTS[1:]]
    session._options = session._options.model_copy(update={"inputs": fewer})
    session.save(tmp_path / "wrong")
    with pytest.raises(InvalidError, match="unknown choice"):
        client.load(tmp_path / "wrong")


def test_a_column_of_text_is_a_choice(run, sqlite_service):
    [row] = run("predict", RUNS, f"{FLAGS} --at none,0.5,3").rows
    assert row["solvent"] == "none" and float(row["mean"]) == pytest.approx(1, abs=0.05)
    loaded = f"{FLAGS} --at none,0.5,3 --url {sqlite_service.url} --session text-column"
    assert float(run("predict", RUNS, loaded).rows[0]["mean"]) == pytest.approx(float(row["mean"]))
    grid = run("predict", RUNS, "--x solvent a --y gain --grid 2 --plot cuts.svg").rows
    assert [row["solvent"] for row in grid[::2]] == list(SOLVENTS)


def test_every_input_may_be_a_choice(run):
    table = RUNS.assign(lid=12 * ["open", "shut"])[["solvent", "lid", "gain"]]
    [row] = run("predict", table, "--x solvent lid --y gain --suggest 1 --goal maximize").rows
    assert row["solvent"] == "water" and row["lid"] in ("open", "shut")


def test_a_table_of_candidates_may_have_an_untried_choice(run):
    X[:1].assign(solvent="acetone").to_csv("candidates.csv", index=False)
    found = run("predict", RUNS, f"{FLAGS} --suggest 1 --targets candidates.csv")
    assert found.rows[0]["solvent"] == "acetone" and "no run has had 'acetone'" in found.stderr


def test_rows_without_a_y_are_pending_and_a_limit_names_a_column(run):
    flags = f"{FLAGS} --whole b --suggest 1 --goal maximize --limit cost<=0.5"
    [first] = run("predict", RUNS, flags).rows
    place = {"solvent": first["solvent"], "a": float(first["a"]), "b": int(first["b"])}
    assert place["solvent"] == "water" and 0.4 < place["a"] + place["b"] / 100 <= 0.5
    found = run("predict", pandas.concat([RUNS, pandas.DataFrame([place])]), flags)
    assert "took 1 row without a y as pending" in found.stderr
    assert [found.rows[0][name] for name in X] != [first[name] for name in X]


def test_a_mixture_is_noticed_and_then_kept(run):
    table = pandas.read_csv(FILES / "mixture.csv")
    flags = "--x a b c --y strength --suggest 1 --goal maximize"
    assert "--limit a+b+c=100" in run("predict", table, flags).stderr
    kept = run("predict", table, f"{flags} --limit a+b+c=100 --limit a-0.5*b<=10")
    a, b, c = (float(kept.rows[0][name]) for name in "abc")
    assert a + b + c == pytest.approx(100) and a - b / 2 < 10.001 and "--limit" not in kept.stderr


def test_whole_numbers_are_noticed_and_then_kept(run):
    table = pandas.read_csv(FILES / "whole-settings.csv")
    flags = "--x layers dropout_on rate --y score --suggest 3 --goal maximize"
    assert "--whole layers dropout_on" in run("predict", table, flags).stderr
    kept = run("predict", table, f"{flags} --whole layers dropout_on --log rate")
    assert all(row["layers"].isdigit() and row["dropout_on"] in "01" for row in kept.rows)
    assert "--whole" not in kept.stderr


def test_a_check_says_which_inputs_matter(run):
    printed = run("check", RUNS, FLAGS).stdout.partition("Importance")[2]
    solvent, a, b = map(int, re.findall(r"(\d+)%", printed)[:3])
    assert solvent > 70 and a > 10 and b < 2


def test_two_failed_runs_are_set_aside(run):
    flags = "--x a b --y loss --suggest 1 --goal minimize --bounds 0,1 0,1"
    found = run("predict", pandas.read_csv(FILES / "failed-runs.csv"), flags)
    assert [float(found.rows[0][name]) for name in "ab"] == pytest.approx([0.3, 0.7], abs=0.1)
    assert "outliers" in found.stderr


def test_an_exact_run_is_not_suggested_again(run):
    shutil.copy(FILES / "exact-candidates.csv", "candidates.csv")
    table = pandas.read_csv(FILES / "exact-runs.csv")
    flags = "--x a b --y score --model surface --noise 0 --goal maximize --targets candidates.csv"
    rows = run("predict", table, f"{flags} --suggest 6").rows
    tried = set(zip(table["a"], table["b"], strict=True))
    assert tried.isdisjoint((int(row["a"]), int(row["b"])) for row in rows)


@pytest.mark.parametrize("flags", ["--suggest 1 --goal maximize", "--at none,0.5,3"])
def test_a_wild_run_is_named_by_its_line(run, flags):
    table = RUNS.assign(gain=RUNS["gain"].mask(RUNS.index == 5, 45))
    assert "'gain' has 45 on line 7" in run("predict", table, f"{FLAGS} {flags}").stderr


def test_a_search_of_two_inputs_names_a_wild_run_and_a_map_does_not(run):
    table, flags = RUNS.assign(gain=RUNS["gain"].mask(RUNS.index == 5, 45)), "--x a b --y gain"
    assert "on line 7" in run("predict", table, f"{flags} --suggest 1 --goal maximize").stderr
    assert "on line 7" not in run("predict", table, f"{flags} --grid 2").stderr


@pytest.mark.parametrize(("cost", "said"), [(-999, "--missing=-999"), (45, "45 on line 7")])
def test_a_limits_column_is_doubted_as_y_is(run, cost, said):
    table = RUNS.assign(cost=RUNS["cost"].mask(RUNS.index == 5, cost).mask(RUNS.index == 2))
    flags = f"{FLAGS} --suggest 1 --goal maximize --limit cost<=0.5"
    assert said in run("predict", table, flags).stderr


@pytest.mark.parametrize("once", [{"solvent": "acetone"}, {"b": 2}])
def test_a_check_takes_a_setting_that_only_one_run_has(run, once):
    table = pandas.concat([RUNS.assign(b=1), RUNS[:1].assign(**{"b": 1} | once)])
    assert "Verdict" in run("check", table, FLAGS).stdout


def test_each_set_of_spellings_of_a_choice_is_named(run):
    table = pandas.concat([RUNS, RUNS[1:3].assign(solvent=["None", "WATER"])])
    said = run("predict", table, f"{FLAGS} --at none,0.5,3").stderr
    assert "has 'None', 'none' as different" in said and "has 'WATER', 'water' as different" in said


def test_a_cut_along_a_log_input_gives_each_decade_the_same_room(run, monkeypatch):
    figures = []
    monkeypatch.setattr("cnpserve.analysis.plots.save", lambda figure, _: figures.append(figure))
    run("predict", RUNS.assign(a=1e4 ** RUNS["a"]), f"{FLAGS} --log A --grid 2 --plot cuts.png")
    assert [axes.get_xscale() for axes in figures[0].axes] == ["linear", "log", "linear"]
    steps = np.diff(np.log(figures[0].axes[1].lines[1].get_xdata()))
    assert steps == pytest.approx(steps[0])
