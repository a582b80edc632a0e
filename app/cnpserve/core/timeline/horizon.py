"""The targets that `ahead` stands for: where a series' next readings would fall."""

from datetime import UTC, tzinfo

from cnpserve.core.arrays import Floats
from cnpserve.core.timeline.calendars import Months
from cnpserve.core.timeline.clock import WRITABLE, Clock, counts_seconds, unit_of, zone_behind
from cnpserve.core.timeline.spacing import ALIKE, median_gap
from cnpserve.core.timeline.steps import Steps
from cnpserve.core.times import DAY, HOUR, as_duration
from cnpserve.errors import ConflictError, InvalidError, TooLargeError

LATEST = 3072
"""How many of the latest distinct x set the targets ahead. A curve keeps so many whole."""
MOST_AHEAD = 10_000
_MOST_CLOSED = 1_000_000

Rhythm = Steps | Months


def _clock_of(known: Floats, zone: tzinfo, unit: float | None) -> Clock:
    first, last = float(known[0]), float(known[-1])
    gap = median_gap(known[-64:]) if len(known) > 1 else 0
    unit = unit or (1 if counts_seconds(last, gap, zone) else unit_of(first, last))
    if not unit or unit > 1:
        return Clock(UTC, unit)
    if first * unit < WRITABLE[0] or last * unit > WRITABLE[1]:
        return Clock()
    if zone is UTC and gap * unit >= DAY - HOUR:
        # Times may have been sent with their offsets, which a session does not keep.
        zone = zone_behind(known / round(1 / unit))
    return Clock(zone, unit)


def rhythm_of(known: Floats, step: float | None, zone: tzinfo, unit: float | None = None) -> Rhythm:
    """Of distinct, rising x. `step` is the user's own, and `unit` the seconds in one unit of x."""
    if step is None and len(known) < 2:
        raise ConflictError(
            "The session has only one x, so it has no usual step. Give `step`.", "no_usual_step"
        )
    clock = _clock_of(known, zone, unit)
    months = Months.of(known, clock, step) if clock.has_calendar else None
    return months or Steps(known, clock, step)


def steps_within(rhythm: Rhythm, ahead: float, step: float | None) -> float:
    """How many steps make up `ahead`, with some allowance unless the step is exactly known."""
    if isinstance(rhythm, Months):
        # Months differ in length, so `ahead` may fall a few days short of a whole number of them.
        return (ahead + 3 * DAY * rhythm.clock.per_second) / rhythm.step
    return ahead / rhythm.step + (1e-6 if step else ALIKE)


def following(rhythm: Rhythm, count: int, open_only: bool) -> Floats:
    """The next `count` places, or the open ones among them. If none is, the next open one."""
    found = rhythm.following(count)
    if not open_only or not rhythm.closed:
        return found
    if (kept := rhythm.open_at(found)).any():
        return found[kept]
    found = rhythm.following(min(rhythm.steps_in_a_cycle, _MOST_CLOSED))
    if not (kept := rhythm.open_at(found)).any():
        raise InvalidError("Steps of that length reach no open time. Give another `step`.")
    return found[kept][:1]


def targets_ahead(
    latest: Floats, ahead: float, step: float | None, zone: tzinfo, open_only: bool
) -> Floats:
    """[targets], after a session's latest distinct x."""
    rhythm = rhythm_of(latest[-LATEST:], step, zone)
    written = as_duration if rhythm.clock.unit == 1 else "{:g}".format
    if (count := steps_within(rhythm, ahead, step)) < 1:
        raise InvalidError(
            f"ahead is {written(ahead)}, which is less than one step of {written(rhythm.step)}. It "
            f"is a length of x, not a number of steps: six steps are {written(6 * rhythm.step)}."
        )
    if count >= MOST_AHEAD + 1:
        raise TooLargeError(
            f"ahead is {min(count, 1e18):,.0f} steps of {written(rhythm.step)}, and the limit is "
            f"{MOST_AHEAD:,}. Give a longer `step`."
        )
    # A series of working days always goes on with working days.
    daily = step is None and rhythm.step == DAY
    return following(rhythm, int(count), open_only or daily)
