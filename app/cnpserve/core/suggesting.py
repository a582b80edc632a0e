"""Choose where to measure next."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.distributions import normal_cdf
from cnpserve.core.region import Region

if TYPE_CHECKING:
    from cnpserve.core.families.posterior import Posterior

Goal = Literal["explore", "maximize", "minimize"]

_SHORTLIST = 1600
_NEAR_SITE, _NEAR_PICK = 0.1, 0.7
"""Within these shares of an even spacing, a place is discounted as measured, or as chosen."""
_PIXEL_REACH = 0.1
"""The share of an image's side over which one pixel says much about another."""


class Search(NamedTuple):
    goal: Goal
    region: Region
    pending: Floats
    """[places, axes] that are being measured."""
    chances: Sequence[Callable[[Floats], Floats]]
    """For each limit on another outcome: from places to the chance of keeping to it."""

    def chance(self, x: Floats) -> Floats:
        """[places]: of keeping to all the limits, which are taken to be independent."""
        return math.prod((chance(x) for chance in self.chances), start=np.ones(len(x)))


def _distances(a: Floats, b: Floats) -> Floats:
    square = sum((a[:, axis, None] - b[:, axis]) ** 2 for axis in range(a.shape[1]))
    return np.sqrt(square).astype(np.float32)


def expected_improvement(mean: Floats, sd: Floats, best: float) -> Floats:
    """E[max(Y - best, 0)] for a normal Y: sd (z Φ(z) + φ(z)), with z = (mean - best) / sd."""
    gain = np.maximum(mean - best, -8 * sd)
    z = (gain / sd).clip(max=1e6)
    found: Floats = gain * normal_cdf(z) + sd * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return found


def choose(posterior: "Posterior", candidates: Floats, count: int, search: Search) -> Ints:
    """Indices of `count` distinct candidates, best first.

    To explore, take the candidate that brings the most variance closer to a measurement. One on
    the boundary has fewer neighbours to help, so picks do not pile up there. To optimise, take
    the highest expected improvement, discounted close to what is measured or chosen already.
    """
    goal, sites = search.goal, np.vstack([posterior.sites(), search.pending])
    mean, variance = posterior.predict(candidates).distribution.moments()
    sd = np.sqrt(variance.clip(1e-300, 1e300))
    if goal == "explore":
        worth = (sd / sd.max()).mean(1) ** 2
    else:
        sign = 1 if goal == "maximize" else -1
        known = posterior.predict(sites).distribution.moments()[0] if len(sites) else mean
        best = float((sign * known.mean(1)).max())
        worth = expected_improvement(sign * mean.mean(1), sd.mean(1), best)
    short = np.arange(len(candidates))
    if len(short) > _SHORTLIST:
        anywhere = np.random.default_rng(0).choice(short, _SHORTLIST, replace=False)
        short = np.union1d(anywhere, worth.argsort()[-50:])
    flat, worth = posterior.flattened(candidates[short]).clip(-1e6, 1e6), worth[short]
    between, chance = _distances(flat, flat), search.chance(candidates[short])
    reach = _PIXEL_REACH if posterior.model.manifest.inputs.kind == "pixels" else 0.5
    gap = _distances(flat, posterior.flattened(sites)).min(1, initial=reach) + np.float32(1e-9)
    spacing = (len(sites) + count) ** (-1 / candidates.shape[1])
    if goal != "explore":
        worth = worth * -np.expm1(-((gap / (_NEAR_SITE * spacing)) ** 2))

    chosen: list[int] = []
    for _ in range(count):
        checkpoint()
        if goal == "explore":
            gain = np.maximum(1 - between / gap, 0) @ (worth * np.sqrt(gap)).astype(np.float32)
        else:
            gain = worth
        gain = gain * chance
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        gap = np.minimum(gap, between[chosen[-1]] + np.float32(1e-9))
        worth = worth * -np.expm1(-((between[chosen[-1]] / (_NEAR_PICK * spacing)) ** 2))
    return short[chosen]
