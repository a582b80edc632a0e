"""What the network is shown: the present, each earlier moment, and what followed each of them.

Every feature is a ratio of differences, so none depends on the units or the zero of y. An exported
graph pays for each operation however small, so like features are joined before they are worked on.
"""

import math

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.fourier import BINS
from cnpserve_training.networks.forecaster.history import (
    TINY,
    History,
    Windows,
    pick,
    positions,
    squash,
)
from cnpserve_training.networks.forecaster.linear import LinearForecast
from cnpserve_training.networks.frozen.lags import LAGS, choose_lags

LATEST = 24
"""Steps that are shown one by one."""
RECENT = 48
"""Steps over which the present size of the errors is measured."""
BLOCKS = 12
"""Blocks that are shown at each of several widths."""
MATCHED = 16
"""Values, at each of three strides, by which an earlier moment is compared with the present."""
SAMPLED, CLIMATE_STEPS = 256, 1021
"""Values that are sampled from this many steps, a prime, so that no cycle keeps in step."""
FARTHEST_GUESS = 40.0
"""In standard deviations of the linear forecast."""

PRESENT_FEATURES = 3 * LATEST + 3 * 5 * BLOCKS + 24 + 24
MOMENT_FEATURES = 48
ANALOGUE_GUESSES = 6
ANALOGUE_FEATURES = ANALOGUE_GUESSES + 7
PLAIN_GUESSES = 16
TARGET_FEATURES = PLAIN_GUESSES + 16


def _joined(signed: list[Tensor], sizes: list[Tensor], plain: list[Tensor], axis: int) -> Tensor:
    """Signed ratios squashed, then logarithms of positive ratios, then the rest as it is."""
    logarithms = 0.5 * (torch.cat(sizes, axis).relu() + 0.01).log()
    return torch.cat([squash(torch.cat(signed, axis)), logarithms, *plain], axis)


def _is_whole(ratio: Tensor) -> Tensor:
    return ((ratio - ratio.round()).abs() < 0.02).float()


