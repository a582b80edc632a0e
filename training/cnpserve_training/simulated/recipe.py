"""The recipe for a simulator's functions: the likelihood of points that the context lacks."""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve.core.arrays import Ints
from cnpserve_training.networks.base import negative_log_likelihood
from cnpserve_training.networks.modular import ModularNetwork, floored
from cnpserve_training.own.curves import Curve, spaces_of
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.simulated.checking import require_positive
from cnpserve_training.simulated.draws import Draws

_BATCH, _TARGETS = 64, 16
_FRESH, _KEPT = 8, 4096
"""A simulator may be slow, so a step draws few functions, and takes its batch from the latest."""
_STRETCH_SHARE = 0.35
"""Of contexts, those that lie at the start of the first input, at its end, or around a gap."""
_LEAST_HIDDEN = 16
"""A matrix with fewer rows or columns than this is left to Adam."""


def _split(rng: np.random.Generator, points: int) -> tuple[Ints, Ints]:
    """The rows of a context, which is mostly small and may be empty, and those of _TARGETS."""
    kind, reach, gap, size = rng.random(4).tolist()
    order, most = rng.permutation(points), points - 1
    if kind < _STRETCH_SHARE:
        most = max(1, int(reach * points))
        # A start is the commonest stretch. Any other wraps around the end.
        first = 0 if kind < 0.7 * _STRETCH_SHARE else int(gap * points)
        order = order[((order - first) % points >= most).argsort(kind="stable")]
        size **= 0.5
    count = int(0.85 * ((most + 1) / 0.85) ** size)
    return order[:count], order[count:][rng.integers(points - count, size=_TARGETS)]


class Simulation(Recipe):
    minutes = 2.0
    learning_rate = 4e-3
    validation_batches = 4
    network: ModularNetwork

    def __init__(self, network: ModularNetwork, draws: Draws, first: list[Curve]) -> None:
        self.network, self.draws = network, draws
        self.kept = deque(first, maxlen=_KEPT)
        self._held_out: list[Curve] = []

    def muon_matrices(self) -> list[nn.Parameter]:
        return [
            matrix
            for matrix in self.network.parameters()
            if matrix.requires_grad and matrix.ndim == 2 and min(matrix.shape) >= _LEAST_HIDDEN
        ]

    def _curves(self, rng: np.random.Generator) -> list[Curve]:
        if not self.network.training:
            self._held_out = self._held_out or self.draws(rng.spawn(1)[0], _BATCH)
            return self._held_out
        self.kept.extend(self.draws(rng, _FRESH))
        return [self.kept[row] for row in rng.integers(len(self.kept), size=_BATCH)]

    def loss(self, rng: np.random.Generator) -> Tensor:
        # Dropout must follow from `rng`, whose state is what a checkpoint keeps.
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        tasks = [(curve, *_split(rng, len(curve.x))) for curve in self._curves(rng)]
        # A code depends on its own point alone, so all the contexts are encoded as one.
        codes = self.network.encoder(
            self.tensor(np.concatenate([curve.x[seen] for curve, seen, _ in tasks])),
            self.tensor(np.concatenate([curve.y[seen] for curve, seen, _ in tasks])),
        )
        rows = functional.pad(codes.float(), (1, 0), value=1.0)
        task = self.tensor(np.repeat(np.arange(_BATCH), [len(seen) for _, seen, _ in tasks])).long()
        sums = rows.new_zeros(_BATCH, rows.shape[1]).index_add(0, task, rows)
        targets = self.tensor([curve.x[asked] for curve, _, asked in tasks])
        y = self.network.decoder.y(self.tensor([curve.y[asked] for curve, _, asked in tasks]))
        mean, sd = self.network.decoder.standard(sums[:, None], targets)
        require_positive(sd)
        losses = negative_log_likelihood(mean, sd := floored(sd), y)
        if not self.network.training:
            return losses.mean()
        # The likelihood alone neglects the mean wherever the spread is wide. Weights of sd leave
        # the best answer as it is (Seitzer et al., 2022).
        weights = sd.detach()
        return (losses * weights).sum() / weights.sum()

    def finish(self) -> None:
        self.network.seal()

    def card(self) -> dict[str, Any]:
        return spaces_of(list(self.kept)) | {
            "family": "pooled",
            "description": "Functions like those of its owner's simulator.",
            "training_data": "Draws from its owner's simulator.",
            "licence": "That of the owner's simulator.",
            "limits": {"trained_points": self.network.decoder.most_points},
        }
