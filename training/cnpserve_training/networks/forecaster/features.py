"""What the network is shown of the past: the present, and each earlier moment beside it.

Every feature is a ratio of differences, so none depends on the units or the zero of y.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.calendar import DATE_FEATURES, Calendar
from cnpserve_training.networks.forecaster.fourier import BINS
from cnpserve_training.networks.forecaster.history import TINY, History, Windows, pick, positions
from cnpserve_training.networks.forecaster.lags import FIXED, LAGS, choose_lags
from cnpserve_training.networks.forecaster.layers import joined
from cnpserve_training.networks.forecaster.linear import LinearForecast
from cnpserve_training.networks.forecaster.piles import Piles, memories

LATEST = 24
"""Steps that are shown one by one."""
RECENT = 48
"""Steps over which the present size of the errors is measured."""
BLOCKS = 12
"""Blocks that are shown at each of several widths."""
MATCHED = 16
"""Values, at each of three strides, by which an earlier moment is compared with the present."""
NEAR = 1024
"""Steps over which changes and the effect of drivers are measured."""

PRESENT_FEATURES = 3 * LATEST + 3 * 5 * BLOCKS + 24 + 20 + 36 + 12 + 16 + 8 + DATE_FEATURES
MOMENT_FEATURES = 50


class Past(NamedTuple):
    """The graph's inputs, but for those of the targets. docs/curve-graphs.md describes them."""

    values: Tensor
    observed: Tensor
    aside: Tensor
    effect: Tensor
    periods: Tensor
    clock: Tensor


def _is_whole(ratio: Tensor) -> Tensor:
    return ((ratio - ratio.round()).abs() < 0.02).float()


class Features:
    """`history` is of y less the effect of drivers. Its values are measured from the latest one.

    Attributes are [batch, 1] unless they say.
    """

    def __init__(self, past: Past, history: History, linear: LinearForecast) -> None:
        self.past, self.history, self.linear = past, history, linear
        self.length, self.last = history.length, history.values[:, -1:]
        self.values = Windows(history.values - self.last, self.length)
        self.errors = Windows(linear.innovations.abs() * history.observed, self.length)
        self.readings = Windows(history.observed, self.length)
        self.observed = self.readings.by_age
        self.one = one = torch.ones_like(self.last)
        self.calendar = Calendar(past.clock)
        dates = self.calendar.same_dates(one)[:, 0] * self.calendar.daily
        self.lags, self.dated = choose_lags(
            linear.correlation, self.values.by_age, self.length, past.periods, dates
        )
        latest = past.values[:, -1:] + past.aside[:, -1:]
        self.piles = Piles(past.values.flip(1), self.observed, self.length, latest)
        self.effect = Windows(past.effect / history.scale, self.length)
        self.slopes, self.roughness = self._usual_changes()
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

    def observed_at(self, age: Tensor) -> Tensor:
        return pick(self.observed, torch.minimum(age, self.length - 1))

    def _usual_changes(self) -> tuple[Tensor, Tensor]:
        """[batch, memories] twice: the mean change in a step and its scatter, with little weight
        for jumps."""
        values = self.values.by_age
        changes = values[:, :NEAR] - values[:, 1 : NEAR + 1]
        inside = (self.length - 1 - positions(NEAR, values)).clamp(0, 1)
        size = (changes.abs() * inside).sum(1, keepdim=True) / (inside.sum(1, keepdim=True) + 1e-3)
        excess = (changes / (4 * size + 1e-9)) ** 2
        weight = inside / (1 + excess * excess)
        rows = torch.stack([weight, weight * changes, weight * changes * changes], 1)
        total, first, second = (rows @ memories(NEAR, values)).unbind(1)
        mean = first / (total + 1e-6)
        return mean, ((second / (total + 1e-6) - mean * mean).relu() + 1e-12).sqrt()

    def _averages(self) -> Tensor:
        """[batch, 6]: skew, tails, and flat and rising steps."""
        values = self.history.values
        errors = (self.linear.innovations / self.usual_error).clamp(-6, 6)
        size, direction = errors.abs(), (values[:, 1:] - values[:, :-1]).sign()
        totals = [
            part.sum(1, keepdim=True)
            for part in (values * values.abs(), errors * size, size * size, size * values)
        ]
        totals += [3 * direction.abs().sum(1, True), 3 * direction.sum(1, True)]
        return torch.cat(totals, 1) / self.length

    def _record_of_effect(self) -> Tensor:
        """[batch, 16]: how much of y's changes the effect makes, and whether it has lately been too
        large or too small, over a step and over a cycle. All is zero without drivers."""
        ages = positions(NEAR, self.one)
        earlier = (ages + torch.cat([self.one, self.cycle], 1)[..., None]).flatten(1)
        known = (earlier < self.length).float().reshape(-1, 2, NEAR)
        rest, effect = (
            (series.by_age[:, None, :NEAR] - series.at(earlier).reshape(-1, 2, NEAR)) * known
            for series in (self.values, self.effect)
        )
        products = torch.cat([effect * effect, effect * rest, rest * rest], 1)
        own, shared, left = (products @ memories(NEAR, ages)).split(2, 1)
        found = [(own / (own + left + 1e-9)).sqrt(), shared / (own + 0.1 * left + 1e-9)]
        return 2 * torch.cat(found, 1).flatten(1)

    def _set_aside(self) -> Tensor:
        """[batch, 8]: what the screen took from the latest readings, and how much in all."""
        aside = self.past.aside / (self.history.scale * self.spread)
        size = aside.abs()
        count = size.clamp(max=1).sum(1, keepdim=True)
        latest = aside[:, -4:]
        totals = [size.sum(1, keepdim=True) / (count + 0.1), 100 * count / self.length, count]
        found = torch.cat([latest, aside.sum(1, keepdim=True) / self.length, *totals], 1)
        return found.sign() * (found.abs() + 1).log()

    def present(self) -> Tensor:
        """[batch, PRESENT_FEATURES]"""
        one, lags, piles = self.one, self.lags, self.piles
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
            torch.cat([*steps, 4 * self.slopes], 1) / self.error,
            self.slopes / (self.roughness + 0.01 * self.error),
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
            self.roughness / self.error,
            5 * torch.cat([piles.shares, piles.turnover], 1).flatten(1),
            (piles.since + 1) / 16,
        ]
        plain = [
            self.readings.mean(start, stop) * seen - 1,
            2 * torch.cat([self.linear.correlation[..., 1:13].flatten(1), lags.strength], 1),
            4 / self.length.sqrt(),
            self.past.periods.clamp(max=1),
            piles.now,
            piles.beyond / 2,
            self._record_of_effect(),
            self._set_aside(),
            self.calendar.described(0 * one)[:, 0],
        ]
        return joined(signed, sizes, plain, 1)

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
        dated = torch.cat([0 * lag[:, :FIXED], self.dated], 1)
        weekend = self.calendar.rest(-lag)[0]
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
            torch.stack([0.5 * lag.log() - 2, self.observed_at(lag), dated, weekend], 1),
        ]
        return joined(signed, sizes, plain, 1).transpose(1, 2)
