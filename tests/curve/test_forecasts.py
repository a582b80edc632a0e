"""The forecasts of `curve`: their accuracy, their hand-overs, their samples and their graph."""

import subprocess
import sys

import numpy as np
import pandas
import pytest
from streams import DAY, HOUR, START, session_with, weather

from cnpserve.core.batching import run_together
from cnpserve.core.catalog import Catalog
from cnpserve.core.distributions import Distribution, normal_quantile
from cnpserve.core.engine import Engine
from cnpserve.core.families.series.answers import Piled
from cnpserve.core.families.series.quantiles import SCORES, Tailed
from cnpserve.core.options import Options
from cnpserve.core.state import State
from support import ROOT, codes, coverage, rmse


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


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_trend_is_kept_for_years_ahead(seed):
    weeks = np.arange(2500.0)
    y = 0.03 * weeks + 3 * np.sin(2 * np.pi * weeks / 52.18) + weather(DAY * weeks, seed) / 3
    found = session_with(weeks[:2000], y[:2000]).predict(weeks[2000:], interval=0.9)
    # The trend adds 15 in that time, and at most a tenth of that may be lost.
    assert abs(np.mean(found.mean[-52:] - y[-52:])) < 1.5 and coverage(found, y[2000:]) > 0.85


def test_a_weekend_is_foreseen():
    hours = np.arange(24 * 42)
    y = 2 + 10 * (np.abs(hours % 24 - 13) < 5) * (hours // 24 % 7 < 5)
    x, seen = START + HOUR * hours, y + np.random.default_rng(0).normal(0, 0.3, len(y))
    assert rmse(session_with(x[:-60], seen[:-60]).predict(x[-60:]), y[-60:]) < 0.5


@pytest.mark.parametrize(("step", "days"), [(10, 6), (60, 40), (300, 200)])
def test_a_fast_stream_keeps_its_daily_cycle_days_ahead(step, days):
    x = START + step * np.arange((days + 5) * DAY // step)
    y, known = weather(x), int(days * DAY // step)
    rows = np.linspace(known, len(x) - 1, 200).astype(int)
    found = session_with(x[:known], y[:known]).predict(x[rows], interval=0.9)
    assert rmse(found, y[rows]) < 1.7 and coverage(found, y[rows]) > 0.8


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


def test_far_ahead_the_variance_agrees_with_the_band():
    x, y = START + 300 * np.arange(5000), np.random.default_rng(0).normal(size=5000).cumsum()
    found = session_with(x, y).predict(ahead="30d", step="1h", interval=0.9)
    # For a normal distribution, this is 1.
    assert (3.29 * np.sqrt(found.variance) / (found.upper - found.lower)).max() < 1.6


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


def test_a_days_total_is_covered_where_independent_draws_would_not_cover_it():
    x, jointly, independently = START + HOUR * np.arange(24 * 90), [], []
    for y in (weather(x, seed) for seed in range(3)):
        session = session_with(x[: 24 * 40], y[: 24 * 40])
        for day in np.split(np.arange(24 * 40, len(x)), 50):
            total, each = y[day].sum(), session.predict(x[day])
            jointly.append(coverage(session.predict(x[day], interval=0.9, aggregate="sum"), total))
            independently.append(abs(each.mean.sum() - total) < 1.645 * each.variance.sum() ** 0.5)
            session.observe(x[day], y[day])
    # Of 150 totals, a true 90% falls under 0.85 one time in forty.
    assert 0.85 <= np.mean(jointly) < 0.98 and np.mean(independently) < 0.6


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


def test_piles_and_the_rest_make_one_distribution():
    rest = Tailed(np.outer(SCORES, [1.0, 2.0])[..., None], least_slope=1e-3)
    found = Piled.of(rest, np.array([0.5, -1, 0.5]), np.array([[0.2, 0], [0.3, 0.1], [0.1, 0]]))
    drawn = found.value_at(normal_quantile((np.arange(20_000) + 0.5) / 20_000)[:, None, None])
    assert (np.diff(drawn, axis=0) >= 0).all()
    np.testing.assert_allclose(np.mean(drawn == 0.5, 0)[:, 0], [0.3, 0], atol=1e-3)
    np.testing.assert_allclose(found.moments(), [drawn.mean(0), drawn.var(0)], atol=5e-3)
    for limit in (-2, -1, 0, 0.5, 3):
        np.testing.assert_allclose(found.above(limit), np.mean(drawn > limit, 0), atol=1e-3)


def test_sessions_that_share_graph_calls_get_the_answers_that_they_get_alone():
    x, engine = START + HOUR * np.arange(520), Engine(Catalog().find("curve"), Options())
    summaries = [
        engine.family.encode(engine.context(x[:count], weather(x, count)[:count].round()))
        for count in (20, 200, 480, 500)
    ]
    together = [engine.family.condition(summary) for summary in summaries]
    run_together(each.preparation(x[500:, None]) for each in together)
    for summary, posterior in zip(summaries, together, strict=True):
        shared, alone = (
            each.predict(x[500:, None]).distribution.moments()
            for each in (posterior, engine.family.condition(summary))
        )
        np.testing.assert_allclose(shared, alone, rtol=1e-3)


def from_the_example(series):
    script = ROOT / "examples/forecast.py"
    assert "cnpserve" not in script.read_text()
    arguments = [sys.executable, script, Catalog().find("curve").folder, series]
    printed = subprocess.run(arguments, capture_output=True, check=True).stdout
    return np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1, usecols=(1, 2, 3))


@pytest.mark.parametrize(("step", "count"), [(HOUR, 9000), (900, 700), (DAY, 400)])
def test_the_example_gives_the_services_forecast_from_the_files_alone(step, count, tmp_path):
    x = np.delete(START + step * np.arange(count), [count - 9, count - 10, count - 200])
    y, file = np.maximum(weather(x), 12), tmp_path / "series.csv"
    y[-50] = 500
    pandas.DataFrame({"time": x.astype("datetime64[s]"), "y": y}).to_csv(file, index=False)
    expected = session_with(x, y).predict(ahead=48 * step, quantiles=[0.1, 0.5, 0.9])
    np.testing.assert_allclose(from_the_example(file), expected.quantiles, atol=0.01)


def test_the_example_forecasts_the_bundled_co2_record():
    co2 = pandas.read_csv(ROOT / "examples/co2.csv").dropna()
    expected = session_with(*(co2[name] for name in co2)).predict(ahead="48w", quantiles=[0.5])
    found = from_the_example(ROOT / "examples/co2.csv")
    np.testing.assert_allclose(found[:, 1], expected.quantiles[:, 0], atol=0.1)


def test_the_page_names_every_input_and_output_of_every_graph():
    model, page = Catalog().find("curve"), (ROOT / "docs/curve-graphs.md").read_text()
    for name in ("encoder", "decoder", "interpolator", "screen"):
        _, inputs, outputs = model.graph(name).loaded
        section = page.partition(f"## `{name}.onnx`")[2].partition("\n## ")[0]
        for value in (*(name for name, _ in inputs), *outputs):
            assert f"| `{value}` |" in (page if value in ("periods", "clock") else section)


@pytest.mark.parametrize("new", [0, 1, 5, 20, 47, 48, 100, 300])
@pytest.mark.parametrize("count", [3000, 8760, 25_000])
def test_a_session_of_version_1_forecasts_no_worse_than_it_did(count, new):
    first = Engine(Catalog().find("curve@1"), Options())
    latest, errors = Engine(Catalog().find("curve"), Options(), first.model), []
    for rng in map(np.random.default_rng, range(3)):
        hours = np.arange(count + new + 48) + rng.integers(24)
        x, y = START + HOUR * hours, 20 + 5 * np.sin(2 * np.pi * hours / 24)
        seen, known = y + rng.normal(0, 0.2, len(y)), count + new
        parts = [first.family.encode(first.context(x[:count], seen[:count]))]
        parts += [latest.family.encode(latest.context(x[count:known], seen[count:known]))]
        before = State(first, first.family.encode(first.context(x[:known], seen[:known])))
        answers = [
            each.prediction(x[known:, None]) for each in (before, State(latest, latest.fold(parts)))
        ]
        errors.append([np.abs(each["mean"] - seen[known:]).mean() for each in answers])
    then, now = np.mean(errors, 0)
    assert now < 1.05 * then
