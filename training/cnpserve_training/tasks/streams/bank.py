"""Holds drawn series on the training device, and cuts batches of forecasting tasks from them."""

from typing import NamedTuple

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.history import HORIZON, STEPS
from cnpserve_training.tasks.streams.prior import LENGTH, Series

TARGETS = 24
SHORTENED_SHARE = 0.3
"""Of long series, those whose history is cut short, as in a young session."""
SHORTEST = 8
RANDOM_NUMBERS = TARGETS + 4


class Batch(NamedTuple):
    values: Tensor
    observed: Tensor
    periods: Tensor
    ahead: Tensor
    y: Tensor
    known: Tensor


class Bank:
    def __init__(self, capacity: int, device: torch.device) -> None:
        self.values = torch.zeros(capacity, LENGTH, device=device)
        self.observed = torch.zeros(capacity, LENGTH, dtype=torch.bool, device=device)
        self.periods = torch.zeros(capacity, 2, device=device)
        self.plan = torch.zeros(capacity, 4, device=device)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.values))

    def add(self, series: Series) -> None:
        """Replaces the oldest series once the bank is full."""
        device = self.values.device
        rows = (self.added + torch.arange(len(series.values), device=device)) % len(self.values)
        tables = (self.values, self.observed, self.periods, self.plan)
        for table, new in zip(tables, series, strict=True):
            table[rows] = torch.from_numpy(new).to(device)
        self.added += len(rows)

    def batch(self, random: Tensor) -> Batch:
        """One task for each row of `random` [batch, RANDOM_NUMBERS], which is uniform in 0..1."""
        which, when, whether, how_long = random[:, :4, None].unbind(1)
        rows = (which[:, 0] * len(self)).long().clamp(max=len(self) - 1)
        values, observed = self.values[rows], self.observed[rows]
        first, last, horizon, end = self.plan[rows][..., None].unbind(1)
        index = torch.arange(LENGTH, device=random.device)
        origin = (index * (observed & (index <= first + when * (last - first)))).amax(1, True)

        shortened = (whether < SHORTENED_SHARE) & (end == LENGTH)
        length = torch.where(shortened, SHORTEST * (STEPS / SHORTEST) ** how_long**0.6, STEPS)
        past = origin - STEPS + 1 + index[:STEPS]
        seen = observed.gather(1, past.clamp(min=0)) & (past >= 0) & (past > origin - length)

        # A sixth of the targets are the next steps, and a sixth reach far ahead.
        share, sixth = random[:, 4:], TARGETS // 6
        farthest = torch.minimum(end - 1 - origin, 3 * length).clamp(2, HORIZON)
        steps = [
            1 + 3 * share[:, :sixth],
            1 + horizon * share[:, sixth:-sixth] ** 1.4,
            farthest ** share[:, -sixth:].sqrt(),
        ]
        ahead = torch.cat(steps, 1).floor()
        future = (origin + ahead.long()).clamp(max=LENGTH - 1)
        known = observed.gather(1, future) & (origin + ahead < end)
        known &= seen.sum(1, keepdim=True) >= SHORTEST // 2
        history = values.gather(1, past.clamp(min=0))
        y = values.gather(1, future)
        return Batch(history, seen.float(), self.periods[rows], ahead, y, known.float())
