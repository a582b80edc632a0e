"""Training on a user's own family of curves."""

import copy

import numpy as np
import pandas
import pytest
import torch
from scipy.stats import multivariate_t

from benchmarks.processes import Service, wait_until
from cnpserve import Client, InvalidError, Session
from cnpserve.cli import app
from cnpserve.core.options import DataOptions
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import read_points
from cnpserve_training import own
from cnpserve_training.evaluation.family import Answer, LinearGaussian, report_on
from cnpserve_training.networks import mixture
from cnpserve_training.own import fitting
from cnpserve_training.own.calibration import calibrate
from cnpserve_training.own.curves import Curve
from support import assert_same_answers


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 30)
    monkeypatch.setattr(fitting, "_STEPS_FOR_THE_START", 12)
    monkeypatch.setattr(fitting, "_MOST_WAVES", {1: 24, 2: 5})
    monkeypatch.setattr(own, "_FOLDS", 2)


def train(tmp_path, curves, x, y, seed=0, **options):
    table = pandas.concat(
        pandas.DataFrame(curve).assign(id=f"c{n}") for n, curve in enumerate(curves)
    )
    table.to_csv(tmp_path / "long.csv", index=False)
    points = read_points(str(tmp_path / "long.csv"), x, y, Dialect(), id="id")
    return own.train_family(points, tmp_path / "models" / "mine", 60, seed, DataOptions(**options))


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
        wait_until(lambda: Client(service.url).model("mine").version == "2")
        assert_same_answers(before, after := live.predict(rest))
        assert after.model["version"] == "1"
        assert Client(service.url).session("mine").info().model_version == "2"


def test_two_inputs_and_two_outputs(tmp_path):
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


HOURS = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def doses(count, rng):
    """One-compartment drug curves, measured at about the same times, with 5% noise."""
    for _ in range(count):
        t = HOURS * rng.lognormal(0, 0.04, len(HOURS))
        size, uptake, decay = rng.lognormal(np.log([10, 1.5, 0.09]), [0.2, 0.5, 0.2])
        level = size * (np.exp(-decay * t) - np.exp(-uptake * t))
        yield {"t": t, "v": level * rng.lognormal(0, 0.05, len(t))}


def fitted(curves):
    fit = fitting.Fit(curves, np.random.default_rng(0))
    fit.train(np.inf)
    return fit.network


@torch.no_grad()
def predicted(network, x, y, targets):
    codes = network.encoder(torch.tensor(x), torch.tensor(y))
    sums = torch.nn.functional.pad(codes, (1, 0), value=1.0).sum(0, keepdim=True)
    return [part.numpy() for part in network.decoder(sums, torch.tensor(targets))]


@pytest.mark.parametrize("options", [{"y_min": 0.0}, {"transform": "log"}])
def test_drug_curves_have_one_peak_and_the_model_keeps_its_floor(tmp_path, options):
    rng = np.random.default_rng(0)
    _, report = train(tmp_path, list(doses(12, rng)), ["t"], ["v"], **options)
    assert "each of 12 held-out curves" in report and "90% intervals" in report
    for curve in doses(5, rng):
        session = Session("mine", models=tmp_path / "models")
        session.observe(curve["t"][:4], curve["v"][:4])
        found = session.predict(np.linspace(0, 24, 300), interval=0.99)
        assert found.lower.min() >= 0
        up_and_down = 2 * found.mean.max() - found.mean[0] - found.mean[-1]
        assert np.abs(np.diff(found.mean)).sum() < 1.05 * up_and_down
        assert session.predict(curve["t"][4:]).mean == pytest.approx(curve["v"][4:], abs=3)
    with pytest.raises(InvalidError, match=r"y\[0\]"):
        session.observe([1], [-0.1])
    before = session.predict([20])
    session.observe([40], [9])
    assert session.predict([20]).mean == pytest.approx(before.mean)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"y_min": 0.0}, "--y-min is 0"), ({"y_max": 1.0}, "--y-max"), ({"transform": "log"}, "0 or")],
)
def test_a_y_that_the_flags_rule_out_is_refused_by_curve(tmp_path, options, words):
    curves = [{"t": [0, 1, 2], "v": [-2, 1, 2] if n == 5 else [0, 1, 1]} for n in range(8)]
    with pytest.raises(InvalidError, match=f"'v' is -?2 in the curve 'c5', and .*{words}"):
        train(tmp_path, curves, ["t"], ["v"], **options)


def test_the_command_passes_its_flags_to_a_table_and_refuses_them_for_a_recipe(tmp_path):
    (table := tmp_path / "t.csv").write_text(
        "n,t,v\n" + "".join(f"{i // 3},{i % 3},1\n" for i in range(30))
    )
    flags = ["--y-min", "2", "--output", str(tmp_path / "m")]
    for source, words in [
        (["gp-fixed"], "is for tables"),
        ([str(table), "--id", "n", "--x", "t", "--y", "v"], "--y-min is 2"),
    ]:
        with pytest.raises(InvalidError, match=words):
            app(["train", *source, *flags], standalone_mode=False)


