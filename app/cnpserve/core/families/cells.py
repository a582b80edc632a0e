"""Cells in plain terms: where each lies, and the count, mean and scatter of its points."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnpserve.core.arrays import Floats


@dataclass(frozen=True)
class Cells:
    """Sorted by position."""

    x: Floats
    """[cells, axes]: the centroid of each cell's points."""
    count: Floats
    """[cells]"""
    mean: Floats
    """[cells]"""
    scatter: Floats
    """[cells]: the sum of squared deviations from the cell's mean."""

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of y, with every cell weighing the same."""
        centre = float(self.mean.mean())
        return centre, math.sqrt(np.mean((self.mean - centre) ** 2 + self.scatter / self.count))
