"""Read one axis of x, as numbers or as times."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.inputs import MOST_CHOICES
from cnpserve.core.timeline.clock import WRITABLE
from cnpserve.core.times import DAY, EPOCH, YEAR
from cnpserve.core.values import LONGEST_LABEL
from cnpserve.errors import InvalidError
from cnpserve.parsing import numbered, times, zones
from cnpserve.parsing.affixes import without_footnote
from cnpserve.parsing.cells import LONGEST_VALUE, folded, is_blank, is_value
from cnpserve.parsing.choosing import Parts, holds_dates
from cnpserve.parsing.clock import Clock
from cnpserve.parsing.columns import Column, as_texts, mapped
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.numbers import numbers_of
from cnpserve.parsing.questions import listing
from cnpserve.parsing.sheets import Sheet
from cnpserve.parsing.table import Table

_SUMS_UP = re.compile(r"total|sum|mean|average|year|gesamt", re.IGNORECASE)
_MOST_TITLES = 10
"""Rows of words in a column of x that are always put down to titles and footers."""


class Axis(NamedTuple):
    values: Floats
    """NaN in rows without an x."""
    clock: Clock
    notes: list[str]


def _or_above(above: str, cell: str) -> str:
    return cell or above


def _filled_down(column: Column, last: Column) -> Column:
    """A date or a year may be written only in its first row, above a run of empty cells.

    `last` is the last part of x. A row without it is a footer, and stays as it is.
    """
    if 2 * (sample := column.sample()).count("") < len(sample):
        return column
    written = chain.from_iterable(column.blocks())
    cells = accumulate(written, _or_above)
    return column.rewritten(
        [
            cell if end and is_value(end) else own
            for own, end, cell in zip(block, ends, cells, strict=False)
        ]
        for block, ends in zip(column.blocks(), last.blocks(), strict=True)
    )


def joined(parts: list[Column]) -> Column:
    """A date and a time of day, or a year, a month and so on, as one column."""
    if len(parts) == 1:
        return parts[0]
    with_clock = times.holds_clock(parts[-1].sample())
    name = " + ".join(part.name for part in parts)
    if len(parts) > 6:
        raise InvalidError(
            f"--x {name} joins more than a year, month, day, hour, minute and second."
        )
    parts = [*(_filled_down(part, parts[-1]) for part in parts[:-1]), parts[-1]]
    numbers = parts[: len(parts) - with_clock]
    marks = _marks(numbers)

    def join(blocks: tuple[list[str], ...]) -> list[str]:
        first, *others = map(as_texts, blocks)
        text = np.strings.replace(first, " 00:00:00", "")
        for mark, part in zip(marks, others, strict=False):
            text = text + mark + np.strings.zfill(part, 2)
        if with_clock:
            text = text + " " + others[-1]
        elif marks[-1] == " ":
            text = text + ":00"
        return list(np.where(first == "", first, text).tolist())

    return parts[0].rewritten(map(join, zip(*(p.blocks() for p in parts), strict=True)), name)


def _marks(parts: list[Column]) -> list[str]:
    """What stands before each part but the first."""
    if times.holds_times(parts[0].sample()):
        return list(" ::")[: len(parts) - 1]
    if len(parts) == 2 and re.search(r"week|wk", parts[1].name, re.IGNORECASE):
        return ["-W"]
    if len(parts) > 1 and re.search(r"quarter|qtr|doy|^day|julian", parts[1].name, re.IGNORECASE):
        raise InvalidError(
            f"--x joins a year to a month or a week, and {parts[1].name!r} seems to be neither. "
            "Put the parts in the order year+month+day, or make one column of dates."
        )
    return list("-- ::")[: len(parts) - 1]


def words_among(column: Column, unread: Mask, dialect: Dialect) -> Mask:
    """The unread rows that are not just a way to write "missing"."""
    found = unread.copy()
    if unread.any():
        found[unread] = mapped(
            column.picked(unread), lambda cell: not is_blank(cell) and cell not in dialect.missing
        )
    return found


def _with_a_y(column: Column, rows: Mask, dialect: Dialect) -> Mask:
    """Those of these rows that would lose a point if they were skipped."""
    if not column.y:
        return rows
    return np.asarray(np.any([words_among(y, rows, dialect) for y in column.y], 0))


def _require_read(column: Column, values: Floats, wanted: str, dialect: Dialect) -> None:
    """Words are titles and footers. What looks like a value and is none would be a lost point."""
    unread = words_among(column, np.isnan(values), dialect)
    count, wrong = unread.sum(), unread.copy()
    if count and count <= max(_MOST_TITLES, len(column) / 2) and count < len(column):
        wrong[unread] = _lost_points(column.picked(unread), column.sample())
        wrong = _with_a_y(column, wrong, dialect)
    if wrong.any():
        span = re.fullmatch(r"[\d.]+ ?(?:-|\u2013|to) ?[\d.]+", column.picked(wrong)[0][:100])
        cause = (
            "a span. Give its start or its middle"
            if span and wanted == "number"
            else f"no {wanted}"
        )
        raise InvalidError(f"{column.first(wrong)}, which is {cause}.")
    if np.isnan(values).all():
        raise InvalidError(f"The column {column.name!r} is empty. Choose another --x.")


def _shape(cell: str) -> str:
    """`9 a 9` for `3 March 2024`."""
    return re.sub(r"[^\W\d]+\.?", "a", re.sub(r"\d+", "9", cell[:LONGEST_VALUE]))


def _lost_points(unread: list[str], sample: list[str]) -> Mask:
    """Which unread cells were meant as an x: they are shaped like one, or many have digits."""
    shapes = {_shape(cell) for cell in sample if is_value(cell)}
    numbered = mapped(
        unread, lambda cell: bool(re.search(r"\d", cell)) and not _SUMS_UP.search(cell)
    )
    if len({cell for cell, has in zip(unread, numbered, strict=True) if has}) > _MOST_TITLES:
        return numbered

    def is_like_x(cell: str) -> bool:
        return (
            is_value(cell)
            or _shape(cell) in shapes
            or bool(re.match(r"\d+[-/.]\d+[-/.]\d", cell[:LONGEST_VALUE]))
        )

    found: Mask = numbered & mapped(unread, is_like_x)
    return found


def number_axis(column: Column, separator: str | None, dialect: Dialect) -> Floats:
    values, below, above = numbers_of(column, separator, dialect)
    if words_among(column, np.isnan(values), dialect).any():
        column = column.rewritten(mapped(b, without_footnote).tolist() for b in column.blocks())
        values, below, above = numbers_of(column, separator, dialect)
    values[below | above] = np.nan
    _require_read(column, values, "number", dialect)
    return values


def _instants(
    read: times.Times, column: Column, dialect: Dialect, series: Ints
) -> tuple[Floats, tzinfo | None]:
    """Unix seconds, and the clock to write them by."""
    known = ~np.isnan(read.wall)
    stated, bare = known & ~np.isnan(read.offset), known & np.isnan(read.offset)
    instants = np.where(bare, read.wall, read.wall - read.offset)
    if dialect.zone:
        instants[bare] = zones.localised(read.wall[bare], dialect.zone, series[bare])
        if (skipped := _with_a_y(column, bare & np.isnan(instants), dialect)).any():
            raise InvalidError(
                f"{column.first(skipped)}, a time that clocks in {dialect.zone} skip. If the file "
                "keeps one offset all year, give --timezone a fixed zone such as Etc/GMT-1, which "
                "is UTC+01:00."
            )
        return instants, dialect.zone
    if not stated.any():
        return instants, None
    if not read.offset[stated].any():
        return instants, UTC
    if bare.any():
        raise InvalidError(
            f"{column.first(bare)}, with no offset, though other times have one. Give --timezone "
            "to say which clock it follows."
        )
    return instants, zones.zone_with(instants[stated], read.offset[stated])


def _time_axis(read: times.Times, column: Column, dialect: Dialect, series: Ints) -> Axis:
    read.wall[(read.wall < WRITABLE[0]) | (read.wall > WRITABLE[1])] = np.nan
    _require_read(column, read.wall, "time. Correct it, or see --date-format", dialect)
    instants, zone = _instants(read, column, dialect, series)
    dates = not np.nansum(read.wall % DAY) and not np.nansum(np.abs(read.offset))
    notes = [f"{column.name!r} holds spans of time; took the start of each"] if read.spans else []
    if zone not in (None, UTC, dialect.zone):
        notes.append(
            f"the times have offsets but no zone, so their clock is a guess: {zone}; --timezone "
            "names the right one, and the model's days then follow it too"
        )
    return Axis(
        instants, Clock(timed=True, zone=zone, named=bool(dialect.zone), dates=dates, unit=1), notes
    )


def _numbered_form(column: Column, dialect: Dialect) -> numbered.Form | None:
    if dialect.date_format:
        return numbered.form_named(dialect.date_format, column.sample())
    form = numbered.form_of(next(column.blocks()), column.name)
    return form if form and form.fits(list(filter(is_value, column.sample()))) else None


def axis_of(column: Column, sheet: Sheet, dialect: Dialect, series: Ints) -> Axis:
    """An axis that may be a time. `series` is the same for the rows of one sensor."""
    sample, no_offsets = column.sample(), np.full(len(column), np.nan)
    separator = sheet.separator
    dialect = replace(dialect, timezone=dialect.timezone or sheet.zones.get(column.name))
    if not dialect.date_format and (elapsed := times.elapsed(column)) is not None:
        _require_read(column, elapsed, "time like the others", dialect)
        return Axis(elapsed, Clock(unit=1), [f"read {column.name!r} as seconds that have elapsed"])
    if not dialect.date_format and numbered.holds_fiscal_years(sample):
        years = column.map(numbered.first_year)
        _require_read(column, years, "year like the others", dialect)
        example = next(filter(is_value, sample))
        note = f"read {column.name!r} as years such as {example}; --date-format says otherwise"
        return Axis(years, Clock(unit=YEAR, fiscal=example), [note])
    if dialect.date_format == "excel":
        zero = (sheet.day_zero.replace(tzinfo=UTC) - EPOCH).total_seconds()
        wall = (zero + number_axis(column, separator, dialect) * DAY).round(2)
        return _time_axis(times.Times(wall, no_offsets), column, dialect, series)
    if form := _numbered_form(column, dialect):
        read = times.Times(numbered.seconds_in(form, column), no_offsets)
        axis = _time_axis(read, column, dialect, series)
        notes = [] if form.certain else [f"read {column.name!r} as {form.meaning}"]
        return Axis(axis.values, replace(axis.clock, form=form), notes)
    if dialect.date_format:
        return _time_axis(times.in_format(column, dialect.date_format), column, dialect, series)
    if times.holds_times(sample) and not all(re.fullmatch(r"\d{1,3}-\d{1,3}", c) for c in sample):
        return _time_axis(times.times_of(column, dialect), column, dialect, series)
    values = number_axis(column, separator, dialect)
    clock = Clock.of_numbers(values[~np.isnan(values)])
    if not dialect.zone:
        return Axis(values, clock, [])
    if not clock.has_calendar:
        raise InvalidError(
            f"--timezone needs times, and {column.name!r} holds plain numbers. If they are a "
            "spreadsheet's dates, give --date-format excel."
        )
    return Axis(
        values * (clock.unit or 1), Clock(timed=True, zone=dialect.zone, named=True, unit=1), []
    )


def _among_choices(axis: Axis, placed: Mask, name: str) -> Axis:
    """With only the values of the `placed` rows, sorted, so that a footer's words are no choice.

    Only an empty cell is missing: `none` is a fine additive.
    """
    labels = axis.clock.choices
    used = sorted(labels[position] for position in np.unique(axis.values[placed]).astype(int))
    if not used:
        raise InvalidError(f"No row has both {name!r} and the other --x.")
    if len(used) > MOST_CHOICES or max(map(len, used)) > LONGEST_LABEL:
        raise InvalidError(
            f"{name!r} holds {len(used):,} different texts, such as {used[0][:60]!r}. A choice may "
            f"have {MOST_CHOICES}, of up to {LONGEST_LABEL} characters. Leave it out of --x."
        )
    positions = np.array([used.index(label) if label in used else np.nan for label in labels])
    values = np.where(placed, positions[np.where(placed, axis.values, 0).astype(int)], np.nan)
    spellings: dict[str, list[str]] = {}
    for label in used:
        spellings.setdefault(folded(label), []).append(label)
    notes = [
        f"warning: {name!r} has {listing(alike)} as different choices. If they are one, spell "
        "them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]
    return Axis(values, Clock(choices=tuple(used)), notes)


def axes_of(
    table: Table,
    x: list[Parts],
    columns: dict[int, Column],
    dialect: Dialect,
    groups: Ints,
    text: Collection[int] = (),
) -> tuple[list[str], list[Axis]]:
    """Beside other axes, only what is plainly a date is a time: a coordinate may look like one.

    The `text` columns are choices.
    """
    names, axes, separator = [], [], table.sheet.separator
    for parts in x:
        column = joined([columns.pop(part) for part in parts])
        names.append(column.name)
        plainly = holds_dates(table, parts[0]) and not table.sample(parts[0])[0].isdecimal()
        if parts[0] in text:
            codes, labels = column.labels()
            positions = np.array([i if label else np.nan for i, label in enumerate(labels)])
            axes.append(Axis(positions[codes], Clock(choices=tuple(labels)), []))
        elif len(x) == 1 or len(parts) > 1 or plainly:
            axes.append(axis_of(column, table.sheet, dialect, groups))
        else:
            axes.append(Axis(number_axis(column, separator, dialect), Clock(), []))
    placed = np.asarray(~np.isnan([axis.values for axis in axes]).any(0))
    return names, [
        _among_choices(axis, placed, name) if axis.clock.choices else axis
        for name, axis in zip(names, axes, strict=True)
    ]
