"""Signs that numbers which were read correctly do not mean what a model would take them to."""

import re

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.timeline.codes import LOGGER_CODES
from cnpserve.parsing.compass import is_on_its_side
from cnpserve.parsing.questions import Doubt, counted, lines_named

WILD_VALUES = "wild_values"
"""Only experiments say this. Other predictions leave it to the model, which says `outliers`."""

_FEWEST_POINTS = 12
_WILD = 3
"""A wild value lies this many times the range of the others beyond them."""
_NAMES_AN_ANGLE = re.compile(
    r"dir(?:$|[^a-z]|ection)|heading|bearing|azimuth|aspect|richtung|^wd(?:$|[^a-z])", re.IGNORECASE
)
_NAMES_A_DATE = re.compile(r"dat[eua]|time$|stamp|^day$|week|month|period|fecha", re.IGNORECASE)
_SPREADSHEET_DAYS = (20_000, 80_000)
_LONG_DATES = (1e5, 1e8)
"""Numbers of six to eight digits."""


def _marker(name: str, y: Floats) -> Doubt | None:
    """A value that seems to stand for "missing". Only a code or a negative one is likely to."""
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) < 5:
        return None
    for end, rest in ((0, distinct[1:]), (-1, distinct[-2::-1])):
        value, gap = distinct[end], abs(distinct[end] - rest[0])
        others = y[y != value]
        far = gap > 3 * np.ptp(np.quantile(others, [0.25, 0.75])) or value < 0 <= others.min()
        apart = gap > 4 * abs(rest[0] - rest[1]) or gap > np.ptp(others)
        # Zeros among amounts are days on which the shop was shut.
        closed = value == 0 and counts[end] > len(y) / 10
        if far and apart and not closed and (counts[end] > 1 or value in LOGGER_CODES):
            return Doubt(
                "likely_marker" if value < 0 or value in LOGGER_CODES else WILD_VALUES,
                f"{value:.12g} stands {counted(counts[end], 'time')} in {name!r}, far from "
                f"its other values. If it means that there is no value, give "
                f"--missing={value:.12g}.",
                [{"missing": f"{value:.12g}"}],
            )
    return None


