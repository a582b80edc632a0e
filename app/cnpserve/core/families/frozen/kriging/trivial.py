"""Data that leaves a network nothing to read: one place, a constant, an exact line or plane."""

import math
from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import NARROWEST

_EXACT = 1e-3
"""A line is exact if it leaves less than this share of y's standard deviation."""


@dataclass(frozen=True)
class Trivial:
    middle: Floats
    extent: Floats
    level: float
    slope: Floats
    """[axes], per extent."""
    sd: float
    change: float
    """By how much y might change over an extent, should the pattern end with the data."""

    @classmethod
    def of(cls, cells: Cells) -> "Trivial | None":
        """The answer in closed form, if the data is that simple."""
        level, scale = cells.moments
        points, (places, axes) = float(cells.count.sum()), cells.x.shape
        low, flat = cells.x.min(0), np.zeros(axes)
        offsets = cells.x - low
        shift, extent = offsets.mean(0), offsets.max(0)
        extent[extent < NARROWEST] = 0
        extent[extent == 0] = extent.max()
        middle = low + shift
        # Each further point that agrees makes a coincidence less likely.
        coincidence = max(0.3 ** min(points, 99), 1e-6)
        if scale <= 1e-14 * abs(level) + 1e-140:
            unit = max(abs(level), 1e-100) if level else 1.0
            return cls(middle, extent, level, flat, unit * coincidence, unit)
        if not extent.any():
            sd = scale * math.sqrt((points + 1) / (points - 1))
            return cls(middle, extent, level, flat, sd, 10 * sd)
        if places < axes + 2:
            return None
        x, y = (offsets - shift) / extent, (cells.mean - level) / scale
        gram, moment = x.T @ x, x.T @ y
        if axes > 1 and gram[0, 0] * gram[1, 1] - gram[0, 1] ** 2 < 1e-6 * np.trace(gram) ** 2:
            return None
        slope = np.linalg.solve(gram, moment)
        left = math.sqrt(max(1 - float(slope @ moment) / places, 0))
        if left > _EXACT:
            return None
        return cls(
            middle, extent, level, slope * scale, scale * math.hypot(left, coincidence), scale
        )

    def beyond(self, x: Floats) -> Floats:
        if not self.extent.any():
            elsewhere = (np.abs(x - self.middle) > 1e-12 * np.abs(self.middle)).any(1)
            return np.where(elsewhere, 2.0, 0.0)
        outside: Floats = (np.abs(x - self.middle) / self.extent).max(1) - 0.5
        return np.maximum(outside, 0)

    def predict(self, x: Floats, beyond: Floats) -> tuple[Floats, Floats]:
        """Mean and sd, each [targets, 1]. Far out, the sd grows by 0.3 `change` for each extent."""
        mean = np.full(len(x), self.level)
        if self.slope.any():
            mean += ((x - self.middle) / self.extent).clip(-1e6, 1e6) @ self.slope
        sd = np.hypot(self.sd, 0.3 * self.change * beyond**3 / (1 + beyond) ** 2)
        return mean[:, None], sd[:, None]
