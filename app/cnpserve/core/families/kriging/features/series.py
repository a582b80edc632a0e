"""Read the cells of a curve: its trend, its seasons and each target's neighbours."""

import math

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.families.kriging.features.base import (
    MOST_COUNT,
    REACH,
    Cells,
    Features,
    correlation,
    log_level,
    noise_figures,
    shape_figures,
)
from cnpserve.core.families.kriging.features.seasons import NODES, Decomposition

# A target's neighbours are runs of cells on either side: single ones nearby, then longer runs.
_RUN_ENDS = np.array([-69, -21, -9, -5, -3, -2, -1, 0, 1, 2, 3, 5, 9, 21, 69])
_LAGS = (1, 2, 4, 12)
_CYCLES = np.array([-3, -2, -1, 1, 2, 3])
_CYCLE_WEIGHTS = 0.55 ** (np.abs(_CYCLES) - 1.0)
_ECHOES = np.arange(1, 9)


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
        tame = z.clip(-5, 5)
        self.model = Decomposition.of(u, tame, nodes, close)
        self.parts = self.model.parts()
        fitted = self.parts @ self.model.fits[2].columns
        residual = tame - fitted[1:].sum(0)
        echoes = self._lay_out_cycles(nodes, residual)
        cycles, _ = self._cycles(nodes)
        unseasoned = z - fitted[2] - fitted[3]
        bumps = _bumps(u, unseasoned)
        self.floor = 0.002 + 0.5 * float(np.abs(bumps).mean())

        self.overview = np.array(
            [
                [
                    math.log(len(u)) / 2 - 2,
                    2 / len(u),
                    math.log(close * len(u) + 0.01) / 2,
                    math.log(gaps[-1] * len(u)) / 2,
                    *noise_figures(cells, self.scale),
                    *shape_figures(z),
                    *shape_figures(bumps),
                    *_variogram(z),
                    *_variogram(unseasoned),
                    *_variogram(residual),
                    log_level(float(bumps @ bumps) / len(u)),
                    correlation(np.abs(bumps), z - bumps),
                    correlation(np.abs(residual), fitted[2]),
                    *(2 * correlation(residual, cycle) for cycle in cycles),
                    *echoes,
                    *self._model_figures(tame),
                ]
            ],
            np.float32,
        )
        self.model.forget_data()
        # Running totals, from which the mean of any run of cells is one subtraction.
        count = np.minimum(cells.count, MOST_COUNT)
        within = cells.scatter / np.maximum(cells.count - 1, 1) / self.scale**2
        ones = np.ones_like(u)
        table = np.vstack([u, u * u, ones, z, bumps * bumps, within, fitted, cycles]) * count
        self.totals = np.zeros((len(u) + 1, len(table)))
        np.cumsum(table.T, 0, out=self.totals[1:])

    def _model_figures(self, z: Floats) -> list[float]:
        alone, once, twice = (fit.evidence for fit in self.model.fits)
        figures = [
            math.asinh((once - alone) / 3) - 1,
            math.asinh((twice - once) / 3) - 1,
            math.log1p(self.model.margin) - 1,
        ]
        for fit in self.model.fits:
            share = fit.freedom / len(z)
            figures += [log_level(fit.noise), 2 * share, math.log(fit.freedom) - 2]
        for season in self.model.seasons:
            figures += [
                math.log(season.frequency) - 2.5,
                math.log(len(z) / season.frequency) - 1.5,
                math.log1p(max(season.strength, 0)) - 2,
            ]
        first, second = (season.frequency for season in self.model.seasons)
        figures += [math.log(second / first) / 2, math.log(abs(second - first) + 0.5) - 2]
        gains = np.concatenate([self.model.fits[0].gains[1:6], self.model.fits[2].gains[1:]])
        return [*figures, *(np.log(gains) / 3).tolist()]

    def _lay_out_cycles(self, nodes: Ints, residual: Floats) -> list[float]:
        """Tabulate the residual by node, and find after how many periods it best repeats."""
        period = (NODES - 1) / self.model.seasons[0].frequency
        every = np.arange(NODES)
        right = np.bincount(nodes, minlength=NODES).cumsum().clip(1, len(nodes) - 1)
        distance = np.minimum(every - nodes[right - 1], nodes[right] - every)
        # One empty node at each end takes the look-ups that fall outside.
        self.known, self.left_over = np.zeros((2, NODES + 2))
        self.known[1:-1] = 1 / (1 + (distance / (0.06 * period + 1)) ** 2) ** 2
        self.left_over[1:-1] = np.interp(every, nodes, residual) * self.known[1:-1]
        later = nodes + (_ECHOES[:, None] * period + 1.5).astype(np.intp)
        pairs = self.known.take(later, mode="clip").sum(1)
        repeats = self.left_over.take(later, mode="clip") @ residual / (pairs + 10)
        repeats /= residual @ residual / len(residual) + 1e-12
        echo = 1 + int(repeats[1:].argmax())
        lags = np.array([period, period * _ECHOES[echo]])
        self.shifts = np.floor(lags[:, None, None] * _CYCLES[:, None] + 1.5).astype(np.intp)
        return [2 * repeats[0], 2 * repeats[echo], math.log1p(pairs[echo]) / 3]

    def _cycles(self, nodes: Ints) -> tuple[Floats, Floats]:
        """[2, points] twice: the residual in nearby cycles and echoes, and the weight behind it."""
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
        targets = np.empty((15, len(u)), np.float32)
        targets[0], targets[1] = self.spacing, self.floor
        targets[2:6], targets[6:8], targets[8:10] = self.parts @ columns, cycles, weight
        targets[10:12] = np.log(leverage) / 2 + 0.5
        targets[12] = np.arcsinh(outside * 10)
        targets[13] = np.log1p(np.abs(outside) * self.model.seasons[0].frequency)
        targets[14] = 2 * (u - outside) - 1
        return Features(self.overview, runs.astype(np.float32), np.ascontiguousarray(targets.T))


def _bumps(u: Floats, z: Floats) -> Floats:
    """How far each value lies from the line between its two neighbours."""
    bumps = np.empty_like(z)
    share = (u[1:-1] - u[:-2]) / (u[2:] - u[:-2] + 1e-300)
    bumps[1:-1] = z[1:-1] - z[:-2] - share * (z[2:] - z[:-2])
    bumps[0], bumps[-1] = z[0] - z[1], z[-1] - z[-2]
    return bumps


def _variogram(z: Floats) -> list[float]:
    levels = []
    for wanted in _LAGS:
        lag = min(wanted, len(z) - 1)
        steps = z[lag:] - z[:-lag]
        levels.append(log_level(float(steps @ steps) / len(steps)))
    # Differences between levels say more than the levels, and are small beside them.
    return [levels[0], *(3 * (level - levels[0]) for level in levels[1:])]
