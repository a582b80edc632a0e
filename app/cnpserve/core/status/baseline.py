"""What a stream usually does, and how far it has ever strayed from that by itself.

Learning this takes milliseconds, and judging a reading by it a tenth of that. So a baseline is
learned from the readings before a round value of x, and serves until x passes the next one. It is
still a function of the points: `Baseline.of` takes an earlier one only if it would learn the same.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnpserve.core.arrays import Floats
from cnpserve.core.status.cycles import Calendar, Profile, find_cycles
from cnpserve.core.status.filters import quantile, tamed
from cnpserve.core.status.measures import HOLD, LAGS, SPANS, Level, Noise
from cnpserve.core.status.pauses import patience
from cnpserve.core.timeline.clock import local
from cnpserve.core.timeline.spacing import Spacing, median_gap

HISTORY = 2816
"""Readings that a baseline is learned from. With up to 256 later ones, `curve` holds them whole."""
RECENT = 640
"""Readings that are judged by it."""
_RENEWAL = 64
"""A baseline is learned again after this many steps, or up to twice as many; sooner while young."""
_USUAL_REACH = 6
"""In median absolute deviations: four standard deviations."""
_PHASE_SHARE = 0.5
"""The share of the noise's scale that follows the time of day."""

# Each limit is the larger of two: so many root mean squares, which suits Gaussian noise, and a
# little more than a peak that the stream has reached, which suits heavy tails. A spike costs one
# reading's alarm, so its peak is a usual one. A shift lasts, so its peak is the record.
_SPIKE_DEVIATIONS = 4.0
_JUMP_DEVIATIONS = 5.5
_MOVE_DEVIATIONS = 4.5
_PAST_PEAK = 1.1
_PAST_RECORD = 1.3
_SPAN_MARGINS = (1.0, 1.3)
"""An alarm from the longer span lasts longer, and so needs more evidence."""
_WANDER = 0.4
"""Of the limit of a move. At 4.5 deviations, this is the 1.8 that nine in ten stay within."""
_BLOCKS = 16
_INCIDENT = 2.0
"""A record this many times the upper quartile of the blocks' peaks was a fault, not a habit."""


