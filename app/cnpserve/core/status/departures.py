"""The evidence that recent readings have left their baseline. Above 1, it is an alarm."""

import math
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.status.baseline import Baseline, Range
from cnpserve.core.status.filters import despiked, lagged, median_of_three, moving_mean
from cnpserve.core.status.measures import HOLD, LAGS, SPANS, Span

_ECHO = LAGS + 1
"""A jump disturbs the innovations of this many readings after it."""
_FURTHEST = 1e9
_FADED = 0.25
"""A jump is over once the level is back to within this share of it."""
_RELEASE = 0.8
"""An alarm that a move raised holds until the evidence falls below this, so it does not flicker."""
_CONFIRMED = 0.5
"""A move counts this much more if a spike in the same direction came before it."""
_JUST_OVER = 1.001


class Stage(NamedTuple):
    """A part of an alarm: from a jump, or from a drift's becoming plain, up to the next jump."""

    start: int
    stop: int
    size: float
    span: Span
    """The span over which the level has moved by that size."""
    gradual: bool = False
    """Whether it is a drift, whose size is a move as `Level.moves` measures it."""


class Departures(NamedTuple):
    start: int
    """The index from which there has been an alarm, or has been none."""
    sudden: Floats
    """[n]: the evidence that each reading is far from what those before it led one to expect."""
    lasting: Floats
    """[n]: the evidence that the level has jumped or moved, and has not come back."""
    expected: float
    """The last reading, had all been well."""
    half_interval: float
    novelty: float
    """The last reading's departure, over the largest that any earlier one made."""
    stages: list[Stage]
    """Those of the alarm, if it is a lasting one."""
    mended: Mask
    """[n]: the readings of faults that have ended with a jump back."""
    residuals: Floats
    """[n]: the readings less their course, and without those faults."""


