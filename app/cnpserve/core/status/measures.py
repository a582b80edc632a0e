"""The two measures of departure, which are taken alike of a history and of the latest readings.

Both work on residuals [n]: readings less their trend and cycles.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.status.filters import despiked, lagged, moving_mean

HOLD = 200
"""A new level is an alarm for this many readings, and is normal after that."""
LAGS = 8
"""The order of the autoregression that predicts each change from those before it."""
_RECENT_SHARE = 0.25
"""The share of the noise's scale that follows the errors of the last LAGS readings."""


class Span(NamedTuple):
    width: int
    """A level is the mean of this many readings."""
    lag: int
    """It is compared with the level this many readings earlier."""


SPANS = (Span(12, 48), Span(24, HOLD - 24))
_USUAL = Span(256, 96)
"""Where the level usually is."""
_BEND = np.array([1.0, -2.0, 1.0])


@dataclass(frozen=True, slots=True)
class Noise:
    """How well the next residual can be told from those before it."""

    filter: Floats
    """[LAGS + 2]: convolved with residuals, it gives their innovations (one-step errors)."""
    typical: float
    """The mean size of an innovation."""
    cap: float
    """No innovation counts for more than this in a scale, so that a fault cannot hide the next."""

    def innovations(self, residuals: Floats) -> Floats:
        found = np.zeros(len(residuals))
        found[LAGS + 1 :] = np.convolve(residuals, self.filter, "valid")
        return found

    def scale(self, innovations: Floats, by_phase: Floats, gaps: Floats) -> Floats:
        """The size to expect of each innovation. `gaps` [n] is in usual steps.

        Over a gap it grows as a random walk's does, with the square root of time.
        """
        recent = lagged(moving_mean(np.minimum(np.abs(innovations), self.cap), LAGS), 1)
        mixed = (1 - _RECENT_SHARE) * by_phase + _RECENT_SHARE * recent
        found: Floats = mixed * np.sqrt(np.maximum(gaps, 1))
        return found


@dataclass(frozen=True, slots=True)
class Level:
    """Where residuals usually lie."""

    centre: float
    reach: float
    """A level further than this from the centre is not a usual one, however long it has lasted."""
    roughness: float
    """The mean size of a second difference."""
    cap: float

    def allowance(self, residuals: Floats, gaps: Floats) -> Floats:
        """[n]: what a move is divided by, about 1. `gaps` [n] is in usual steps.

        A move counts for less when the stream is rough, as weather is in a storm, and when much
        time has passed in gaps.
        """
        bends = np.minimum(np.abs(np.correlate(residuals, _BEND)), self.cap)
        rough = moving_mean(np.concatenate([bends[:2], bends]), SPANS[0].lag) / self.roughness
        found: Floats = np.sqrt(np.maximum(rough, 0.5) * np.maximum(moving_mean(gaps, HOLD), 1))
        return found

    def moves(self, residuals: Floats) -> tuple[Floats, Floats]:
        """For each span [spans, n], how far the level has moved, and how far the latest readings.

        A level may lie anywhere between where it was and where it usually is. A move is the
        distance beyond that interval, so a return to normal is no move.
        """
        smooth = despiked(residuals - self.centre)
        usual = moving_mean(smooth * (np.abs(smooth) <= self.reach), _USUAL.width)
        usual = lagged(usual, _USUAL.lag)
        levels = np.array([moving_mean(smooth, span.width) for span in SPANS])
        before = np.array([lagged(row, span.lag) for row, span in zip(levels, SPANS, strict=True)])
        low, high = np.minimum(before, usual), np.maximum(before, usual)
        nearest = np.minimum(np.maximum(levels, low), high)
        return levels - nearest, smooth - nearest