def test_a_stopped_table_resumes_to_the_same_model_and_a_short_run_warns(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 3)
    monkeypatch.setattr(fitting, "_STEPS_FOR_THE_START", 1)
    monkeypatch.setattr(own, "export", lambda *_: None)
    curves, fit, fits = list(doses(8, np.random.default_rng(0))), fitting.Fit.train, []
    _, whole = train(tmp_path, curves, ["t"], ["v"])

    def stopping(self, deadline):
        fits.append(self)
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(self, deadline) - 1

    monkeypatch.setattr(fitting.Fit, "train", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, curves, ["t"], ["v"])
    with pytest.warns(RuntimeWarning, match="cut short.* 2 of 3 steps"):
        assert train(tmp_path, curves, ["t"], ["v"])[1].startswith(whole) and len(fits) == 4


def test_a_moving_peak_is_found_far_better_than_by_a_linear_model():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)[:, None]
    curves = [
        Curve(x, np.exp(-(((x - place) / 0.09) ** 2)) + rng.normal(0, 0.02, x.shape))
        for place in rng.uniform(0.15, 0.85, 220)
    ]
    network, linear, errors = fitted(curves[:120]), LinearGaussian(curves[:120]), []
    for curve in curves[120:]:
        seen = rng.permutation(len(x))[:10]
        given = x[seen], curve.y[seen], x
        errors.append([predicted(network, *given)[0] - curve.y, linear(*given) - curve.y])
    ours, theirs = np.sqrt(np.mean(np.square(errors), (0, 2, 3)))
    assert ours < 0.7 * theirs


def test_calibration_mends_a_spread_that_is_far_too_narrow():
    rng = np.random.default_rng(0)
    curves = [Curve(curve["t"][:, None], curve["v"][:, None]) for curve in doses(260, rng)]
    network = fitted(curves[:16])
    network.decoder.spread.data[:, 0] -= 1
    trials = [copy.deepcopy(network) for _ in range(2)]
    calibrate(network, trials, [curves[16:60], curves[60:104]], np.array([-np.inf, np.inf]), rng)
    covered = []
    for curve in curves[104:]:
        seen, asked = np.split(rng.permutation(len(HOURS)), [4])
        mean, sd = predicted(network, curve.x[seen], curve.y[seen], curve.x[asked])
        covered.append(np.abs(curve.y[asked] - mean) < 1.645 * sd)
    assert 0.85 < np.mean(covered) < 0.95


@pytest.mark.parametrize(("hits", "words"), [(14, "too narrow"), (18, "about right"), (20, "wide")])
def test_the_verdict_speaks_of_coverage_and_of_losses(hits, words):
    errors = {"mine": np.ones((20, 1)), "mean curve": np.full((20, 1), 0.5)}
    covered = {"mine": np.arange(20)[:, None] < hits}
    answers = [Answer(task, errors, covered) for task in ("first third", "random third")]
    verdict = report_on(answers, "mine", ["v"]).tables[-1]
    assert words in verdict and "loses to mean curve" in verdict


@torch.no_grad()
def test_conditioning_on_sums_matches_conditioning_on_the_points():
    torch.manual_seed(0)
    network = mixture.MixtureNetwork(inputs=1, outputs=1, waves=6, components=[1, 2])
    decoder, (x, y) = network.decoder, torch.rand(2, 1, 5, 1, dtype=torch.float64)
    decoder.basis.x_range[0], decoder.basis.y_moments[0] = 0, 0
    for buffer in decoder.components():
        buffer.normal_(0, 0.3)
    belief = decoder.condition(network.sums(x, y, torch.ones(1, 5)), decoder.components())

    cosines, y = decoder.basis(x[0])[0], y[0, :, 0]
    remainder = decoder.remainder(decoder.basis.orders)[0].square().diag()
    means, squares, weights = [], [], []
    for k in range(3):
        centre, modes = decoder.centres[0, 0, :, k], decoder.modes[0, 0, :, k]
        prior = modes @ modes.T + remainder
        of_y = cosines @ prior @ cosines.T + decoder.noise() ** 2 * torch.eye(5)
        gain = prior @ cosines.T @ of_y.inverse()
        means.append(mean := centre + gain @ (y - cosines @ centre))
        squares.append(prior - gain @ cosines @ prior + mean.outer(mean))
        likelihood = multivariate_t(cosines @ centre, of_y, mixture._PRIOR_POINTS).pdf(y)
        weights.append(likelihood * float(decoder.log_shares[0, k].exp()))
    mean, square = (np.average(np.stack(part), 0, weights) for part in (means, squares))
    np.testing.assert_allclose(belief.mean[0, 0, :, 0], mean, atol=1e-6)
    np.testing.assert_allclose(belief.covariance[0, 0], square - np.outer(mean, mean), atol=1e-6)
