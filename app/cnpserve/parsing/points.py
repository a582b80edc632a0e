"""A file's points, group by group, with an account of every row that gives none."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.replies import as_sent
from cnpserve.core.values import LARGEST
from cnpserve.errors import InvalidError
from cnpserve.parsing import doubts, remarks, splits
from cnpserve.parsing.axes import axes_of
from cnpserve.parsing.cells import folded
from cnpserve.parsing.choosing import Chosen, chosen
from cnpserve.parsing.clock import Clock
from cnpserve.parsing.columns import Column, Labels
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.layout import table_of
from cnpserve.parsing.numbers import doubted_dots
from cnpserve.parsing.outputs import driver_of, noise_of, output_of
from cnpserve.parsing.questions import Doubt, listing, skipped
from cnpserve.parsing.sheets import Row, Source, opened
from cnpserve.parsing.table import Table

_MOST_DOUBTED_SERIES = 2000
_MOST_DOUBTS = 12


@dataclass(frozen=True)
class FilePoints:
    """Rows that have an x and every y."""

    x_names: list[str]
    y_names: list[str]
    clocks: list[Clock]
    """One for each axis."""
    x: Floats
    """[points, axes], in the file's order. Times are Unix seconds."""
    y: Floats
    """[points, outputs]"""
    lines: Ints
    unmeasured: Floats
    """[rows, axes]: the x of rows without a y."""
    noise: Floats | None = None
    """[points]"""
    labels: dict[str, str] = field(default_factory=dict)
    """What tells this series from the file's others."""
    ids: list[str] = field(default_factory=list)
    """From `read_points`, each point's value in the column `id`."""
    driver_names: list[str] = field(default_factory=list)
    drivers: Floats | None = None
    """[points, drivers], with NaN for a missing value."""

    def part(self, rows: Ints | Mask | slice) -> "FilePoints":
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            lines=self.lines[rows],
            noise=None if self.noise is None else self.noise[rows],
            drivers=None if self.drivers is None else self.drivers[rows],
        )

    @property
    def has_choices(self) -> bool:
        return any(clock.choices for clock in self.clocks)

    def sent(self, x: Floats) -> Any:
        """Places [places, axes] as a session takes them, with the text of each choice."""
        if not self.has_choices:
            return as_sent(x)
        columns = [
            c.written(a) if c.choices else a.tolist() for c, a in zip(self.clocks, x.T, strict=True)
        ]
        return list(map(list, zip(*columns, strict=True)))

    def received(self, x: Any) -> Floats:
        """The reverse of `sent`."""
        if self.has_choices:
            x = [
                [
                    c.choices.index(v) if c.choices else v
                    for c, v in zip(self.clocks, row, strict=True)
                ]
                for row in x
            ]
        return np.reshape(x, (-1, len(self.clocks))).astype(float)

    @property
    def clock(self) -> Clock:
        return self.clocks[0]

    @property
    def timed(self) -> bool:
        return self.clock.timed


@dataclass(frozen=True)
class Group:
    """The rows that have one value in each --by column. A row may lack any of its y."""

    labels: dict[str, str]
    rows: Ints | slice


@dataclass(frozen=True)
class Reading:
    """Every row that has an x. Arrays are as in `FilePoints`, but y is NaN where it is missing."""

    x_names: list[str]
    y_names: list[str]
    clocks: list[Clock]
    x: Floats
    y: Floats
    lines: Ints
    noise: Floats | None
    by: dict[str, Labels]
    notes: list[str]
    warnings: list[Doubt]
    driver_names: list[str]
    drivers: Floats | None
    outcomes: dict[str, Floats] = field(default_factory=dict)
    """[rows] for each column that a limit names, with NaN where it is missing."""

    @property
    def label_names(self) -> list[str]:
        """The keys of the labels of each of `series`."""
        return [*self.by, self._y_label] if len(self.y_names) > 1 else list(self.by)

    @property
    def _y_label(self) -> str:
        return "--y" if "y" in self.by else "y"

    def groups(self) -> list[Group]:
        """In the order in which they first come."""
        if not self.by:
            return [Group({}, slice(None))]
        codes = _group_codes(self.by, len(self.x))
        order = codes.argsort(kind="stable")
        return [
            Group({name: c.names[c.codes[rows[0]]] for name, c in self.by.items()}, rows)
            for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        ]

    def points(self, group: Group | None = None, output: int | None = None) -> FilePoints:
        """Of one group or of all, and for one --y or for all."""
        group = group or Group({}, slice(None))
        outputs = slice(None) if output is None else slice(output, output + 1)
        x, y = self.x[group.rows], self.y[group.rows, outputs]
        lacking = ~_is_whole(y)
        kept: Mask | slice = ~lacking if lacking.any() else slice(None)
        labels = dict(group.labels)
        if output is not None and len(self.y_names) > 1:
            labels[self._y_label] = self.y_names[output]
        every_row = FilePoints(
            self.x_names,
            self.y_names[outputs],
            self.clocks,
            x,
            y,
            self.lines[group.rows],
            unmeasured=x[lacking],
            noise=None if self.noise is None else self.noise[group.rows],
            labels=labels,
            driver_names=self.driver_names,
            drivers=None if self.drivers is None else self.drivers[group.rows],
        )
        return every_row.part(kept)

    def complete(self) -> FilePoints:
        """The rows of all groups that have every y, of which there must be some."""
        if not len((points := self.points()).x):
            raise InvalidError(f"No row has all of {listing(self.y_names)}. Choose other columns.")
        return points

    def series(self) -> list[FilePoints]:
        """One for each group and --y that has any points."""
        found = (
            self.points(g, output) for g in self.groups() for output in range(len(self.y_names))
        )
        return [points for points in found if len(points.x)]


