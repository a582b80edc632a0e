"""An accepted shift: the readings before it are moved to the new level, as if it had always held.

So the stream keeps all that it has learned, and a later fault is judged as any other is.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.memo import Memo, fingerprint
from cnpserve.core.status.assessment import FEWEST_READINGS, judged
from cnpserve.core.status.baseline import Baseline
from cnpserve.core.status.filters import lagged, moving_mean
from cnpserve.core.status.measures import HOLD, SPANS
from cnpserve.core.status.stream import Stream
from cnpserve.core.timeline.clock import looks_like_a_date
from cnpserve.core.times import YEAR
from cnpserve.errors import InvalidError

_WIDTH, _LAG = SPANS[0]
_STILL = 0.05
"""A drift has ended once the level gains under this share of it from one mean to the next."""
_WORST_MISFIT = 5
"""In usual errors. No reading counts for more, so that an earlier step does not decide."""
_FURTHEST_EXTENTS = 10


class _Shift(NamedTuple):
    onset: int
    direction: float
    baseline: Baseline
    """Of the readings before the onset."""


def require_plausible(until: float | None, extent: list[list[float]] | None) -> None:
    """Refuse a new `accepted_until` that would turn shifts off for good, as milliseconds do.

    `extent` is that of the session's x. With no points to go by, x is taken for a time.
    """
    limit = time.time() + YEAR
    if extent:
        first, last = extent[0]
        reach = last + _FURTHEST_EXTENTS * (last - first)
        limit = max(limit, reach) if looks_like_a_date(last) else reach
    if until is not None and until > limit:
        held = f"the last x is {extent[0][1]:.15g}" if extent else "there are no points yet"
        raise InvalidError(
            f"accepted_until = {until:.15g} is too far ahead: {held}, and the limit is "
            f"{limit:.15g}. Nothing was changed. Check its units (seconds or milliseconds?): "
            "they are those of x, which for times are Unix seconds."
        )


def with_accepted(stream: Stream, until: float, memo: Memo, earlier: Baseline | None) -> Stream:
    """The stream with any shift that stood at `until` as a known effect on the readings before."""
    known = stream.ordinary().with_known_effects()
    known = known.take(slice(known.whole, None))
    if (count := int(known.x.searchsorted(until, "right"))) < FEWEST_READINGS:
        return stream
    # It takes a few more readings to show a shift that has only just begun.
    then = known.take(slice(count + _WIDTH))
    key = fingerprint(then.x, then.net), count, stream.calendar
    if not (shift := memo.get("accepted shift", key, lambda: _standing(then, count, earlier))):
        return stream
    onset, direction, baseline = shift
    x, y = known.x[: count + HOLD], known.net[: count + HOLD]
    course = baseline.slope * (x - baseline.origin) + baseline.seasonal(x)
    residuals = y - course
    changes = np.abs(np.diff(residuals, prepend=residuals[0]))
    limit = baseline.jump_limit * max(baseline.noise.typical, np.median(changes[:onset]))
    jumps = (changes > limit).nonzero()[0]
    later_jump = int(jumps[jumps >= count].min(initial=len(x)))
    if later_jump <= onset:
        return stream

    # A drift began well before it became plain.
    start, lead = (onset, 0) if onset in jumps else (max(onset - _LAG, _WIDTH), HOLD - _LAG)
    level = float(np.median(residuals[: max(start - lead, _WIDTH)][-_WIDTH:]))
    if len(accepted := jumps[(jumps >= onset) & (jumps < count)]) and count > onset + 2 * _WIDTH:
        stop = max(count, int(accepted[-1]) + _WIDTH)
    else:
        least = max(count, onset + 2 * _WIDTH) - start
        stop = start + _settling(direction * (residuals[start:] - level), least)
    stop = min(stop, later_jump)
    tail = int(jumps[jumps < stop].max(initial=max(start, stop - _WIDTH)))
    error = max(np.abs(residuals[:start][-_LAG:] - level).mean(), baseline.noise.typical)
    gain, offset = _change(course[start:stop] + level, y[start:stop], stop - tail, error)

    effects = np.zeros((len(stream.x), 1)) if stream.effects is None else stream.effects.copy()
    before, after = stream.x.searchsorted([x[start], x[(tail + stop) // 2]])
    effects[:before] -= (gain - 1) * stream.net[:before, None] + offset
    effects[before:after] = np.nan
    return stream._replace(effects=effects)


def _standing(stream: Stream, count: int, earlier: Baseline | None) -> _Shift | None:
    """The shift after `count` readings of the stream or, if there is none, after all of them."""
    for part in (stream.take(slice(count)), stream):
        found = judged(part, earlier).assessment
        if found.state == "shift" and found.since is not None and found.expected:
            onset = max(int(part.x.searchsorted(found.since)), FEWEST_READINGS // 2)
            baseline = Baseline.of(part.x[:onset], part.net[:onset], part.calendar, None)
            return _Shift(onset, np.sign(part.net[-1] - found.expected[0]), baseline)
    return None


def _settling(departures: Floats, least: int) -> int:
    """After how many of its departures [n], and `least` or more, a level has stopped rising."""
    levels = moving_mean(departures, _WIDTH)
    still = levels - lagged(levels, _WIDTH) <= _STILL * np.abs(levels)
    still[: least - 1], still[-1] = False, True
    return int(still.argmax()) + 1


def _change(usual: Floats, seen: Floats, tail: int, error: float) -> tuple[float, float]:
    """The gain, or else the offset, that is likelier to have turned `usual` into `seen` [n].

    The last `tail` readings have had no jump, and the latest count most.
    """
    changes = [(1.0, float(np.median((seen - usual)[-tail:])))]
    for count in (tail, _LAG):
        if (was := usual[-count:].sum()) > 0 and (now := seen[-count:].sum()) > 0:
            changes.append((now / was, 0.0))

    weights = 1 / (_WIDTH + np.arange(len(seen))[::-1])

    def misfit(change: tuple[float, float]) -> tuple[bool, float]:
        gain, offset = change
        errors = np.minimum(np.abs((seen - offset) / gain - usual) / error, _WORST_MISFIT)
        # A gain widens the noise too, which must not pass for a better fit.
        total = (errors + abs(math.log(gain))) @ weights
        return bool(np.median(errors[-tail:]) == _WORST_MISFIT), float(total)

    return min(changes, key=misfit)
