"""What the network is shown of each target: guesses at it, as errors of the linear forecast."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.calendar import DATE_FEATURES
from cnpserve_training.networks.forecaster.features import Features
from cnpserve_training.networks.forecaster.history import STEPS, TINY, History, pick
from cnpserve_training.networks.forecaster.lags import FIXED
from cnpserve_training.networks.forecaster.layers import joined, nearness
from cnpserve_training.networks.forecaster.piles import SAMPLED, memories, sampled_ages

FARTHEST_GUESS = 40.0
"""In standard deviations of the linear forecast."""
ANALOGUE_GUESSES = 8
ANALOGUE_FEATURES = ANALOGUE_GUESSES + 11
PLAIN_GUESSES = 28
TARGET_FEATURES = PLAIN_GUESSES + 22 + DATE_FEATURES


class Analogues(NamedTuple):
    guesses: Tensor
    """[batch, targets, ANALOGUE_GUESSES, LAGS]"""
    features: Tensor
    """[batch, targets, ANALOGUE_FEATURES, LAGS]"""
    available: Tensor
    """[batch, targets, 1, LAGS]: 1 where the history reaches back that far."""


class Guesses:
    """Attributes are [batch, targets] unless they say, in the compressed units of the history."""

    def __init__(self, past: Features, ahead: Tensor, effect: Tensor) -> None:
        self.past, self.ahead, self.effect = past, ahead, effect / past.history.scale
        recent = (past.error / past.usual_error / past.share_read.sqrt()).sqrt()
        self.base = pick(past.linear.mean, ahead - 1) - past.last
        self.unit = pick(past.linear.sd, ahead - 1) * recent + TINY
        """The linear forecast, and the size of its error."""
        values = past.past.values
        places = torch.cat([past.piles.places, values.amin(1, True), values.amax(1, True)], 1)
        standard = ((places - past.history.centre) / past.history.scale)[:, None]
        self.places = History.compress(standard - self.effect[..., None]) - past.last[..., None]
        """[batch, targets, 5]: where the piles lie, and then the least and the greatest y."""
        self.off_piles = self._mean_off_piles()

    def _mean_off_piles(self) -> Tensor:
        """[batch, memories]: of the readings that lie on neither the floor nor the ceiling."""
        past = self.past
        weight = past.piles.off + 1e-9 * past.observed
        rows = torch.stack([weight, weight * past.values.by_age], 1)
        total, values = (rows @ memories(STEPS, weight)).unbind(1)
        return values / total

    def climate(self, levels: Tensor) -> Tensor:
        """[batch, 1, levels]: quantiles of the recent values off the piles. A far forecast tends to
        these."""
        past = self.past
        ages = sampled_ages(past.length)
        off = (pick(past.piles.on_floor + past.piles.on_ceiling, ages) < 0.5).float()
        ordered = (past.values.at(ages) + 1e3 * (1 - off)).topk(SAMPLED, 1, largest=False).values
        found = pick(ordered, (levels * off.sum(1, keepdim=True)).floor())
        return torch.where(found < 500, found, self.off_piles[:, -1:])[:, None]

    def _distances(self) -> tuple[Tensor, Tensor]:
        """[batch, targets, 1, LAGS] twice: steps from each target back to its analogues, and how
        often a lag that is shorter than the horizon had to be repeated."""
        past = self.past
        lag, ahead = past.lags.steps[:, None], self.ahead[..., None]
        distance = ((ahead - 0.5) / lag).ceil() * lag
        dates = past.calendar.same_dates(self.ahead)
        dated = (past.dated[:, None] > 0) & (dates >= ahead)
        later = torch.where(dated, dates, distance[..., FIXED:])
        distance = torch.cat([distance[..., :FIXED], later], 2)
        return distance[:, :, None], (distance / lag)[:, :, None]

    def analogues(self) -> Analogues:
        """What followed each earlier moment."""
        past, (distance, repeats) = self.past, self._distances()
        ahead, base, unit, effect = (
            each[..., None, None] for each in (self.ahead, self.base, self.unit, self.effect)
        )
        age, shape = (distance - ahead).flatten(1), distance.shape
        index = torch.minimum(age, past.length - 1).long()
        value, observed, on_floor, on_ceiling, then = (
            table.gather(1, index).reshape(shape)
            for table in (
                past.values.by_age,
                past.observed,
                past.piles.on_floor,
                past.piles.on_ceiling,
                past.effect.by_age,
            )
        )
        reach, half = (past.cycle / 24).ceil(), (past.cycle / 2).floor()
        near = age - reach, age + (reach + 1)
        nearby = past.values.mean(*near).reshape(shape)
        around = past.values.mean(age - half, age + (past.cycle - half)).reshape(shape)
        latest, _, quarter, cycle = past.shifts[:, None].split(1, 2)
        floor = (past.lowest - 0.1 * past.spread)[..., None]
        growth = ((past.now - floor) / (past.then - floor))[:, None, 1::2].clamp(0.25, 4)
        candidates = [
            value,
            value + latest,
            value + repeats.clamp(max=8) * cycle,
            floor[..., None] + (value - floor[..., None]) * growth,
            nearby,
            nearby + quarter,
            base + (then - effect),
        ]
        guesses = ((torch.cat(candidates, 2) - base) / unit).clamp(-FARTHEST_GUESS, FARTHEST_GUESS)
        contrasts = [value - nearby, value - around, around - past.level[..., None, None]]
        weeks = distance / past.lags.second[..., None, None]
        weekend, festive = (each.reshape(shape) for each in past.calendar.rest(-age))
        weekend = (weekend - past.calendar.rest(self.ahead)[0][..., None, None]).abs()
        plain = [observed, on_floor, on_ceiling, weekend, festive]
        plain.append(nearness(1e3 * (weeks - (weeks + 0.5).floor())))
        sizes = [(past.errors.mean(*near) / past.error).reshape(shape), repeats]
        features = joined([guesses, torch.cat(contrasts, 2) / unit], sizes, plain, 2)
        return Analogues(guesses, features, (past.length - age).clamp(0, 1).reshape(shape))

    def _plain(self) -> Tensor:
        """[batch, PLAIN_GUESSES, targets]: means of the latest values, lines through them, and the
        linear forecast with the change in the drivers' effect undone."""
        past, ahead, base = self.past, self.ahead[:, None], self.base[:, None]
        one, cycle, length = past.one, past.cycle, past.length
        spans = [one, 2 * one, 4 * one, 8 * one, 24 * one, 96 * one, cycle, 4 * cycle, length]
        levels = torch.cat([past.values.latest_mean(torch.cat(spans, 1)), self.off_piles], 1)
        width = torch.cat([one, 3 * one, cycle, 3 * cycle, length], 1)
        width = torch.minimum(width, (length / 2).floor().clamp(min=1))
        newer = past.values.latest_mean(width)
        slope = 2 * (newer - past.values.latest_mean(2 * width)) / width
        run = torch.minimum(ahead, 8 * width[..., None])
        lines = (newer + slope * (width - 1) / 2)[..., None] + slope[..., None] * run
        slopes = torch.cat([past.slopes, past.values.at(length) / -length], 1)
        earlier_effect = past.effect.latest_mean(torch.cat([one, cycle, length], 1))
        found = [
            levels[..., None] + 0 * ahead,
            lines,
            slopes[..., None] * ahead,
            base + slope[:, -1:, None] * ahead,
            base + earlier_effect[..., None] - self.effect[:, None],
            self.places[:, None, :, 2],
        ]
        return torch.cat(found, 1)

    def described(self) -> tuple[Tensor, Tensor]:
        """Plain guesses [batch, targets, PLAIN_GUESSES] and all features of the targets."""
        past, places = self.past, self.places.transpose(1, 2)
        earlier = (pick(past.linear.mean, (self.ahead - 2).relu()) - past.last)[:, None]
        ahead, base, unit = self.ahead[:, None], self.base[:, None], self.unit[:, None]
        guesses = ((self._plain() - base) / unit).clamp(-FARTHEST_GUESS, FARTHEST_GUESS)
        spans = [past.lags.first, past.lags.found, 8 * past.one, past.length / 16]
        spans.append(past.piles.since[:, -1:] + 1)
        ratios = ahead / torch.stack(spans, 1)
        phase = 2 * math.pi * ratios[:, :2].fmod(1)
        room = torch.cat([base - places[:, 3:4], places[:, 4:] - base], 1) / unit
        to_piles = ((places[:, :2] - base) / unit).clamp(-FARTHEST_GUESS, FARTHEST_GUESS)
        signed = [guesses, (base - earlier) / unit, base + past.last[..., None], to_piles]
        units = torch.stack([past.one, past.error, past.spread], 1)
        steady = past.roughness[:, 2:3, None] * ahead.sqrt() / unit
        turnover = 5 * past.piles.turnover[:, 2:3, 2:3] * ahead
        sizes = [ratios[:, :1], ratios[:, 2:], unit / units, room, steady, turnover]
        sizes.append(guesses[:, -2:-1].abs())
        plain = [2 / ahead, phase.cos(), phase[:, :1].sin(), room.clamp(-3, 3)]
        features = joined(signed, sizes, plain, 1).transpose(1, 2)
        return guesses.transpose(1, 2), torch.cat(
            [features, past.calendar.described(self.ahead)], 2
        )
