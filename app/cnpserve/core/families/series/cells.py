"""Picking and pooling the cells of a curve."""

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.cells import Cells


def part(cells: Cells, rows: slice | Ints | Mask) -> Cells:
    return Cells(cells.x[rows], cells.count[rows], cells.mean[rows], cells.scatter[rows])


def joined(first: Cells, second: Cells) -> Cells:
    """Both, one after the other."""
    return Cells(
        np.concatenate([first.x, second.x]),
        np.concatenate([first.count, second.count]),
        np.concatenate([first.mean, second.mean]),
        np.concatenate([first.scatter, second.scatter]),
    )


def pooled(cells: Cells, group: Floats | Ints) -> Cells:
    """One cell for each run of equal values in `group` [cells]."""
    starts = np.append(0, (group[1:] != group[:-1]).nonzero()[0] + 1)
    if len(starts) == len(group):
        return cells
    lengths, count = np.diff(starts, append=len(group)), np.add.reduceat(cells.count, starts)

    def mean_of(values: Floats) -> Floats:
        """Measured from each run's first value, so that equal values keep it exactly."""
        offsets = cells.count * (values - values[starts].repeat(lengths))
        found: Floats = values[starts] + np.add.reduceat(offsets, starts) / count
        return found

    mean = mean_of(cells.mean)
    between = cells.count * (cells.mean - mean.repeat(lengths)) ** 2
    scatter = np.add.reduceat(cells.scatter + between, starts)
    return Cells(mean_of(cells.x[:, 0])[:, None], count, mean, scatter)


def thinned(cells: Cells, most: int, least_width: float = 0) -> Cells:
    """Pooled at one width, a power of two, into at most `most` cells."""
    x = cells.x[:, 0]
    if len(x) <= most and not least_width:
        return cells
    width = least_width or 2 ** np.floor(np.log2(np.median(np.diff(x)) + 1e-150))
    while np.count_nonzero(np.diff(np.floor(x / width))) >= most:
        width *= 2
    return pooled(cells, np.floor(x / width))


def repeat_variance(cells: Cells) -> tuple[float, float]:
    """The variance of points within their cells, and its degrees of freedom."""
    freedom = float(cells.count.sum()) - len(cells.count)
    return float(cells.scatter.sum()) / max(freedom, 1), freedom
