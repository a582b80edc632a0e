"""A batch of histories in standard units, and means over any of their windows."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cnpserve.core.families.series.inputs import HORIZON as HORIZON
from cnpserve.core.families.series.inputs import STEPS as STEPS

LINEAR_RANGE = 5.0
"""Values beyond this many mean absolute deviations are compressed, so spikes weigh little."""
TINY = 1e-4
"""A floor for every scale, in standard units."""


def squash(values: Tensor) -> Tensor:
    """Close to the identity near zero, and a square root far from it."""
    return values / (1 + values.abs()).sqrt()


def positions(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device).float()


def pick(table: Tensor, index: Tensor) -> Tensor:
    """table[b, index[b, i]] for a table [batch, columns]. The index holds whole numbers."""
    return table.gather(1, index.long())


@dataclass(frozen=True)
class History:
    values: Tensor
    """[batch, STEPS], oldest first, compressed, and zero before the series starts."""
    observed: Tensor
    """[batch, STEPS]: 1 at a reading, 0 at a value that was filled in."""
    inside: Tensor
    """[batch, STEPS]: 1 from the first reading on."""
    length: Tensor
    """[batch, 1]: steps from the first reading on."""
    centre: Tensor
    scale: Tensor

    @classmethod
    def of(cls, values: Tensor, observed: Tensor) -> "History":
        first = observed.argmax(1, keepdim=True).float()
        inside = (positions(STEPS, values) - first + 1).clamp(0, 1)
        count = observed.sum(1, keepdim=True)
        centre = (values * observed).sum(1, keepdim=True) / count
        deviation = (values - centre) * inside
        scale = (deviation.abs() * observed).sum(1, keepdim=True) / count + 1e-9
        compressed = cls.compress(deviation / scale)
        return cls(compressed, observed, inside, STEPS - first, centre, scale)

    @staticmethod
    def compress(values: Tensor) -> Tensor:
        """The identity within LINEAR_RANGE, and logarithmic beyond it with the same slope."""
        size = values.abs()
        excess = (size / LINEAR_RANGE).clamp(min=1)
        return values / excess * (1 + excess.log())

    def restore(self, compressed: Tensor, farthest: float = 4) -> Tensor:
        """[batch, targets, levels] in the units of the input. Past `farthest` compressed ranges, it
        grows in a straight line."""
        excess = (compressed.abs() / LINEAR_RANGE).clamp(min=1)
        bounded = excess.clamp(max=farthest)
        expanded = compressed / bounded * (bounded - 1).exp()
        return self.centre[..., None] + self.scale[..., None] * expanded


class Windows:
    """Values and means of a series by age, where the latest step has age 0.

    Ages are [batch, n] and whole numbers. One before the start reads the first value.
    """

    def __init__(self, series: Tensor, length: Tensor) -> None:
        """series is [batch, STEPS], oldest first."""
        self.by_age, self.length = series.flip(1), length
        self.totals = functional.pad(self.by_age.cumsum(1), (1, 0))

    def at(self, age: Tensor) -> Tensor:
        return pick(self.by_age, torch.minimum(age, self.length - 1))

    def mean(self, youngest: Tensor, past_oldest: Tensor) -> Tensor:
        """Means over youngest <= age < past_oldest."""
        start = torch.minimum(youngest.relu(), self.length - 1)
        stop = torch.maximum(torch.minimum(past_oldest, self.length), start + 1)
        return (pick(self.totals, stop) - pick(self.totals, start)) / (stop - start)

    def latest_mean(self, width: Tensor) -> Tensor:
        stop = torch.minimum(width, self.length)
        return pick(self.totals, stop) / stop
