"""What real sensors send: wrong clocks, wild values, closed hours, meters, floors and bursts."""

from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from streams import session_with

from cnpserve import Session
from support import assert_same_answers, codes, coverage, missed

HOUR, DAY, START = 3600.0, 86400.0, 1_009_843_200.0
"""START is the first midnight of 2002, in UTC."""


def hourly(count, seed=0, noise=0.4):
    hours = np.arange(count)
    y = 20 - 5 * np.cos(2 * np.pi * (hours - 2) / 24)
    return START + HOUR * hours, y + np.random.default_rng(seed).normal(0, noise, count)


def error(found, y):
    return np.abs(found.mean - y).mean()


@pytest.mark.parametrize("window", [None, "30d"])
@pytest.mark.parametrize("years", [200, 0.2])
def test_a_time_in_the_future_loses_nothing(window, years):
    x, y = hourly(2024)
    clean, session = (session_with(x[:1900], y[:1900], window=window) for _ in range(2))
    wrong = x[1900] + years * 365 * DAY
    assert codes(session.observe([wrong], [20], allow_leap=True)) == {"stray_points"}
    for each in (clean, session):
        assert not each.observe(x[1900:2000], y[1900:2000]).warnings
    assert_same_answers(clean.predict(ahead="24h"), found := session.predict(ahead="24h"))
    assert codes(found) == {"stray_points"} and error(found, y[2000:]) < 0.6
    session.retract([wrong], [20])
    assert not session.predict(ahead="24h").warnings


@pytest.mark.parametrize("count", [60, 2000, 9000])
def test_a_time_in_1970_has_no_effect(count):
    x, y = hourly(count)
    session, at = session_with(np.append(0, x), np.append(20, y)), x[-30:] + 20.5 * HOUR
    assert_same_answers(session_with(x, y).predict(at), found := session.predict(at))
    assert "stray_points" in codes(found)


@pytest.mark.parametrize("window", [None, "30d"])
def test_a_stream_goes_on_after_an_outage_of_months(window):
    x, y = hourly(5000)
    session = session_with(x[:1000], y[:1000], window=window)
    for index in range(4900, 4976):
        session.observe(x[[index]], y[[index]] + 8)
    found = session.predict(x[4976:], interval=0.9)
    assert error(found, y[4976:] + 8) < 1.2 and "stray_points" not in codes(found)


def after_an_outage(days, since):
    """The error of a forecast, and its coverage, from `since` readings after a gap of `days`."""
    seen, results = np.r_[: 2952 - since - int(24 * days), 2952 - since : 2952], []
    for x, y in (hourly(3000, seed) for seed in range(5)):
        found = session_with(x[seen], y[seen]).predict(x[2952:], interval=0.9)
        results.append((error(found, y[2952:]), coverage(found, y[2952:])))
    return np.mean(results, 0)


@pytest.mark.parametrize("days", [1, 2.5, 7, 30])
@pytest.mark.parametrize("since", [1, 5])
def test_the_first_readings_after_an_outage_keep_the_cycle(days, since):
    assert after_an_outage(days, since)[0] < 0.6


@pytest.mark.parametrize(
    "days", [*(missed(days, reason="90% covers 0.73 to 0.78") for days in (1, 2.5, 7)), 30]
)
@pytest.mark.parametrize("since", [1, 5])
def test_the_band_after_an_outage_covers(days, since):
    assert after_an_outage(days, since)[1] > 0.8


EARLIER_ROWS = [[-30], [-500, -499, -7], slice(5, None, 107)]
LAST_THREE = [-3, -2, -1]
"""Three in a row at the end are a new level, unless they are a logger's code."""


@pytest.mark.parametrize(
    ("count", "wild", "rows"),
    [
        *product([1000, 9000], [6000, -9999], EARLIER_ROWS),
        *product([1000, 9000], [-9999], [[-1]]),
        missed(1000, 6000, [-1], reason="It may be a new level, and the mean moves by 10"),
        missed(9000, 6000, [-1], reason="It may be a new level, and the mean moves by 40"),
        (1000, -9999, LAST_THREE),
        missed(9000, -9999, LAST_THREE, reason="The mean moves by 0.11"),
    ],
)
def test_wild_values_barely_move_the_answers(count, wild, rows):
    x, y = hourly(count)
    clean, at = session_with(x, y), np.append(x[-1] + HOUR * np.arange(1, 25), x[-30] + 1800)
    y[rows] = wild
    expected, found = clean.predict(at), session_with(x, y).predict(at)
    # The noise is 0.4.
    assert codes(found) == {"outliers"} and error(found, expected.mean) < 0.1
    assert (found.variance < 1.5 * expected.variance).all()


@pytest.mark.parametrize("wild", [200, 1000, 6000, 1e6, -200])
@pytest.mark.parametrize("count", [1000, 9000])
def test_a_latest_reading_that_moves_the_forecast_is_not_said_to_have_little_weight(count, wild):
    x, y = hourly(count)
    expected = session_with(x, y).predict(ahead="24h")
    found = session_with(x, np.append(y[:-1], wild)).predict(ahead="24h")
    assert codes(found) == {"doubtful_reading" if error(found, expected.mean) > 1 else "outliers"}


