"""What drivers and holidays do to an answer."""

import numpy as np
import pandas
import pytest
from streams import DAY, HOUR, START, session_with, weather

from cnpserve import Session
from cnpserve.core.families.series.drivers import influence
from cnpserve.core.families.series.drivers.rows import faded
from support import assert_same_answers, codes, coverage, rmse


def demand(count, seed=0):
    """x, y and the temperature. Demand has a daily cycle, and rises in heat and in cold."""
    x = START + HOUR * np.arange(count)
    heat = 15 + 3 * (weather(x, seed) - 15 - 4 * np.sin(2 * np.pi * x / DAY))
    y = 100 + 20 * np.cos(2 * np.pi * x / DAY) + 5 * np.abs(heat - 15)
    return x, y + np.random.default_rng(seed).normal(0, 1, count), heat


def driven(x, y, known, **drivers):
    session = Session(drivers=list(drivers))
    session.observe(x[:known], y[:known], drivers={k: v[:known] for k, v in drivers.items()})
    return session


def forecast(x, y, known, **drivers):
    later = {name: values[known:] for name, values in drivers.items()}
    return driven(x, y, known, **drivers).predict(x[known:], interval=0.9, drivers=later)


@pytest.mark.parametrize("count", [300, 2000, 9000])
def test_a_bent_effect_is_used(count):
    x, y, heat = demand(count + 48)
    found, blind = forecast(x, y, count, heat=heat), session_with(x[:count], y[:count])
    assert rmse(found, y[count:]) < 0.4 * rmse(blind.predict(x[count:]), y[count:])
    assert coverage(found, y[count:]) > 0.8


def test_a_heat_wave_past_all_that_was_seen_is_followed_and_flagged():
    x, y, heat = demand(2024)
    more = 2 * heat.std() + heat[:2000].max() - heat[2000:].max()
    heat[2000:] += more
    y[2000:] += 5 * (np.abs(heat[2000:] - 15) - np.abs(heat[2000:] - more - 15))
    found = forecast(x, y, 2000, heat=heat)
    assert found.mean.max() == pytest.approx(y[2000:].max(), rel=0.1)
    assert codes(found) == {"extrapolation"} and coverage(found, y[2000:]) > 0.8


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="It is off by 20 to 31")
def test_light_rain_keeps_nearly_as_many_at_home_as_a_downpour():
    x, rng = START + HOUR * np.arange(2048), np.random.default_rng(0)
    rain = (rng.random(512) < 0.08).repeat(4) * rng.lognormal(0, 1.5, 2048)
    rain[2020:2024] = 0.5
    y = (100 + 30 * np.cos(2 * np.pi * x / DAY)) / (1 + 3 * rain**0.3) + rng.normal(0, 2, 2048)
    # A dry hour has about 100 more.
    assert np.abs(forecast(x, y, 2000, rain=rain).mean - y[2000:])[20:24].max() < 15


def test_an_unknown_driver_gives_the_answer_without_it_and_a_warning():
    x, y, heat = demand(1048)
    session, blind = driven(x, y, 1000, heat=heat), session_with(x[:1000], y[:1000])
    assert_same_answers(blind.predict(x[1000:]), unknown := session.predict(x[1000:]))
    half = session.predict(x[1000:], drivers={"heat": [*heat[1000:1024], *[None] * 24]})
    assert codes(unknown) == codes(half) == {"drivers_unknown"}
    np.testing.assert_allclose(half.mean[24:], unknown.mean[24:], rtol=1e-4)
    assert half.variance[6:24].mean() < 0.25 * unknown.variance[6:24].mean()


def test_drivers_of_pure_noise_cost_nothing():
    errors = []
    for seed in range(4):
        x, y, _ = demand(1048, seed)
        noise = dict(zip("abc", np.random.default_rng(seed).normal(size=(3, 1048)), strict=True))
        blind = session_with(x[:1000], y[:1000]).predict(x[1000:])
        errors.append([rmse(forecast(x, y, 1000, **noise), y[1000:]), rmse(blind, y[1000:])])
    with_noise, without = np.mean(errors, 0)
    assert with_noise < 1.03 * without


@pytest.mark.parametrize("x", [np.arange(37.0), START + DAY * np.arange(37), np.arange(37) ** 1.5])
def test_thirty_points_are_enough(x):
    errors, covered = [], []
    for rng in map(np.random.default_rng, range(10)):
        price = rng.uniform(4, 6, 37)
        y = 200 - 25 * price + rng.normal(0, 3, 37)
        found = forecast(x, y, 30, price=price)
        errors.append(rmse(found, y[30:]))
        covered.append(coverage(found, y[30:]))
    # The noise is 3, and the price's effect 14.
    assert np.mean(errors) < 5.5 and np.mean(covered) > 0.8


