"""What a file's x stands for, so that flags are read and answers written as the file has it."""

import re
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.timeline.clock import WRITABLE, instants_of, offsets_at, unit_of
from cnpserve.core.times import DAY, as_duration, duration
from cnpserve.core.values import LARGEST
from cnpserve.errors import InvalidError
from cnpserve.parsing.columns import float_or_nan
from cnpserve.parsing.numbered import Form


@dataclass(frozen=True)
class Clock:
    """The default is for plain numbers."""

    timed: bool = False
    """The file has times, and x is their Unix seconds."""
    zone: tzinfo | None = None
    """None where the times have no offset. They are then counted as if in UTC."""
    named: bool = False
    """The zone is the one that --timezone or the column names, and not a guess from offsets."""
    dates: bool = False
    """The times are all at midnight, and are written as dates."""
    form: Form | None = None
    """How the file writes a date as one number."""
    unit: float | None = None
    """Seconds in one unit of x: 1 for times, and also known for years and for Unix times."""
    fiscal: str | None = None
    """One of the file's own years, such as `2023-24`, where x is the first year of each."""
    choices: tuple[str, ...] = ()
    """For a column of text: its values, in which x is a position."""

    @classmethod
    def of_numbers(cls, x: Floats) -> "Clock":
        """Numbers stay as they are. If they could be years or Unix times, `2h` has a meaning."""
        low, high = np.quantile(x, [0.01, 0.99]) if len(x) else (0, 0)
        return cls(unit=unit_of(low, high))

    @property
    def has_calendar(self) -> bool:
        return self.unit is not None and self.unit <= 1

    def wall(self, x: Floats) -> Floats:
        """What the file's clock reads at x, as Unix seconds. It needs a calendar."""
        seconds = x / round(1 / (self.unit or 1))
        if len(x) and not WRITABLE[0] < seconds.min() <= seconds.max() < WRITABLE[1]:
            raise InvalidError("Times must lie between the years 1 and 9999.")
        return seconds + offsets_at(seconds, self.zone)

    def from_wall(self, wall: Floats) -> Floats:
        return instants_of(wall, self.zone)[0] * round(1 / (self.unit or 1))

    def length(self, text: str, flag: str) -> float:
        """A stretch of x: a number in its own units or, where x is a time, `36h` or `2 years`."""
        if self.unit and 0 < (seconds := duration(text) or 0) < LARGEST:
            return float(f"{seconds / self.unit:.15g}")
        if not self.timed and 0 < (number := float_or_nan(text)) < LARGEST:
            return number
        if self.unit:
            raise InvalidError(f"{flag} {text} needs a unit: s, min, h, d, w, mo or y, as in 30d.")
        raise InvalidError(
            f"{flag} {text} must be a positive number in x's units, as x is no time."
        )

    def spoken(self, length: float) -> str:
        """A stretch of x, as `length` reads it."""
        if not self.has_calendar:
            return f"{length:.6g}"
        return as_duration(length * (self.unit or 1))

    def drawn(self, x: Floats) -> Any:
        """Values for the axis of a plot."""
        return (self.wall(x) * 1e3).astype("datetime64[ms]") if self.timed else x

    def written(self, x: Floats) -> list[str]:
        if self.choices:
            return [self.choices[round(position)] for position in x.tolist()]
        if self.timed and len(x):
            return self._written_times(x)
        if self.fiscal and not (x % 1).any():
            return [_like(self.fiscal, int(year)) for year in x]
        return [f"{v:.0f}" if 1e15 <= abs(v) < 1e19 else f"{v + 0:.15g}" for v in x.tolist()]

    def _written_times(self, x: Floats) -> list[str]:
        x = x.round(6 if np.ptp(x) < DAY else 3)
        wall = self.wall(x)
        moments = np.round(wall * 1e6).astype("datetime64[us]")
        if self.dates and not (wall % DAY).any():
            return list(np.datetime_as_string(moments, "D").tolist())
        texts = [text.removesuffix(".000000") for text in np.datetime_as_string(moments).tolist()]
        if self.zone is None:
            return texts
        minutes = np.round((wall - x) / 60).astype(int).tolist()
        suffixes = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
        }
        if self.zone is UTC or str(self.zone) == "UTC":
            suffixes[0] = "Z"
        return [text + suffixes[offset] for text, offset in zip(texts, minutes, strict=True)]


def _like(example: str, year: int) -> str:
    """`2030-31` for the example `2023-24` and the year 2030."""
    prefix, first, mark, last = [*re.split(r"(\d+)", example), ""][:4]
    if not last:
        return f"{prefix}{year}"
    end = year + (int(last) - int(first) if len(last) == 4 else 1)
    return f"{prefix}{year}{mark}{str(end)[-len(last) :]}"
