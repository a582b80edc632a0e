"""Features of a curve: its trend, its seasons and each target's neighbours."""

import math

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.base import (
    MOST_COUNT,
    REACH,
    Features,
    correlation,
    log_level,
    repeat_features,
    shape_features,
)
from cnpserve.core.families.frozen.kriging.features.seasons import GROUPS, NODES, Decomposition

# A target's neighbours are runs of cells on either side: single ones nearby, then longer runs.
_RUN_ENDS = np.array([-69, -21, -9, -5, -3, -2, -1, 0, 1, 2, 3, 5, 9, 21, 69])
_LAGS = (1, 2, 4, 12)
"""Of the variogram, in cells."""
_CYCLES = np.array([-3, -2, -1, 1, 2, 3])
_CYCLE_WEIGHTS = 0.55 ** (np.abs(_CYCLES) - 1.0)
"""The weight of the residual that many periods away."""
_MULTIPLES = np.arange(1, 9)
"""Multiples of the period that are tried as a longer cycle, such as seven days."""
_LARGEST_Z = 5
"""Standardised values are clipped here for the regression, so that outliers cannot lead it."""
_PHASE_TOLERANCE = 0.06
"""A node this share of a period from the nearest cell counts as partly known."""
_PARTS = ("trend alone", "trend", "season 1", "season 2")
_GAIN_NAMES = [
    *(f"gain of group {group} with no season" for group in range(1, 6)),
    *(f"gain of group {group} with both seasons" for group in range(1, GROUPS)),
]


