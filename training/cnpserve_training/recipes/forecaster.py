"""The recipe for `curve` version 2. It trains the forecaster, and takes version 1's decoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cnpserve.core.families.series.layout import MOST_WHOLE
from cnpserve_training import weights
from cnpserve_training.networks.curve import CurveNetwork
from cnpserve_training.networks.forecaster.loss import losses
from cnpserve_training.networks.forecaster.network import SCORES
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks.streams.bank import RANDOM_NUMBERS, Bank
from cnpserve_training.tasks.streams.prior import draw_series

LOSS_WEIGHTS = (1, 0.3, 0.1)
"""Of the quantiles, the linear forecast and the shares of the error."""
LEAST_HIDDEN = 13
"""A matrix with fewer rows or columns than this is left to Adam."""
USES = 6
"""How many tasks are cut from each series, since drawing one costs more than learning from it."""


class Forecasting(Recipe):
    minutes = 40.0
    learning_rate = 1.6e-3
    weight_decay = 0.05
    validation_batches = 4
    network: CurveNetwork

    def __init__(self) -> None:
        earlier, manifest = weights.read("curve@1")
        self.upgrades = manifest.encoder
        self.network = CurveNetwork(**earlier.arguments)
        self.network.interpolator.load_state_dict(earlier.decoder.state_dict())
        self.network.interpolator.requires_grad_(False)
        gpu = torch.cuda.is_available()
        self.batch, self.capacity = (768, 65_536) if gpu else (48, 4096)
        self.bank: Bank | None = None

    def muon_matrices(self) -> list[nn.Parameter]:
        return [
            matrix
            for name, matrix in self.network.decoder.named_parameters()
            if matrix.ndim == 2
            and min(matrix.shape) >= LEAST_HIDDEN
            and not name.startswith(("head", "linear", "moment_codes"))
        ]

    def _bank(self, rng: np.random.Generator) -> Bank:
        """The bank with some fresh series, or in eval mode one that holds nothing else."""
        device, seed = self.tensor(0).device, int(rng.integers(2**62))
        if not self.network.training:
            held_out = Bank(self.batch, device)
            held_out.add(draw_series(seed, self.batch))
            return held_out
        self.bank = self.bank or Bank(self.capacity, device)
        self.bank.add(draw_series(seed, self.batch // USES if self.bank else self.batch))
        return self.bank

    def loss(self, rng: np.random.Generator) -> Tensor:
        batch = self._bank(rng).batch(self.tensor(rng.random((self.batch, RANDOM_NUMBERS))))
        found = self.network.decoder.forecast(
            batch.values, batch.observed, batch.periods, batch.ahead
        )
        parts = losses(found, batch.y, batch.known, batch.ahead, self.tensor(SCORES))
        return parts @ self.tensor(LOSS_WEIGHTS)

    def card(self) -> dict[str, Any]:
        return {
            "family": "series-2",
            "format": 2,
            "upgrades": [self.upgrades],
            "description": "Curves and time series in any units, with trends, seasons and jumps.",
            "training_data": "Synthetic curves and streams only.",
            "inputs": {"kind": "coordinates", "size": 1},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": MOST_WHOLE},
        }
