"""Answers where the data lies, and wherever the forecasting graph has nothing to go on."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import Gaussians, Origin, Posterior, Predicted, in_chunks
from cnpserve.core.families.series import bumps
from cnpserve.core.families.series.cells import joined, part, pooled, repeat_variance, thinned
from cnpserve.core.families.series.layout import OLD_CELLS
from cnpserve.core.families.series.smoothing import Smoother
from cnpserve.core.memo import fingerprint
from cnpserve.core.summary import Summary

MOST_CELLS = 2048
"""The most that the interpolating graph was trained on."""
BURST_SHARE, BURST_GAPS = 0.1, 20
"""Bursts fill at most this share of the extent, and lie this many of their own gaps apart."""
REPLICATED = 4
"""Degrees of freedom from which repeats at one x are trusted to measure the noise."""
_PAST, _ALL = -1, -2
"""Stretches besides the whole cells: the merged cells, and everything at one width."""
_NEWEST, NEWEST_CELLS, SETTLING = 1000, 512, 64
"""Steady stretches end at a multiple of SETTLING whole cells, so that most writes leave them as
they were. A short one of the newest cells answers for the rest."""
_STRIDE = MOST_CELLS // 4
_TARGETS_AT_ONCE = 256


def _burst_starts(x: Floats) -> Ints | None:
    """The first cell of each burst, if x is three or more tight bursts."""
    gaps = np.diff(x)
    if len(gaps) < 8:
        return None
    apart = gaps > BURST_GAPS * np.median(gaps)
    if np.count_nonzero(apart) < 2 or gaps[~apart].sum() > BURST_SHARE * (x[-1] - x[0]):
        return None
    return np.append(0, apart.nonzero()[0] + 1)


class Interpolation(Posterior):
    """The first `merged` cells each cover a range of x, and the rest one x."""

    def __init__(
        self,
        family: Origin,
        summary: Summary,
        cells: Cells,
        merged: int,
        periods: Sequence[float],
    ) -> None:
        super().__init__(family, summary)
        self.graph, self.merged, self.periods = family.model.graph("interpolator"), merged, periods
        self.cells, self.bump = cells, None
        if not merged and not cells.scatter.any():
            self.bump = bumps.lone_bump(cells.x[:, 0], cells.mean)
        self.steady = False
        self._smoothers: dict[int, Smoother] = {}
        self.bursts = None if merged else _burst_starts(cells.x[:, 0])
        self._between_bursts: Smoother | None = None

    @property
    def _settled(self) -> int | None:
        """How many of the cells the steady stretches take, if there are such stretches."""
        whole = (len(self.cells.count) - self.merged) // SETTLING * SETTLING
        return self.merged + whole if self.steady and whole > MOST_CELLS else None

    def _stretch(self, number: int) -> Cells:
        cells, merged = self.cells, self.merged
        if number == _NEWEST:
            return part(cells, slice(-NEWEST_CELLS, None))
        if number != _ALL:
            cells = part(cells, slice(self._settled)) if self._settled else cells
        if self.bump is not None:
            return part(cells, np.arange(len(cells.count)) != self.bump)
        if len(cells.count) <= MOST_CELLS and (not merged or number == _PAST):
            return cells
        if number >= 0:
            start = max(merged, min(merged + number * _STRIDE, len(cells.count) - MOST_CELLS))
            return part(cells, slice(start, start + MOST_CELLS))
        if number == _ALL:
            widest = np.quantile(np.diff(cells.x[:merged, 0]), 0.9) if merged > 1 else 0
            return thinned(cells, MOST_CELLS, 2.0 ** round(math.log2(widest)) if widest else 0)
        past, whole = part(cells, slice(merged)), part(cells, slice(merged, None))
        last_width = float(np.median(np.diff(past.x[-9:, 0]))) if merged > 1 else 0
        if len(whole.count):
            past = joined(past, thinned(whole, OLD_CELLS, last_width))
        return past

    def _stretch_numbers(self, x: Floats) -> Ints:
        """Which stretch answers each x: the one that has it nearest its middle."""
        places, merged = self.cells.x[:, 0], self.merged
        whole = len(places) - merged
        if whole <= MOST_CELLS and not merged:
            return np.zeros(len(x), np.intp)
        index = places.searchsorted(x, "right") - 1 - merged
        last = max(0, math.ceil((whole - MOST_CELLS) / _STRIDE))
        numbers: Ints = ((index - (MOST_CELLS - _STRIDE) // 2) // _STRIDE).clip(0, last)
        if settled := self._settled:
            # The middle stretches would each cost a call to the graph, for little.
            numbers = np.where(index < (settled - merged) // 2, 0, last)
            near = x < places[-1] + (places[-1] - places[-NEWEST_CELLS]) / 2
            numbers[near & (index >= settled - merged - SETTLING // 2)] = _NEWEST
        if merged:
            numbers[(index < 0) | (whole < 16)] = _PAST
        numbers[self._spans_ahead(x) > 0.5] = _ALL
        return numbers

    def _spans_ahead(self, x: Floats) -> Floats:
        """How far each x lies past the last cell, in lengths of the latest stretch."""
        places, merged = self.cells.x[:, 0], self.merged
        first = max(merged, len(places) - MOST_CELLS) if len(places) - merged >= 16 else 0
        found: Floats = (x - places[-1]) / (places[-1] - places[first] + 1e-100)
        return found

    def _fade_to_all(self, x: Floats, mean: Floats, sd: Floats) -> None:
        """Move answers ahead gradually to those from all cells, which take over at half a span."""
        share = 4 * self._spans_ahead(x[:, 0]) - 1
        if (rows := ((share > 0) & (share <= 1)).nonzero()[0]).size:
            later = in_chunks(self._smoother(_ALL).predict, x[rows], _TARGETS_AT_ONCE)
            mean[rows] += share[rows, None] * (later.mean - mean[rows])
            sd[rows] += share[rows, None] * (later.sd - sd[rows])

    def _smoother(self, number: int) -> Smoother:
        if number not in self._smoothers:
            cells, periods = self._stretch(number), self.periods
            if number < 0 and len(cells.count) > 1:
                width = np.quantile(np.diff(cells.x[:, 0]), 0.75)
                periods = [period for period in periods if period > 4 * width]
            # A write leaves most stretches as they were.
            key = fingerprint(cells.x, cells.count, cells.mean, cells.scatter), *periods
            make = partial(Smoother, self.graph, cells, periods)
            self._smoothers[number] = self.memo.get(("smoother", number), key, make)
        return self._smoothers[number]

    def gaussians(self, x: Floats) -> Gaussians:
        """At x [targets, 1]."""
        mean, sd, far = np.empty((len(x), 1)), np.empty((len(x), 1)), np.empty(len(x), bool)
        numbers = self._stretch_numbers(x[:, 0])
        for number in np.unique(numbers).tolist():
            rows = (numbers == number).nonzero()[0]
            if number == _PAST:
                found = self._among_merged(x[rows, 0])
            else:
                found = in_chunks(self._smoother(number).predict, x[rows], _TARGETS_AT_ONCE)
            mean[rows], sd[rows], far[rows] = found
        if self._settled:
            self._fade_to_all(x, mean, sd)
        if self.bump is not None:
            self._add_bump(x[:, 0], mean[:, 0], sd[:, 0], self.bump)
        if self.bursts is not None:
            self._bridge_bursts(x, mean[:, 0], sd[:, 0], self.bursts)
        if not self.merged and len(self.cells.count) > 1:
            self._trust_repeats(x[:, 0], mean[:, 0], sd[:, 0])
        return Gaussians(mean, sd, far)

    def _among_merged(self, x: Floats) -> Gaussians:
        """Between neighbouring merged cells, a straight line between the answers at the two.

        Their means say nothing of anything finer, and a cycle fitted to them would be an alias.
        """
        places, count = self.cells.x[: self.merged + 1, 0], self.cells.count
        gaps = np.diff(places, append=places[-1])
        left = (places.searchsorted(x) - 1).clip(0, max(len(places) - 2, 0))
        right = np.minimum(left + 1, len(places) - 1)
        width = np.median(gaps.take(left[:, None] + np.arange(-2, 3), mode="clip"), 1)
        inside = (x > places[left] - width) & (x < places[right] + width) & (gaps[left] < 3 * width)
        inside &= count[left] + count[right] > 3
        ends = np.where(inside, [places[left], places[right]], x)
        distinct, index = np.unique(ends.ravel(), return_inverse=True)
        mean, sd, far = in_chunks(
            self._smoother(_PAST).predict, distinct[:, None], _TARGETS_AT_ONCE
        )
        share = np.where(inside, (x - ends[0]) / np.where(inside, gaps[left] + 1e-300, 1), 0)
        share, (first, second) = share.clip(0, 1)[:, None], index.reshape(2, -1)
        return Gaussians(
            mean[first] + share * (mean[second] - mean[first]),
            sd[first] + share * (sd[second] - sd[first]),
            far[first],
        )

    def at_merged_width(self, x: Floats) -> Gaussians:
        """At x [targets, 1], from all cells at the width of the newest merged ones."""
        gaps = np.diff(self.cells.x[: self.merged, 0][-9:])
        width = 2.0 ** round(math.log2(np.median(gaps))) if len(gaps) else 0
        smoother = Smoother(self.graph, thinned(self.cells, MOST_CELLS, width))
        return in_chunks(smoother.predict, x, _TARGETS_AT_ONCE)

    def _add_bump(self, x: Floats, mean: Floats, sd: Floats, index: int) -> None:
        """The lone point may be a fault or a narrow peak, so the band near it spans both."""
        around = self.cells.x[index - 1 : index + 2]
        height = self.cells.mean[index] - self._smoother(0).predict(around[1:2]).mean[0, 0]
        nearness = np.interp(x, around[:, 0], [0, 1, 0])
        mean += 0.5 * height * nearness
        sd[:] = np.hypot(sd, 0.5 * height * np.sqrt(nearness))

    def _bridge_bursts(self, x: Floats, mean: Floats, sd: Floats, starts: Ints) -> None:
        """A burst's readings share its conditions, so away from it they count as one."""
        places = self.cells.x[:, 0]
        bursts = pooled(self.cells, starts.searchsorted(np.arange(len(places)), "right"))
        if self._between_bursts is None:
            means = Cells(bursts.x, np.ones(len(starts)), bursts.mean, np.zeros(len(starts)))
            self._between_bursts = Smoother(self.graph, means, self.periods)
        between = in_chunks(self._between_bursts.predict, x, _TARGETS_AT_ONCE)
        length = np.median(places[np.append(starts[1:], 0) - 1] - places[starts])
        length = max(length, float(np.median(np.diff(places))))
        distance = np.abs(x[:, 0] - places[nearest(places, x[:, 0])])
        share = (distance / length - 0.25).clip(0, 1)
        mean += share * (between.mean[:, 0] - mean)
        wide = np.hypot(between.sd[:, 0], math.sqrt(repeat_variance(bursts)[0]))
        sd += share * (wide - sd)

    def _trust_repeats(self, x: Floats, mean: Floats, sd: Floats) -> None:
        """At a repeated x, a new point is no less sure than that x's mean and the noise make it."""
        places, cells = self.cells.x[:, 0], self.cells
        variance, freedom = repeat_variance(cells)
        if freedom < REPLICATED or not variance:
            return
        row = nearest(places, x)
        count, gaps = cells.count[row], np.diff(places)
        room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[row]
        noise = (REPLICATED * variance + cells.scatter[row]) / (REPLICATED + count - 1)
        # Student's t has this variance.
        bound = np.sqrt(noise * (1 + 1 / count) * freedom / (freedom - 2))
        nearness = (1 - np.abs(x - places[row]) / (0.5 * room)).clip(0, 1) ** 2
        share = nearness * (count > 1) * (sd / bound - 1).clip(0, 0.1) * 10
        mean += share * (cells.mean[row] - mean)
        sd += share * (bound - sd)

    def blurred(self, x: Floats) -> Mask:
        """Which of x [targets] lie in merged cells that hide detail which the newest show."""
        cells, merged = self.cells, self.merged
        row = nearest(cells.x[:, 0], x)
        among: Mask = (row < merged) & (x >= 2 * cells.x[0, 0] - cells.x[min(1, merged), 0])
        if not among.any():
            return among
        near = (row[:, None] + np.arange(-2, 3)).clip(0, merged - 1)
        freedom = (cells.count[near] - 1).sum(1)
        noise = 0.0
        if len(cells.count) - merged >= 16:
            end = self._settled - SETTLING if self._settled else len(cells.count)
            probes = cells.x[np.linspace(merged, end - 2, 64).astype(np.intp)[32:]]
            whole = part(cells, slice(merged, self._settled))
            key = fingerprint(whole.x, whole.count, whole.mean, whole.scatter), *self.periods
            noise = self.memo.get(
                "noise", key, lambda: float(np.mean(self.gaussians(probes).sd ** 2))
            )
        # The allowance is for the chance scatter of a variance with that many degrees of freedom.
        allowance = 1.5 * (freedom + 3 * np.sqrt(2 * freedom))
        found: Mask = among & (cells.scatter[near].sum(1) > allowance * noise)
        return found

    def predict(self, x: Floats) -> Predicted:
        return self.gaussians(x).predicted()

    def given(self, x: Floats, y: Floats) -> Posterior:
        cells = joined(self.cells, Cells(x, np.ones(len(x)), y[:, 0], np.zeros(len(x))))
        cells = part(cells, cells.x[:, 0].argsort(kind="stable"))
        cells = pooled(cells, cells.x[:, 0])
        merged = 0
        if self.merged:
            merged = int(cells.x[:, 0].searchsorted(self.cells.x[self.merged - 1, 0], "right"))
        return Interpolation(self.family, self.summary, cells, merged, self.periods)

    def bounds(self) -> Floats:
        bounds = self.cells.x[[0, -1]].T
        if len(self.cells.x) == 1:
            bounds = bounds + np.maximum(1, 1e-6 * np.abs(bounds)) * [-1, 1]
        return bounds


def nearest(places: Floats, x: Floats) -> Ints:
    """The index of the sorted place that is nearest each x."""
    found: Ints = ((places[1:] + places[:-1]) / 2).searchsorted(x)
    return found
