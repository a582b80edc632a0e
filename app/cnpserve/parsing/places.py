"""A second table, of places at which to answer."""

from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.parsing.axes import axes_of
from cnpserve.parsing.choosing import named_axes
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.layout import table_of
from cnpserve.parsing.points import Reading
from cnpserve.parsing.questions import listing, skipped
from cnpserve.parsing.sheets import Source


def read_places(source: Source, like: Reading, dialect: Dialect) -> tuple[Floats, list[str]]:
    """[places, axes] from a table that has the columns of x of `like`, and notes on it."""
    wanted = tuple(like.x_names)
    dialect = replace(dialect, sheet=None, separator=None)
    table = table_of(source, dialect, Selection(x=wanted), fewest_columns=len(wanted))
    notes = []
    try:
        parts = named_axes(table, wanted)
    except InvalidError:
        if len(table.valued) != len(wanted):
            raise InvalidError(
                f"{source.name} must have the columns {listing(wanted)}, and has {table.listing()}."
            ) from None
        parts = [[column] for column in table.valued]
        notes.append(f"took {table.listing()} of {source.name} as {listing(wanted)}")
    columns, _ = table.load([column for each in parts for column in each], {})
    lines = columns[parts[0][0]].lines
    names, axes = axes_of(table, parts, columns, dialect, np.zeros(len(lines), np.intp))
    x = np.stack([axis.values for axis in axes], 1)
    placed = ~np.isnan(x).any(1)
    x = x[placed]
    for index, (axis, clock) in enumerate(zip(axes, like.clocks, strict=True)):
        if axis.clock.timed != clock.timed:
            kind = "times, as in 2024-01-31" if clock.timed else "numbers"
            raise InvalidError(
                f"{names[index]!r} of {source.name} must hold {kind}, as the data does."
            )
        if clock.timed and axis.clock.zone is None:
            x[:, index] = clock.from_wall(x[:, index])
    return x, notes + skipped(lines[~placed], f"of {source.name} without an x")
