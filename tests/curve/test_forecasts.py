"""The forecasts of version 2: their accuracy, their hand-overs, their samples and their graph."""

import subprocess
import sys

import numpy as np
import pandas
import pytest

from cnpserve import Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.distributions import Distribution
from cnpserve.core.families.series.quantiles import SCORES, Tailed
from support import ROOT, codes, coverage

HOUR, DAY, START = 3600.0, 86400.0, 1_700_006_400.0


def weather(seconds, seed=0):
    """A daily cycle on a level that wanders over a day or so, with noise."""
    rng, days = np.random.default_rng(seed), (seconds - seconds[0]) / DAY
    knots = np.convolve(rng.normal(size=int(8 * days[-1]) + 40), 0.85 ** np.arange(30), "valid")
    level = np.interp(8 * days, np.arange(len(knots)), 0.4 * knots)
    return 15 + 5 * np.sin(2 * np.pi * days) + level + rng.normal(0, 0.2, len(days))


def session_with(x, y, **options):
    session = Session(**options)
    session.observe(x, y)
    return session


def rmse(found, y):
    return np.sqrt(np.mean((found.mean - y) ** 2))


def test_years_of_history_forecast_just_as_the_last_months_do():
    x = START + HOUR * np.arange(50_000)
    y = weather(x)
    long, short = (
        session_with(x[start:-48], y[start:-48]).predict(x[-48:]) for start in (0, -3200)
    )
    np.testing.assert_allclose(long.mean, short.mean, atol=1e-3)
    assert rmse(long, y[-48:]) < 1.5 and not long.warnings


def test_tides_are_followed_though_no_calendar_has_their_periods():
    hours = np.arange(2048.0)
    y = sum(
        size * np.sin(2 * np.pi * hours / p) for size, p in [(3, 12.42), (2, 23.93), (1, 25.82)]
    )
    seen = y + np.random.default_rng(0).normal(0, 0.1, len(y))
    x = START + HOUR * hours
    assert rmse(session_with(x[:-48], seen[:-48]).predict(x[-48:]), y[-48:]) < 0.25


def test_a_steady_trend_is_kept_for_years_ahead():
    weeks = np.arange(2500.0)
    y = 0.03 * weeks + 3 * np.sin(2 * np.pi * weeks / 52.18) + weather(DAY * weeks) / 3
    found = session_with(weeks[:2000], y[:2000]).predict(weeks[2000:], interval=0.9)
    assert rmse(found, y[2000:]) < 2 and coverage(found, y[2000:]) > 0.7