class Judge:
    """Goes through the recent readings in order, and takes out each fault once it has ended.

    With the fault gone, its end is no jump, and no later level is compared with it.
    """

    def __init__(self, baseline: Baseline, x: Floats, y: Floats, course: Floats, by_phase: Floats):
        """Each array is [n]. `course` and `by_phase` are the baseline's at these readings."""
        self.baseline, self.course, self.by_phase = baseline, course, by_phase
        self.gaps = (x - lagged(x, 1)) / baseline.step
        # A logger's 3.4e38 must not drown the readings around it in rounding error.
        centre, reach = baseline.level.centre, _FURTHEST * baseline.noise.typical
        self.residuals = np.minimum(np.maximum(y - course, centre - reach), centre + reach)
        self.detrended = y - baseline.slope * (x - baseline.origin) if baseline.slope else y
        known = baseline.range
        within_range = known.low <= self.detrended.min() <= self.detrended.max() <= known.high
        self.extremes = None if within_range else _extremes(self.detrended, known)
        self.move_limits = baseline.move_limits * baseline.level.allowance(
            self.residuals, self.gaps
        )
        self.sudden, self.lasting = np.zeros((2, len(x)))
        self.standing: list[tuple[int, float, float]] = []
        """The jumps that are alarms at the last reading: index, the level before, and size."""
        self.mended = np.zeros(len(x), bool)
        self._predict(0)
        self.raw_innovations = self.innovations

    def _predict(self, start: int) -> None:
        """Judge each reading from `start` on by those before it."""
        noise = self.baseline.noise
        self.innovations = noise.innovations(self.residuals)
        # One step of a coarse sensor is never a fault.
        floor = 2 * self.baseline.resolution / self.baseline.spike_limit
        self.scales = np.maximum(noise.scale(self.innovations, self.by_phase, self.gaps), floor)
        self._weigh(start, np.abs(self.innovations))

    def _weigh(self, start: int, sizes: Floats) -> None:
        """Turn the sizes [n] of innovations into evidence of a spike, and of a lasting jump."""
        baseline, sizes = self.baseline, sizes / self.scales
        sudden, self.jumps = sizes / baseline.spike_limit, sizes / baseline.jump_limit
        if self.extremes:
            # A new extreme counts if it is also a surprise, which a steady climb's is not.
            beyond = np.minimum(baseline.range.excess(self.detrended, *self.extremes), 2 * sudden)
            sudden, self.jumps = np.maximum(sudden, beyond), np.maximum(self.jumps, beyond)
        self.sudden[start:] = sudden[start:]

    def _next_jump(self, start: int) -> int | None:
        """A mere spike is followed only while its echo could reach the last reading."""
        found = self.jumps > 1
        found[-_ECHO - 1 :] = self.sudden[-_ECHO - 1 :] > 1
        later = found[start:].nonzero()[0]
        return start + int(later[0]) if len(later) else None

    def departures(self) -> Departures:
        start = 0
        while (onset := self._next_jump(start)) is not None:
            start = self._follow(onset)
        moves, latest = self.baseline.level.moves(self.residuals)
        moved, by_span = self._moved(moves, latest)
        lasting = np.maximum(self.lasting, moved)
        alarm = np.maximum(self.sudden, lasting) > 1
        changes = (alarm != alarm[-1]).nonzero()[0]
        start = int(changes[-1]) + 1 if len(changes) else 0
        residual = self.residuals[-1] - self.innovations[-1]
        half = float(self.baseline.interval * self.scales[-1])
        stages: list[Stage] = []
        if lasting[-1] > 1:
            residual = self.residuals[-1] - latest[by_span[:, -1].argmax(), -1]
            if self.standing:
                residual = self.standing[0][1]
            half = math.hypot(half, self.baseline.wander)
            stages = self._stages(start, moves, by_span)
        expected, novelty = float(residual + self.course[-1]), self._novelty() if alarm[-1] else 0.0
        return Departures(
            start,
            self.sudden,
            lasting,
            expected,
            half,
            novelty,
            stages,
            self.mended,
            self.residuals,
        )

    def _stages(self, start: int, moves: Floats, by_span: Floats) -> list[Stage]:
        """Those of an alarm from `start` on. `moves` and their evidence are [spans, n]."""
        stages: list[Stage] = []
        stop = len(self.residuals)
        for onset, _, size in reversed(self.standing):
            stages.insert(0, Stage(onset, stop, size, SPANS[0]))
            stop = onset
        if start < stop:
            row = int(by_span[:, stop - 1].argmax())
            stages.insert(0, Stage(start, stop, moves[row, stop - 1], SPANS[row], gradual=True))
        return stages

    def _follow(self, onset: int) -> int:
        """Follow the jump at `onset` to its end. Returns where to look for the next one."""
        residuals, size = self.residuals, self.innovations[onset]
        before, evidence = residuals[onset] - size, self.jumps[onset]
        if self._is_return(onset, before):
            residuals[:onset] = np.median(residuals[onset : onset + SPANS[-1].width])
            self.lasting[onset:], self.standing = 0, []
            self.lasting[onset - 1] = max(self.lasting[onset - 1], _JUST_OVER)
            self._predict(onset)
            return onset + 1
        near = self._nearness(abs(size) / evidence, len(residuals) - onset)
        length, abrupt = _duration((residuals[onset:] - before) / size, near / abs(size))
        end = onset + length
        held = self.lasting[onset + 1 : min(end, onset + HOLD)]
        fading = self._fading(evidence, abs(size), len(held))
        np.maximum(held, fading, out=held)
        if 0 < len(held) == len(residuals) - onset - 1 and fading[-1] > 1:
            self.standing.append((onset, before, size))
        self.mended[onset:end] |= abrupt
        if not abrupt:
            self._discount_echo(onset, size)
        elif length <= _ECHO:
            residuals[onset:end] = before
            self._predict(onset + 1)
        else:
            return self._bridge(onset, end, before, near[length])
        return onset + 1

    def _nearness(self, limit: float, count: int) -> Floats:
        """How near to the old level each of `count` readings from a jump on must be, to be back.

        It is a little over the `limit` of a jump, and whatever the level may have wandered since.
        """
        wander = min(limit, self.baseline.move_limits[0, 0] / math.sqrt(SPANS[0].lag))
        found: Floats = 1.5 * limit + wander * np.sqrt(np.arange(count))
        return found

    def _bridge(self, onset: int, end: int, before: float, near: float) -> int:
        """Put a line in the place of a long fault. Returns where to look for the next jump."""
        residuals, width = self.residuals, SPANS[0].width
        level = np.median(residuals[max(onset - width, 0) : onset])
        change = np.clip(residuals[end : end + width] - level, -near, near).sum() / width
        residuals[onset:end] = np.linspace(level, level + change, end - onset)
        self._predict(onset + 1)
        # The line predicts the next few readings badly, so they need only stay near.
        away = np.abs(residuals[end : end + _ECHO] - before) > near
        resume = end + (int(away.argmax()) if away.any() else len(away))
        self.sudden[onset + 1 : resume] = np.minimum(self.sudden[onset + 1 : resume], _RELEASE)
        return resume

    def _fading(self, evidence: float, size: float, count: int) -> Floats:
        """The evidence of a jump at each of the `count` readings after it.

        Its weight falls with the square root of its age, as the level may have wandered since. One
        that is twice the limit, and well above the wandering, is still an alarm at HOLD.
        """
        beside_wander = size / self.baseline.wander * math.sqrt(SPANS[0].lag)
        strength = min(evidence * math.sqrt(HOLD) / 2, beside_wander)
        found: Floats = np.minimum(evidence, strength / np.sqrt(np.arange(1, count + 1)))
        return found

    def _discount_echo(self, onset: int, size: float) -> None:
        """The innovations that follow a step repeat it, and are no news."""
        sizes, after = np.abs(self.innovations), slice(onset + 1, onset + 1 + _ECHO)
        echo = size * self.baseline.noise.filter.cumsum()[1 : 1 + len(sizes[after])]
        sizes[after] = np.minimum(sizes[after], np.abs(self.innovations[after] - echo))
        self._weigh(onset + 1, sizes)

    def _is_return(self, onset: int, before: float) -> bool:
        """Whether the jump at `onset` ends a fault whose start was no jump, or is long past."""
        level, after = self.baseline.level, self.residuals[onset]
        was, now = abs(before - level.centre), abs(after - level.centre)
        if was > max(level.reach, 2 * now) and now < level.reach:
            return True
        if self.lasting[onset] > 1:
            return False
        moves = level.moves(self.residuals[:onset])[0][:, -1]
        against = -np.sign(after - before) * moves / self.move_limits[:, onset - 1]
        return bool(against.max() > _RELEASE)

    def _spike_before(self) -> Floats:
        """[n]: the innovation of the latest spike, while the shorter span looks past it."""
        places = np.arange(len(self.sudden))
        latest = np.maximum.accumulate(np.where(self.sudden > 1, places, 0))
        found: Floats = self.innovations[latest] * (places - latest < sum(SPANS[0]))
        return found

    def _moved(self, moves: Floats, latest: Floats) -> tuple[Floats, Floats]:
        """The evidence [n] that the level has moved, and that of each span [spans, n]."""
        limits, known = self.move_limits, self.baseline.range
        # A mean lags, so the latest readings must themselves be at least half as far out.
        by_span = np.minimum(np.abs(moves), 2 * np.sign(moves) * latest) / limits
        if self.sudden.max() > 1:
            by_span *= 1 + _CONFIRMED * (moves * self._spike_before() > 0)
        evidence = np.maximum(by_span.max(0), 0)
        if self.extremes:
            # A move to where the stream has never been counts up to double.
            beyond = known.excess(despiked(self.detrended), known.low, known.high)
            evidence *= 1 + np.minimum(np.maximum(beyond, 0), 1)
        if evidence.max() > 1:
            places = np.arange(len(evidence))
            raised = np.maximum.accumulate(np.where(evidence > 1, places, -1))
            released = np.maximum.accumulate(np.where(evidence < _RELEASE, places, -1))
            evidence[(raised > released) & (evidence <= 1)] = _JUST_OVER
        return evidence, by_span

    def _novelty(self) -> float:
        """By what factor the last reading beats the largest innovation, or the range, before it."""
        sizes, noise = np.abs(self.raw_innovations), self.baseline.noise
        record = max(sizes[:-1].max(), self.baseline.largest_innovation, noise.typical)
        lows, highs = self.extremes or _extremes(self.detrended, self.baseline.range)
        low, high = lows[-1], highs[-1]
        reach = max((high - low) / 2, noise.typical)
        return float(max(sizes[-1] / record, abs(self.detrended[-1] - (low + high) / 2) / reach))


