"""The targets that `ahead` stands for: after a curve's last x, at its usual step."""

import calendar
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY, EPOCH, moments
from cnpserve.errors import ConflictError, InvalidError, TooLargeError

MOST_AHEAD = 10_000
_RECENT = 28
"""How many of the latest x show a calendar's pattern."""
_MONTH = 365.25 * DAY / 12
_YEARS_100_TO_9000 = (-5.9e10, 2.2e11)


def usual_step(latest: Floats) -> float:
    """The typical gap between the latest x, which are distinct and rising."""
    if len(latest) < 2:
        raise ConflictError(
            "The session has only one x, so it has no usual step. Give `step`.", "no_usual_step"
        )
    gaps = np.diff(latest)
    median = np.sort(gaps)[(len(gaps) - 1) // 2]
    off_median = np.abs(gaps - median)
    if (exact := off_median <= 1e-6 * median).mean() > 0.5:
        return float(gaps[exact].mean())
    # In a run of ordinary gaps a clock's jitter cancels, so their mean is far steadier.
    ordinary = gaps[off_median <= 0.45 * median]
    step, error = float(ordinary.mean()), float(ordinary.std()) * 3 / len(ordinary)
    minutes = 60.0 * round(step / 60)
    return minutes if abs(step - minutes) <= min(error, 0.01 * step) else step


def _last_day(year: int, month: int) -> int:
    return calendar.monthrange(year, month)[1]


def _last_weekday(year: int, month: int) -> int:
    day = _last_day(year, month)
    return day - max(0, calendar.weekday(year, month, day) - calendar.FRIDAY)


def _first_weekday(year: int, month: int) -> int:
    weekday = calendar.weekday(year, month, 1)
    return 1 if weekday <= calendar.FRIDAY else 8 - weekday


def _step_count(ahead: float, step: float, slack: float) -> int:
    count = ahead / step + slack
    if count < 1:
        raise InvalidError(
            f"ahead is {ahead:g}, which is less than one step of {step:g}. It is a length of x, "
            'not a number of steps; for times, give a duration such as "24h".'
        )
    if count >= MOST_AHEAD + 1:
        raise TooLargeError(
            f"ahead is {min(count, 1e18):,.0f} steps of {step:g}, and the limit is "
            f"{MOST_AHEAD:,}. Give a longer `step`."
        )
    return int(count)


def _months_ahead(recent: list[datetime], step: float, ahead: float) -> list[datetime]:
    """The next moments of a series of whole months, quarters or years; none for any other."""
    last, months = recent[-1], round(step / _MONTH)

    def same_day(year: int, month: int) -> int:
        return min(last.day, _last_day(year, month))

    rules = [
        rule
        for rule in (_last_day, same_day, _last_weekday, _first_weekday)
        if all(moment.day == rule(moment.year, moment.month) for moment in recent)
    ]
    if not months or not rules:
        return []
    found = []
    # Months differ in length, so `ahead` may fall a few days short of a whole number of them.
    for index in range(_step_count(ahead, months * _MONTH, slack=3 * DAY / (months * _MONTH))):
        year, month = divmod(last.year * 12 + last.month - 1 + (index + 1) * months, 12)
        found.append(last.replace(year=year, month=month + 1, day=rules[0](year, month + 1)))
    return found


def _calendar_ahead(latest: Floats, step: float, ahead: float, zone: tzinfo) -> list[datetime]:
    """The next moments of a series that keeps one time of day; none for any other."""
    earliest, last = _YEARS_100_TO_9000
    if step < 0.9 * DAY or latest[0] < earliest or latest[-1] + ahead > last:
        return []
    recent, days = moments(latest[-_RECENT:], zone), round(step / DAY)
    if len({moment.time() for moment in recent}) > 1:
        return []
    if found := _months_ahead(recent, step, ahead):
        return found
    count = _step_count(ahead, days * DAY, slack=1e-6)
    found = [recent[-1] + timedelta(days=days * (index + 1)) for index in range(count)]
    if days > 1 or len(recent) < _RECENT:
        return found
    # A series of working days goes on with working days.
    observed = {moment.weekday() for moment in recent}
    return [moment for moment in found if moment.weekday() in observed] or found


def _seconds(found: list[datetime]) -> Floats:
    return np.array([(moment - EPOCH).total_seconds() for moment in found])


def targets_ahead(latest: Floats, ahead: float, step: float | None, zone: tzinfo) -> Floats:
    """[targets]. Daily and monthly series keep their time of day and their day of the month."""
    length = step or usual_step(latest)
    if step is None and (found := _calendar_ahead(latest, length, ahead, zone)):
        return _seconds(found)
    count = _step_count(ahead, length, slack=1e-6 if step else 0.05)
    if step and step % DAY == 0 and zone is not UTC:
        # The far end is converted only so that a year past 9999 is refused.
        last, _ = moments(latest[-1] + np.array([0, ahead + DAY]), zone)
        found = [last + timedelta(seconds=step * (index + 1)) for index in range(count)]
        return _seconds(found)
    steady: Floats = latest[-1] + length * np.arange(1, count + 1)
    return steady