def test_a_storm_after_a_dry_spell_is_no_outlier():
    y = np.zeros(500)
    y[[100, 101, 300, 450]] = 0.2, 0.4, 0.1, 12
    assert not session_with(hourly(500)[0], y).predict(ahead="1h").warnings


def test_a_nightly_job_and_a_new_level_are_not_outliers():
    x, y = hourly(24 * 20)
    job = session_with(x, y + 500 * (np.arange(len(x)) % 24 == 3)).predict(ahead="24h")
    assert not job.warnings and job.mean.argmax() == 3 and job.mean.max() > 300
    moved = session_with(x, y + 500 * (x > x[-6])).predict(ahead="1h")
    assert not moved.warnings and moved.mean[0] > 200


@pytest.mark.parametrize("height", [1.0, -2.5, 30])
@pytest.mark.parametrize("index", [2, 5, 7])
def test_one_outlier_among_eleven_smooth_points_makes_no_season(index, height):
    x, at = np.arange(11.0), np.linspace(0, 10, 101)
    found = session_with(x, np.sin(x / 3) + height * (x == index)).predict(at)
    away = np.abs(at - index) >= 1
    assert np.abs(found.mean - np.sin(at / 3))[away].max() < 0.1


@pytest.mark.parametrize("days", [5, 200, 600])
def test_an_hour_that_was_never_observed_gets_a_wide_band(days):
    x, y = hourly(24 * (days + 1))
    hour = np.arange(len(x)) % 24
    seen = (hour >= 8) & (hour <= 16) & (x < x[-24])
    session, nights = session_with(x[seen], y[seen]), [-24, -21, -48, -1]
    night, noon = session.predict(x[nights], interval=0.9), session.predict(x[[-12, -16]])
    assert "unobserved_phase" in codes(night) - codes(noon) and coverage(night, y[nights]) == 1
    assert error(noon, y[[-12, -16]]) < 1.2 and noon.variance.max() < 0.2 * night.variance.min()


def test_a_weekend_that_was_never_observed_is_flagged():
    days = np.arange(140)
    x = START + DAY * days[(days + 1) % 7 < 5]
    session = session_with(x, np.random.default_rng(0).normal(50, 3, len(x)))
    flagged = [
        "unobserved_phase" in codes(session.predict([START + DAY * d])) for d in range(140, 147)
    ]
    assert flagged == [False] * 4 + [True] * 2 + [False]


@pytest.mark.parametrize("count", [300, 3000, 9000])
def test_a_cumulative_meter_is_no_worse_than_interpolation(count):
    x, use = hourly(count + 24)
    y = 1e5 + use.cumsum()
    hidden = np.random.default_rng(0).choice(np.arange(count - 280, count - 2), 40, replace=False)
    kept = np.setdiff1d(np.arange(count), hidden)
    session = session_with(x[kept], y[kept])
    straight = np.abs(np.interp(x[hidden], x[kept], y[kept]) - y[hidden]).mean()
    assert error(session.predict(x[hidden]), y[hidden]) <= straight
    assert error(session.predict(x[count:]), y[count:]) < 0.5 * use.mean()


def test_a_meter_is_forecast_a_week_ahead_and_after_a_reset():
    covered = []
    for seed in range(8):
        x, use = hourly(2168, seed)
        spells = np.random.default_rng(seed).normal(0, 1, 40).repeat(60)[:2168]
        y = (use + spells).cumsum()
        y[1800:] -= y[1800] * (seed % 2)
        found = session_with(x[:2000], y[:2000]).predict(x[2000:], interval=0.9)
        assert error(found, y[2000:]) < 0.05 * (y[-1] - y[2000])
        covered.append(coverage(found, y[2000:]))
    assert np.mean(covered) > 0.8


def floored(kind, count=1500):
    rng, hours = np.random.default_rng(1), np.arange(count)
    weather = np.convolve(rng.normal(size=count + 7), np.ones(8) / 8**0.5, "valid")
    return {
        "rain": np.round(np.maximum(weather - 1.2, 0) * rng.exponential(3, count), 1),
        "counts": rng.poisson(1 + 0.8 * np.sin(2 * np.pi * hours / 24)).astype(float),
        "solar": np.maximum(-np.cos(2 * np.pi * hours / 24), 0).round(9) * (700 + 80 * weather),
        "humidity": np.minimum(85 + 12 * np.cos(2 * np.pi * hours / 24) + 8 * weather, 100).round(),
    }[kind]


