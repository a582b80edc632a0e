"""What a curve's summary must be like, if it comes from outside."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from cnpserve.core import soundness
from cnpserve.core.families.series import layout, table
from cnpserve.core.families.series.retracting import REMEMBERED
from cnpserve.core.model import Graph
from cnpserve.core.options import Strict
from cnpserve.core.soundness import LARGEST_HELD, Place, Width, require, require_sizes
from cnpserve.core.summary import Summary


class _Layout(Strict):
    boundary: Place = -math.inf
    level: int | None = Field(None, ge=layout.LEVELS[0], le=layout.LEVELS[-1])
    cutoff: Place = -math.inf
    inherited_end: Place = -math.inf
    inherited_width: Width | Literal[0] = 0


class _Frame(Strict):
    layout: _Layout = _Layout()


class _WindowedFrame(_Frame):
    earliest: Place
    aged_out: list[Place] = Field([], max_length=4 * REMEMBERED)
    """Version 1 remembered more."""


def require_sound(summary: Summary, drivers: int, windowed: bool, encoder: Graph) -> None:
    version = table.FORMAT_WITH_DRIVERS if drivers else table.FORMAT
    soundness.require_cells(summary, (version, 1, 2 + drivers), layout.MOST_CELLS, windowed)
    held = soundness.checked_frame(summary, _WindowedFrame if windowed else _Frame).layout
    require(bool(held.inherited_width) == math.isfinite(held.inherited_end), "a width is missing")
    require(windowed or held.cutoff == -math.inf, "it has the edge of a window, and no window")
    require_sizes(x := table.places(summary))
    require(np.diff(x) > 0, "its cells are out of order")
    require(x >= held.cutoff, "it has cells that its window has dropped")
    require(len(summary.extra) == table.extra_size(summary.sums), "some of its sums are missing")
    counts = summary.sums[:, 0]
    require_sizes(summary.sums[:, 1], counts)
    require_sizes(summary.extra, most=summary.count * LARGEST_HELD**2)
    if len(x):
        rows = table.Table.of([summary], encoder)
        require_sizes(np.column_stack([rows.totals, np.delete(rows.low, 1, axis=1)]), counts)
        require_sizes(rows.known - counts[:, None] / 2, counts, 0.5)
