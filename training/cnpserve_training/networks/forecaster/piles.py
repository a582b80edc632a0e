"""Values that y takes exactly, again and again: a floor, a ceiling, and the latest reading."""

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.history import STEPS, pick, positions
from cnpserve_training.networks.forecaster.layers import nearness

PILES = 3
SAMPLED, SAMPLED_STEPS = 256, 1021
"""Values that are sampled from this many steps, a prime, so that no cycle keeps in step."""
BEYOND = 4
"""A floor or ceiling is this far in from the end of the sample, so that a few may lie past it."""
MEMORIES = (6.0, 48.0, 384.0, 1e5)
"""Steps after which a value has an eighth of its weight, in each of several running means."""


def sampled_ages(length: Tensor) -> Tensor:
    """[batch, SAMPLED]"""
    return (positions(SAMPLED, length) * (length.clamp(max=SAMPLED_STEPS) / SAMPLED)).floor()


def memories(steps: int, like: Tensor) -> Tensor:
    """[steps, len(MEMORIES)]: weights by age. A power fades without ever reaching zero."""
    return (1 + positions(steps, like)[:, None] / like.new_tensor(MEMORIES)) ** -3


class Piles:
    def __init__(self, by_age: Tensor, observed: Tensor, length: Tensor, latest: Tensor) -> None:
        """by_age and observed are [batch, STEPS], newest first. `latest` is before screening."""
        sample = pick(by_age, sampled_ages(length))
        ends = torch.stack([-sample, sample], 1).topk(BEYOND, 2).values[..., -1]
        self.places = torch.cat([ends * ends.new_tensor([-1, 1]), latest], 1)
        """[batch, PILES]"""
        changes = (by_age[:, :-1] - by_age[:, 1:]).abs()
        self.tolerance = 1e-3 * changes.sum(1, keepdim=True) / length + 1e-12
        """[batch, 1]: values that are closer than this count as the same."""
        distance = (by_age[:, None] - self.places[..., None]) / self.tolerance[..., None]
        there = nearness(distance)
        self.on_floor, self.on_ceiling = there[:, 0], there[:, 1]
        self.off = observed * (1 - self.on_floor - self.on_ceiling).relu()
        """[batch, STEPS]: 1 at a reading that is on neither."""
        weights = memories(STEPS, by_age)
        self.read = read = (observed @ weights)[:, None]
        unchanged = nearness(changes / self.tolerance) * observed[:, :-1]
        visits = (there[..., :-1] - there[..., 1:]).abs()
        self.shares = (there * observed[:, None]) @ weights / read
        """[batch, PILES, memories]: of the readings that lie on each."""
        self.turnover = torch.cat([visits, unchanged[:, None]], 1) @ weights[:-1] / read
        """[batch, PILES + 1, memories]: how often y comes or goes, and how often it stays put."""
        self.now = there[..., 0]
        self.since = (there - self.now[..., None]).abs().round().argmax(2).float()
        """[batch, PILES]: steps since y last came or went."""
        self.beyond = torch.cat([sample < self.places[:, :1], sample > self.places[:, 1:2]], 1)
        self.beyond = self.beyond.float().reshape(-1, 2, SAMPLED).sum(2)

    def logits(self, ahead: Tensor) -> Tensor:
        """[batch, targets, PILES]: a first guess at the log odds of each pile against none, as if y
        came and went at the rates that it has lately."""
        count = self.shares[..., -2] * self.read[..., -2]
        leaving = (0.5 * self.turnover[:, :PILES, -2] * self.read[..., -2] + 0.5) / (count + 1e-3)
        share = ((count - 1).relu() / self.read[..., -2])[:, None]
        lasting = (1 - leaving[:, None] / (1 - share + 1e-3)).clamp(min=1e-3).log()
        fading = (lasting * ahead[..., None]).clamp(min=-20).exp()
        chances = share + (self.now[:, None] - share) * fading
        # The latest reading may be on the floor or the ceiling, which then stands for it.
        apart = (1 - self.now[:, :2].sum(1, keepdim=True)).relu()
        chances = chances * torch.cat([torch.ones_like(self.now[:, :2]), apart], 1)[:, None]
        return ((chances + 1e-3) / ((1 - chances.sum(2, keepdim=True)).relu() + 0.01)).log()
