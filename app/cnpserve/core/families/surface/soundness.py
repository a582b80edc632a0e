"""What a surface's summary must be like, if it comes from outside."""

import numpy as np
from pydantic import Field

from cnpserve.core import soundness
from cnpserve.core.families.surface import cells, partition
from cnpserve.core.inputs import Inputs
from cnpserve.core.options import Strict
from cnpserve.core.soundness import LARGEST_HELD, Ends, Width, require, require_sizes
from cnpserve.core.summary import Summary


class _Frame(Strict):
    extent: list[Ends] = Field([])
    partition: list[int] = Field([0, 0], min_length=2, max_length=2)
    upgraded_widths: list[Width] = Field([])


def require_sound(summary: Summary, axes: int, capacity: int) -> None:
    soundness.require_cells(summary, (cells.FORMAT, axes + 1, cells.OFFSETS.start + axes), capacity)
    soundness.require_no_extra(summary)
    frame = soundness.checked_frame(summary, _Frame)
    for name in ("extent", "upgraded_widths"):
        if name in summary.frame:
            require(len(getattr(frame, name)) == axes, "it has another number of axes")
    require([low <= high for low, high in frame.extent], "its extent runs backwards")
    require(partition.Partition(*frame.partition).is_possible, "its cells have no possible width")
    require(partition.are_classes(summary.keys[:, -1]), "a cell has no class of noise")
    require_sizes(partition.places_of(summary.keys))
    sums, counts = summary.sums, summary.sums[:, cells.COUNT]
    squares = [cells.STATED, cells.Y_SQUARED, cells.Y_SQUARED + 3]
    require_sizes(np.delete(sums, squares, axis=1), counts)
    require_sizes(sums[:, squares], counts, LARGEST_HELD**2)
    require_sizes(sums[:, cells.SAMPLE_COUNT], counts, 1)


def require_possible(summary: Summary, inputs: Inputs) -> None:
    """Of a summary that is otherwise sound."""
    for x in (partition.places_of(summary.keys), cells.centroids(summary.keys, summary.sums)):
        known = (x.round() >= 0) & (x.round() < inputs.sizes)
        require(known | ~inputs.is_choice, "a point has an unknown choice")
        require((x > 0) | ~inputs.log, "a point is not above zero on a log scale")