def _wild(name: str, y: Floats, lines: Ints) -> Doubt | None:
    few = max(1, min(len(y) // 50, 20))
    ordered = np.sort(y)
    low, high = ordered[few], ordered[-1 - few]
    reach = _WILD * (high - low)
    wild = np.flatnonzero((y < low - reach) | (y > high + reach))
    if not len(wild) or not reach:
        return None
    return Doubt(
        WILD_VALUES,
        f"{name!r} has {y[wild[0]]:.12g} on line {lines[wild[0]]}, far from its other values"
        + (f", and more such on {lines_named(lines[wild[1:]])}" if len(wild) > 1 else "")
        + ". If that is a fault, correct it, or leave it out with --missing.",
        [{"missing": f"{y[wild[0]]:.12g}"}],
    )


def _angle(name: str, y: Floats) -> Doubt | None:
    """y, in the order of x, is an angle if it is named so or jumps from one end to the other."""
    for low, turn in ((0, 360), (-180, 360), (0, 2 * np.pi), (-np.pi, 2 * np.pi)):
        share = (y - low) / turn
        if share.min() < -0.001 or share.max() > 1.001 or np.ptp(share) < 0.75:
            continue
        steps = np.abs(np.diff(share))
        wraps = (steps > 0.8).sum() >= 2 and (steps > 0.8).sum() > 2 * (
            np.abs(steps - 0.5) < 0.2
        ).sum()
        if _NAMES_AN_ANGLE.search(name) or (
            wraps and np.ptp(share) > 0.85 and (turn == 360 or (y % 1).any())
        ):
            return Doubt(
                "angle",
                f"{name!r} looks like an angle, and angles are not supported: between 359 and 1 "
                "degrees, the answer would be 180. Predict its sine and cosine instead.",
            )
    return None


def about_y(name: str, x: Floats, y: Floats, lines: Ints) -> list[Doubt]:
    """x is [points, axes]; y and `lines` are [points]."""
    if marker := _marker(name, y):
        return [marker]
    if len(y) < _FEWEST_POINTS:
        return []
    found = [_wild(name, y, lines), _angle(name, y[x[:, 0].argsort(kind="stable")])]
    return [doubt for doubt in found if doubt]


def about_driver(name: str, values: Floats) -> list[Doubt]:
    """`values` are [rows], with NaN for a missing one."""
    known = values[~np.isnan(values)]
    if len(values) > 1 and not np.ptp(known):
        message = f"{name!r} is {known[0]:.12g} in every row, so these rows show no effect of it."
        if len(known) < len(values):
            message = (
                f"{name!r} is {known[0]:.12g} or empty in every row. An empty cell is a missing "
                "value, so this driver tells nothing. If it means no, write 0."
            )
        return [Doubt("constant_driver", message)]
    return about_codes(name, values)


def about_codes(name: str, values: Floats) -> list[Doubt]:
    """Whether one of a driver's `values` [rows] is likely to be a code for missing."""
    marker = _marker(name, values[~np.isnan(values)])
    return [marker] if marker and marker.code != WILD_VALUES else []


def about_x(name: str, x: Floats) -> list[Doubt]:
    """x is [points], and was read as plain numbers."""
    choices = []
    if (
        _NAMES_A_DATE.search(name)
        and _SPREADSHEET_DAYS[0] < x.min() <= x.max() < _SPREADSHEET_DAYS[1]
    ):
        cure = "If they are a spreadsheet's days, format them as dates or give --date-format excel."
        choices = [{"date_format": "excel"}]
    elif _is_clock(x):
        cure = "If they are times of day, as 930 for 09:30, write them with a date and a colon."
    elif _has_months_as_decimals(x):
        cure = "If the decimals are months, give --date-format %Y.%m."
        choices = [{"date_format": "%Y.%m"}]
    elif _has_counters(x):
        cure = (
            "They leap as years and weeks or days in one number would, which makes false gaps. If "
            "they are dates, give --date-format, or write them as in 2024-01-31."
        )
    elif _NAMES_A_DATE.search(name) and _LONG_DATES[0] < x.min() <= x.max() < _LONG_DATES[1]:
        cure = "If they are dates, give --date-format."
    else:
        return []
    return [Doubt("numbers_as_dates", f"{name!r} was read as numbers. {cure}", choices)]


def _has_months_as_decimals(x: Floats) -> bool:
    """As in 2024.05 to 2024.09, and then 2025.05."""
    hundredths = np.unique((x % 1 * 100).round(6))
    years = x.min() > 1800 and x.max() < 2100 and np.ptp(x) > 1
    return bool(years and len(hundredths) > 2 and np.isin(hundredths, range(1, 13)).all())


def _has_counters(x: Floats) -> bool:
    """Whether the last digits count up, and start again each time that the first go up by one."""
    x = np.unique(x)
    if len(x) < _FEWEST_POINTS or x[0] < 100 or (x % 1).any():
        return False
    steps = np.diff(x)
    for base in (100, 1000):
        carries = np.diff(x // base) > 0
        if carries.any() and carries.mean() < 1 / 3 and (x[1:][carries] % base <= 3).all():
            leaps = steps > 4 * np.median(steps)
            return bool(leaps[carries].all() and np.ptp(steps[~carries & ~leaps]) < 4)
    return False


def _is_clock(x: Floats) -> bool:
    if x.min() < 0 or x.max() > 2400 or (x % 1).any() or (x % 100 >= 60).any():
        return False
    return len(np.unique(x // 100)) > 3 and len(np.unique(x % 100)) > 1 and len(np.unique(x)) > 12


def about_coordinates(names: list[str]) -> list[Doubt]:
    """`names` are of the columns that were given as longitude and latitude."""
    if not is_on_its_side(names):
        return []
    message = (
        f"The first --x is named {names[0]!r} and the second {names[1]!r}, but --coordinates "
        "lonlat takes longitude first. If they are swapped, exchange the two --x."
    )
    return [Doubt("swapped_axes", message)]
