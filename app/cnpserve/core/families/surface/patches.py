"""Too many cells for one solve are covered by overlapping patches, whose answers are blended.

The cells are halved again and again across their longest direction. Each part's patch also holds
the cells just outside it. Its weight is 1 inside the part, and falls smoothly to 0 well before
those cells run out, so the blend has no seams and still passes through exact data.
"""

import math
from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats, Ints

_BLEND = 0.6
"""The share of a patch's margin over which its weight falls."""


@dataclass(frozen=True)
class Part:
    """A convex region: where x @ normals <= limits."""

    normals: Floats
    """[axes, sides]"""
    limits: Floats
    centre: Floats
    radius: float

    def outside(self, x: Floats) -> Floats:
        """How far outside each x lies. Far away this is an angle, so margins widen there."""
        reach = self.radius + np.linalg.norm(x - self.centre, axis=1)
        found: Floats = (x @ self.normals - self.limits).max(1) / reach
        return found


@dataclass(frozen=True)
class Patch:
    part: Part
    rows: Ints
    margin: float

    def weights(self, x: Floats) -> Floats:
        near = 1 - (self.part.outside(x) / (_BLEND * self.margin)).clip(0, 1)
        found: Floats = near * near * (3 - 2 * near)
        return found


def _parts(x: Floats, normals: Floats, limits: Floats, halvings: int) -> list[Part]:
    centre = x.mean(0)
    if not halvings:
        radius = float(np.median(np.linalg.norm(x - centre, axis=1)))
        return [Part(normals, limits, centre, radius + 1e-12)]
    direction = np.linalg.eigh((x - centre).T @ (x - centre))[1][:, -1]
    along = x @ direction
    middle, parts = np.median(along), []
    for sign in (1, -1):
        inside = sign * (along - middle) <= 0
        sides = np.column_stack([normals, sign * direction]), np.append(limits, sign * middle)
        parts += _parts(x[inside], *sides, halvings - 1)
    return parts


def cover(x: Floats, part_size: int, patch_size: int, everywhere: int) -> list[Patch]:
    """Patches over x [cells, axes], which all hold its first `everywhere` rows as well."""
    halvings = math.ceil(math.log2(len(x) / part_size))
    patches = []
    for part in _parts(x, np.zeros((x.shape[1], 0)), np.zeros(0), halvings):
        outside = part.outside(x)
        nearest = outside.argsort(kind="stable")[:patch_size]
        rows = np.union1d(nearest, np.arange(everywhere))
        patches.append(Patch(part, rows, max(outside[nearest[-1]], 1e-9)))
    return patches