def _is_whole(rows: Floats) -> Mask:
    """Which of the rows [rows, columns] have no NaN."""
    return np.asarray(~np.isnan(rows).any(1))


def _group_codes(by: dict[str, Labels], rows: int) -> Ints:
    return reduce(
        splits.combined, (labels.codes for labels in by.values()), np.zeros(rows, np.intp)
    )


def _of_rows(labels: dict[str, Labels], rows: Mask) -> dict[str, Labels]:
    return {name: Labels(each.codes[rows], each.names) for name, each in labels.items()}


def _rows(
    table: Table, choice: Chosen, columns: dict[int, Column], suspects: list[int], dialect: Dialect
) -> tuple[Reading, dict[str, Labels]]:
    """The rows that have an x, and their labels in the `suspects` columns."""
    lines, separator = columns[choice.y[0]].lines, table.sheet.separator
    by = {table.names[column]: columns.pop(column).labels() for column in choice.by}
    others = {table.names[column]: columns.pop(column).labels() for column in suspects}
    dots = [doubt for each in columns.values() for doubt in doubted_dots(each, separator, dialect)]
    for part in chain.from_iterable(choice.x):
        columns[part] = replace(columns[part], y=tuple(columns[column] for column in choice.y))
    groups = _group_codes(by, len(lines))
    x_names, axes = axes_of(table, choice.x, columns, dialect, groups, choice.text)
    x = np.stack([axis.values for axis in axes], 1)
    has_x = _is_whole(x)
    placed = has_x.copy()
    for labels in by.values():
        placed &= np.array([name != "" for name in labels.names])[labels.codes]
    limited = {
        n: output_of(columns[c], placed, separator, dialect) for n, c in choice.outcomes.items()
    }
    read = [output_of(columns.pop(column), placed, separator, dialect) for column in choice.y]
    y = np.stack([values for values, _ in read], 1)
    if (huge := placed & ((np.abs(x) > LARGEST).any(1) | (np.abs(y) > LARGEST).any(1))).any():
        raise InvalidError(f"Line {lines[huge][0]} has a number beyond ±{LARGEST:g}.")
    noise = None if choice.noise_level is None else np.full(len(x), choice.noise_level)
    if choice.noise_column is not None:
        noise = noise_of(
            columns[choice.noise_column],
            np.count_nonzero(~np.isnan(y), axis=1) > 0,
            separator,
            dialect,
        )
    told = [driver_of(columns.pop(c), placed, separator, dialect) for c in choice.drivers]
    drivers = np.stack([values for values, _ in told], 1) if told else None
    # A row with drivers and no y is not skipped: it gives the drivers at a target.
    idle = placed if drivers is None else placed & np.isnan(drivers).all(1)

    y_names = [table.names[column] for column in choice.y]
    notes = table.sheet.notes + [note for axis in axes for note in axis.notes]
    if table.stop < np.inf:
        notes.append(f"skipped the totals, from line {table.stop} on")
    notes += skipped(lines[~has_x], "without an x")
    notes += skipped(lines[has_x & ~placed], f"without {listing(list(by))}")
    for name, values in zip(y_names, y.T, strict=True):
        lacking = "without a y" if len(y_names) == 1 else f"without {name!r}"
        notes += skipped(lines[idle & np.isnan(values)], lacking)
    reading = Reading(
        x_names,
        y_names,
        [axis.clock for axis in axes],
        x[placed],
        y[placed],
        lines[placed],
        None if noise is None else noise[placed],
        _of_rows(by, placed),
        notes,
        dots + [doubt for _, found in [*read, *told, *limited.values()] for doubt in found],
        [table.names[column] for column in choice.drivers],
        None if drivers is None else drivers[placed],
        {name: values[placed] for name, (values, _) in limited.items()},
    )
    return reading, _of_rows(others, placed)