@pytest.mark.parametrize("kind", ["rain", "counts", "solar", "humidity"])
def test_amounts_with_a_floor_or_a_ceiling_stay_sensible_with_no_options(kind):
    y, session, scores = floored(kind), Session(), []
    x = START + HOUR * np.arange(len(y))
    session.observe(x[:1200], y[:1200])
    for start in range(1200, 1500, 25):
        at = np.append(x[start : start + 25], x[start - 25 : start] - 1800)
        found = session.predict(at, interval=0.99)
        assert min(found.mean.min(), found.lower.min()) >= 0
        assert kind != "humidity" or found.upper.max() <= 100
        scores.append(session.observe(at[:25], y[start : start + 25], score=True).z)
    assert np.abs(scores).max() < 7 and 0.5 < np.std(scores) < 1.3


def test_the_chance_of_rain_is_about_right():
    y, chances = floored("rain", 6000), []
    for count in range(3000, 6000, 150):
        session = session_with(HOUR * np.arange(count), y[:count], y_min=0)
        chances.append(session.predict(ahead="100h", above=0).above[24:])
    assert 0.8 < np.mean(chances) / np.mean(y > 0) < 1.25


def test_the_week_after_a_clock_change_is_as_good_as_any_other():
    zone = ZoneInfo("Europe/Paris")
    change = datetime(2024, 3, 31, 3, tzinfo=zone).timestamp()
    x = change + HOUR * np.arange(-1500, 200)
    hour = np.array([datetime.fromtimestamp(moment, zone).hour for moment in x])
    y = 10 * ((hour >= 8) & (hour < 18)) + np.random.default_rng(0).normal(0, 0.3, len(x))

    def week_from(first, **options):
        errors = []
        for start in range(first - 12, first + 156, 24):
            found = session_with(x[:start], y[:start], **options).predict(x[start : start + 24])
            errors.append(error(found, y[start : start + 24]))
        return np.mean(errors)

    after = week_from(1500, timezone="Europe/Paris")
    assert after < 1.2 * week_from(1200, timezone="Europe/Paris") and after < 0.8 * week_from(1500)


def test_a_known_period_is_used_where_it_could_not_be_found():
    rng = np.random.default_rng(0)
    x, at = rng.uniform(0, 300, 40), rng.uniform(0, 300, 100)
    y = np.sin(2 * np.pi * x / 1.37) + rng.normal(0, 0.1, 40)
    told, untold = (session_with(x, y, periods=p).predict(at) for p in ([1.37], None))
    truth = np.sin(2 * np.pi * at / 1.37)
    assert error(told, truth) < 0.15 < error(untold, truth)


def test_intervals_cover_a_burst_that_lies_far_from_the_others():
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        x = (100.0 * np.arange(9) + rng.uniform(0, 40, 9))[:, None] + np.linspace(0, 1, 12)
        y = rng.normal(size=(9, 1)) + np.sin(x / 150) + rng.normal(0, 0.15, x.shape)
        hidden = np.arange(9) == rng.integers(9)
        found = session_with(x[~hidden].ravel(), y[~hidden].ravel()).predict(
            x[hidden][0], interval=0.9
        )
        covered.append(coverage(found, y[hidden][0]))
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("level", [0, 20])
def test_a_step_after_equal_readings_scores_the_same_in_celsius_and_kelvin(level):
    scores = []
    for zero in (0, 273.15):
        session = session_with(np.arange(15), np.full(15, level + zero))
        scores.append(
            [session.observe([x], [level + zero + 1], score=True).z[0] for x in range(15, 19)]
        )
    np.testing.assert_allclose(scores[0], scores[1], rtol=1e-3, atol=1e-3)
    assert 4 < scores[0][0] < 100


@pytest.mark.parametrize("truth", [lambda x: 10 * x, lambda x: 40 * x / (2 + x)])
@pytest.mark.parametrize("levels", [[1, 2, 3, 4, 5], [0.5, 1, 2, 5, 10]])
def test_five_levels_in_triplicate_give_about_the_noise(levels, truth):
    rng, x = np.random.default_rng(0), np.repeat(levels, 3).astype(float)
    sessions = [session_with(x, truth(x) + rng.normal(0, 0.2, 15)) for _ in range(10)]
    sd = np.sqrt([session.predict(levels).variance for session in sessions])
    assert 0.2 / 1.5 < sd.mean() < 0.2 * 1.5


@pytest.mark.parametrize("window", [None, "900d"])
def test_an_old_stretch_is_answered_with_a_warning_where_it_is_too_coarse(window):
    x, y = hourly(20_000)
    session = session_with(x, y, window=window)
    old, recent = (session.predict(x[rows], interval=0.9) for rows in (slice(96), slice(-96, None)))
    assert codes(old) == {"coarse_resolution", "in_sample"} and coverage(old, y[:96]) > 0.85
    assert error(old, y[:96]) < 0.8
    assert codes(recent) == {"in_sample"} and error(recent, y[-96:]) < 0.5
    slow = session_with(x, np.sin(x / 3e7) + np.random.default_rng(0).normal(0, 0.3, len(x)))
    assert codes(slow.predict(x[:5000:50])) == {"in_sample"}
