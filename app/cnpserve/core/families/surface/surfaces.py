"""The answer at any place, given usable cells: by kriging, or in closed form if nothing varies."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.surface import patches, reusing
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.fitting import Fit, Graph
from cnpserve.core.families.surface.kernel import squared_distances
from cnpserve.core.families.surface.measurements import Units, rows_of, spread_out
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.skewing import NO_LIMIT, SCORES
from cnpserve.core.families.surface.solving import Solved

_PAIRS_AT_ONCE = 50_000
"""Targets times cells, to keep the arithmetic in the processor's cache."""
_KEPT_BYTES = 16_000_000
"""Solved patches are kept for later requests, up to about this size."""


class Sizes(NamedTuple):
    """In cells: the largest single solve, and beyond it a patch's own part and the whole patch."""

    single: int
    part: int
    patch: int


_FLAT, _DEEP = Sizes(600, 260, 460), Sizes(1200, 640, 1100)
"""With three inputs or more, most cells lie near a part's edge, so patches must be larger."""


Correlation = Callable[[Floats], Floats]
"""From targets to how the function's errors there go with those at some anchors."""


class Level:
    """One place, or one value everywhere: the mean of the measurements, weighted by precision."""

    bytes_held = 0

    def __init__(self, data: Observed) -> None:
        count = float((1 + data.freedom).sum())
        unstated, repeats = data.share > 0, (1 + data.freedom) * (data.share > 0)
        centre = data.y[0] + np.average(data.y - data.y[0], weights=1 + data.freedom)
        squares = data.scatter.sum() + repeats @ (data.y - centre) ** 2
        size = max(abs(centre), 1e-100) if centre else 1.0
        # Each further point that agrees makes a coincidence less likely.
        coincidence = size * max(0.3 ** min(count, 99), 1e-6)
        self.noise = squares / max(count - 1, 1) if squares else coincidence**2 * unstated.any()
        errors = data.stated + data.share * self.noise + (1e-12 * size) ** 2
        weights = errors.min() / errors
        self.mean = data.y[0] + np.average(data.y - data.y[0], weights=weights)
        self.variance = errors.min() / weights.sum()
        varies = squares or data.stated.any()
        self.scale = 10 * math.sqrt(max(self.noise, data.stated.min())) if varies else size
        """By how much y might change far from the data."""

    def at(self, x: Floats) -> Floats:
        return np.tile(np.r_[self.mean, self.variance, self.noise, SCORES][:, None], len(x))

    def correlation(self, anchors: Floats) -> Correlation:
        return lambda x: np.ones((len(x), len(anchors)))


class Kriged:
    """The mean and spreads by kriging: in one solve, or blended over patches."""

    def __init__(
        self, decoder: Graph, data: Observed, units: Units, fit: Fit, limits: Floats
    ) -> None:
        """data [cells, ...] is in the user's units, with the cells that are spread out first.

        So are the floor and the ceiling of y, which may be infinite.
        """
        self.decoder, self.data, self.units, self.scale = decoder, data, units, units.y_spread
        self.fit, reach = fit, NO_LIMIT * self.scale
        self.limits = (limits - units.y_centre).clip(-reach, reach)[None] / self.scale
        self.sizes = _FLAT if data.x.shape[1] <= 2 else _DEEP
        self.patches: list[patches.Patch] = []
        if len(data.y) > self.sizes.single:
            self.patches = patches.cover(
                self._metric(data.x), *self.sizes[1:], spread_out(len(data.y))
            )
        solve_bytes = 8 * self.fit.settings.shape[1] * len(data.y) ** 2
        self.bytes_held = 2 * _KEPT_BYTES if self.patches else solve_bytes
        self._kept: dict[int, Solved] = {}
        self._lock = threading.Lock()

    def _metric(self, x: Floats) -> Floats:
        """x [places, axes] in the likeliest kernel's lengths."""
        best = self.fit.likeliest()
        places = best.warps.kernel(best.settings).embedded(*best.warps.places(self.units.places(x)))
        found: Floats = places.sheared[0, 0]
        return found

    def _solve(self, rows: Ints | slice, fit: Fit) -> Solved:
        return Solved(fit, self.units(rows_of(self.data, rows)), NUMPY)

    def _solved(self, patch: int) -> Solved:
        if solved := self._kept.get(patch):
            return solved
        if self.patches:
            solved = self._solve(self.patches[patch].rows, self.fit)
        else:
            solved = reusing.solved(self.fit, self.units(self.data))
        with self._lock:
            # Dropping the newest keeps the others useful when each request goes through them all.
            if len(self._kept) * solved.factor.nbytes > _KEPT_BYTES:
                self._kept.popitem()
            self._kept[patch] = solved
        return solved

    def _answers(self, patch: int, x: Floats) -> Floats:
        """As `at`, in standard units, by one patch."""
        solved, parts = self._solved(patch), []
        at_once = max(_PAIRS_AT_ONCE // solved.weights.size, 128)
        for start in range(0, len(x), at_once):
            checkpoint()
            places = self.units.places(x[start : start + at_once])
            *moments, shape = solved.answer(self.decoder, places, self.limits)
            parts.append(np.concatenate([*moments, shape[0].T]))
        answers = np.concatenate(parts, 1)
        answers[1:3] **= 2
        return answers

    def _blended(self, x: Floats) -> Floats:
        metric, total, found = self._metric(x), np.zeros(len(x)), []
        for index, patch in enumerate(self.patches):
            weights = patch.weights(metric)
            if len(reached := np.flatnonzero(weights)):
                total += weights
                found.append((reached, weights[reached], self._answers(index, x[reached])))
        blend = np.zeros((3 + len(SCORES), len(x)))
        for reached, weights, answers in found:
            blend[:, reached] += weights / total[reached] * answers
        for reached, weights, answers in found:
            blend[1, reached] += weights / total[reached] * (answers[0] - blend[0, reached]) ** 2
        return blend

    def at(self, x: Floats) -> Floats:
        """[(mean, variance of the function, fitted variance of the noise, *shape), targets]"""
        found = self._blended(x) if self.patches else self._answers(0, x)
        found[0] = self.units.y_centre + self.scale * found[0]
        found[1:3] *= self.scale**2
        return found

    def correlation(self, anchors: Floats) -> Correlation:
        """By the likeliest kernel, given as many of the nearest cells as one solve can take."""
        rows: Ints | slice = slice(None)
        if self.patches:
            places = self._metric(self.data.x), self._metric(anchors)
            nearest = squared_distances(*places, NUMPY).min(1).argsort()[: self.sizes.single]
            rows = np.union1d(nearest, np.arange(spread_out(len(self.data.y))))
        solved = self._solve(rows, self.fit.likeliest())
        against = solved.correlation_with(self.units.places(anchors))
        return lambda x: against(self.units.places(x))[0, 0]
