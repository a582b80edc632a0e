"""Features of cells scattered over one or two axes: their texture and each target's neighbours."""

import math

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.base import (
    MOST_COUNT,
    REACH,
    Features,
    repeat_features,
    shape_features,
)
from cnpserve.core.families.frozen.kriging.features.texture import Texture, metric

SINGLES = 16
"""This many cells, near the target and on all sides of it, stand alone."""
GROUPED = 80
"""The next nearest are merged by direction."""
_SCREENING = 0.35
"""A cell counts as this much further away for each one before it in its direction."""
_SCALE_FLOOR = 0.04
"""The least local spread of y that the decoder divides by, in standard deviations."""
_SAME_UNITS = 5.0
"""Axes whose extents differ by less than this are first assumed to share their units."""


class ScatteredFeatures:
    def __init__(
        self, cells: Cells, same_units: bool = False, bounds: tuple[float, float] | None = None
    ) -> None:
        """Without `bounds`, `cells` must be two or more, and differ in y.

        `bounds` is the range of x for a model with units of its own, whose y is about zero.
        """
        count, axes = cells.x.shape
        if bounds is None:
            self.centre, self.scale = cells.moments
            low, high = cells.x.min(0), cells.x.max(0)
        else:
            self.centre, self.scale = 0.0, math.sqrt((cells.mean @ cells.mean + 0.2) / (count + 1))
            low, high = np.full(axes, bounds[0]), np.full(axes, bounds[1])
        self.middle, extent = (low + high) / 2, high - low
        self.unit, other_stretch = _units(extent, same_units)
        self.half = extent / self.unit / 2
        x, z = (cells.x - self.middle) / self.unit, (cells.mean - self.centre) / self.scale
        weight = np.minimum(cells.count, MOST_COUNT)
        # With no cells at all, score one imagined cell; it is nobody's neighbour.
        some = (x, z, weight) if count else (np.zeros((1, axes)), np.zeros(1), np.ones(1))
        texture = Texture.of(some[0], some[1], some[2], other_stretch)
        self.metric = metric(texture.stretch) if axes == 2 else np.eye(1)
        self.length = texture.length + 1e-9
        self.statistics = {
            "cells": math.log(count + 1) / 2 - 2,
            "inverse of cells": 3 / (count + 1),
            "scale of y, or else aspect": (
                2 * math.log(self.scale) + 1 if bounds else math.log(2 * self.half.min() + 0.01)
            ),
            **repeat_features(cells, self.scale),
            **shape_features(some[1], "y"),
            "least y": float(some[1].min()) / 2 + 1,
            "greatest y": float(some[1].max()) / 2 - 1,
            **texture.features,
        }
        """The decoder's overview, by name and in its order."""
        self.overview = np.hstack(list(self.statistics.values()))[None].astype(np.float32)
        self.lowest = float(some[1].min())

        within = cells.scatter / np.maximum(cells.count - 1, 1) / self.scale**2
        # Absent cells, far away and of no weight, make up a full set of neighbours.
        self.table = np.zeros((axes + 3, max(count, SINGLES + 1)))
        self.table[:axes] = 1e3
        self.table[:, :count] = np.vstack([(x @ self.metric).T, weight, z, within])

    def beyond(self, x: Floats) -> Floats:
        outside: Floats = (np.abs(x - self.middle) / self.unit - self.half).max(1)
        return np.maximum(outside, 0)

    def features(self, x: Floats) -> Features:
        limit = self.half + REACH
        inside = ((x - self.middle) / self.unit).clip(-limit, limit)
        neighbours, nearest_z = self._neighbours((inside @ self.metric).T)
        outside = np.maximum((np.abs(inside) - self.half).max(1), 0)
        above_lowest = np.maximum(nearest_z - self.lowest, 0)
        targets = np.empty((len(x), 4), np.float32)
        targets[:, 0], targets[:, 1] = self.length, _SCALE_FLOOR
        targets[:, 2], targets[:, 3] = np.arcsinh(outside * 10), np.log(above_lowest + 0.03) / 2
        return Features(self.overview, neighbours.astype(np.float32), targets)

    def _neighbours(self, at: Floats) -> tuple[Floats, Floats]:
        """`Features.neighbours` of targets at [axes, targets], and the four nearest cells' mean."""
        axes, targets = at.shape
        # The slight tilt settles ties on a lattice the same way in any units.
        square = sum((self.table[i] - (at[i, :, None] + 1e-7 * 0.6**i)) ** 2 for i in range(axes))
        most = min(SINGLES + GROUPED, self.table.shape[1])
        nearest = np.argpartition(square, most - 1)[:, :most]
        nearest = np.take_along_axis(nearest, np.take_along_axis(square, nearest, 1).argsort(), 1)
        found = self.table[:, nearest]
        offset, (weight, z, within) = found[:axes] - at[..., None], found[axes:]
        sectors, sector = _sectors(offset)
        # A cell behind others in its direction says less than its distance suggests.
        ahead = (sector == np.arange(sectors)[:, None, None]).cumsum(2, dtype=np.int16)
        ahead = np.take_along_axis(ahead, sector[None], 0)[0]
        remoteness = np.take_along_axis(square, nearest, 1) * (1 + _SCREENING * ahead) ** 2
        group = sector + SINGLES
        singles = np.sort(remoteness.argpartition(SINGLES - 1)[:, :SINGLES])
        np.put_along_axis(group, singles, np.arange(SINGLES), 1)
        groups = SINGLES + sectors
        group = (group + groups * np.arange(targets)[:, None]).ravel()
        rows = [*offset, (offset * offset).sum(0), 1.0, z, z * z, within]
        sums = np.stack(
            [np.bincount(group, (row * weight).ravel(), groups * targets) for row in rows], -1
        ).reshape(targets, groups, -1)
        count = sums[..., axes + 1].copy()
        means = sums / np.maximum(count, 0.5)[..., None]
        square = means[..., axes] - (means[..., :axes] ** 2).sum(-1)
        means[..., axes] = np.sqrt(np.maximum(square - 1e-12, 0))
        means[..., axes + 1] = count
        means[..., axes + 3] = np.maximum(means[..., axes + 3] - means[..., axes + 2] ** 2, 0)
        return means, z[:, :4].mean(1)


def _sectors(offset: Floats) -> tuple[int, Ints]:
    """How many directions are told apart, and which one each of offset [axes, ...] lies in."""
    if len(offset) == 1:
        return 2, (offset[0] > 0).astype(np.intp)
    angle = np.arctan2(offset[1], offset[0]) + 0.1
    return 6, np.floor(angle * (3 / math.pi)).astype(np.intp) % 6


def _units(extent: Floats, same_units: bool) -> tuple[Floats, float]:
    """What to divide each axis by, and the stretch that leads to the other way of doing so."""
    shared = np.full(len(extent), extent.max())
    if len(extent) == 1 or same_units or extent.min() < 1e-150:
        return shared, 0.0
    aspect = math.log(extent[0]) - math.log(extent[1])
    if abs(aspect) < math.log(_SAME_UNITS):
        return shared, -aspect / 2
    return extent, aspect / 2 if abs(aspect) < math.log(50) else 0.0
