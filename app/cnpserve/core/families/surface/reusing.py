"""A stream mostly adds a cell or two under the same kernels, so its last solve is grown."""

import threading
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Ints
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.factors import Factored
from cnpserve.core.families.surface.fitting import Fit
from cnpserve.core.families.surface.partition import Hashes, identities
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.solving import Solved, judged_cells

_FEWEST_CELLS = 300
"""Smaller solves are quick, and their kernels change with nearly every point."""
_MOST_NEW = 100
_REMEMBERED = 3


class _Earlier(NamedTuple):
    fit: Fit
    cells: Hashes
    factored: Factored


_earlier: list[_Earlier] = []
_lock = threading.Lock()


def _grown(earlier: _Earlier, data: Observed, cells: Hashes) -> tuple[Solved, Ints] | None:
    """The solve with the earlier cells first, and that order. None if any of them has changed."""
    by_identity = cells.argsort()
    old = by_identity[np.searchsorted(cells[by_identity], earlier.cells).clip(0, len(cells) - 1)]
    new = np.setdiff1d(np.arange(len(cells)), old)
    if (cells[old] != earlier.cells).any() or not 0 < len(new) == len(cells) - len(
        old
    ) <= _MOST_NEW:
        return None
    order = np.concatenate([old, new])
    # The decoder is shown the very cells that a fresh solve would show it.
    judged = order.argsort()[-judged_cells(len(cells)) :]
    if judged.min() < len(old) - earlier.factored.precision.shape[-1]:
        return None
    with suppress(np.linalg.LinAlgError):
        ordered = Observed(*(column[:, order] for column in data))
        return Solved(earlier.fit, ordered, NUMPY, (earlier.factored, judged)), order
    return None


def solved(fit: Fit, data: Observed) -> Solved:
    """`Solved(fit, data, NUMPY)` for one task, but for rounding."""
    if data.y.shape[1] < _FEWEST_CELLS:
        return Solved(fit, data, NUMPY)
    cells = identities(np.column_stack([column[0] for column in data]).view(np.int64))
    with _lock:
        earlier = next((each for each in _earlier if each.fit is fit), None)
    found, order = (earlier and _grown(earlier, data, cells)) or (Solved(fit, data, NUMPY), ...)
    with _lock:
        others = [each for each in _earlier if each.fit is not fit]
        _earlier[:] = [_Earlier(fit, cells[order], found.factored), *others][:_REMEMBERED]
    return found
