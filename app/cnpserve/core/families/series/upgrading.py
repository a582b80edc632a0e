"""Version 1's cells as rows of version 2. Nothing is lost, and merged points stay merged."""

import numpy as np

from cnpserve.core.families.base import Family
from cnpserve.core.families.frozen.kriging import grid
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.families.series.table import Table
from cnpserve.core.summary import Summary


def converted(summary: Summary, earlier: Family) -> Summary:
    """Both versions keep the count and the exact totals of y and its square."""
    frame, sums = {}, summary.sums
    if earlier.options.window:
        frame["earliest"] = summary.frame["marks"][0]
        if aged_out := summary.frame.get("aged_out"):
            frame["aged_out"] = aged_out
    if not len(summary.keys):
        empty = Table(np.zeros(0), np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2)))
        return empty.summary(summary.count, frame)
    x, layout = grid.centroids(summary)[:, 0], Layout()
    (width,), keys = grid.widths(summary), summary.keys[:, 0]
    if summary.frame["pooled"] and (shared := keys[sums[:, 0] > 1]).size:
        layout = Layout(inherited_end=float(shared[-1] + 1) * width, inherited_width=width)
        x = np.minimum(x, np.nextafter((keys + 1) * width, -np.inf))
    if sums[:, 0].sum() < summary.count:
        layout = layout._replace(cutoff=float(keys[0]) * width)
    table = Table(x + 0.0, sums[:, 0], sums[:, grid.Y : grid.Y + 2], sums[:, grid.Y + 2 :])
    return table.summary(summary.count, frame | layout.stored())