class SeriesFeatures:
    def __init__(self, cells: Cells) -> None:
        """`cells` must be two or more, and differ in y."""
        self.centre, self.scale = cells.moments
        self.start, self.extent = cells.x[0, 0], cells.x[-1, 0] - cells.x[0, 0]
        self.u = u = (cells.x[:, 0] - self.start) / self.extent
        z = (cells.mean - self.centre) / self.scale
        gaps = np.sort(u[1:] - u[:-1])
        self.spacing = max(float(gaps[len(gaps) // 2]), 0.05 / len(u))
        close = max(float(gaps[len(gaps) // 10]), 1e-9)
        nodes = (u * (NODES - 1) + 0.5).astype(np.intp)
        tame = z.clip(-_LARGEST_Z, _LARGEST_Z)
        self.model = Decomposition.of(u, tame, nodes, close)
        self.parts = self.model.parts()
        fitted = self.parts @ self.model.fits[2].columns
        residual = tame - fitted[1:].sum(0)
        repetition = self._lay_out_cycles(nodes, residual)
        cycles, _ = self._cycles(nodes)
        unseasoned = z - fitted[2] - fitted[3]
        roughness = _roughness(u, unseasoned)
        self.floor = 0.002 + 0.5 * float(np.abs(roughness).mean())

        self.statistics = {
            "cells": math.log(len(u)) / 2 - 2,
            "inverse of cells": 2 / len(u),
            "small gap": math.log(close * len(u) + 0.01) / 2,
            "largest gap": math.log(gaps[-1] * len(u)) / 2,
            **repeat_features(cells, self.scale),
            **shape_features(z, "y"),
            **shape_features(roughness, "roughness"),
            **_variogram(z, "y"),
            **_variogram(unseasoned, "y less its seasons"),
            **_variogram(residual, "the residual"),
            "variance of roughness": log_level(float(roughness @ roughness) / len(u)),
            "roughness grows with level": correlation(np.abs(roughness), z - roughness),
            "residual grows with season": correlation(np.abs(residual), fitted[2]),
            "residual is like nearby cycles": 2 * correlation(residual, cycles[0]),
            "residual is like nearby long cycles": 2 * correlation(residual, cycles[1]),
            **repetition,
            **self._fit_features(len(u)),
        }
        """The decoder's overview, by name and in its order."""
        self.overview = np.array([list(self.statistics.values())], np.float32)
        self.model.forget_data()
        # Running totals, from which the mean of any run of cells is one subtraction.
        count = np.minimum(cells.count, MOST_COUNT)
        within = cells.scatter / np.maximum(cells.count - 1, 1) / self.scale**2
        ones = np.ones_like(u)
        table = (
            np.vstack([u, u * u, ones, z, roughness * roughness, within, fitted, cycles]) * count
        )
        self.totals = np.zeros((len(u) + 1, len(table)))
        np.cumsum(table.T, 0, out=self.totals[1:])

    def _fit_features(self, cells: int) -> dict[str, float]:
        alone, once, twice = (fit.evidence for fit in self.model.fits)
        found = {
            "evidence for season 1": math.asinh((once - alone) / 3) - 1,
            "evidence for season 2": math.asinh((twice - once) / 3) - 1,
            "lead of season 1": math.log1p(self.model.margin) - 1,
        }
        for seasons, fit in enumerate(self.model.fits):
            found[f"noise with {seasons} seasons"] = log_level(fit.noise)
            found[f"freedom to a cell with {seasons} seasons"] = 2 * (fit.freedom / cells)
            found[f"freedom with {seasons} seasons"] = math.log(fit.freedom) - 2
        for n, season in enumerate(self.model.seasons, 1):
            found[f"frequency of season {n}"] = math.log(season.frequency) - 2.5
            found[f"cells to a cycle of season {n}"] = math.log(cells / season.frequency) - 1.5
            found[f"strength of season {n}"] = math.log1p(max(season.strength, 0)) - 2
        first, second = (season.frequency for season in self.model.seasons)
        found["ratio of frequencies"] = math.log(second / first) / 2
        found["difference of frequencies"] = math.log(abs(second - first) + 0.5) - 2
        gains = np.concatenate([self.model.fits[0].gains[1:6], self.model.fits[2].gains[1:]])
        return found | dict(zip(_GAIN_NAMES, (np.log(gains) / 3).tolist(), strict=True))

    def _lay_out_cycles(self, nodes: Ints, residual: Floats) -> dict[str, float]:
        """Tabulate the residual by node, and find after how many periods it best repeats."""
        period = (NODES - 1) / self.model.seasons[0].frequency
        every = np.arange(NODES)
        right = np.bincount(nodes, minlength=NODES).cumsum().clip(1, len(nodes) - 1)
        distance = np.minimum(every - nodes[right - 1], nodes[right] - every)
        # One empty node at each end takes the look-ups that fall outside.
        self.known, self.left_over = np.zeros((2, NODES + 2))
        self.known[1:-1] = 1 / (1 + (distance / (_PHASE_TOLERANCE * period + 1)) ** 2) ** 2
        self.left_over[1:-1] = np.interp(every, nodes, residual) * self.known[1:-1]
        later = nodes + (_MULTIPLES[:, None] * period + 1.5).astype(np.intp)
        pairs = self.known.take(later, mode="clip").sum(1)
        repeats = self.left_over.take(later, mode="clip") @ residual / (pairs + 10)
        repeats /= residual @ residual / len(residual) + 1e-12
        best = 1 + int(repeats[1:].argmax())
        lags = np.array([period, period * _MULTIPLES[best]])
        self.shifts = np.floor(lags[:, None, None] * _CYCLES[:, None] + 1.5).astype(np.intp)
        return {
            "autocorrelation at a period": 2 * repeats[0],
            "autocorrelation at the long cycle": 2 * repeats[best],
            "pairs at the long cycle": math.log1p(pairs[best]) / 3,
        }

    def _cycles(self, nodes: Ints) -> tuple[Floats, Floats]:
        """[2, points] twice: the residual in nearby cycles and long cycles, and its weight."""
        others = nodes + self.shifts
        weight = _CYCLE_WEIGHTS @ self.known.take(others, mode="clip")
        return _CYCLE_WEIGHTS @ self.left_over.take(others, mode="clip") / (weight + 0.3), weight

    def beyond(self, x: Floats) -> Floats:
        found: Floats = np.maximum(np.abs((x[:, 0] - self.start) / self.extent - 0.5) - 0.5, 0)
        return found

    def features(self, x: Floats) -> Features:
        u = ((x[:, 0] - self.start) / self.extent).clip(-REACH, 1 + REACH)
        # The nudge puts a target that repeats a cell's x on one side of it in any units.
        totals = self.totals.take(
            self.u.searchsorted(u + 1e-12)[:, None] + _RUN_ENDS, 0, mode="clip"
        )
        runs = totals[:, 1:] - totals[:, :-1]
        count = runs[..., 2].copy()
        runs /= np.maximum(count, 0.5)[..., None]
        runs[..., 1] = np.sqrt(np.maximum(runs[..., 1] - runs[..., 0] ** 2 - 1e-10, 0))
        runs[..., 0] -= u[:, None]
        runs[..., 2] = count

        columns = self.model.columns(u)
        cycles, weight = self._cycles(np.floor(u * (NODES - 1) + 0.5).astype(np.intp))
        alone, _, twice = self.model.fits
        leverage = [alone.leverage(columns[: len(alone.weights)]), twice.leverage(columns)]
        outside = u - u.clip(0, 1)
        by_name = {
            "typical spacing": self.spacing,
            "floor of the scale": self.floor,
            **dict(zip(_PARTS, self.parts @ columns, strict=True)),
            "residual in nearby cycles": cycles[0],
            "residual in nearby long cycles": cycles[1],
            "weight of nearby cycles": weight[0],
            "weight of nearby long cycles": weight[1],
            "leverage of the trend": np.log(leverage[0]) / 2 + 0.5,
            "leverage of the whole fit": np.log(leverage[1]) / 2 + 0.5,
            "extents outside": np.arcsinh(outside * 10),
            "periods outside": np.log1p(np.abs(outside) * self.model.seasons[0].frequency),
            "position": 2 * (u - outside) - 1,
        }
        targets = np.empty((len(u), len(by_name)), np.float32)
        for column, feature in enumerate(by_name.values()):
            targets[:, column] = feature
        return Features(self.overview, runs.astype(np.float32), targets)


def _roughness(u: Floats, z: Floats) -> Floats:
    """How far each value lies from the line between its two neighbours."""
    roughness = np.empty_like(z)
    share = (u[1:-1] - u[:-2]) / (u[2:] - u[:-2] + 1e-300)
    roughness[1:-1] = z[1:-1] - z[:-2] - share * (z[2:] - z[:-2])
    roughness[0], roughness[-1] = z[0] - z[1], z[-1] - z[-2]
    return roughness


def _variogram(z: Floats, of: str) -> dict[str, float]:
    """The log of mean((z[i + lag] - z[i])²) at the first lag, and its rise at the others."""
    levels = []
    for wanted in _LAGS:
        lag = min(wanted, len(z) - 1)
        steps = z[lag:] - z[:-lag]
        levels.append(log_level(float(steps @ steps) / len(steps)))
    # Differences between levels say more than the levels, and are small beside them.
    found = [levels[0], *(3 * (level - levels[0]) for level in levels[1:])]
    return {f"variogram of {of} at {lag}": value for lag, value in zip(_LAGS, found, strict=True)}
