"""The points that a session is given, parsed once and passed whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cnpserve.core.arrays import Floats


@dataclass(frozen=True, slots=True)
class Context:
    x: Floats
    """[points, ...]"""
    y: Floats
    """[points, outputs]; without columns for a classifier."""
    labels: Sequence[str] = ()
    columns: Mapping[str, Floats] = field(default_factory=dict)
    """Whatever else was given for each point, by its field in a write:

    noise     [points]: each point's own standard deviation, in the terms of y
    drivers   [points, drivers] in the order of the option, with NaN for a missing value
    """
    unnamed_drivers: Sequence[int] = ()
    """The places of the drivers that a write did not name at all, as opposed to giving null."""

    def part(self, rows: slice) -> "Context":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Context(self.x[rows], self.y[rows], self.labels[rows], columns, self.unnamed_drivers)