def _value_doubts(reading: Reading) -> list[Doubt]:
    found = []
    if len(reading.x_names) == 1 and not reading.clocks[0].timed:
        found += doubts.about_x(reading.x_names[0], reading.x[:, 0])
    if reading.drivers is not None:
        for name, values in zip(reading.driver_names, reading.drivers.T, strict=True):
            found += doubts.about_driver(name, values)
    for name, values in reading.outcomes.items():
        known = ~np.isnan(values)
        found += doubts.about_y(name, reading.x[known], values[known], reading.lines[known])
    many = _group_codes(reading.by, len(reading.x)).max() >= _MOST_DOUBTED_SERIES
    for points in (replace(reading, by={}) if many else reading).series():
        group = ", ".join(f"{name}={points.labels[name]}" for name in ({} if many else reading.by))
        for doubt in doubts.about_y(points.y_names[0], points.x, points.y[:, 0], points.lines):
            found.append(replace(doubt, message=f"{doubt.message} ({group})") if group else doubt)
    return list({doubt.message: doubt for doubt in found}.values())[:_MOST_DOUBTS]


def _is_renamed(table: Table, headers: list[Row], starts: list[int]) -> bool:
    """Whether any of the tables that begin at these lines has other names than the first."""
    alike = {
        row.line
        for row in headers
        if all(folded(row.cells[column]) == folded(table.names[column]) for column in table.valued)
    }
    # A title may stand between the start and the names.
    return any(alike.isdisjoint((start, start + 1)) for start in starts)


def reading_of(table: Table, selection: Selection, dialect: Dialect) -> Reading:
    choice = chosen(table, selection)
    remarking = remarks.candidates(table, [*choice.columns(), *choice.filters])
    splitting = [] if selection.pool else splits.candidates(table, choice)
    suspects = sorted({*remarking, *splitting})
    columns, headers = table.load(choice.columns() + suspects, choice.filters)
    reading, others = _rows(table, choice, columns, suspects, dialect)

    measured = ~np.isnan(reading.y[:, 0])
    groups = _group_codes(reading.by, len(measured))[measured]

    def labels_in(columns: list[int]) -> dict[str, Labels]:
        return _of_rows({table.names[c]: others[table.names[c]] for c in columns}, measured)

    # A column that names the series comes before one that names their units.
    found: list[Doubt] = []
    if not selection.pool:
        x, y = reading.x[measured], reading.y[measured, 0]
        numeric = {table.names[column] for column in table.valued}
        labels = labels_in([column for column in splitting if not remarks.is_flag(table, column)])
        doubt = splits.several_series(x, y, groups, labels, numeric)
        if starts := table.starts(headers):
            tables = np.searchsorted(starts, reading.lines[measured], "right") + 1
            renamed = _is_renamed(table, headers, [starts[n - 2] for n in set(tables) - {1}])
            doubt = splits.several_tables(x, y, groups, tables, renamed) or doubt
        found += filter(None, [doubt])
    found += remarks.doubts_from(
        labels_in(remarking), groups, reading.lines[measured], selection.pool
    )
    return replace(reading, warnings=reading.warnings + found + _value_doubts(reading))


def read(source: Source, selection: Selection, dialect: Dialect) -> Reading:
    try:
        table = table_of(source, dialect, selection)
    except InvalidError as error:
        if not (selection.choices and len(selection.x) > 1):
            raise
        # Where every x is a choice, y is the only column of numbers.
        try:
            table = table_of(source, dialect, selection, fewest_columns=1)
        except InvalidError:
            raise error from None
    return reading_of(table, selection, dialect)


def with_ids(reading: Reading) -> FilePoints:
    """All complete rows, with the first --by column as their `ids`."""
    points = reading.complete()
    if not reading.by:
        return points
    codes, names = next(iter(reading.by.values()))
    return replace(points, ids=[names[c] for c in codes[_is_whole(reading.y)].tolist()])


def read_points(
    path: str, x: list[str], y: list[str], dialect: Dialect, axes: int = 1, id: str | None = None
) -> FilePoints:
    """`axes` is how many columns to take for x if none is named; `id` names a column of labels."""
    selection = Selection(tuple(x), tuple(y), axes, (id,) if id else ())
    return with_ids(read(opened(path), selection, dialect))
