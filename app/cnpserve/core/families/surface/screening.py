"""Find the few points that would ruin the answer for all the others."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.partition import identities
from cnpserve.core.inputs import Inputs
from cnpserve.core.replies import Notice, notice

FEWEST_CELLS = 12
"""With fewer, there is no telling what is usual."""
_MOST_STRAYS = 3
_STRAY_EXTENTS = 30
_CONFLICT = 5
"""Repeats conflict if they scatter by this many of their stated standard deviations."""


def inner_range(values: Floats, left_out: int) -> tuple[Floats, Floats]:
    ordered = np.partition(values, [left_out, len(values) - 1 - left_out], axis=0)
    return ordered[left_out], ordered[-1 - left_out]


def stray_places(x: Floats) -> Mask:
    """The few of the distinct places [places, axes] that lie far from all the rest."""
    low, high = inner_range(x, min(_MOST_STRAYS, len(x) // FEWEST_CELLS))
    reach = np.where(high > low, _STRAY_EXTENTS * (high - low), np.inf)
    return np.asarray(((x < low - reach) | (x > high + reach)).any(1))


def reconciled(cells: Cells, inputs: Inputs) -> tuple[Cells, list[Notice]]:
    """Where repeats disagree by far more than their stated errors, take their scatter instead."""
    rows = np.flatnonzero(~cells.unstated & (cells.sample_count == cells.count))
    if not len(rows):
        return cells, []
    _, first, place = np.unique(identities(cells.keys[rows, :-1]), True, True)
    count, stated = cells.count[rows], cells.stated[rows]
    offset = cells.mean[rows] - cells.mean[rows][first][place]
    total = np.bincount(place, count)
    offset -= (np.bincount(place, count * offset) / total)[place]
    seen = np.bincount(place, cells.scatter[rows] + count * offset**2) / (total - 1).clip(1)
    rounding = (1e-9 * cells.mean[rows][first]) ** 2
    disputed = seen > _CONFLICT**2 * np.bincount(place, count * stated) / total + rounding
    if not disputed.any():
        return cells, []
    marked, raised = np.zeros(len(cells), bool), cells.stated.copy()
    marked[rows] = disputed[place]
    raised[marked] = seen[place][disputed[place]]
    message = (
        f"Repeats disagree by far more than their `noise` at {disputed.sum():,} of the places, "
        f"such as {place_of(cells, marked, inputs)}. Their own scatter is taken as their noise. "
        "Retract any mistake, or leave `noise` out to have it fitted."
    )
    return replace(cells, stated=raised), [notice("conflicting_points", message)]


def spelled(value: float | str) -> str:
    return repr(value) if isinstance(value, str | bool) else f"{value:.15g}"


def place_of(cells: Cells, marked: Mask, inputs: Inputs) -> str:
    """The first marked cell's x, for a message."""
    return "[" + ", ".join(map(spelled, inputs.written(cells.centroid[marked][:1])[0])) + "]"


def screened(
    cells: Cells, x: Floats, inputs: Inputs, outliers: Callable[[Floats, Cells], tuple[Mask, Mask]]
) -> tuple[Mask, list[Notice]]:
    """Which cells to use, and warnings of the others. x [cells, axes] are their flat places.

    `outliers` marks the values of y that are to be reported, and those that are not to be used.
    """
    usable, warnings = np.ones(len(cells), bool), []
    if len(cells) >= FEWEST_CELLS and (strays := stray_places(x * ~inputs.is_choice)).any():
        message = (
            f"{cells.count[strays].sum():,.0f} of the points lie far from all the rest, such as "
            f"the one at {place_of(cells, strays, inputs)}. They are not used. Retract them if x "
            "is wrong."
        )
        warnings.append(notice("stray_points", message))
        usable, cells, x = ~strays, cells[~strays], x[~strays]
    odd, wild = outliers(x, cells)
    if odd.any():
        usable[np.flatnonzero(usable)[wild]] = False
        fate = f"Of those, {wild.sum():,} are too far to be used."
        if (odd == wild).all():
            fate = "They are taken to have failed, and are not used."
        message = (
            f"y is far from all the rest at {odd.sum():,} of the places, such as "
            f"{place_of(cells, wild if wild.any() else odd, inputs)}. {fate} Retract "
            "mistakes, and send real values with their `noise`."
        )
        warnings.append(notice("outliers", message))
    return usable, warnings
