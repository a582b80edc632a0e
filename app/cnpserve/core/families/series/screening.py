"""Which readings count. A network doubts wrong ones softly, and a rule drops loggers' codes."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.batching import Call
from cnpserve.core.families.series.inputs import (
    SUSPECTS,
    Readings,
    cleaned,
    for_screen,
    shares_set_aside,
)
from cnpserve.core.model import Graph
from cnpserve.core.timeline.codes import LOGGER_CODES

FEWEST = 7
"""With fewer readings than this, none is doubted."""
CODE_EXTENTS = 0.25
"""A value such as -9999 is a code, not a reading, if it lies this many extents outside the rest."""
MOST_LOOKS = 4
"""The screen looks at a few dozen suspects at a time, and looks again if most were wrong."""
_CODES = np.array(sorted(LOGGER_CODES))
_SMALLEST_CODE = float(np.abs(_CODES).min())


def logger_codes(y: Floats) -> Mask | None:
    """Which of y are a logger's way of saying that it has no reading, if any are."""
    if len(y) < FEWEST or max(y.max(), -y.min()) < _SMALLEST_CODE:
        return None
    coded = _CODES.take(_CODES.searchsorted(y), mode="clip") == y
    if not coded.any() or coded.all():
        return None
    low, high = y[~coded].min(), y[~coded].max()
    margin = CODE_EXTENTS * (high - low)
    far: Mask = coded & ((y < low - margin) | (y > high + margin))
    return far if far.any() else None


class Screened(NamedTuple):
    y: Floats
    """[readings], with doubted ones moved towards their neighbours."""
    shares: Floats | None
    """[readings]: how far each was moved, from 0 to 1. None if none was."""
    limits: Floats
    firmness: Floats
    """[2] each: a floor and a ceiling, and from 0 to 1 how surely y keeps to each."""
    doubt: float = 0
    """The chance that the latest reading is wrong."""

    def limited(self, values: Floats) -> Floats:
        """Values past a limit, moved towards it by its firmness."""
        (floor, ceiling), (below, above) = self.limits.tolist(), self.firmness.tolist()
        if below:
            values = np.where(values < floor, floor + (1 - below) * (values - floor), values)
        if above:
            values = np.where(values > ceiling, ceiling + (1 - above) * (values - ceiling), values)
        return values


def nearest_readings(y: Floats, values: Floats) -> Floats:
    """The exact y that each of a graph's few float32 values stands for."""
    found: Floats = y[np.abs(y - values[:, None]).argmin(1)]
    return found


def screened(graph: Graph, readings: Readings) -> Generator[Call, list[Floats], Screened]:
    found = Screened(readings.y, None, np.zeros(2), np.zeros(2))
    for _ in range(MOST_LOOKS * (len(readings.y) >= FEWEST)):
        scaled = for_screen(readings._replace(y=found.y))
        chances, limits, firmness = yield Call(graph, scaled.inputs)
        found = found._replace(doubt=max(found.doubt, float(chances[0])))
        if firmness.any():
            exact = nearest_readings(found.y, scaled.centre + scaled.unit * limits.astype(float))
            found = found._replace(limits=exact, firmness=firmness.astype(float))
        if (new := shares_set_aside(len(found.y), chances)) is None:
            break
        shares = new if found.shares is None else np.maximum(new, found.shares)
        found = found._replace(y=cleaned(readings, shares), shares=shares)
        if np.count_nonzero(new == 1) < 0.75 * SUSPECTS:
            break
    return found