class Peaks(NamedTuple):
    """The sizes that a measure has reached in a history."""

    deviation: float
    """Its root mean square."""
    usual: float
    """The median of its peaks in each of _BLOCKS stretches."""
    record: float
    """The highest peak, leaving out what must have been faults."""

    @classmethod
    def of(cls, values: Floats) -> "Peaks":
        sizes = np.abs(values)
        blocks = min(_BLOCKS, len(sizes))
        peaks = np.sort(sizes[len(sizes) % blocks :].reshape(blocks, -1).max(1))
        record = min(peaks[-1], _INCIDENT * peaks[3 * blocks // 4])
        sizes = np.minimum(sizes, record)
        return cls(math.sqrt(sizes @ sizes / len(sizes)), peaks[blocks // 2], record)


class Range(NamedTuple):
    """The least and greatest reading, and how far past each a new one may go."""

    low: float
    high: float
    below: float
    above: float

    def excess(self, values: Floats, low: Floats | float, high: Floats | float) -> Floats:
        """How far each value [n] is outside low to high, as a share of how far it may go."""
        found: Floats = np.maximum((low - values) / self.below, (values - high) / self.above)
        return found


def history_end(x: Floats) -> int:
    """How many of the readings x [n] lie before the latest round value of x."""
    steps = min(_RENEWAL, len(x) // 16)
    interval = 2.0 ** math.ceil(math.log2(steps * median_gap(x[-_RENEWAL:])))
    end = int(x.searchsorted(x[-1] - x[-1] % interval))
    return min(max(end, len(x) - 4 * steps), len(x) - 1)


def settled(count: int) -> int:
    """How many of a history's readings are too old to be part of an alarm that is still going on.

    Limits are learned from these alone.
    """
    return count - min(HOLD, count // 4)


@dataclass(frozen=True, slots=True)
class Baseline:
    fingerprint: tuple[int, Calendar]
    step: float
    origin: float
    slope: float
    course: Floats
    """[up to RECENT]: trend and cycles at the last readings of the history."""
    profiles: list[Profile]
    unseen_periods: list[float]
    noise: Noise
    by_phase: Floats
    """The size of an innovation at the phase of each of the same readings."""
    noise_profile: Profile | None
    level: Level
    range: Range
    resolution: float
    """The smallest change that the stream makes."""
    spike_limit: float
    jump_limit: float
    """Both are in scales of the noise."""
    move_limits: Floats
    """[spans, 1]"""
    wander: float
    """How far the level moves by itself over the shorter span, nine times in ten."""
    largest_innovation: float
    interval: float
    """Nine in ten innovations are within this many of their scales."""
    patience: float | None

    @classmethod
    def of(cls, x: Floats, y: Floats, calendar: Calendar, earlier: "Baseline | None") -> "Baseline":
        """The baseline of a history x, y [n]."""
        x, y = x[-HISTORY:], y[-HISTORY:]
        fingerprint = (hash((x.tobytes(), y.tobytes())), calendar)
        if earlier and earlier.fingerprint == fingerprint:
            return earlier
        return _learned(x, y, fingerprint)

    @property
    def nbytes(self) -> int:
        profiles = [*self.profiles, *filter(None, [self.noise_profile])]
        return 2500 + 2 * self.course.nbytes + sum(each.values.nbytes for each in profiles)

    def seasonal(self, x: Floats) -> Floats:
        """[n]: what the cycles add at any x, in the shapes that they have now."""
        clock = local(x, self.fingerprint[-1].zone)
        return sum((profile.at(clock) for profile in self.profiles), np.zeros(len(x)))

    def extended(self, later: Floats) -> tuple[Floats, Floats]:
        """`course` and `by_phase`, followed by their values at the readings after the history."""
        clock = local(later, self.fingerprint[-1].zone)
        course = self.slope * (later - self.origin)
        for profile in self.profiles:
            course += profile.at(clock)
        by_phase = np.full(len(later), self.noise.typical)
        if self.noise_profile:
            by_phase = self.noise_profile.at(clock)
        return np.concatenate([self.course, course]), np.concatenate([self.by_phase, by_phase])


def within_reason(y: Floats) -> Floats:
    """With values such as 3.4e38 brought near enough not to drown the rest in a running sum."""
    low, high = quantile(y, 0.1), quantile(y, 0.9)
    reach = 1e4 * (high - low)
    return y.clip(low - reach, high + reach) if reach else y


def _slope(x: Floats, y: Floats) -> float:
    """The median slope over a quarter of the history, if it nearly always has the same sign."""
    lag = len(x) // 4
    slopes = (y[lag:] - y[:-lag]) / (x[lag:] - x[:-lag])
    steady = max(np.count_nonzero(slopes > 0), np.count_nonzero(slopes < 0)) > 0.95 * len(slopes)
    return quantile(slopes, 0.5) if steady else 0.0


def _filter(residuals: Floats) -> Floats:
    """An autoregression of the changes, by ridge regression that is reweighted against outliers."""
    windows = sliding_window_view(tamed(np.diff(residuals)), LAGS + 1)
    earlier, change = np.ascontiguousarray(windows[:, -2::-1].T), windows[:, -1]
    weights, weighted = np.zeros(LAGS), earlier
    for _ in range(2 if earlier.any() else 0):
        gram = weighted @ earlier.T
        ridge = gram.trace() / LAGS * (1e-4 + LAGS / len(change)) + 1e-250
        weights = np.linalg.solve(gram + ridge * np.eye(LAGS), weighted @ change)
        error = np.abs(change - weights @ earlier)
        weighted = earlier / np.maximum(error, 2 * error.mean() or 1.0)
    return np.convolve(np.append(1, -weights), (1, -1))


def _range(values: Floats, noise: Noise) -> Range:
    """A side on which readings crowd, as they do at zero, leaves little room beyond it."""
    ordered, tail = np.sort(values), len(values) // 20 + 1
    low, high = ordered[1], ordered[-2]
    below, above = ordered[tail] - low, high - ordered[-1 - tail]
    return Range(low, high, below + 2 * noise.typical, above + 2 * noise.typical)


def _move_limits(moves: Floats, least: float) -> Floats:
    """[spans, 1], from a history's moves [spans, n]. A span that it is too short for has none."""
    limits = np.full((len(SPANS), 1), np.inf)
    for index, (span, margin) in enumerate(zip(SPANS, _SPAN_MARGINS, strict=True)):
        if moves.shape[1] > span.lag + 2 * span.width:
            peaks = Peaks.of(moves[index, span.lag :])
            limit = max(_MOVE_DEVIATIONS * peaks.deviation, _PAST_RECORD * peaks.record)
            limits[index] = margin * max(limit * _widening(moves.shape[1] / span.lag), least)
    return limits


def _learned(x: Floats, y: Floats, fingerprint: tuple[int, Calendar]) -> Baseline:
    y = within_reason(y)
    gaps = np.diff(x, prepend=2 * x[0] - x[1])
    step, changes = Spacing.of(x, HISTORY).step, np.abs(np.diff(y))
    gaps /= step
    resolution = float(changes.min(where=changes > 0, initial=np.inf)) if changes.any() else 0.0
    # Rounding in the arithmetic must not pass for a change.
    least = max(1e-12 * abs(quantile(y, 0.5)), 1e-120, resolution / 100)

    slope = _slope(x, y)
    trend = slope * (x - x[-1])
    cycles = find_cycles(x, y - trend, step, fingerprint[-1])
    residuals = y - trend - cycles.seasonal

    noise = Noise(_filter(residuals), 0, 0)
    innovations = noise.innovations(residuals)
    sizes = tamed(np.abs(innovations))
    noise = Noise(noise.filter, max(sizes[LAGS + 1 :].mean(), least), sizes.max())
    by_phase, noise_profile = np.full(len(x), noise.typical), None
    if cycles.main:
        sizes = np.convolve(sizes, (0.25, 0.5, 0.25), "same")
        mixed = _PHASE_SHARE * sizes + (1 - _PHASE_SHARE) * noise.typical
        by_phase, noise_profile = cycles.main.mean(mixed)

    centre = quantile(residuals, 0.5)
    reach = _USUAL_REACH * quantile(np.abs(residuals - centre), 0.5)
    bends = tamed(np.abs(np.diff(residuals, 2)))
    level = Level(centre, max(reach, least), max(bends.mean(), least), bends.max())

    old = settled(len(x))
    standardised = innovations / noise.scale(innovations, by_phase, gaps)
    standardised = standardised[LAGS + 1 : old]
    jumps = Peaks.of(standardised)
    deviation = max(jumps.deviation, 1.0) * _widening(old / 2)
    spike_limit = max(_SPIKE_DEVIATIONS * deviation, _PAST_PEAK * jumps.usual)
    moves = (level.moves(residuals)[0] / level.allowance(residuals, gaps))[:, :old]
    move_limits = _move_limits(moves, max(1.5 * resolution, noise.typical))

    return Baseline(
        fingerprint=fingerprint,
        step=step,
        origin=float(x[-1]),
        slope=slope,
        course=(trend + cycles.seasonal)[-RECENT:].copy(),
        profiles=cycles.profiles,
        unseen_periods=cycles.unseen,
        noise=noise,
        by_phase=by_phase[-RECENT:].copy(),
        noise_profile=noise_profile,
        level=level,
        range=_range((y - trend)[:old], noise),
        resolution=resolution,
        spike_limit=spike_limit,
        jump_limit=max(_JUMP_DEVIATIONS * deviation, _PAST_RECORD * jumps.record, spike_limit),
        move_limits=move_limits,
        wander=_WANDER * move_limits[0, 0] if np.isfinite(move_limits[0, 0]) else least,
        largest_innovation=float(np.abs(innovations[:old]).max()),
        interval=quantile(np.abs(standardised), 0.9),
        patience=patience(x),
    )


def _widening(samples: float) -> float:
    """A limit from few independent samples is wider, as Student's t is wider than a normal."""
    return 1 + 3 / samples + 30 / samples**2