def test_a_weekend_is_foreseen():
    hours = np.arange(24 * 42)
    y = 2 + 10 * (np.abs(hours % 24 - 13) < 5) * (hours // 24 % 7 < 5)
    x, seen = START + HOUR * hours, y + np.random.default_rng(0).normal(0, 0.3, len(y))
    assert rmse(session_with(x[:-60], seen[:-60]).predict(x[-60:]), y[-60:]) < 0.8


@pytest.mark.parametrize(("step", "days"), [(10, 6), (60, 40), (300, 200)])
def test_a_fast_stream_keeps_its_daily_cycle_days_ahead(step, days):
    x = START + step * np.arange((days + 5) * DAY // step)
    y, known = weather(x), int(days * DAY // step)
    rows = np.linspace(known, len(x) - 1, 200).astype(int)
    found = session_with(x[:known], y[:known]).predict(x[rows], interval=0.9)
    assert rmse(found, y[rows]) < 1.7 and coverage(found, y[rows]) > 0.7


@pytest.mark.parametrize(("step", "count"), [(HOUR, 100), (HOUR, 5000), (300, 5000)])
def test_answers_have_no_jumps_where_one_graph_hands_over_to_another(step, count):
    x = START + step * np.arange(count)
    y = np.random.default_rng(0).normal(size=count).cumsum()
    at = x[-1] + step * np.concatenate([np.linspace(-1, 1, 200), np.geomspace(1, 30_000, 2000)])
    found = session_with(x, y).predict(at)
    sd = np.sqrt(found.variance)
    assert (np.abs(np.diff(found.mean)) < 0.5 * sd[1:]).all()
    assert np.abs(np.diff(np.log(sd))).max() < 0.3 and sd[-1] > 5 * sd[200]
    assert "extrapolation" in codes(found)


def test_a_forecast_does_not_depend_on_the_units_or_on_the_other_targets():
    x = np.arange(600.0)
    y, at = weather(HOUR * x), 599 + np.array([0.3, 1, 7.5, 48, 900])
    plain, moved = session_with(x, y), session_with(x / 64 - 5, 1e3 * y + 1e9)
    expected, found = plain.predict(at), moved.predict(at / 64 - 5)
    np.testing.assert_allclose((found.mean - 1e9) / 1e3, expected.mean, atol=2e-3)
    np.testing.assert_allclose(found.variance / 1e6, expected.variance, rtol=2e-3)
    alone = [plain.predict([each]).mean[0] for each in at]
    np.testing.assert_allclose(alone, expected.mean, atol=1e-4)


def test_skewed_data_gets_a_skewed_answer():
    y = np.random.default_rng(0).lognormal(0, 0.8, 1500)
    found = session_with(np.arange(1500), y).predict([1505], quantiles=[0.05, 0.5, 0.95])
    low, median, high = found.quantiles[0]
    assert low > 0 and median == pytest.approx(1, abs=0.15) and high - median > 2 * (median - low)


def test_samples_cover_a_days_total_where_independent_ones_do_not():
    x = START + HOUR * np.arange(24 * 100)
    y, rng, covered = weather(x), np.random.default_rng(0), []
    session = session_with(x[: 24 * 40], y[: 24 * 40])
    for day in np.split(np.arange(24 * 40, len(x)), 60):
        drawn = session.sample(x[day], 100, seed=int(day[0])).samples
        ends = np.quantile([drawn.sum(1), rng.permuted(drawn, axis=0).sum(1)], [0.05, 0.95], axis=1)
        covered.append((ends[0] <= y[day].sum()) & (y[day].sum() <= ends[1]))
        session.observe(x[day], y[day])
    jointly, independently = np.mean(covered, 0)
    assert 0.7 <= jointly < 1 and independently < jointly - 0.25


def test_samples_have_the_predicted_quantiles():
    x = START + HOUR * np.arange(500)
    session, at = session_with(x, weather(x)), x[-1] + HOUR * np.array([1, 2, 30, 400])
    drawn = np.concatenate([session.sample(at, 100, seed=seed).samples for seed in range(10)])
    below = drawn[..., None] < session.predict(at, quantiles=[0.1, 0.5, 0.9]).quantiles
    np.testing.assert_allclose(below.mean(0), [[0.1, 0.5, 0.9]] * 4, atol=0.05)


def test_the_closed_forms_of_the_distribution_agree_with_the_general_ones():
    found = Tailed(np.exp(np.outer(SCORES, [0.1, 0.7]))[..., None], least_slope=1e-3)
    np.testing.assert_allclose(found.moments(), Distribution.moments(found), rtol=5e-3)
    z = np.linspace(-9, 9, 37)[:, None, None]
    scores = [found.score_of(y) for y in found.value_at(z)]
    np.testing.assert_allclose(scores, np.broadcast_to(z, (37, 2, 1)), atol=1e-9)
    np.testing.assert_allclose(found.value_at(z[14:23]), found.value_at(z)[14:23])


@pytest.mark.parametrize(("step", "count"), [(HOUR, 9000), (900, 700), (DAY, 400)])
def test_the_example_gives_the_services_forecast_from_the_files_alone(step, count, tmp_path):
    x = np.delete(START + step * np.arange(count), [count - 9, count - 10, count - 200])
    y, script = weather(x), ROOT / "examples/forecast.py"
    rows = pandas.DataFrame({"time": x.astype("datetime64[s]"), "y": y})
    rows.to_csv(tmp_path / "series.csv", index=False)
    arguments = [script, Catalog().find("curve@2").folder, tmp_path / "series.csv"]
    printed = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout
    found = np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1, usecols=(1, 2, 3))
    expected = session_with(x, y).predict(ahead=48 * step, quantiles=[0.1, 0.5, 0.9])
    np.testing.assert_allclose(found, expected.quantiles, atol=1e-3)
    assert "cnpserve" not in script.read_text()


def test_the_page_names_every_input_and_output_of_every_graph():
    model, page = Catalog().find("curve@2"), (ROOT / "docs/curve-graphs.md").read_text()
    for name in ("encoder", "decoder", "interpolator"):
        _, inputs, outputs = model.graph(name).loaded
        section = page.partition(f"## `{name}.onnx`")[2].partition("\n## ")[0]
        for value in (*(name for name, _ in inputs), *outputs):
            assert f"| `{value}` |" in section