class Features:
    """Values are measured from the latest one. Attributes are [batch, 1] unless they say."""

    def __init__(self, history: History, linear: LinearForecast, periods: Tensor) -> None:
        self.history, self.linear, self.periods = history, linear, periods
        self.length, self.last = history.length, history.values[:, -1:]
        self.lags = choose_lags(linear.correlation, self.length, periods)
        self.values = Windows(history.values - self.last, self.length)
        self.errors = Windows(linear.innovations.abs() * history.observed, self.length)
        self.readings = Windows(history.observed, self.length)
        self.observed = self.readings.by_age
        self.one = one = torch.ones_like(self.last)
        self.cycle = self.lags.first.round()
        self.quarter = (self.cycle / 4).ceil()

        # Errors are measured at readings alone, since filled values are easy to forecast.
        spans = torch.cat([self.length, RECENT * one], 1)
        errors, recent_errors = self.errors.latest_mean(spans).split(1, 1)
        self.share_read, recently_read = self.readings.latest_mean(spans).split(1, 1)
        self.usual_error = errors / self.share_read + TINY
        self.error = (0.7 * recent_errors + 0.3 * self.usual_error) / (0.7 * recently_read + 0.3)
        recent = self.values.at(positions(64, one) * (self.cycle / 32).ceil())
        spread = (recent - recent.mean(1, keepdim=True)).abs().mean(1, keepdim=True)
        self.spread = spread + 0.5 * self.error + 0.02
        # Values are centred, so the zeros before the start lie between these two.
        self.least, self.greatest = history.values.amin(1, True), history.values.amax(1, True)
        self.lowest, self.highest = self.least - self.last, self.greatest - self.last

        widths = torch.cat([one, 3 * one, self.quarter + 3, self.cycle], 1)
        now = self.values.latest_mean(widths)
        self.level = now[:, 3:]
        """The mean of the latest cycle."""
        self.now = now[..., None]
        """[batch, 4, 1]: the present level, over each of the widths."""
        lag, widths = self.lags.steps[:, None], widths[..., None]
        then = self.values.mean(self.lags.steps.repeat(1, 4), (lag + widths).flatten(1))
        self.then = then.reshape(-1, 4, LAGS)
        """[batch, 4, LAGS]: the same at each earlier moment."""
        self.comparable = (lag + 0.5 * widths < self.length[..., None]).float()
        self.shifts = (self.now - self.then) * self.comparable

    def _observed_at(self, age: Tensor) -> Tensor:
        return pick(self.observed, torch.minimum(age, self.length - 1))

    def _averages(self) -> Tensor:
        """[batch, 10]: skew, tails, flat and rising steps, and piles on the extremes."""
        values, observed = self.history.values, self.history.observed
        errors = (self.linear.innovations / self.usual_error).clamp(-6, 6)
        size, direction = errors.abs(), (values[:, 1:] - values[:, :-1]).sign()
        extremes = torch.stack([self.least, self.greatest], 1)
        piled = (1 - (values[:, None] - extremes).abs() / TINY).relu() * observed[:, None]
        totals = [
            part.sum(1, keepdim=True)
            for part in (values * values.abs(), errors * size, size * size, size * values)
        ]
        totals += [3 * direction.abs().sum(1, True), 3 * direction.sum(1, True), 8 * piled.sum(2)]
        visits = (piled[..., 1:] - piled[..., :-1]).relu().sum(2)
        return torch.cat([torch.cat(totals, 1) / self.length, (visits + 1).log()], 1)

    def present(self) -> Tensor:
        """[batch, PRESENT_FEATURES]"""
        one, lags = self.one, self.lags
        latest = self.values.at(positions(LATEST + 1, one) * one)
        widths = [3 * one, 12 * one, 48 * one, self.cycle, (self.length / BLOCKS).ceil()]
        width = torch.cat(widths, 1)[..., None]
        start = (width * positions(BLOCKS, one)).flatten(1)
        stop = (width * (positions(BLOCKS, one) + 1)).flatten(1)
        seen = (start < self.length).float()
        levels = [latest[:, :-1], (self.values.mean(start, stop) - self.level) * seen]
        steps = [latest[:, :-1] - latest[:, 1:], self.linear.innovations[:, -LATEST:]]
        signed = [
            torch.cat([*levels, self.lowest, self.highest], 1) / self.spread,
            torch.cat(steps, 1) / self.error,
            self.last,
            self._averages(),
        ]
        sizes = [
            torch.cat([self.errors.mean(start, stop) * seen, self.usual_error], 1) / self.error,
            self.length / 300,
            self.spread,
            10 * self.error,
            lags.first / 24,
            lags.found / lags.first,
            5 - 5 * self.linear.persistence,
        ]
        plain = [
            self.readings.mean(start, stop) * seen - 1,
            2 * torch.cat([self.linear.correlation[..., 1:13].flatten(1), lags.strength], 1),
            4 / self.length.sqrt(),
            self.periods.clamp(max=1),
        ]
        return _joined(signed, sizes, plain, 1)

    def _differences(self) -> tuple[Tensor, Tensor]:
        """[batch, 3, MATCHED, LAGS] twice: the present less each moment, and 1 where known."""
        stride = (self.cycle / MATCHED).ceil().clamp(min=2)
        strides = torch.cat([self.one, stride, 4 * stride + 1], 1)[..., None]
        ages = (strides * positions(MATCHED, stride)).flatten(1)
        earlier = (ages[..., None] + self.lags.steps[:, None]).flatten(1)
        known = (earlier < self.length).float().reshape(-1, 3, MATCHED, LAGS)
        now = self.values.at(ages).reshape(-1, 3, MATCHED, 1)
        return (now - self.values.at(earlier).reshape(-1, 3, MATCHED, LAGS)) * known, known

    def moments(self) -> Tensor:
        """[batch, LAGS, MOMENT_FEATURES]: how like the present each earlier moment was."""
        lags, lag = self.lags, self.lags.steps
        spread, error = self.spread[..., None], self.error[..., None]
        difference, known = self._differences()
        count = known.sum(2)
        divisor = count.clamp(min=1)
        offset = difference.sum(2) / divisor
        misfit = ((difference - offset[:, :, None]).abs() * known).sum(2) / divisor
        changes = (difference[:, :, 1:] - difference[:, :, :-1]) * known[:, :, 1:]
        roughness = changes.abs().sum(2) / divisor

        # Quarters of a cycle, from half a cycle before each moment to one and a half after it.
        edges = (lag[:, None] - self.quarter[..., None] * (positions(8, lag)[:, None] - 2)).flatten(
            1
        )
        course = (self.values.mean(edges - self.quarter, edges) - self.level).reshape(-1, 8, LAGS)
        unrest = self.errors.mean(lag, lag + self.cycle)[:, None]
        ratios = lag[:, None] / torch.stack([lags.first, lags.second, lags.found, self.length], 1)
        index = lag.clamp(max=BINS - 1).long()[:, None].expand(-1, 2, -1)
        signed = [
            torch.cat([self.shifts, offset, course, changes[:, 1, :3]], 1) / spread,
            changes[:, 0, :4] / error,
        ]
        sizes = [misfit / spread, torch.cat([misfit, roughness, unrest], 1) / error, ratios[:, ::3]]
        plain = [
            self.comparable,
            count / MATCHED,
            self.linear.correlation.gather(2, index) * (2 * (lag < BINS).float())[:, None],
            _is_whole(ratios[:, :3]),
            torch.stack([0.5 * lag.log() - 2, self._observed_at(lag)], 1),
        ]
        return _joined(signed, sizes, plain, 1).transpose(1, 2)

    def climate(self, levels: Tensor) -> Tensor:
        """[batch, 1, levels]: quantiles of the recent values, which a far forecast tends to."""
        ages = positions(SAMPLED, levels) * (self.length.clamp(max=CLIMATE_STEPS) / SAMPLED)
        ordered = self.values.at(ages.floor()).topk(SAMPLED, 1, largest=False).values
        return ordered.index_select(1, (levels * SAMPLED).long())[:, None]

    def baseline(self, ahead: Tensor) -> tuple[Tensor, Tensor]:
        """The linear forecast and the unit of its error, each [batch, targets]."""
        unit = (
            pick(self.linear.sd, ahead - 1)
            * (self.error / self.usual_error / self.share_read.sqrt()).sqrt()
        )
        return pick(self.linear.mean, ahead - 1) - self.last, unit + TINY

    def analogues(self, ahead: Tensor, base: Tensor, unit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What followed each earlier moment, as guesses at each target.

        Returns guesses [batch, targets, ANALOGUE_GUESSES, LAGS] as errors of the baseline,
        features [batch, targets, ANALOGUE_FEATURES, LAGS], and [batch, targets, 1, LAGS] that is 1
        where the history reaches back that far. A lag shorter than the horizon is repeated.
        """
        lag = self.lags.steps[:, None, None]
        ahead, base, unit = ahead[..., None, None], base[..., None, None], unit[..., None, None]
        repeats = ((ahead - 0.5) / lag).ceil()
        distance = repeats * lag
        age, shape = (distance - ahead).flatten(1), distance.shape
        reach, half = (self.cycle / 24).ceil(), (self.cycle / 2).floor()
        near = age - reach, age + (reach + 1)
        value = self.values.at(age).reshape(shape)
        nearby = self.values.mean(*near).reshape(shape)
        around = self.values.mean(age - half, age + (self.cycle - half)).reshape(shape)
        latest, _, quarter, cycle = self.shifts[:, None].split(1, 2)
        floor = (self.lowest - 0.1 * self.spread)[..., None]
        growth = ((self.now - floor) / (self.then - floor))[:, None, 1:2].clamp(0.25, 4)
        height = value - floor[..., None]
        candidates = [
            value,
            nearby,
            value + latest,
            nearby + quarter,
            value + repeats.clamp(max=4) * cycle,
            floor[..., None] + height * growth,
        ]
        guesses = ((torch.cat(candidates, 2) - base) / unit).clamp(-FARTHEST_GUESS, FARTHEST_GUESS)
        contrasts = [value - nearby, value - around, around - self.level[..., None, None]]
        weeks = distance / self.lags.second[..., None, None]
        plain = [
            self._observed_at(age).reshape(shape),
            (1 - 1e3 * (weeks - (weeks + 0.5).floor()).abs()).relu(),
        ]
        sizes = [(self.errors.mean(*near) / self.error).reshape(shape), repeats]
        features = _joined([guesses, torch.cat(contrasts, 2) / unit], sizes, plain, 2)
        return guesses, features, (self.length - age).clamp(0, 1).reshape(shape)

    def _plain_guesses(self, ahead: Tensor, base: Tensor) -> Tensor:
        """[batch, PLAIN_GUESSES, targets]: means of the latest values, and lines through them."""
        one, cycle, length = self.one, self.cycle, self.length
        spans = [one, 2 * one, 4 * one, 8 * one, 24 * one, 96 * one, cycle, 4 * cycle, length]
        levels = self.values.latest_mean(torch.cat(spans, 1))[..., None]
        width = torch.cat([one, 3 * one, cycle, 3 * cycle, length], 1)
        width = torch.minimum(width, (length / 2).floor().clamp(min=1))
        newer = self.values.latest_mean(width)
        slope = 2 * (newer - self.values.latest_mean(2 * width)) / width
        run = torch.minimum(ahead, 8 * width[..., None])
        lines = (newer + slope * (width - 1) / 2)[..., None] + slope[..., None] * run
        drift = (self.values.at(length) / -length)[..., None] * ahead
        return torch.cat([levels + 0 * ahead, lines, drift, base + slope[:, -1:, None] * ahead], 1)

    def targets(self, ahead: Tensor, base: Tensor, unit: Tensor) -> tuple[Tensor, Tensor]:
        """Plain guesses [batch, targets, PLAIN_GUESSES] and all features of the targets."""
        earlier = (pick(self.linear.mean, (ahead - 2).relu()) - self.last)[:, None]
        ahead, base, unit = ahead[:, None], base[:, None], unit[:, None]
        guesses = (self._plain_guesses(ahead, base) - base) / unit
        guesses = guesses.clamp(-FARTHEST_GUESS, FARTHEST_GUESS)
        spans = [self.lags.first, self.lags.found, 8 * self.one, self.length / 16]
        ratios = ahead / torch.stack(spans, 1)
        phase = 2 * math.pi * ratios[:, :2].fmod(1)
        room = torch.cat([base - self.lowest[..., None], self.highest[..., None] - base], 1) / unit
        signed = [guesses, (base - earlier) / unit, base + self.last[..., None]]
        units = torch.stack([self.one, self.error, self.spread], 1)
        sizes = [ratios[:, :1], ratios[:, 2:], unit / units, room]
        plain = [2 / ahead, phase.cos(), phase[:, :1].sin(), room.clamp(-3, 3)]
        return guesses.transpose(1, 2), _joined(signed, sizes, plain, 1).transpose(1, 2)
