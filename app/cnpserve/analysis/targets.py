"""Where to predict for a file: on a grid, in its gaps, or ahead of its end."""

import re

import numpy as np
import pandas

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.sphere import Projection, wrapped
from cnpserve.core.times import iso_times
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.points import FilePoints

MOST_TARGETS = 1_000_000
_DAY = 86400.0
_MONTH = 365.25 * _DAY / 12
_UNITS = {
    "s|secs?|seconds?": 1.0,
    "min|mins|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
    "mo|months?": _MONTH,
    "y|yrs?|years?": 12 * _MONTH,
}


def length(text: str, flag: str, timed: bool) -> float:
    """A stretch of x: a number in its own units or, where x is a time, `36h` or `2 years`."""
    found = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) ?([a-z]*)", text.strip().lower())
    if found and 0 < float(found[1]) < values.LARGEST:
        units = [size for names, size in _UNITS.items() if re.fullmatch(names, found[2])]
        if units if timed else not found[2]:
            return float(found[1]) * (units[0] if timed else 1)
    if timed:
        raise InvalidError(f"{flag} {text} needs a unit: s, min, h, d, w, mo or y, as in 30d.")
    raise InvalidError(f"{flag} {text} must be a positive number in x's units, as x is no time.")


def _require_few(count: float) -> None:
    if count > MOST_TARGETS:
        raise TooLargeError(
            f"That makes {count:,.0f} targets, and the limit is {MOST_TARGETS:,}. Ask for fewer, "
            "or give a longer --step."
        )


def listed(points: FilePoints, texts: list[str]) -> Floats:
    axes = points.x.shape[1]
    if points.timed:
        # Beside dates, a bare 2030 means the year.
        texts = [f"{text}-01" if re.fullmatch(r"\d{4}", text) else text for text in texts]
    given = texts if axes == 1 else [text.split(",") for text in texts]
    return values.numbers(given, "--at", axes, times=points.timed)


def grid(points: FilePoints, count: int, lonlat: bool) -> Floats:
    """`count` targets along each axis of the data's extent."""
    x = points.x.copy()
    _require_few(float(count) ** x.shape[1])
    if lonlat and np.ptp(x[:, 0]) > 180:
        centre = Projection(x).longitude
        x[:, 0] = centre + wrapped(x[:, 0] - centre)
    return values.lattice([np.linspace(axis.min(), axis.max(), count) for axis in x.T])


class Steps:
    """A series' rhythm: a fixed step, or whole months where that is what the dates follow."""

    def __init__(self, points: FilePoints, step: float | None) -> None:
        if points.x.shape[1] > 1:
            raise InvalidError("--ahead and --step need a series, with one --x.")
        self.known = np.unique(np.concatenate([points.x, points.unmeasured]))
        if step is None and len(self.known) < 2:
            raise InvalidError("One x does not tell how far apart the targets lie. Give --step.")
        self.step = step or float(np.quantile(np.diff(self.known), 0.5, method="lower"))
        months = round(self.step / _MONTH)
        monthly = points.timed and months and abs(self.step - months * _MONTH) < 2.5 * _DAY
        if monthly and not step:
            dates = pandas.to_datetime(self.known, unit="s")
            monthly = dates.day.nunique() == 1 or dates.is_month_end.all()
        self.months = months if monthly and (not step or step % _MONTH == 0) else 0
        self.step = self.months * _MONTH or self.step

    def after(self, start: float, count: int) -> Floats:
        if not self.months:
            return start + self.step * np.arange(1, count + 1)
        iso_times(np.array([start + count * self.step]))
        first = pandas.Timestamp(round(start), unit="s")
        month = pandas.offsets.MonthEnd() if first.is_month_end else pandas.DateOffset(months=1)
        return np.array(
            [(first + month * (self.months * n)).timestamp() for n in range(1, count + 1)]
        )

    def ahead(self, last: float, stretch: float) -> Floats:
        _require_few(count := max(1, np.floor(stretch / self.step + 0.05)))
        return self.after(last, int(count))

    def absent(self) -> Floats:
        """The steps for which the file has no row."""
        missed = np.floor(np.diff(self.known) / self.step - 0.5).clip(0)
        _require_few(missed.sum())
        parts = [self.after(self.known[i], int(missed[i])) for i in np.flatnonzero(missed)]
        return np.concatenate([np.zeros(0), *parts])


def gaps_and_future(
    points: FilePoints, fill: bool, ahead: float | None, step: float | None
) -> Floats:
    if points.x.shape[1] > 1 and not ahead and not step:
        return points.unmeasured
    steps = Steps(points, step)
    parts = [points.unmeasured[:, 0], steps.absent()] if fill else []
    if ahead:
        parts.append(steps.ahead(points.x.max(), ahead))
    return np.unique(np.concatenate(parts))[:, None]
