"""The distribution of a curve's answer: quantiles, with tails that are heavier than normal."""

import math
from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.distributions import ByQuantiles, Distribution

_UPPER = np.array([0.42, 0.84, 1.28, 1.65, 2.1, 2.6, 3.1])
SCORES = np.concatenate([-_UPPER[::-1], [0], _UPPER])
"""The standard normal values at whose probabilities the graph gives quantiles."""
MEDIAN = len(_UPPER)
_INDICES = np.arange(float(len(SCORES)))
TAIL_GROWTH = 0.2
"""Past the last knot, the slope of y against the score grows at this rate."""
_LAST, _LAST_GAP = SCORES[-1], SCORES[-1] - SCORES[-2]


def _tail(z: Floats) -> Floats:
    """How far y lies past the last knot at score z, for a slope of 1 at that knot."""
    found: Floats = np.expm1(TAIL_GROWTH * (z - _LAST).clip(0, 1e3)) / TAIL_GROWTH
    return found


def _moment_matrices() -> tuple[Floats, Floats]:
    """y is linear in the knots and the two tails' slopes. These give E[y] and E[y^2] from them."""
    z = np.linspace(-8, 8, 1601)
    weights = np.exp(-0.5 * z * z) / np.exp(-0.5 * z * z).sum()
    hats = [np.interp(z, SCORES, unit) for unit in np.eye(len(SCORES))]
    basis = np.stack([*hats, -_tail(-z), _tail(z)])
    return basis @ weights, (basis * weights) @ basis.T


_FIRST_MOMENT, _SECOND_MOMENT = _moment_matrices()
_OUTER_GAPS = np.diff(np.eye(len(SCORES)), axis=0)[[0, -1]] / _LAST_GAP
MEAN_OF_KNOTS = _FIRST_MOMENT[:-2] + _FIRST_MOMENT[-2:] @ _OUTER_GAPS
"""[knots]: the weights that give the mean, tails included."""


def normal_knots(mean: Floats, sd: Floats) -> Floats:
    """[knots, targets] from two of [targets]."""
    found: Floats = mean + sd * SCORES[:, None]
    return found


def spread_of(knots: Floats) -> Floats:
    """[targets]: the standard deviation of a normal distribution with the same 90% interval."""
    found: Floats = (knots[-4] - knots[3]) / (2 * SCORES[-4])
    return found


def blended(first: Floats, second: Floats, share: Floats) -> Floats:
    """Knots that lie `share` [targets] of the way from the first to the second."""
    found: Floats = first + share * (second - first)
    return found


def widened(knots: Floats, variance: Floats | float) -> Floats:
    """About the knots of y plus independent noise: distances from the median add in squares."""
    distance = np.hypot(knots - knots[MEDIAN], np.sqrt(variance) * SCORES[:, None])
    found: Floats = knots[MEDIAN] + np.sign(SCORES)[:, None] * distance
    return found


@dataclass(frozen=True)
class Tailed(Distribution):
    """Linear between knots, and exponential in the score beyond them.

    No quantile passes `floor` or `ceiling`. Those are only what the data suggests, so a y beyond
    them has a large score, but a finite one.
    """

    knots: Floats
    """[knots, targets, 1], between the floor and the ceiling."""
    least_slope: float
    """Keeps scores finite where the outer knots are equal."""
    floor: float = -math.inf
    ceiling: float = math.inf

    @property
    def limited(self) -> bool:
        return self.floor > -math.inf or self.ceiling < math.inf

    def _slopes(self) -> Floats:
        """[(lower, upper), targets, 1]: of y against the score, at the outer knots."""
        outer = len(SCORES) - 2
        gaps = self.knots[1::outer] - self.knots[::outer]
        return np.where(gaps > 0, gaps / _LAST_GAP, self.least_slope)

    def value_at(self, z: Floats) -> Floats:
        if z.shape[1:] == (1, 1) and z.ndim == 3 and np.abs(z).max() <= _LAST:
            # The same levels at every target, as for quantiles and intervals.
            position = np.interp(z[:, 0, 0], SCORES, _INDICES)
            index = np.minimum(position.astype(np.intp), len(SCORES) - 2)
            start, share = self.knots[index], (position - index)[:, None, None]
            within: Floats = start + share * (self.knots[index + 1] - start)
            return within
        lower, upper = self._slopes()
        inner = ByQuantiles(SCORES, self.knots).value_at(z.clip(-_LAST, _LAST))
        found: Floats = inner + upper * _tail(z) - lower * _tail(-z)
        return found.clip(self.floor, self.ceiling)

    def score_of(self, y: Floats) -> Floats:
        inner = ByQuantiles(SCORES, self.knots).score_of(y).clip(-_LAST, _LAST)
        # Knots crowd together near a limit, which says nothing of how far y might go past it.
        least = self.least_slope if self.limited else 0
        lower, upper = np.maximum(self._slopes(), least)
        with np.errstate(over="ignore"):
            below = np.log1p(TAIL_GROWTH * np.maximum(self.knots[0] - y, 0) / lower)
            above = np.log1p(TAIL_GROWTH * np.maximum(y - self.knots[-1], 0) / upper)
        found: Floats = inner + (above - below) / TAIL_GROWTH
        return found

    def moments(self) -> tuple[Floats, Floats]:
        """Exact, but for the limits' cutting of the tails, which hold a thousandth each."""
        median, slopes = self.knots[MEDIAN], self._slopes()
        if self.limited:
            slopes *= [self.knots[0] > self.floor, self.knots[-1] < self.ceiling]
        terms = np.concatenate([self.knots - median, slopes])[..., 0].clip(-1e150, 1e150)
        first = _FIRST_MOMENT @ terms
        variance = (terms * (_SECOND_MOMENT @ terms)).sum(0) - first * first
        mean = (median + first[:, None]).clip(self.floor, self.ceiling)
        return mean, np.maximum(variance, 0)[:, None]