def _extremes(values: Floats, known: Range) -> tuple[Floats, Floats]:
    """The least and the greatest reading before each of values [n]."""
    return (
        np.minimum(lagged(np.minimum.accumulate(values), 1), known.low),
        np.maximum(lagged(np.maximum.accumulate(values), 1), known.high),
    )


def _duration(shares: Floats, near: Floats) -> tuple[int, bool]:
    """How many readings a jump lasted, and whether it ended with a jump back.

    `shares` [n] is how far out each reading is, from the jump on, as a share of the jump. A
    reading is back if it is under half, and within `near` [n]: a gain of ten is not over by night.
    """
    if len(shares) == 1:
        return 1, False
    # Looking two readings ahead keeps one noisy reading from ending it.
    padded = np.append(shares, [shares[-1]] * 2)
    ahead = median_of_three(padded[:-2], padded[1:-1], padded[2:])
    back = (shares < 0.5) & (ahead < 0.5) & (np.abs(shares) < near)
    abrupt = back & (lagged(shares, 1) - shares > 0.5)
    abrupt[1] = shares[1] < 0.5 and abs(shares[1]) < near[1]
    faded = back & (moving_mean(np.append(np.ones(3), shares), 4)[3:] < _FADED)
    if not len(ends := (abrupt | faded).nonzero()[0]):
        return len(shares), False
    return int(ends[0]), bool(abrupt[ends[0]])
