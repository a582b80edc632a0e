"""Small layers, and the one way in which features are put on a scale that a layer can read."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import half_precision
from cnpserve_training.networks.forecaster.history import squash

HEADS = 4


def joined(signed: list[Tensor], sizes: list[Tensor], plain: list[Tensor], axis: int) -> Tensor:
    """Signed ratios squashed, then logarithms of positive ratios, then the rest as it is.

    An exported graph pays for each operation however small, so like features go through as one.
    """
    logarithms = 0.5 * (torch.cat(sizes, axis).relu() + 0.002).log()
    return torch.cat([squash(torch.cat(signed, axis)), logarithms, *plain], axis)


def nearness(distance: Tensor) -> Tensor:
    """1 at a distance of 0, falling to 0 at 1."""
    return (1 - distance.abs()).relu()


def gate(logit: Tensor) -> Tensor:
    """Like a sigmoid, but it reaches 1, so that a limit can hold exactly."""
    return (1.1 * logit.sigmoid()).clamp(max=1)


class Dense(nn.Linear):
    """A linear layer that multiplies in half precision while it trains, where that is faster."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training:
            return super().forward(hidden)
        with half_precision(hidden.device, training=True):
            return super().forward(hidden).float()


class Residual(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = Dense(width, inner), Dense(inner, width)

    def forward(self, hidden: Tensor) -> Tensor:
        found: Tensor = hidden + self.down(functional.silu(self.up(self.norm(hidden))))
        return found


class SelfAttention(nn.Module):
    """Lets each of `count` codes be judged against the others."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.count, self.width = count, width
        self.norm = nn.LayerNorm(width)
        self.project = Dense(width, 3 * width)
        self.out = Dense(width, width)
        self.after = Residual(width, 2 * width)

    def forward(self, codes: Tensor) -> Tensor:
        narrow = self.width // HEADS
        projected = self.project(self.norm(codes)).reshape(-1, self.count, 3 * HEADS, narrow)
        query, key, value = projected.transpose(1, 2).split(HEADS, 1)
        weights = (query @ key.transpose(2, 3) * narrow**-0.5).softmax(3)
        gathered = (weights @ value).transpose(1, 2).reshape(-1, self.count, self.width)
        found: Tensor = self.after(codes + self.out(gathered))
        return found
