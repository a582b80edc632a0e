"""An input that is a choice is one axis, whose kernel asks only whether two values are the same.

It is worked out as a column of 0 and 1 for each value. Those columns share the axis's length and
its linear variance, which is then the variance of each value's own effect. Only the service meets
choices, so this is NumPy alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Choices:
    sizes: tuple[int, ...]
    """For each axis, how many values it has: 0 for a number."""

    @classmethod
    def among(cls, sizes: Ints) -> "Choices | None":
        return cls(tuple(sizes.tolist())) if sizes.any() else None

    @cached_property
    def is_choice(self) -> Mask:
        """[axes]"""
        return np.array(self.sizes) > 0

    @cached_property
    def owners(self) -> Ints:
        """[columns]: the axis of each."""
        return np.repeat(np.arange(len(self.sizes)), np.maximum(self.sizes, 1))

    def columns(self, numbers: Floats, positions: Floats) -> Floats:
        """[..., columns]. Both are [..., axes], and each is read only at its kind of axis."""
        values = np.arange(len(self.owners)) - self.owners.searchsorted(self.owners)
        is_it = positions[..., self.owners].round() == values
        return np.where(self.is_choice[self.owners], is_it, numbers[..., self.owners])

    def without_waves(self, basis: Floats) -> Floats:
        """basis is [..., columns, functions], and its first function is the line."""
        basis[..., self.is_choice[self.owners], 1:] = 0
        return basis

    def sharing(self, shared: int) -> Floats:
        """[settings by column, settings by axis]: 1 where the first is a copy of the second."""
        axes = len(self.sizes)
        own = [shared + kind * axes + self.owners for kind in range(3)]
        found: Floats = np.eye(shared + 3 * axes)[np.concatenate([np.arange(shared), *own])]
        return found

    def as_numbers(self, x: Floats, y: Floats) -> Floats:
        """x [1, cells, axes] for the proposer, which knows only numbers. y is [1, cells].

        A value is shown as the mean y of the other cells that have it, which no order of the
        values can change.
        """
        found = x.copy()
        for axis in np.flatnonzero(self.is_choice):
            values = x[0, :, axis].round().astype(int)
            others = (np.bincount(values, y[0])[values] - y[0]) / np.bincount(values)[values]
            found[0, :, axis] = (others - others.mean()) / max(others.std(), 1e-6)
        return found
