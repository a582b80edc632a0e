"""Choose a table's x and y, and keep account of every row that gives no point."""

from dataclasses import dataclass

import numpy as np
import pandas

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.values import LARGEST
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import is_value, read_sheet
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.layout import Table, is_blank, table_of
from cnpserve.parsing.numbers import first_of, likely_marker, numbers_of
from cnpserve.parsing.times import holds_clock, holds_times, seconds_of

Axis = list[int]
"""The columns that make up one axis of x: one, or the parts of a time."""


@dataclass(frozen=True)
class FilePoints:
    x_names: list[str]
    y_names: list[str]
    x: Floats
    """[points, axes], in the file's order. Times are Unix seconds."""
    y: Floats
    """[points, outputs]"""
    lines: list[int]
    ids: list[str]
    timed: bool
    unmeasured: Floats
    """[rows, axes]: the x of rows without a y."""
    notes: list[str]
    warnings: list[str]


def _named_axes(table: Table, wanted: list[str]) -> list[Axis]:
    axes = [
        [table.column(part.strip(), "--x") for part in name.split("+")]
        if (found := table.find(name)) is None
        else [found]
        for name in wanted
    ]
    if len(axes) == 2 and holds_clock(table.cells[axes[1][0]]):
        return [axes[0] + axes[1]]
    return axes


def _default_axes(table: Table, free: list[int], count: int, y_known: bool) -> list[Axis]:
    dates = [c for c in free if holds_times(table.cells[c]) and not holds_clock(table.cells[c])]
    if count == 1 and len(dates) == 1:
        return [dates]
    if len(free) == count + (not y_known):
        return [[column] for column in free[:count]]
    raise InvalidError(
        f"Say which columns to use, with --x (twice for a map) and --y. Those with values: "
        f"{table.listing()}."
    )


def _with_clock(table: Table, axis: Axis, outputs: list[int]) -> Axis:
    """Dates that repeat take their times of day from the only column that has any."""
    clocks = [c for c in table.valued if c not in axis + outputs and holds_clock(table.cells[c])]
    cells = table.cells[axis[0]]
    bare = len(axis) == 1 and holds_times(cells) and not cells.str.contains(":").any()
    return axis + clocks if bare and len(clocks) == 1 and cells.duplicated().mean() > 0.2 else axis


def _is_row_number(table: Table, column: int) -> bool:
    cells = table.cells[column].tolist()
    counts = any(cells == list(map(str, range(n, n + len(cells)))) for n in (0, 1))
    return counts and table.names[column] == "column 1" and len(table.valued) > 2


def _chosen(
    table: Table, x: list[str], y: list[str], axes: int, others: list[int]
) -> tuple[list[Axis], list[int]]:
    outputs = [table.column(name, "--y") for name in y]
    free = [c for c in table.valued if c not in outputs + others and not _is_row_number(table, c)]
    inputs = _named_axes(table, x) if x else _default_axes(table, free, axes, bool(y))
    if len(inputs) == 1:
        inputs = [_with_clock(table, inputs[0], outputs)]
    used = [column for axis in inputs for column in axis]
    outputs = outputs or [column for column in free if column not in used]
    if not y and len(outputs) != 1:
        raise InvalidError(
            f"Say which column to predict, with --y. Choose from: {table.listing()}."
        )
    if len(set(used + outputs)) < len(used + outputs):
        raise InvalidError("--x and --y name the same column twice. Give each once.")
    return inputs, outputs


def _joined(table: Table, axis: Axis) -> pandas.Series:
    """A date and a time of day, or a year, a month and so on, as one text."""
    parts = [table.cells[column] for column in axis]
    if len(parts) == 1:
        return parts[0]
    if holds_clock(table.cells[axis[-1]]) and len(parts) == 2:
        return (parts[0].str.removesuffix(" 00:00:00") + " " + parts[1]).str.strip()
    text = parts[0]
    for mark, part in zip("-- ::", parts[1:], strict=False):
        text = text + mark + part.str.zfill(2)
    return (text + ":00" * (len(parts) == 4)).where(parts[0] != "", "")


def _text_among(cells: pandas.Series, unread: Mask, dialect: Dialect) -> pandas.Series:
    """The unread cells that are not just a way to write "missing"."""
    left = cells[unread]
    return left[np.array([not is_blank(c) and c not in dialect.missing for c in left], bool)]


