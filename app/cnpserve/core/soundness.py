"""Checks of a summary that comes from outside, where a right CRC proves nothing.

They hold it to the shapes and sizes that writes could have made, so that it can cost no more
time or memory than any session, and cannot fail in code that trusts its state.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, ValidationError

from cnpserve.core.arrays import Floats
from cnpserve.core.options import Schema
from cnpserve.core.summary import Summary
from cnpserve.core.values import LARGEST
from cnpserve.errors import InvalidError

LARGEST_HELD = 10 * LARGEST
"""No x or y in a state is larger. The edge of a cell can lie further out than any point."""
MOST_POINTS = 10**14
"""Far more than can be sent, and still exact in the floats in which Redis counts."""

Place = Annotated[float, Field(ge=-1e3 * LARGEST, le=1e3 * LARGEST)]
Width = Annotated[float, Field(ge=1e-200, le=1e3 * LARGEST)]
Ends = Annotated[list[Place], Field(min_length=2, max_length=2)]


def unsound(flaw: str) -> InvalidError:
    return InvalidError(
        f"The snapshot is damaged: {flaw}. Nothing was made from it. Save the session again.",
        "invalid_snapshot",
    )


def require(holds: object, flaw: str) -> None:
    if not np.all(np.asarray(holds)):
        raise unsound(flaw)


def require_cells(
    summary: Summary, layout: tuple[int, int, int], most: int, windowed: bool = False
) -> None:
    """`layout` is the format, and the numbers of keys and of sums in a row."""
    keys, sums = summary.keys, summary.sums
    require(
        (summary.format, keys.shape[1], sums.shape[1]) == layout,
        "its cells are not those of its model and options",
    )
    require(len(keys) <= most, f"it has {len(keys):,} cells, and its model keeps {most:,}")
    counts = sums[:, 0]
    whole = (counts >= 1) & (counts <= MOST_POINTS) & (counts == np.floor(counts))
    require(whole, "a cell's count is not a number of points")
    held = counts.sum()
    require(held <= summary.count if windowed else held == summary.count, "its counts disagree")
    require(len(np.unique(keys, axis=0)) == len(keys), "a cell stands twice")


def require_sizes(sums: Floats, counts: Floats | float = 1, most: float = LARGEST_HELD) -> None:
    """Of sums [cells, ...] over `counts` [cells] values, of which none is larger than `most`."""
    require(counts * most >= np.abs(sums).T, "it holds a number that no points add up to")


def require_no_extra(summary: Summary) -> None:
    require(not len(summary.extra), "there are bytes after its cells")


def checked_frame(summary: Summary, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(summary.frame)
    except ValidationError:
        raise unsound("the description of its cells cannot be read") from None
