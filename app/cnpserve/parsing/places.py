"""A second table, of places at which to answer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.errors import InvalidError
from cnpserve.parsing.axes import axes_of
from cnpserve.parsing.cells import as_seen
from cnpserve.parsing.choosing import named_axes
from cnpserve.parsing.clock import Clock
from cnpserve.parsing.columns import Labels
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.doubts import about_codes
from cnpserve.parsing.layout import table_of
from cnpserve.parsing.outputs import driver_of
from cnpserve.parsing.points import Reading
from cnpserve.parsing.questions import listing, skipped
from cnpserve.parsing.sheets import Source
from cnpserve.parsing.table import Table


class Listed(NamedTuple):
    x: Floats
    """[places, axes]"""
    drivers: Floats | None = None
    """[places, drivers], with NaN for one that is not given."""
    by: tuple[tuple[str, Labels], ...] = ()
    """The columns that say which group each place is for."""
    clocks: tuple[Clock, ...] = ()
    """Those of the data, with any choices that only this table has after the others."""

    def rows_for(self, labels: dict[str, str]) -> Mask:
        rows = np.ones(len(self.x), bool)
        for name, (codes, names) in self.by:
            rows &= np.array([as_seen(each) == as_seen(labels[name]) for each in names])[codes]
        return rows


def _among(table: Table, names: Iterable[str]) -> dict[str, int]:
    return {name: column for name in names if (column := table.find(name)) is not None}


def read_places(source: Source, like: Reading, dialect: Dialect) -> tuple[Listed, list[str]]:
    """A table that has the columns of x of `like`, and perhaps its drivers; and notes on it."""
    wanted = tuple(like.x_names)
    dialect = replace(dialect, sheet=None, separator=None)
    selection = Selection(x=wanted, drivers=tuple(like.driver_names))
    numbers = sum(not clock.choices for clock in like.clocks)
    table = table_of(source, dialect, selection, fewest_columns=max(numbers, 1))
    driver_columns = _among(table, like.driver_names)
    # One shop's prices are not another's. Bare places are for every group.
    by_columns = _among(table, like.by if driver_columns else ())
    others = [*driver_columns.values(), *by_columns.values()]
    notes = []
    try:
        parts = named_axes(table, wanted)
    except InvalidError:
        free = [column for column in table.valued if column not in others]
        if not len(free) == numbers == len(wanted):
            raise InvalidError(
                f"{source.name} must have the columns {listing(wanted)}, and has {table.listing()}."
            ) from None
        parts = [[column] for column in free]
        taken = listing([table.names[column] for column in free])
        notes.append(f"took {taken} of {source.name} as {listing(wanted)}")
    columns, _ = table.load([column for each in parts for column in each] + others, {})
    lines = columns[parts[0][0]].lines
    text = [each[0] for each, clock in zip(parts, like.clocks, strict=True) if clock.choices]
    names, axes = axes_of(table, parts, columns, dialect, np.zeros(len(lines), np.intp), text)
    x = np.stack([axis.values for axis in axes], 1)
    placed = np.asarray(~np.isnan(x).any(1))
    x, clocks = x[placed], list(like.clocks)
    for index, (axis, clock) in enumerate(zip(axes, like.clocks, strict=True)):
        if axis.clock.timed != clock.timed:
            kind = "times, as in 2024-01-31" if clock.timed else "numbers"
            raise InvalidError(
                f"{names[index]!r} of {source.name} must hold {kind}, as the data does."
            )
        if clock.choices:
            known = {as_seen(each): each for each in (*axis.clock.choices, *clock.choices)}
            own = [known[as_seen(each)] for each in axis.clock.choices]
            every = tuple(dict.fromkeys([*clock.choices, *own]))
            x[:, index] = np.array(list(map(every.index, own)))[x[:, index].astype(int)]
            clocks[index] = Clock(choices=every)
        if clock.timed and axis.clock.zone is None:
            x[:, index] = clock.from_wall(x[:, index])
    notes += skipped(lines[~placed], f"of {source.name} without an x")
    if not driver_columns:
        return Listed(x, clocks=tuple(clocks)), notes
    drivers = np.full((len(x), len(like.driver_names)), np.nan)
    for name, column in driver_columns.items():
        try:
            values, doubts = driver_of(columns[column], placed, table.sheet.separator, dialect)
        except InvalidError as error:
            raise InvalidError(f"In {source.name}: {error.detail}") from None
        drivers[:, like.driver_names.index(name)] = values[placed]
        doubts = [*doubts, *about_codes(name, values[placed])]
        notes += [f"warning: in {source.name}: {doubt.message}" for doubt in doubts]
    labels = {name: columns[column].labels() for name, column in by_columns.items()}
    by = tuple((name, each._replace(codes=each.codes[placed])) for name, each in labels.items())
    return Listed(x, drivers, by, tuple(clocks)), notes
