"""Where to predict for a file: at given places, on a grid, in its gaps, or ahead of its end."""

import math
import re
from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple

import numpy as np
import pandas

from cnpserve.core import values
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.sphere import Projection, wrapped
from cnpserve.core.timeline import horizon
from cnpserve.core.timeline.steps import Steps
from cnpserve.core.timeline.strays import without_strays
from cnpserve.core.times import moment_of, seconds_of, zone_named
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.clock import Clock
from cnpserve.parsing.columns import float_or_nan
from cnpserve.parsing.numbered import first_year
from cnpserve.parsing.questions import listing

MOST_TARGETS = 1_000_000
_MOST_PIXELS = 25 * MOST_TARGETS
_OFF_GRID = 0.05
"""In steps: how far rounding may have moved a target that is on a grid."""
_USUAL_COUNTS = {1: 200, 2: 50}
_USUAL_TOTAL = 4096
"""Targets along each axis of a grid; with more axes, targets in all."""


class Grid(NamedTuple):
    axes: list[Floats]
    """The places along each axis, evenly spaced. Longitudes may run past 180."""
    cells: Ints
    """[targets]: each one's index among their combinations, with the last axis changing fastest."""

    def pixels(self, values: Floats) -> Floats:
        """values [targets] with an array axis for each axis of x, and NaN where there is none."""
        found = np.full([len(axis) for axis in self.axes], np.nan)
        found.flat[self.cells] = values
        return found


class Targets(NamedTuple):
    x: Floats
    """[targets, axes]"""
    notes: tuple[str, ...] = ()
    grid: Grid | None = None
    drivers: Floats | None = None
    """[targets, drivers], with NaN for an unknown one."""


def with_drivers(targets: Targets, x: Floats, drivers: Floats) -> Targets:
    """A driver that a target lacks is taken from a file's rows at its place: the mean, if several.

    x is [rows, axes], and `drivers` [rows, drivers].
    """
    places = np.concatenate([targets.x, x])
    # A target that was reached in steps may differ from its row in the last bits.
    rounded = (places / (np.abs(x).max(0) + 1e-100)).round(14) + 0.0
    codes = pandas.DataFrame(rounded).groupby(list(range(x.shape[1]))).ngroup().to_numpy()
    of_targets, of_rows = np.split(codes, [len(targets.x)])
    found = pandas.DataFrame(drivers).groupby(of_rows).mean().reindex(of_targets).to_numpy()
    if targets.drivers is not None:
        found = np.where(np.isnan(targets.drivers), found, targets.drivers)
    return targets._replace(drivers=found)


def require_few(count: float) -> None:
    if count > MOST_TARGETS:
        raise TooLargeError(
            f"That makes {count:,.0f} targets, and the limit is {MOST_TARGETS:,}. Ask for fewer, "
            "or give a longer --step."
        )


def coordinate(text: str, clock: Clock, flag: str) -> float:
    """One value of x, as the file writes it, or as a number or an ISO 8601 time."""
    text = text.strip()
    if clock.choices:
        if text not in clock.choices:
            raise InvalidError(f"{flag} has {text!r} where {listing(list(clock.choices))} must be.")
        return clock.choices.index(text)
    if clock.fiscal and not np.isnan(year := first_year(text)):
        return year
    if (
        clock.form
        and clock.form.fits([text])
        and not np.isnan(wall := clock.form.seconds([text]))[0]
    ):
        return float(clock.from_wall(wall)[0])
    # Beside dates, 2030 is a year and 20300131 a day.
    if clock.timed and re.fullmatch(r"\d{4}", text):
        text += "-01"
    is_number = not np.isnan(float_or_nan(text))
    if clock.timed and re.fullmatch(r"(?:19|2[01])\d\d[01]\d[0-3]\d", text):
        is_number = False
    if clock.has_calendar and not is_number and (moment := moment_of(text)):
        return seconds_of(moment, clock.zone or zone_named(None), flag) * round(
            1 / (clock.unit or 1)
        )
    return values.number(text, flag, times=clock.timed)


def listed(texts: list[str], clocks: list[Clock]) -> Floats:
    """[targets, axes], from texts such as `2030-01-01` or, with several axes, `3,4`."""
    rows = [values.parts_of(text) if len(clocks) > 1 else [text] for text in texts]
    for text, row in zip(texts, rows, strict=True):
        if len(row) != len(clocks):
            example = ",".join(str(axis + 1) for axis in range(len(clocks)))
            raise InvalidError(f"--at {text} needs a value for each --x, as in --at {example}.")
    return np.array(
        [
            [coordinate(part, clock, "--at") for part, clock in zip(row, clocks, strict=True)]
            for row in rows
        ]
    )


