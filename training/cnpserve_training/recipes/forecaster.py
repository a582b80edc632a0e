"""The recipe for `curve`. It trains the screen and the forecaster, and takes version 1's decoder as
the interpolator."""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve.core.arrays import Floats
from cnpserve.core.families.series import inputs
from cnpserve.core.families.series.layout import MOST_WHOLE
from cnpserve_training import weights
from cnpserve_training.networks.curve import ScreenedCurveNetwork
from cnpserve_training.networks.forecaster.features import Past
from cnpserve_training.networks.forecaster.loss import Outcome
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks.streams.cutting import Task, cut
from cnpserve_training.tasks.streams.hard import draw_hard_series
from cnpserve_training.tasks.streams.prior import Series, draw_series
from cnpserve_training.tasks.streams.totals import before_any_first_reset, draw_total

LOSS_WEIGHTS = (1, 0.02, 0.2, 0.3, 0.05, 1)
"""Of the quantiles, the mean, the piles, the linear forecast, the dependence and the screen."""
LINEAR_SHARE = 0.2
"""Of the steps, those that also train the linear forecast, which is costly and learns fast."""
LEAST_HIDDEN = 13
"""A matrix with fewer rows or columns than this is left to Adam."""
USES = 6
"""How many tasks are cut from each series, since drawing one costs half as much as learning."""
KEPT_SERIES = 3000
HARD_SHARE = 0.18
"""Of the series, those that show rare and costly moments."""
TOTALS_FROM, TOTALS_SHARE = 0.6, 0.08
"""From this share of the run on, this share of the series are running totals."""


def _is_limit(later: Floats, value: float, side: int, tolerance: float) -> bool:
    """Whether y went on landing on the value, and hardly ever passed it."""
    past = side * (later - value)
    return bool((np.abs(past) <= tolerance).any() and np.mean(past > tolerance) < 0.015)


class Forecasting(Recipe):
    minutes = 123.0
    learning_rate = 2e-3
    weight_decay = 0.05
    validation_batches = 6
    network: ScreenedCurveNetwork

    def __init__(self) -> None:
        first, manifest = weights.read("curve@1")
        self.upgrades = [manifest.encoder]
        self.network = ScreenedCurveNetwork(**first.arguments)
        self.network.interpolator.load_state_dict(first.decoder.state_dict())
        self.network.interpolator.requires_grad_(False)
        self.batch = 512 if torch.cuda.is_available() else 80
        self.series: deque[Series] = deque(maxlen=KEPT_SERIES)

    def muon_matrices(self) -> list[nn.Parameter]:
        named = [*self.network.decoder.named_parameters(), *self.network.screen.named_parameters()]
        return [
            matrix
            for name, matrix in named
            if matrix.ndim == 2
            and min(matrix.shape) >= LEAST_HIDDEN
            and not name.startswith(("head", "linear", "moment_codes"))
        ]

    def _tasks(self, rng: np.random.Generator) -> list[Task]:
        """From the latest series and some fresh ones, or in eval mode from fresh ones alone."""
        if not self.network.training:
            return [cut(rng, draw_series(rng)) for _ in range(self.batch)]
        fresh = self.batch // USES if self.series else self.batch
        late = self.progress >= TOTALS_FROM
        for _ in range(fresh):
            if late and rng.random() < TOTALS_SHARE:
                self.series.append(draw_total(rng))
            else:
                hard = rng.random() < HARD_SHARE
                self.series.append(draw_hard_series(rng) if hard else draw_series(rng))
        rows = rng.integers(len(self.series), size=self.batch)
        tasks = [cut(rng, self.series[row]) for row in rows]
        return list(map(before_any_first_reset, tasks)) if late else tasks

    def _stacked(self, scaled: list[inputs.Scaled]) -> list[Tensor]:
        columns = zip(*(each.inputs for each in scaled), strict=True)
        return [self.tensor(np.array(column, np.float32)) for column in columns]

    def _screened(self, tasks: list[Task]) -> tuple[list[Floats], Tensor]:
        """Each task's cleaned y, and the screen's loss."""
        scaled = [inputs.for_screen(task.readings) for task in tasks]
        found = self.network.screen.screened(*self._stacked(scaled))
        chances = found.chances.detach().cpu().numpy()
        all_ages, all_limits = found.ages.cpu().numpy(), found.limits.cpu().numpy()
        cleaned, wrong, limited = [], [], []
        for row, (task, (_, centre, unit)) in enumerate(zip(tasks, scaled, strict=True)):
            shares = inputs.shares_set_aside(len(task.wrong), chances[row])
            cleaned.append(inputs.cleaned(task.readings, shares))
            wrong.append(task.wrong[::-1].take(all_ages[row], mode="clip"))
            later, (low, high) = (task.later - centre) / unit, all_limits[row]
            limited.append([_is_limit(later, low, -1, 1e-6), _is_limit(later, high, 1, 1e-6)])
        log_loss = functional.binary_cross_entropy_with_logits
        loss = log_loss(found.logits, self.tensor(wrong), found.suspect)
        return cleaned, loss + 0.05 * log_loss(found.limit_logits, self.tensor(limited))

    def losses(self, rng: np.random.Generator) -> Tensor:
        """[len(LOSS_WEIGHTS)]"""
        tasks = self._tasks(rng)
        cleaned, screen_loss = self._screened(tasks)
        scaled = [inputs.for_forecaster(t.readings, y) for t, y in zip(tasks, cleaned, strict=True)]
        centre, unit = np.array([each[1:] for each in scaled]).T[..., None]
        ahead = self.tensor([task.ahead for task in tasks])
        y = self.tensor((np.array([task.y for task in tasks]) - centre) / unit)
        effect = self.tensor(np.array([task.effect for task in tasks]) / unit)
        train_linear = self.network.training and rng.random() < LINEAR_SHARE
        found = self.network.decoder.forecast(
            Past(*self._stacked(scaled)), ahead, effect, train_linear
        )
        outcome = Outcome(found, y, effect, self.tensor([task.known for task in tasks]))
        parts = [outcome.quantile_loss(), outcome.mean_loss(), outcome.pile_loss()]
        parts += [outcome.linear_loss(ahead), outcome.dependence_loss(ahead), screen_loss]
        return torch.stack(parts)

    def loss(self, rng: np.random.Generator) -> Tensor:
        return self.losses(rng) @ self.tensor(LOSS_WEIGHTS)

    def finish(self) -> None:
        """Round the weights to half precision, which halves the files and moves no score."""
        for matrix in self.network.decoder.parameters():
            matrix.data = matrix.data.half().float()

    def card(self) -> dict[str, Any]:
        return {
            "family": "series-3",
            "format": 2,
            "upgrades": self.upgrades,
            "description": "Curves and time series in any units, with drivers and holidays.",
            "training_data": "Synthetic curves and streams only.",
            "inputs": {"kind": "coordinates", "size": 1},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": MOST_WHOLE},
        }
