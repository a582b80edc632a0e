"""Streams that stop, reset, glitch or are nearly always zero. No rule knows any of them."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from streams import DAY, HOUR, START, session_with

from support import codes

FILES = Path(__file__).parent / "files"


def from_file(name):
    table = pandas.read_csv(FILES / f"{name}.csv")
    return session_with(table.iloc[:, 0], table.iloc[:, 1])


def hourly(y):
    return session_with(START + HOUR * np.arange(len(y)), y)


def test_a_meters_dropouts_are_set_aside():
    found = from_file("meter-dropouts").predict(ahead="24h")
    assert codes(found) == {"outliers"}
    np.testing.assert_allclose(found.mean[[0, -1]], [5504.2, 5516.1], atol=0.6)


def test_a_probes_power_on_value_does_not_widen_the_band():
    found = from_file("probe-85").predict(ahead="48h", interval=0.9)
    assert codes(found) == {"outliers"} and np.mean(found.upper - found.lower) < 0.8


@pytest.mark.parametrize("factor", [0, 2, 3, 10, 30, 1000])
def test_a_forecast_that_leans_on_a_surprising_last_reading_says_so(factor):
    y = 50 + 10 * np.sin(2 * np.pi * np.arange(1000) / 24)
    y += np.random.default_rng(0).normal(0, 1, 1000)
    assert not hourly(y).predict(ahead="24h").warnings
    y[-1] *= factor
    assert codes(hourly(y).predict(ahead="24h")) in ({"doubtful_reading"}, {"outliers"})


def test_the_first_of_the_month_is_foreseen():
    found = from_file("first-of-month").predict(["2025-01-31", "2025-02-01", "2025-03-01"])
    np.testing.assert_allclose(found.mean, [200, 500, 500], rtol=0.15)
    assert not found.warnings


def test_an_hour_between_two_daily_readings_has_a_band_that_holds_both():
    found = from_file("setpoint").predict(["2025-06-20T14:00"], interval=0.9)
    assert found.lower[0] <= 16 < 21 <= found.upper[0] and "unobserved_phase" in codes(found)


@pytest.mark.parametrize("seed", range(3))
def test_a_slightly_steeper_walk_gets_a_slightly_different_forecast(seed):
    steps = np.arange(400)
    walk, answers = np.random.default_rng(seed).normal(size=400).cumsum(), []
    for slope in np.linspace(0, 0.4, 81):
        found = session_with(steps, walk + slope * steps).predict([599])
        answers.append([found.mean[0], found.variance[0] ** 0.5])
    mean, sd = np.transpose(answers)
    # Each further 0.005 of slope is worth 3 at the target, and the sd is 14 or more.
    assert np.abs(np.diff(mean) - 3).max() < 0.35 * sd.min()
    assert np.abs(np.diff(np.log(sd))).max() < 0.2


def test_bands_cover_walks_that_happen_to_be_straight():
    walks = np.random.default_rng(0).normal(size=(1000, 600)).cumsum(1)
    straight = [np.corrcoef(np.arange(400), walk[:400])[0, 1] ** 2 > 0.85 for walk in walks]
    covered = []
    for walk in walks[straight][:60]:
        found = session_with(np.arange(400), walk[:400]).predict([449, 499, 599], interval=0.9)
        y = walk[[449, 499, 599]]
        covered.append((found.lower <= y) & (y <= found.upper))
    assert np.mean(covered) > 0.8


@pytest.mark.parametrize("zeros", [4, 8, 11, 12, 24, 60])
def test_a_supply_that_is_cut_stays_between_nothing_and_its_voltage(zeros):
    y = np.append(np.random.default_rng(0).normal(230, 1, 1000).round(1), np.zeros(zeros))
    found = hourly(y).predict(ahead="24h", quantiles=[0.05, 0.5, 0.95])
    low, median, high = found.quantiles.T
    assert abs(median[0]) < 1 and low.min() > -12 and high.max() < 260
    assert found.mean.min() > -2 and found.mean[0] < 100


@pytest.mark.parametrize("resets", [1, 2, 3, 4])
def test_a_month_to_date_meter_goes_on_after_any_reset(resets):
    x = pandas.date_range("2025-01-01", f"2025-{resets + 1:02}-02 23:00", freq="h")
    use = pandas.Series(np.random.default_rng(0).gamma(9, 0.07, len(x)), x)
    y = use.groupby(x.month).cumsum().to_numpy()
    found = session_with(x[:-24], y[:-24]).predict(x[-24:], interval=0.9)
    assert np.abs(found.mean - y[-24:]).max() < 5 and (found.upper - found.lower).max() < 20


def test_one_reading_under_zero_leaves_a_solar_series_its_floor():
    hours = np.arange(1200)
    y = np.maximum(-np.cos(2 * np.pi * hours / 24), 0).round(9)
    y *= np.random.default_rng(0).uniform(300, 700, 50).repeat(24)
    y[601] = -0.5
    session = hourly(y)
    found = session.predict(ahead="48h", interval=0.9, above=0)
    assert found.lower.min() >= 0 and found.above[:4].max() < 0.1 and found.above[12] > 0.95
    assert session.predict(START + HOUR * (hours[-48:] - 0.5), interval=0.9).lower.min() >= 0


def test_what_happened_once_may_happen_again():
    y = np.r_[np.zeros(20), 5, np.zeros(3)]
    found = session_with(np.arange(24), y).predict([24], quantiles=[0.5, 0.99], above=0)
    assert found.quantiles[0, 0] == 0 and found.quantiles[0, 1] > 2 and 0.02 < found.above[0] < 0.3


@pytest.mark.parametrize(("count", "most"), [(8, 0.25), (24, 0.1), (500, 0.01)])
def test_after_only_zeros_more_than_zero_is_unlikely_but_possible(count, most):
    found = session_with(np.arange(count), np.zeros(count)).predict([count], above=0)
    assert 0.1 / count < found.above[0] < most


@pytest.mark.parametrize("level", [-3e6, 0.4, 480])
def test_one_point_says_little(level):
    found = session_with([0], [level]).predict([1], interval=0.9)
    assert found.upper[0] - level > 0.5 * abs(level) and "few_points" in codes(found)


@pytest.mark.parametrize("seed", range(3))
def test_one_christmas_is_no_new_level(seed):
    y = np.append(np.random.default_rng(seed).normal(480, 25, 11), 935)
    x = pandas.date_range("2024-01-01", periods=24, freq="MS")
    found = session_with(x[:12], y).predict(x[12:], interval=0.9)
    assert found.mean[:10].max() < 680 and (found.lower[:10] < 500).all()
    assert "extrapolation" not in codes(found)


@pytest.mark.parametrize("rate", [0.1, 0.3, 1])
def test_the_mean_of_rare_counts_is_their_rate(rate):
    rng, x = np.random.default_rng(0), START + DAY * np.arange(300)
    counts = rng.poisson(rate, (20, 300)) * rng.integers(1, 4, (20, 300))
    means = [session_with(x, y).predict(ahead="14d").mean for y in counts]
    assert np.mean(means) == pytest.approx(counts.mean(), rel=0.12)


def test_a_setting_most_likely_stays_exactly_as_it_is():
    rng = np.random.default_rng(0)
    y = rng.choice([18.0, 19.5, 21.1], 20).repeat(rng.integers(20, 120, 20))
    found = hourly(y).predict(ahead="3h", interval=0.8)
    assert found.lower.tolist() == found.upper.tolist() == [y[-1]] * 3


def test_a_sunday_of_zeros_is_foreseen_on_saturday_night():
    x = pandas.date_range("2025-02-03", "2025-03-30 23:00", freq="h")
    y = (
        np.random.default_rng(0).poisson(100, len(x))
        * (np.abs(x.hour - 13) < 6)
        * (x.day_of_week < 6)
    )
    # An open day has 1,100.
    assert session_with(x[:-24], y[:-24]).predict(x[-24:]).mean.sum() < 30


@pytest.mark.parametrize("far", [1e100, -1e100, 3e13, -3e13])
def test_a_time_that_no_calendar_has_is_answered(far):
    x = np.append(START + DAY * np.arange(11), far)
    found = session_with(x, np.arange(12) % 5, timezone="Europe/Paris").predict([START + 12 * DAY])
    assert np.isfinite(found.mean).all()
