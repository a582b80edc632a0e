"""Fill the steps that have no reading. Training and the service both do it this way."""

from collections.abc import Sequence

import numpy as np

from cnpserve.core.arrays import Floats, Ints

LATEST_GAPS = 4
"""How many of the latest long gaps are filled with their usual cycle."""
SHORTEST_GAP, CYCLE_SHARE = 4, 1 / 6
"""A gap is long from this many missing steps, and this share of the first period."""
CYCLES = 3


def filled(steps: int, known: Ints, y: Floats, periods: Sequence[float]) -> Floats:
    """[steps], from values y at the rising indices `known`. `periods` are in steps, shortest first.

    A gap is a straight line. A long one also gets the mean shape of the cycles before it, since a
    flat day just before the latest readings would pass for a change in the series.
    """
    values = np.interp(np.arange(steps), known, y)
    cycles = [round(period) for period in periods if period]
    if not cycles:
        return values
    long = np.diff(known) > max(SHORTEST_GAP, CYCLE_SHARE * cycles[0])
    for gap in long.nonzero()[0][-LATEST_GAPS:].tolist():
        start, end = int(known[gap]), int(known[gap + 1])
        if fitting := [cycle for cycle in cycles if cycle <= start - known[0]]:
            cycle = fitting[-1]
            count = min(CYCLES, (start - known[0]) // cycle)
            usual = values[start - count * cycle : start].reshape(count, cycle).mean(0)
            shape = usual[np.arange(end - start + 1) % cycle]
            values[start : end + 1] += shape - np.linspace(shape[0], shape[-1], len(shape))
    return values
