"""Closed hours, days and months are told from readings that were lost."""

import numpy as np
import pandas
import pytest

from cnpserve import Session
from cnpserve.core.timeline.horizon import rhythm_of
from cnpserve.core.times import zone_named
from support import codes

MONDAY = pandas.Timestamp("2025-01-06")


def hours(weeks):
    return pandas.date_range(MONDAY, periods=168 * weeks, freq="h", unit="s")


def shop(weeks, saturday_until=20):
    times = hours(weeks)
    until = np.where(times.day_of_week == 5, saturday_until, 20)
    return times[(times.day_of_week < 6) & (times.hour >= 9) & (times.hour < until)]


def lossy(times, seed=0, burst=1):
    kept = np.random.default_rng(seed).random(len(times)) > 0.3
    return times[kept.repeat(burst)[: len(times)]]


def seconds(times):
    return np.sort(times.as_unit("s").asi8).astype(float)


def rhythm(times):
    return rhythm_of(seconds(times), None, zone_named(None))


def open_hours(times):
    return list(hours(1)[rhythm(times).open_at(seconds(hours(1)))])


def extra(start, count):
    return pandas.date_range(start, periods=count, freq="h", unit="s")


@pytest.mark.parametrize(("weeks", "until"), [(2, 20), (3, 20), (5, 14), (8, 14), (8, 23)])
def test_opening_hours_are_found_with_readings_lost(weeks, until):
    found = [open_hours(lossy(shop(weeks, until), seed)) for seed in range(20)]
    assert found.count(list(shop(1, until))) >= 19


@pytest.mark.parametrize("burst", [1, 6, 24])
@pytest.mark.parametrize("weeks", [2, 4, 8])
def test_lost_readings_close_nothing(weeks, burst):
    assert sum(bool(rhythm(lossy(hours(weeks), seed, burst)).closed) for seed in range(40)) <= 2


@pytest.mark.parametrize(
    ("start", "count"),
    [
        ("2025-01-19 13:00", 5),
        ("2025-01-19 11:00", 1),
        ("2025-01-15 03:00", 1),
        ("2025-01-18 14:00", 6),
    ],
)
def test_an_exception_opens_nothing(start, count):
    assert open_hours(lossy(shop(8, 14)).append(extra(start, count))) == list(shop(1, 14))


def test_a_day_that_has_lately_opened_is_open():
    times = shop(20).append([extra(day, 11) for day in ("2025-05-18 09:00", "2025-05-25 09:00")])
    assert open_hours(times) == [*shop(1), *extra("2025-01-12 09:00", 11)]


@pytest.mark.parametrize(
    ("start", "count", "next_time"),
    [("2025-01-19 13:00", 5, "2025-03-02T14:00"), ("2025-01-15 03:00", 1, "2025-03-05T03:00")],
)
def test_an_exception_covers_only_its_own_hours(start, count, next_time):
    times, session = lossy(shop(8)).append(extra(start, count)), Session()
    session.observe(times, np.random.default_rng(0).normal(100, 10, len(times)))
    assert "unobserved_phase" in codes(session.predict([next_time]))
    assert "unobserved_phase" not in codes(session.predict([start, "2025-03-03T14:00"]))


def test_a_month_is_closed_only_if_losses_do_not_explain_it():
    months = pandas.date_range("2023-01", "2025-06", freq="MS")
    months = months[months.month != 8]
    assert rhythm(months).closed == "in August"
    assert rhythm(months.delete([3, 4, 11, 14, 22, 26])).closed is None
