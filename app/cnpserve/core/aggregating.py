"""The distribution of the sum or the mean of many targets, from joint draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.distributions import (
    ByQuantiles,
    Distribution,
    Limited,
    normal_cdf,
    normal_quantile,
)
from cnpserve.core.families.posterior import Posterior
from cnpserve.errors import TooLargeError

Aggregate = Literal["sum", "mean"]

MOST_TARGETS, MOST_FED_BACK_TARGETS = 10_000, 2000
MOST_DRAWS, FED_BACK_DRAWS = 4000, 100
_MOST_VALUES, _VALUES_AT_ONCE = 4_000_000, 500_000
"""Targets times draws: in all, and in memory together."""
_BEYOND_LAST_KNOT = 5
"""This many draws lie past the outermost quantile that is read from them."""
_KNOTS, _FURTHEST_SCORE = 41, 8.0
_LARGEST = 1e145
"""The square of a sum of such values is still finite."""


class Draws(NamedTuple):
    """How an aggregate is drawn. It depends only on the state and the targets."""

    number: int
    at_once: int
    fed_back: bool

    @classmethod
    def planned(cls, posterior: Posterior, x: Floats) -> "Draws":
        fed_back = len(x) <= MOST_TARGETS and posterior.feeds_back(x)
        if len(x) > (most := MOST_FED_BACK_TARGETS if fed_back else MOST_TARGETS):
            which = "targets, unless all are forecasts" if fed_back else "targets"
            raise TooLargeError(
                f"An aggregate takes up to {most:,} {which}, and there are {len(x):,}. Ask for "
                "the mean of targets that are further apart."
            )
        if fed_back:
            return cls(FED_BACK_DRAWS, FED_BACK_DRAWS, True)
        return cls(min(MOST_DRAWS, _MOST_VALUES // len(x)), _VALUES_AT_ONCE // len(x), False)


@dataclass(frozen=True)
class _Aggregated(Limited):
    mean: Floats
    variance: Floats

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean, self.variance


def _by_quantiles(totals: Floats) -> ByQuantiles:
    """Each tail goes on with the slope of its outer half, which is steadier than its last step."""
    reach = -float(normal_quantile([_BEYOND_LAST_KNOT / len(totals)])[0])
    scores = np.linspace(-reach, reach, _KNOTS)
    values = np.quantile(totals, normal_cdf(scores), method="median_unbiased")
    outer, halfway = values[[0, -1]], values[[_KNOTS // 4, -1 - _KNOTS // 4]]
    first, last = outer + (outer - halfway) / (reach / 2) * (_FURTHEST_SCORE - reach)
    scores = np.r_[-_FURTHEST_SCORE, scores, _FURTHEST_SCORE]
    return ByQuantiles(scores, np.r_[first, values, last][:, None, None])


def aggregated(
    kind: Aggregate,
    each: Distribution,
    draws: Draws,
    draw: Callable[[int, np.random.Generator], Floats],
) -> Distribution:
    """A distribution with one target. `each` is that of the targets, and `draw` gives joint draws
    [count, targets, 1] from it."""
    combined = np.sum if kind == "sum" else np.mean
    # One seed, so that the answer is a function of the state.
    rng, parts = np.random.default_rng(0), []
    for done in range(0, draws.number, draws.at_once):
        checkpoint()
        drawn = draw(min(draws.at_once, draws.number - done), rng)
        parts.append(combined(drawn[..., 0].clip(-_LARGEST, _LARGEST), 1))
    totals = np.concatenate(parts)
    # The total is never past what all targets reach together, so it keeps their floor or limits.
    ends = each.value_at(np.array([-_FURTHEST_SCORE, _FURTHEST_SCORE])[:, None, None])
    low, high = combined(ends[..., 0].clip(-_LARGEST, _LARGEST), 1)
    mean = combined(each.moments()[0], 0, keepdims=True)
    return _Aggregated(_by_quantiles(totals), low, high, mean, np.full((1, 1), totals.var(ddof=1)))
