"""The recipe of `curve`, with part of each batch cut from a user's streams."""

import numpy as np
from torch import nn

from cnpserve_training.networks.curve import ScreenedCurveNetwork
from cnpserve_training.recipes.forecaster import Forecasting
from cnpserve_training.tasks.streams.cutting import Task, cut
from cnpserve_training.tasks.streams.prior import Series

_OWN_TASKS, _PRIOR_TASKS = 24, 16
"""In a batch. The prior's keep what the streams do not show, such as a fault or a new season."""


class Tuning(Forecasting):
    minutes = 4.0
    learning_rate = 3e-4
    weight_decay = 0.0
    validations, validation_batches = 10, 2

    def __init__(self, start: ScreenedCurveNetwork, own: list[Series]) -> None:
        super().__init__()
        self.network.load_state_dict(start.state_dict())
        self.own, self.batch = own, _PRIOR_TASKS
        # A table does not say which readings were wrong, and the linear forecast fits itself.
        self.network.screen.requires_grad_(False)
        self.network.decoder.linear.requires_grad_(False)

    def muon_matrices(self) -> list[nn.Parameter]:
        return [matrix for matrix in super().muon_matrices() if matrix.requires_grad]

    def _tasks(self, rng: np.random.Generator) -> list[Task]:
        own = [cut(rng, self.own[row]) for row in rng.integers(len(self.own), size=_OWN_TASKS)]
        # The first tasks also teach how errors go together, so each kind gets its turn there.
        tasks = own + super()._tasks(rng)
        return [tasks[row] for row in rng.permutation(len(tasks))]
