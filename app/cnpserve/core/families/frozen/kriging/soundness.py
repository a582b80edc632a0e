"""What a summary of version 1 must be like, if it comes from outside."""

from typing import Annotated

import numpy as np
from pydantic import Field

from cnpserve.core import soundness
from cnpserve.core.families.frozen.kriging import grid, window
from cnpserve.core.options import Strict
from cnpserve.core.soundness import LARGEST_HELD, Ends, Place, require, require_sizes
from cnpserve.core.summary import Summary


class _Frame(Strict):
    levels: list[Annotated[int, Field(ge=-400, le=400)]]
    pooled: bool


class _WindowedFrame(_Frame):
    marks: Ends
    newest: list[Place] = Field([], max_length=window.STRAYS)
    aged_out: list[Place] = Field([], max_length=window.REMEMBERED)


def require_sound(summary: Summary, axes: int, cells: grid.Grid) -> None:
    windowed = bool(cells.window)
    soundness.require_cells(summary, (1, axes, axes + 5), cells.most, windowed)
    soundness.require_no_extra(summary)
    levels = soundness.checked_frame(summary, _WindowedFrame if windowed else _Frame).levels
    require(len(levels) == axes, "it has another number of axes")
    if len(summary.keys):
        require(summary.frame.get("newest") != [], "its window lies nowhere")
    require_sizes(summary.keys.astype(float), most=2.0**53)
    require(np.diff(summary.keys[:, 0]) >= 0, "its cells are out of order")
    sums, counts = summary.sums, summary.sums[:, 0]
    require_sizes(np.delete(sums, [grid.Y_SQUARED, -1], axis=1), counts)
    require_sizes(sums, counts, LARGEST_HELD**2)
    require_sizes(grid.centroids(summary))
