"""Training on a user's own family of curves."""

import numpy as np
import pandas
import pytest

from benchmarks.processes import Service
from cnpserve import Client, InvalidError, Session
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import read_points
from cnpserve_training import own
from support import assert_same_answers


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(own, "_STEPS", 120)
    monkeypatch.setattr(own.Family, "validations", 4)


def train(tmp_path, curves, x, y, seed=0):
    table = pandas.concat(
        pandas.DataFrame(curve).assign(id=f"c{n}") for n, curve in enumerate(curves)
    )
    table.to_csv(tmp_path / "long.csv", index=False)
    points = read_points(str(tmp_path / "long.csv"), x, y, Dialect(), id="id")
    return own.train_family(points, tmp_path / "models" / "mine", 60, seed)


def bump(t, size):
    return 5e4 + size * 900 * np.sin((t - 1e6) / 40) + 4 * (t - 1e6)


def test_a_family_is_learned_in_its_own_units_and_retraining_keeps_live_sessions(tmp_path):
    rng = np.random.default_rng(0)
    times = [1e6 + np.sort(rng.uniform(0, 200, rng.integers(15, 30))) for _ in range(30)]
    curves = [{"t": t, "v": bump(t, rng.normal()) + rng.normal(0, 20, len(t))} for t in times]
    folder, report = train(tmp_path, curves, ["t"], ["v"])
    assert folder.name == "1" and all(name in report for name in ("mean curve", "linear Gaussian"))
    start, rest = 1e6 + np.arange(5, 65, 10), 1e6 + np.arange(70, 200, 10)
    with Service(tmp_path, models=tmp_path / "models") as service:
        live = Client(service.url).session("mine")
        live.observe(start, bump(start, 1.5))
        before = live.predict(rest)
        assert np.abs(before.mean - bump(rest, 1.5)).max() < 200
        live.observe(start[:1], [1e9])
        live.retract(start[:1], [1e9])
        assert train(tmp_path, curves[:20], ["t"], ["v"], seed=1)[0].name == "2"
        service.kill()
        service.start()
        assert_same_answers(before, after := live.predict(rest))
        assert after.model["version"] == "1"
        assert Client(service.url).session("mine").info().model_version == "2"


def test_two_inputs_and_two_outputs(tmp_path, monkeypatch):
    monkeypatch.setattr(own, "_STEPS", 40)
    rng, curves = np.random.default_rng(0), []
    for tilt in rng.normal(size=24):
        a, b = rng.random((2, 30))
        curves.append({"a": a, "b": 100 * b, "u": tilt * a + b, "v": 50 * tilt * b})
    train(tmp_path, curves, ["a", "b"], ["u", "v"])
    session = Session("mine", models=tmp_path / "models")
    session.observe([[0.2, 30], [0.5, 60], [0.3, 90]], [[0.5, 15], [1.1, 30], [1.2, 45]])
    np.testing.assert_allclose(session.predict([[0.8, 50]]).mean, [[1.3, 25]], rtol=0.15)


@pytest.mark.parametrize(
    ("count", "shift", "words"), [(3, 0, "needs 8"), (12, 100, "each curve's start")]
)
def test_a_table_that_cannot_teach_says_why(tmp_path, count, shift, words):
    curves = [{"t": n * shift + np.arange(9), "v": np.arange(9) * n} for n in range(count)]
    with pytest.raises(InvalidError, match=words):
        train(tmp_path, curves, ["t"], ["v"])
