"""The form of the features, and a few shared statistics."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells

REACH = 2.0
"""How many extents beyond the data the decoders are trained to answer."""
MOST_COUNT = 60.0
"""Counts are capped before a network sees them, so that it goes on smoothing between full cells."""


class Features(NamedTuple):
    """The decoder's inputs, in standardised units."""

    overview: Floats
    """[1, features]: statistics of the whole context."""
    neighbours: Floats
    """[targets, neighbours, channels]: cells near each target, alone or merged into groups.

    The channels are the offset from the target (one per axis), the group's radius, its count
    (zero where there is no such neighbour), its mean, its roughness, the noise seen inside its
    cells, and then any covariates.
    """
    targets: Floats
    """[targets, features]: a typical length, a floor for the scale of y, the covariates, others."""


class FeatureMaker(Protocol):
    centre: float
    scale: float

    def beyond(self, x: Floats) -> Floats:
        """How far outside the data each of x [targets, axes] lies, in extents."""

    def features(self, x: Floats) -> Features:
        """The decoder's inputs at x [targets, axes], brought in to within REACH."""


def shape_features(values: Floats, of: str) -> dict[str, float]:
    """Skewness, kurtosis and mean absolute size of centred values, compressed."""
    unit = values / math.sqrt(values @ values / len(values) + 1e-12)
    square = unit * unit
    return {
        f"skewness of {of}": math.asinh(square @ unit / len(unit)),
        f"kurtosis of {of}": math.log(square @ square / len(unit) + 0.1) - 1,
        f"mean size of {of}": 4 * (float(np.abs(unit).sum()) / len(unit) - 0.8),
    }


def correlation(a: Floats, b: Floats) -> float:
    """The cosine between two vectors."""
    return float(a @ b) / math.sqrt((a @ a) * (b @ b) + 1e-18)


def repeat_features(cells: Cells, scale: float) -> dict[str, float]:
    """How many points share cells, and their pooled variance there."""
    repeats = float(cells.count.sum()) - len(cells.count)
    variance = log_level(float(cells.scatter.sum()) / repeats / scale**2) if repeats else 0.0
    return {
        "repeats": math.log1p(min(repeats, 1e3)) / 4,
        "repeats to a cell": math.log1p(min(repeats / max(len(cells.count), 1), MOST_COUNT)) / 3,
        "variance within cells": variance,
    }


def log_level(variance: float) -> float:
    """A variance in standardised units, as a feature of size about 1."""
    return math.log(max(variance, 0) + 1e-6) / 4 + 0.7