def _read_axis(table: Table, axis: Axis, name: str, dialect: Dialect, alone: bool) -> Floats:
    cells = _joined(table, axis)
    if alone and (dialect.date_format or holds_times(cells)):
        values, wanted = seconds_of(cells, name, dialect), "time. Correct it, or see --date-format"
    else:
        values, wanted = numbers_of(cells, name, table.separator, dialect), "number"
    unread = _text_among(cells, np.isnan(values), dialect)
    # Words are titles and footers. What looks like a value and is none would be a lost point.
    if not (wrong := unread[np.array([bool(is_value(c)) for c in unread], bool)]).empty:
        raise InvalidError(f"{first_of(wrong, name)}, which is no {wanted}.")
    if len(unread) > max(10, len(cells) / 2) or len(unread) == len(cells):
        raise InvalidError(f"{first_of(unread, name)}, which is no {wanted}.")
    return values


def _read_output(
    table: Table, column: int, placed: Mask, dialect: Dialect
) -> tuple[Floats, list[str]]:
    name, cells = table.names[column], table.cells[column].where(placed, "")
    values = numbers_of(cells, name, table.separator, dialect)
    text = _text_among(cells, np.isnan(values), dialect)
    if len(text) > max(2, np.isfinite(values).sum() / 4):
        raise InvalidError(
            f"{first_of(text, name)}, and {len(text):,} such cells are no numbers. Correct them, "
            "or if they mean that there is no value, say so with --missing."
        )
    markers = pandas.to_numeric([m.replace(",", ".") for m in dialect.missing], errors="coerce")
    values[np.isin(values, markers) | cells.isin(dialect.missing).to_numpy()] = np.nan
    warnings = []
    if len(text):
        warnings.append(f"{first_of(text, name)}. {len(text):,} such cells count as missing.")
    if marker := likely_marker(values[np.isfinite(values)]):
        warnings.append(
            f"{marker[0]:.12g} stands {marker[1]:,} times in {name!r}, far from its other values. "
            f"If it means that there is no value, give --missing={marker[0]:.12g}."
        )
    return values, warnings


def _skipped(table: Table, rows: Mask, reason: str) -> list[str]:
    lines = table.cells.index[rows]
    shown = ", ".join(map(str, lines[:4])) + ", ..." * (len(lines) > 4)
    return [f"skipped {len(lines):,} rows {reason} (lines {shown})"] if len(lines) else []


def _serials(name: str, x: Floats) -> list[str]:
    if "date" not in name.lower() or not 20_000 < x.min() <= x.max() < 80_000:
        return []
    return [
        f"{name!r} was read as numbers. If they are a spreadsheet's days, format them as dates."
    ]


def read_points(
    source: str, x: list[str], y: list[str], dialect: Dialect, axes: int = 1, id: str | None = None
) -> FilePoints:
    """`axes` is how many columns to take for x if none is named; `id` names a column of labels."""
    table = table_of(read_sheet(source, dialect), [*x, *y, *filter(None, [id])])
    labels = [table.column(id, "--id")] if id else []
    inputs, outputs = _chosen(table, x, y, axes, labels)
    x_names = [" + ".join(table.names[column] for column in axis) for axis in inputs]
    alone = len(inputs) == 1
    at = np.stack(
        [_read_axis(table, a, n, dialect, alone) for a, n in zip(inputs, x_names, strict=True)], 1
    )
    placed = ~np.isnan(at).any(1) & (table.cells[labels] != "").all(axis=1).to_numpy()
    read = [_read_output(table, column, placed, dialect) for column in outputs]
    seen = np.stack([values for values, _ in read], 1)
    kept = placed & ~np.isnan(seen).any(1)
    y_names = [table.names[column] for column in outputs]
    if not kept.any():
        raise InvalidError(f"No row has both {x_names} and {y_names}. Choose other columns.")
    if (huge := kept & (np.abs(np.hstack([at, seen])) > LARGEST).any(1)).any():
        raise InvalidError(f"Line {table.cells.index[huge][0]} has a number beyond ±{LARGEST:g}.")
    return FilePoints(
        x_names,
        y_names,
        at[kept],
        seen[kept],
        table.cells.index[kept].tolist(),
        table.cells[labels[0]][kept].tolist() if labels else [],
        alone and bool(dialect.date_format or holds_times(_joined(table, inputs[0]))),
        at[placed & ~kept],
        table.notes
        + _skipped(table, ~placed, "without an x" + " or an id" * bool(id))
        + _skipped(table, placed & ~kept, "without a y"),
        [warning for _, warnings in read for warning in warnings]
        + _serials(x_names[0], at[kept, 0]),
    )
