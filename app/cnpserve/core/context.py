"""The points that a session is given, parsed once and passed whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from cnpserve.core.arrays import Floats


@dataclass(frozen=True, slots=True)
class Context:
    x: Floats
    """[points, ...]"""
    y: Floats
    """[points, outputs]; without columns for a classifier."""
    labels: Sequence[str] = ()
    noise: Floats | None = None
    """[points]: each point's own standard deviation in the terms of y, where it was given."""

    def part(self, rows: slice) -> "Context":
        noise = None if self.noise is None else self.noise[rows]
        return Context(self.x[rows], self.y[rows], self.labels[rows], noise)
