"""Where to measure next in search of the highest or lowest y: by expected improvement."""

from typing import TYPE_CHECKING

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.suggesting import Goal, expected_improvement

if TYPE_CHECKING:
    from cnpserve.core.families.surface.posterior import SurfacePosterior

_SCATTERED = 1600
_STARTS, _BEST_SITES = 6, 3
"""Local searches start from this many of the best candidates, and of the best measured places."""
_TRIES = 24
_RADII = (0.2, 0.1, 0.05, 0.025, 0.01, 0.004, 0.001)
"""Of each round of a local search, as a share of the bounds."""
_SHORTLIST = 1200


def scattered_in(bounds: Floats) -> Floats:
    """Evenly scattered places in bounds [axes, (low, high)]: an additive recurrence.

    Its steps are powers of the generalised golden ratio, the root of g^(axes + 1) = g + 1.
    """
    axes, ratio = len(bounds), 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (axes + 1))
    shares = (0.5 + np.arange(_SCATTERED)[:, None] * ratio ** -np.arange(1.0, axes + 1)) % 1
    found: Floats = bounds[:, 0] + shares * np.ptp(bounds, axis=1)
    return found


def _gains(posterior: "SurfacePosterior", x: Floats, goal: Goal) -> tuple[Floats, Floats]:
    """The function's mean, turned so that more is better, and its sd."""
    mean, latent, _ = posterior.moments(x)
    return (mean if goal == "maximize" else -mean), np.sqrt(latent)


def _best_sites(posterior: "SurfacePosterior", bounds: Floats, goal: Goal) -> tuple[Floats, float]:
    """The best measured places, within the bounds if any are, and the gain at the very best."""
    sites, measured = posterior.sites(), posterior.cells.mean * (1 if goal == "maximize" else -1)
    if (inside := (sites == sites.clip(*bounds.T)).all(1)).any():
        sites, measured = sites[inside], measured[inside]
    sites = sites[np.argsort(-measured, kind="stable")[: _SHORTLIST // 4]]
    gains = _gains(posterior, sites, goal)[0]
    return sites[np.argsort(-gains, kind="stable")[:_BEST_SITES]], float(gains.max())


def improved(posterior: "SurfacePosterior", even: Floats, bounds: Floats, goal: Goal) -> Floats:
    """The `even` candidates, and the places that local searches for improvement went through."""
    sites, best = _best_sites(posterior, bounds, goal)

    def worth(x: Floats) -> Floats:
        return expected_improvement(*_gains(posterior, x, goal), best)

    rng = np.random.default_rng(0)
    starts = np.vstack([even[np.argsort(-worth(even))[:_STARTS]], sites.clip(*bounds.T)])
    visited = [even]
    for radius in _RADII:
        steps = rng.standard_normal((len(starts), _TRIES, len(bounds)))
        steps[:, 0] = 0
        tried = (starts[:, None] + radius * np.ptp(bounds, axis=1) * steps).clip(*bounds.T)
        found = worth(tried.reshape(-1, len(bounds))).reshape(len(starts), _TRIES)
        starts = tried[np.arange(len(starts)), found.argmax(1)]
        visited.append(starts)
    return np.vstack(visited)


def most_promising(
    posterior: "SurfacePosterior", candidates: Floats, count: int, goal: Goal
) -> Ints:
    """Indices of `count` candidates, best first.

    Each pick is then believed to come out exactly as predicted, which narrows the spread around it
    and sends the next elsewhere (the kriging believer of Ginsbourger, Le Riche and Carraro 2010).
    """
    box = np.stack([candidates.min(0), candidates.max(0)], 1)
    best = _best_sites(posterior, box, goal)[1]
    gain, sd = _gains(posterior, candidates, goal)
    ranked = np.argsort(-expected_improvement(gain, sd, best), kind="stable")
    if count == 1:
        return ranked[:1]
    short = ranked[:_SHORTLIST]
    gain, sd = gain[short], sd[short]
    correlation, left = posterior.correlation(candidates[short]), np.ones(len(short))
    factor = np.zeros((min(count, len(short)), len(short)))
    chosen: list[int] = []
    for step in range(len(factor)):
        checkpoint()
        worth = expected_improvement(gain, sd * np.sqrt(left), best)
        worth[chosen] = -1
        chosen.append(pick := int(worth.argmax()))
        # One more row of the Cholesky factor of the correlation among the picks.
        shared = correlation[pick] - factor[:step, pick] @ factor[:step]
        factor[step] = (shared / np.sqrt(left[pick] + 1e-4)).clip(-1, 1)
        left, best = (left - factor[step] ** 2).clip(1e-12), max(best, gain[pick])
    return np.concatenate([short[chosen], ranked[_SHORTLIST:count]])
