"""Failed runs, by a likelihood in which any run may have failed.

A run either follows the process, or has failed and may give anything, wherever it lies. Every set
of failures cannot be tried, so the sets that stand apart from the rest are: by their y, or by how
far that lies from their neighbours'. The likeliest account is taken, which is mostly that nothing
failed. The fitted warp of y lets a long tail speak for its own large values.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.kernel import squared_distances

Evidence = Callable[[Ints], float]
"""From some rows to the log density of their y, if they follow the process."""

IN_EXPERIMENTS, IN_SURVEYS = 0.1, 0.005
"""The prior chance of any failure. On a map it is low: a real hot spot may be much of a total."""
_DECADES = 6
"""A failed run's distance from the median is as likely in any of so many decades."""
_MOST_FAILED, _FEWEST_OTHERS = 0.4, 6
_NEIGHBOURS, _MOST_COMPARED, _TAIL = 5, 96, 20
_WORTH_TRYING, _LEAST_GAP, _MOST_TRIED = 0.05, 1.5, 3
"""Trying a set costs a fit, so it must lie past a gap that the tail of the rest makes unlikely."""
_SUPPORT = 0.3
"""A neighbour that goes this share of the way towards an extreme value bears it out."""


def _gaps(sizes: Floats) -> Iterator[tuple[float, Ints]]:
    """Sets of the largest sizes, each with the chance of so wide a gap below it.

    In a Pareto tail, k log(kth size / next size) is exponential (Rényi 1953). Its scale is taken
    from the sizes that follow.
    """
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    steps = -np.diff(np.log(sizes[order]))
    most = max(0, min(int(_MOST_FAILED * len(sizes)), len(steps) - 2))
    for count in np.flatnonzero(steps[:most] > math.log(_LEAST_GAP)) + 1:
        tail = steps[count:][: min(_TAIL, (len(steps) - count + 1) // 2)]
        scale = 1 + tail @ np.arange(1, len(tail) + 1)
        chance = count * (1 + count * steps[count - 1] / scale) ** -(len(tail) + 2.0)
        if chance < _WORTH_TRYING:
            yield float(chance), order[:count]


def _nearest(x: Floats, rows: Ints) -> Ints:
    """[rows, neighbours], the nearest first."""
    distances = squared_distances(x[rows], x, NUMPY).astype(np.float32)
    distances[np.arange(len(rows)), rows] = np.inf
    near = np.sort(distances.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS])
    return np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(1, "stable"), 1)


def _are_scattered(x: Floats, excess: Floats, rows: Ints) -> bool:
    """The values of a real peak lie side by side, which failures seldom do."""
    rows = rows[:_MOST_COMPARED]
    own, beside = excess[rows], excess[_nearest(x, rows)[:, 0]]
    # Copies of one value, such as -9999, do not bear each other out.
    alike = (beside / np.where(own == 0, np.inf, own) > _SUPPORT) & (beside != own)
    by_chance = (len(rows) - 1) / (len(x) - 1)
    supported = int(alike.sum())
    return supported < len(rows) / 2 or by_chance ** (supported / 2) > 0.1


def _suspects(x: Floats, cells: Cells) -> list[Ints]:
    excess = cells.mean - np.median(cells.mean)
    extreme = np.argsort(-np.abs(excess), kind="stable")[:_MOST_COMPARED]
    local = np.abs(excess[extreme] - np.median(excess[_nearest(x, extreme)], axis=1))
    found = [*_gaps(np.abs(excess)), *((chance, extreme[rows]) for chance, rows in _gaps(local))]
    ranked = (rows[cells.unstated[rows]] for _, rows in sorted(found, key=lambda each: each[0]))
    distinct = {rows.tobytes(): rows for rows in map(np.sort, ranked) if len(rows)}
    return [rows for rows in distinct.values() if _are_scattered(x, excess, rows)][:_MOST_TRIED]


def _log_prior(failures: int, cells: int) -> float:
    """Of one set of failures, given that there are any."""
    sets = math.lgamma(cells + 1) - math.lgamma(failures + 1) - math.lgamma(cells - failures + 1)
    return -math.log(failures * (failures + 1)) - sets


def failed(x: Floats, cells: Cells, evidence: Evidence, chance: float) -> Mask:
    """Which cells have failed. x [cells, columns] is for taking distances.

    `chance` is the prior one that any has.
    """
    found, y = np.zeros(len(cells), bool), cells.mean
    if len(cells) <= _FEWEST_OTHERS:
        return found
    span = np.ptp(x, axis=0)
    x = (x - x.min(0)) / np.where(span > 0, span, np.inf)
    if not (suspects := _suspects(x, cells)):
        return found
    suspected = np.unique(np.concatenate(suspects))
    shown = np.unique(np.concatenate([rows[: _MOST_COMPARED // 4] for rows in suspects]))
    others = np.union1d(np.arange(min(len(y), _MOST_COMPARED)), _nearest(x, shown)[:, :3])
    # A pile of zeros has no density, and would make every other value look wild.
    others = np.setdiff1d(others[y[others] != 0], suspected)
    if len(others) < _FEWEST_OTHERS or not np.ptp(y[others]):
        return found
    compared = np.union1d(others, shown)
    best, away = (
        evidence(compared) - math.log(chance),
        np.abs(y - np.median(y[others])) + y[others].std(),
    )
    for rows in suspects:
        among = np.intersect1d(rows, shown)
        score = evidence(np.setdiff1d(compared, among)) + _log_prior(len(among), len(y))
        score -= np.log(2 * _DECADES * math.log(10) * away[among]).sum()
        if score > best:
            best, found = score, np.isin(np.arange(len(y)), rows)
    return found