@pytest.mark.parametrize("missing", [np.nan, -9999])
def test_missing_values_of_a_driver_are_passed_over(missing):
    x, y, heat = demand(2048)
    whole, gappy = forecast(x, y, 2000, heat=heat), heat.copy()
    gappy[:2000][np.random.default_rng(0).random(2000) < 0.2] = missing
    gappy[500:900] = missing
    found = forecast(x, y, 2000, heat=gappy)
    assert rmse(found, y[2000:]) < rmse(whole, y[2000:]) + 1.5
    assert codes(found) == ({"driver_outliers"} if missing < 0 else set())


@pytest.mark.parametrize("typo", [100, -100, 10])
def test_a_typo_in_a_past_driver_is_named_and_hides_neither_its_effect_nor_a_wrong_unit(typo):
    x, y, heat = demand(1048)
    clean, spoiled = forecast(x, y, 1000, heat=heat), heat.copy()
    spoiled[400] *= typo
    found = forecast(x, y, 1000, heat=spoiled)
    assert rmse(found, clean.mean) < 1 and codes(found) == {"driver_outliers"}
    spoiled[1000:] = 32 + 1.8 * heat[1000:]
    warnings = {each.code: each.message for each in forecast(x, y, 1000, heat=spoiled).warnings}
    assert f"heat is {spoiled[1000]:.6g}" in warnings["extrapolation"]


@pytest.mark.parametrize("past", [0.0, np.nan])
def test_a_driver_that_never_varied_has_no_effect_and_a_new_value_is_flagged(past):
    x, y, _ = demand(524)
    session = driven(x, y, 500, sale=np.full(524, past))
    found = session.predict(x[500:], drivers={"sale": 1})
    assert_same_answers(session_with(x[:500], y[:500]).predict(x[500:]), found)
    assert codes(found) == {"extrapolation"}
    assert past or not session.predict(x[500:], drivers={"sale": 0}).warnings


def test_one_time_can_be_asked_with_several_values_of_a_driver():
    x, y, heat = demand(1010)
    found = driven(x, y, 1000, heat=heat).predict([x[1005]] * 3, drivers={"heat": [15, 17, 20]})
    np.testing.assert_allclose(found.mean - found.mean[0], [0, 10, 25], atol=5)


def test_a_gap_is_filled_with_its_own_drivers():
    x, y, heat = demand(1000)
    gap, session = np.arange(600, 648), Session(drivers=["heat"])
    session.observe(np.delete(x, gap), np.delete(y, gap), drivers={"heat": np.delete(heat, gap)})
    found = session.predict(x[gap], drivers={"heat": heat[gap]})
    assert rmse(found, y[gap]) < 0.5 * rmse(session.predict(x[gap]), y[gap])


def test_a_wild_reading_does_not_spoil_the_regression():
    x, y, heat = demand(1048)
    clean = forecast(x, y, 1000, heat=heat)
    y[[300, 900]] = 1e7
    found = forecast(x, y, 1000, heat=heat)
    assert rmse(found, clean.mean) < 1.5 and codes(found) == {"outliers"}


@pytest.mark.parametrize(
    ("start", "step"), [("2025-04-01", "h"), ("2025-06-21", "h"), ("2023", "D")]
)
def test_a_holiday_is_like_a_sunday_even_if_none_has_been_seen(start, step):
    x = pandas.date_range(start, "2025-07-04 23:00", freq=step)
    off = pandas.to_datetime(["2023-07-04", "2024-07-04", "2025-05-26", "2025-06-19", "2025-07-04"])
    working = (x.day_of_week < 5) & ~x.normalize().isin(off)
    busy = (np.abs(x.hour - 13) < 5) | (step == "D")
    y = 20 + 80 * working * busy + np.random.default_rng(0).normal(0, 2, len(x))
    past, noon = x < "2025-07-04", ["2025-07-04T12:00" if step == "h" else "2025-07-04"]
    told = session_with(x[past], y[past], holidays=[str(day.date()) for day in off])
    assert told.predict(noon).mean[0] < 55 < session_with(x[past], y[past]).predict(noon).mean[0]


def test_a_fit_is_reused_between_writes_and_changes_no_answer(monkeypatch):
    (x, y, heat), fits, fit = demand(4100), [], influence.regression.fit
    monkeypatch.setattr(influence.regression, "fit", lambda *a: fits.append(1) or fit(*a))
    session = driven(x, y, 4000, heat=heat)
    for row in range(4000, 4052):
        session.observe(x[[row]], y[[row]], drivers={"heat": heat[[row]]})
        found = session.predict(x[4052:], drivers={"heat": heat[4052:]})
    assert 1 <= len(fits) <= 4
    assert_same_answers(forecast(x, y, 4052, heat=heat), found)


def test_a_recent_mean_is_the_plain_weighted_one():
    rng = np.random.default_rng(0)
    x, values = rng.exponential(1, 900).cumsum(), rng.normal(size=(900, 2))
    weights = np.tril(np.exp(-np.abs(x[:, None] - x) / 1.5))
    np.testing.assert_allclose(faded(x, values, 1.5), weights @ values / weights.sum(1)[:, None])