def box_of(texts: list[str], clocks: list[Clock], lonlat: bool) -> Floats:
    """[axes, (low, high)], from a `LOW,HIGH` for each axis that is no choice."""
    ends = [end for text in texts for end in text.split(",")]
    numbers = [axis for axis, clock in enumerate(clocks) if not clock.choices]
    if len(ends) != 2 * len(numbers):
        which = "--x" if len(numbers) == len(clocks) else "--x that is a number"
        raise InvalidError(
            f"--bounds needs one LOW,HIGH for each {which}, and there are {len(numbers)}."
        )
    box = np.array([[0.0, len(clock.choices) - 1] for clock in clocks])
    for index, end in enumerate(ends):
        axis = numbers[index // 2]
        box[axis, index % 2] = coordinate(end, clocks[axis], "--bounds")
    if lonlat and box[0, 0] > box[0, 1]:
        box[0, 1] += 360
    if (box[:, 0] > box[:, 1]).any():
        raise InvalidError("--bounds takes LOW,HIGH, in that order.")
    return box


def unwrapped(x: Floats, around: Floats) -> Floats:
    """Longitudes and latitudes x that run on across the 180th meridian, near the sites `around`."""
    if np.ptp(around[:, 0]) <= 180:
        centre = around[:, 0].mean()
    else:
        centre = Projection(around).longitude % 360
        centre -= 360 * (centre > 270)
    turns = np.round((centre - x[:, 0]) / 360)
    return np.stack([x[:, 0] + 360 * turns, x[:, 1]], 1)


def like_the_file(x: Floats, sites: Floats) -> Floats:
    """With longitudes from -180 to 180, or from 0 to 360 if the file's `sites` have them so."""
    longitude = x[:, 0] % 360 if sites[:, 0].max() > 180 else wrapped(x[:, 0])
    return np.stack([np.where(np.abs(x[:, 0]) == 180, x[:, 0], longitude), x[:, 1]], 1)


def extent(x: Floats, lonlat: bool) -> Floats:
    """[axes, (low, high)]"""
    x = unwrapped(x, x) if lonlat else x
    return np.stack([x.min(0), x.max(0)], 1)


def grid(box: Floats, count: int | None, clocks: Sequence[Clock] = ()) -> Targets:
    """`count` targets along each axis of the box, or one along an axis that has no extent.

    An axis whose clock has choices takes each of them.
    """
    sizes = {axis: len(clock.choices) for axis, clock in enumerate(clocks) if clock.choices}
    spread = max(1, int(np.count_nonzero(np.ptp(box, axis=1))))
    count = count or _USUAL_COUNTS.get(spread) or round(_USUAL_TOTAL ** (1 / spread))
    counts = [sizes.get(axis, count if high > low else 1) for axis, (low, high) in enumerate(box)]
    require_few(math.prod(map(float, counts)))
    axes = [
        np.arange(float(along)) if axis in sizes else np.linspace(box[axis, 0], box[axis, 1], along)
        for axis, along in enumerate(counts)
    ]
    x = values.lattice(axes)
    return Targets(x, grid=Grid(axes, np.arange(len(x))))


def grid_of(x: Floats) -> Grid | None:
    """The even grid on which a map's targets x lie, in any order and with any holes, if they do."""
    axes, indices = [], []
    for column in x.T:
        gaps = np.diff(np.unique(column))
        if not len(gaps := gaps[gaps > 1e-6 * np.ptp(column)]):
            return None
        steps = int((gaps / np.median(gaps[gaps < 1.5 * gaps.min()])).round().sum())
        position = (column - column.min()) / np.ptp(column) * steps
        if np.abs(position - position.round()).max() > _OFF_GRID:
            return None
        axes.append(np.linspace(column.min(), column.max(), steps + 1))
        indices.append(position.round().astype(int))
    cells = indices[0] * len(axes[1]) + indices[1]
    # Scattered places with whole coordinates lie on a grid too, but are seldom neighbours on it.
    beside = np.isin(cells + 1, cells) | np.isin(cells + len(axes[1]), cells)
    if beside.mean() < 0.5 or len(np.unique(cells)) < len(x) or cells.max() > _MOST_PIXELS:
        return None
    return Grid(axes, cells)


def _rhythm_of(known: Floats, clock: Clock, step: float | None) -> horizon.Rhythm:
    if step is None and len(known) < 2:
        raise InvalidError("One x does not tell how far apart the targets lie. Give --step.")
    return horizon.rhythm_of(known, step, clock.zone or UTC, clock.unit)


def after_closures(known: Floats, clock: Clock, x: Floats) -> Mask:
    """[targets - 1]: where rising x leap over a time at which the series of `known` is closed."""
    gaps, known = np.diff(x), np.unique(known)[-horizon.LATEST :]
    if len(gaps) < 2 or len(known) < 2:
        return np.zeros(len(gaps), bool)
    step = np.median(gaps)
    found: Mask = (gaps > 1.5 * step) & ~_rhythm_of(known, clock, None).open_at(x[:-1] + gaps / 2)
    return found


def _notes(rhythm: horizon.Rhythm, clock: Clock) -> list[str]:
    """What was taken for granted of a file's own steps."""
    if rhythm.closed:
        closed = f"the file seldom or never has rows {rhythm.closed}"
        return [f"{closed}; kept to that, which --step does not"]
    if not isinstance(rhythm, Steps):
        return []
    steps = list(dict.fromkeys(map(clock.spoken, dict.fromkeys(rhythm.steps.tolist()))))
    if len(steps) > 1:
        return [
            f"the file has {'two' if len(steps) == 2 else 'several'} steps, "
            f"{' and '.join(steps[:4])}; took the step around each gap, and "
            f"{clock.spoken(rhythm.step)} at the end; --step gives one for all"
        ]
    return [] if rhythm.even else [f"the rows are uneven; took a step of {steps[0]}; see --step"]


def _gaps(rhythm: horizon.Rhythm, open_only: bool) -> Floats:
    if isinstance(rhythm, Steps):
        require_few(rhythm.missed().sum())
    absent = rhythm.absent()
    return absent[rhythm.open_at(absent)] if open_only else absent


def _with_rows(steps: Floats, last: float, rows: Floats) -> tuple[Floats, list[str]]:
    """The `steps` after the `last` y, with the `rows` as far as they go in place of nearby ones."""
    step = np.diff(steps, prepend=last).min()
    rows = rows[(rows > last) & (rows < steps[-1] + step / 4)]
    if not len(rows):
        return steps, []
    after = rows.searchsorted(steps)
    nearest = np.abs(rows[np.stack([after - 1, after]).clip(0, len(rows) - 1)] - steps).min(0)
    found = np.concatenate([rows, steps[nearest > step / 2]])
    if len(found) <= len(steps):
        return found, []
    return found, ["some rows ahead lie between the steps of y, and are targets too; see --step"]


def gaps_and_future(
    x: Floats,
    measured: Mask,
    clock: Clock,
    fill: bool,
    ahead: str | None,
    step: str | None,
    window: str | None = None,
    drivers: Floats | None = None,
) -> Targets:
    """x is [rows, axes], and `measured` [rows, outputs] says which of its y each row has.

    Rows that have any of the `drivers` [rows, drivers] are targets ahead, unless there is a `step`.
    """
    unmeasured = x[~measured.all(1)]
    if x.shape[1] > 1:
        if ahead or step:
            raise InvalidError("--ahead and --step need a series, with one --x.")
        return Targets(unmeasured)
    length, parts, notes = clock.length(step, "--step") if step else None, [], []
    if fill:
        rhythm = _rhythm_of(np.unique(x), clock, length)
        parts += [unmeasured[:, 0], _gaps(rhythm, open_only=not step)]
        notes += [] if step else _notes(rhythm, clock)
    if ahead:
        # These are the x that a session of the file's points would go by.
        known = np.unique(x[measured.any(1)])
        known = known[without_strays(known)][-horizon.LATEST :]
        if window:
            known = known[known >= known[-1] - clock.length(window, "--window")]
        rhythm = _rhythm_of(known, clock, length)
        require_few(
            count := horizon.steps_within(rhythm, clock.length(ahead, "--ahead"), length) // 1
        )
        future = horizon.following(rhythm, max(int(count), 1), open_only=not step)
        if drivers is not None and not step and len(future):
            rows = np.unique(x[~measured.any(1) & ~np.isnan(drivers).all(1)])
            future, between = _with_rows(future, known[-1], rows)
            notes += between
        parts.append(future)
        notes += [] if step else _notes(rhythm, clock)
    return Targets(np.unique(np.concatenate(parts))[:, None], tuple(dict.fromkeys(notes)))
