"""Recipes for the grid models, which learn from synthetic priors alone."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.base import FeatureMaker
from cnpserve.core.families.frozen.kriging.features.scattered import ScatteredFeatures
from cnpserve.core.families.frozen.kriging.features.series import SeriesFeatures
from cnpserve_training.networks.base import negative_log_likelihood
from cnpserve_training.networks.kriging import KrigingNetwork
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks import curves, fields, gp
from cnpserve_training.tasks.synthetic import Task

POOL = 1_500_000
"""FeatureMaker a task costs more than learning from it, so its targets are kept and used again."""


class GridRecipe(Recipe):
    learning_rate = 3e-3
    weight_decay = 0.05
    validation_batches = 1
    validation_tasks = 1000
    batch = 384
    fresh_tasks = 8
    width = 144
    covariates = 0
    likelihood = 0.4

    def __init__(self) -> None:
        overview, neighbours, targets, _ = self._rows(np.random.default_rng(0), 1)
        self.network = KrigingNetwork(
            axes=neighbours.shape[2] - 5 - self.covariates,
            neighbours=neighbours.shape[1],
            covariates=self.covariates,
            overview=overview.shape[1],
            targets=targets.shape[1],
            width=self.width,
        )
        self.decode: Callable[..., tuple[Tensor, Tensor]] = self.network.decoder
        self.pool: list[Floats] = []
        self.added = 0
        self.held_out: list[Floats] = []

    @abstractmethod
    def task(self, rng: np.random.Generator) -> Task: ...

    @abstractmethod
    def read(self, cells: Cells) -> FeatureMaker: ...

    def compile(self) -> None:
        self.decode = torch.compile(self.network.decoder, dynamic=False)

    def _rows(self, rng: np.random.Generator, tasks: int) -> list[Floats]:
        """The decoder's inputs and the standardised y, with a row for each target."""
        rows: list[tuple[Floats, ...]] = []
        while len(rows) < tasks:
            task = self.task(rng)
            if len(task.cells.mean) > 1 and np.ptp(task.cells.mean) < 1e-9:
                continue
            maker = self.read(task.cells)
            overview, neighbours, targets = maker.features(task.x)
            y = (task.y[:, None] - maker.centre) / maker.scale
            rows.append((overview.repeat(len(y), 0), neighbours, targets, y.astype(np.float32)))
        return [np.concatenate(part) for part in zip(*rows, strict=True)]

    def _batch(self, rng: np.random.Generator) -> list[Floats]:
        if not self.network.training:
            self.held_out = self.held_out or self._rows(rng, self.validation_tasks)
            return self.held_out
        fresh = self._rows(rng, self.fresh_tasks)
        self.pool = self.pool or [np.zeros((POOL, *part.shape[1:]), np.float32) for part in fresh]
        slots = (self.added + np.arange(len(fresh[0]))) % POOL
        for kept, part in zip(self.pool, fresh, strict=True):
            kept[slots] = part
        self.added += len(slots)
        # Drawing from the newer half uses every task about as often as any other.
        chosen = rng.integers(max(self.added // 2, self.added - POOL), self.added, self.batch)
        overview, *others = (kept[chosen % POOL] for kept in self.pool)
        # An exact overview would name its task, and let the network learn that task by heart.
        return [overview + 0.1 * rng.standard_normal(overview.shape, np.float32), *others]

    def loss(self, rng: np.random.Generator) -> Tensor:
        *features, y = map(self.tensor, self._batch(rng))
        mean, sd = (self.decode if self.network.training else self.network.decoder)(*features)
        return self.score(mean, sd, y).mean()

    def score(self, mean: Tensor, sd: Tensor, y: Tensor) -> Tensor:
        """Part CRPS, which outliers cannot dominate, and part likelihood, for honest tails.

        CRPS is taken relative to the predicted spread, so that easy targets count as much as hard
        ones; the value reported is that of the log of the spread, so that runs can be compared.
        """
        z = (y.clamp(mean - 20 * sd, mean + 20 * sd).detach() - mean) / sd
        density = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        crps = z * torch.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi)
        relative = crps * sd / sd.detach() * math.sqrt(math.pi) + sd.detach().log() - 1
        square = torch.where(z.abs() < 3, z * z, 9 + 18 * (z.abs().clamp(min=3) / 3).log())
        return (1 - self.likelihood) * relative + self.likelihood * (0.5 * square + sd.log())


class Curve(GridRecipe):
    minutes = 40.0
    covariates = 6
    likelihood = 0.65
    learning_rate = 1.5e-3

    def task(self, rng: np.random.Generator) -> Task:
        return curves.draw_task(rng)

    def read(self, cells: Cells) -> FeatureMaker:
        return SeriesFeatures(cells)

    def card(self) -> dict[str, Any]:
        return {
            "family": "series",
            "description": "Curves and time series in any units, with trends, seasons and jumps.",
            "training_data": "Synthetic curves only.",
            "inputs": {"kind": "coordinates", "size": 1},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": 2048},
        }


class Field(GridRecipe):
    minutes = 30.0
    fresh_tasks = 5
    learning_rate = 2e-3

    def task(self, rng: np.random.Generator) -> Task:
        return fields.draw_task(rng)

    def read(self, cells: Cells) -> FeatureMaker:
        return ScatteredFeatures(cells)

    def card(self) -> dict[str, Any]:
        return {
            "family": "scattered",
            "description": "Scattered measurements over two axes, in any units.",
            "training_data": "Synthetic surfaces only.",
            "inputs": {"kind": "coordinates", "size": 2},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": 3400},
        }


class BenchmarkGrid(GridRecipe):
    minutes = 8.0
    fresh_tasks = 6
    width = 96

    def task(self, rng: np.random.Generator) -> Task:
        context = int(rng.integers(0, 49))
        draws = gp.draw(rng, gp.benchmark, 1, context + 16)
        x, y = draws.x[0, :, None], draws.y[0]
        order = x[:context, 0].argsort()
        cells = Cells(x[order], np.ones(context), y[order], np.zeros(context))
        return Task(cells, x[context:], y[context:])

    def read(self, cells: Cells) -> FeatureMaker:
        return ScatteredFeatures(cells, bounds=(-gp.LIMIT, gp.LIMIT))

    def score(self, mean: Tensor, sd: Tensor, y: Tensor) -> Tensor:
        return negative_log_likelihood(mean, sd, y)

    def card(self) -> dict[str, Any]:
        return {
            "family": "scattered",
            "description": "The grid network, for the curves of the RBF benchmark.",
            "training_data": "Synthetic: the curves of the RBF benchmark, with noise of 0.02.",
            "inputs": {"kind": "coordinates", "size": 1, "range": [[-gp.LIMIT, gp.LIMIT]]},
            "outputs": {"kind": "values", "size": 1, "range": [[-5, 5]]},
            "limits": {"cells": 2048, "trained_points": 48},
        }
