"""Stations: a few places, each measured again and again along one input, such as time.

A station may have a level of its own, which says nothing of the ground beside it. A kernel without
such levels must swing wildly to pass through them all. So the station is offered to the kernel as
one more input, a choice, in which any other place is a value that was never seen.
"""

from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.kernel import squared_distances
from cnpserve.core.families.surface.surfaces import Correlation, Kriged

MOST_STATIONS = 128
"""Each costs the kernel a column."""
_FEWEST_VISITS = 4
_FEWEST_VALUES = 6
"""Along an input with fewer, as in a designed experiment, any curve looks like separate levels."""
_SAME_PLACE = 1e-4
"""In extents. Rounding a station's coordinates does not move a target off it."""


@dataclass(frozen=True)
class Stations:
    fixed: Mask
    """[axes]: the inputs that place a station."""
    places: Floats
    """[stations, fixed axes]"""

    @classmethod
    def among(cls, x: Floats, numbers: Mask) -> "Stations | None":
        """The fewest that there are in x [cells, axes], with any one input left out."""
        most, found = min(MOST_STATIONS, len(x) // _FEWEST_VISITS), []
        values = np.array([len(np.unique(column)) for column in x.T])
        for fixed in ~np.eye(len(values), dtype=bool):
            if (values[fixed] <= most).all() and (values[fixed & numbers] >= _FEWEST_VALUES).any():
                found.append(cls(fixed, np.unique(x[:, fixed], axis=0)))
        fewest = min(found, key=lambda each: len(each.places), default=None)
        return fewest if fewest and len(fewest.places) <= most else None

    def labelled(self, x: Floats) -> Floats:
        """x with a last column: the number of its station, or one more than the last for none."""
        low, extent = self.places.min(0), np.ptp(self.places, axis=0)
        asked, known = ((each - low) / extent for each in (x[:, self.fixed], self.places))
        apart = squared_distances(asked, known, NUMPY)
        labels = np.where(apart.min(1) < _SAME_PLACE**2, apart.argmin(1), len(self.places))
        return np.column_stack([x, labels])


class ByStation:
    """Kriging that was fitted to labelled places, and is asked at plain ones."""

    def __init__(self, kriged: Kriged, stations: Stations) -> None:
        self.kriged, self.labelled = kriged, stations.labelled
        self.scale, self.bytes_held = kriged.scale, kriged.bytes_held

    def at(self, x: Floats) -> Floats:
        return self.kriged.at(self.labelled(x))

    def correlation(self, anchors: Floats) -> Correlation:
        against = self.kriged.correlation(self.labelled(anchors))
        return lambda x: against(self.labelled(x))
