"""Where to measure next in search of the highest or lowest y: by expected improvement.

Under limits on other outcomes it is weighted by the chance of keeping to them, and is an
improvement on the best place that does (Gardner and others 2014).
"""

from typing import TYPE_CHECKING

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.surface.skewing import SCORES
from cnpserve.core.suggesting import Goal, Search, expected_improvement

if TYPE_CHECKING:
    from cnpserve.core.families.surface.posterior import SurfacePosterior

_STARTS, _BEST_SITES = 6, 3
"""Local searches start from this many of the best candidates, and of the best measured places."""
_TRIES = 24
_RADII = (0.2, 0.1, 0.05, 0.025, 0.01, 0.004, 0.001)
"""Of each round of a local search, as a share of the bounds."""
_SHORTLIST = 1200
_AS_MEASURED = 0.01
"""A run keeps to a sum if it is within this share of it, since amounts are written rounded."""
_BETTER_SIDE = 2
"""The normal score at which the spread of a possible improvement is read."""
_CAUTION = 3
"""The power of the chance. At 1, a run that breaks a limit would cost no more than a dull one."""


def _gains(posterior: "SurfacePosterior", x: Floats, goal: Goal) -> tuple[Floats, Floats]:
    """The function's median, turned so that more is better, and an sd that fits its better side.

    A skewed y has a wide spread where it is high, which says little of how low it could be there.
    """
    mean, latent, _, shape = posterior.moments(x)
    sign, sd = 1 if goal == "maximize" else -1, np.sqrt(latent)
    middle, better = shape[SCORES.searchsorted([0, sign * _BETTER_SIDE])]
    return sign * (mean + sd * middle), sd * np.abs(better - middle) / _BETTER_SIDE


def _best_sites(posterior: "SurfacePosterior", box: Floats, search: Search) -> tuple[Floats, float]:
    """The best measured places, within the box and the limits if any are, and the gain to beat."""
    sites = posterior.sites()
    measured = posterior.cells.mean * (1 if search.goal == "maximize" else -1)
    if (inside := (sites == sites.clip(*box.T)).all(1)).any():
        sites, measured = sites[inside], measured[inside]
    allowed = search.chance(sites) >= 0.5
    for each in search.region.sums:
        allowed &= each.holds(sites, _AS_MEASURED)
    if allowed.any():
        sites, measured = sites[allowed], measured[allowed]
    sites = sites[np.argsort(-measured, kind="stable")[: _SHORTLIST // 4]]
    gains = _gains(posterior, sites, search.goal)[0]
    # Until some run keeps to the limits, any that does is an improvement.
    best = gains.max() if allowed.any() else gains.min() - posterior.surface.scale
    return sites[np.argsort(-gains, kind="stable")[:_BEST_SITES]], float(best)


def improved(posterior: "SurfacePosterior", even: Floats, search: Search) -> Floats:
    """The `even` candidates, and the places that local searches for improvement went through."""
    region = search.region
    sites, best = _best_sites(posterior, region.box, search)

    def worth(x: Floats) -> Floats:
        found = expected_improvement(*_gains(posterior, x, search.goal), best)
        return np.where(region.holds(x), found * search.chance(x) ** _CAUTION, -1)

    rng = np.random.default_rng(0)
    starts = np.vstack([even[np.argsort(-worth(even))[:_STARTS]], region.nearest(sites)])
    visited = [even]
    for radius in _RADII:
        tried = region.around(starts, radius, _TRIES, rng)
        flat = tried.reshape(-1, tried.shape[2])
        starts = tried[np.arange(len(starts)), worth(flat).reshape(-1, _TRIES).argmax(1)]
        # On steps the best may be taken already, and its neighbours are then the next best.
        visited.append(flat if region.stepped.all() else starts)
    found = np.vstack(visited)
    return found[region.holds(found)]


def most_promising(
    posterior: "SurfacePosterior", candidates: Floats, count: int, search: Search
) -> Ints:
    """Indices of `count` candidates, best first.

    Each pending place, and then each pick, is believed to come out exactly as predicted. That
    narrows the spread around it and sends the next elsewhere (the kriging believer of Ginsbourger,
    Le Riche and Carraro 2010).
    """
    box = np.stack([candidates.min(0), candidates.max(0)], 1)
    best, waiting = _best_sites(posterior, box, search)[1], len(search.pending)
    x = np.vstack([search.pending, candidates])
    (gain, sd), chance = _gains(posterior, x, search.goal), search.chance(x)
    alone = expected_improvement(gain, sd, best) * chance**_CAUTION
    ranked = np.argsort(-alone[waiting:], kind="stable")
    if count == 1 and not waiting:
        return ranked[:1]
    short = np.concatenate([np.arange(waiting), waiting + ranked[:_SHORTLIST]])
    x, gain, sd, chance = x[short], gain[short], sd[short], chance[short]
    correlation, left = posterior.correlation_with(x), np.ones(len(short))
    factor = np.zeros((min(waiting + count, len(short)), len(short)))
    chosen: list[int] = []
    for step in range(len(factor)):
        checkpoint()
        worth = expected_improvement(gain, sd * np.sqrt(left), best) * chance**_CAUTION
        worth[chosen] = -1
        chosen.append(pick := step if step < waiting else int(worth.argmax()))
        # One more row of the Cholesky factor of the correlation among the picks.
        shared = correlation(x[pick : pick + 1])[0] - factor[:step, pick] @ factor[:step]
        factor[step] = (shared / np.sqrt(left[pick] + 1e-4)).clip(-1, 1)
        left = (left - factor[step] ** 2).clip(1e-12)
        if chance[pick] >= 0.5:
            best = max(best, gain[pick])
    return np.concatenate([short[chosen[waiting:]] - waiting, ranked[_SHORTLIST:count]])
