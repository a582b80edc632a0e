"""Which places share a cell. The answer depends on the set of places, and on nothing else.

Cells are cubes 2**level wide, aligned to multiples of that. Within them, each cube of half the
width whose hash is below `split` is a cell of its own. So the partitions form one chain, each
nested in the next, and a session takes the finest that leaves few enough cells occupied. More
places can only move it along the chain, which is why the order of arrival cannot matter.

A place is a row of keys: the bits of each coordinate, and then the class of its noise. Hashes that
decide anything are the same for any order of the axes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnpserve.core.arrays import Floats, Ints

Hashes = NDArray[np.uint64]

UNSTATED, EXACT = -2, -1
"""Classes of noise. A stated standard deviation's class is its binary exponent, made positive."""
_EXPONENT_OFFSET = 1100
_TINY = 1e-120
"""A coordinate nearer to zero than this is zero, so that no level makes one underflow."""
_FINEST = -460
"""The level at which each float has a cell to itself."""
_WIDEST = 335
"""Cells at this level hold all of x that has one sign. Higher levels merge classes of noise."""
_COARSEST = _WIDEST + 12
_DROPPED_BITS = np.uint64(11)
"""A priority keeps 53 bits, so that JSON can hold it exactly."""


class Partition(NamedTuple):
    level: int = _FINEST
    split: int = 0

    @property
    def coarseness(self) -> tuple[int, int]:
        return self.level, -self.split

    @property
    def is_possible(self) -> bool:
        return _FINEST <= self.level <= _COARSEST and 0 <= self.split < 2**53


def are_classes(values: Ints) -> bool:
    return bool(((values >= UNSTATED) & (values < 2 * _EXPONENT_OFFSET)).all())


def keys_of(x: Floats, noise: Floats | None) -> Ints:
    """[points, axes + 1] for x [points, axes] and standard deviations [points]."""
    keys = np.full((len(x), x.shape[1] + 1), UNSTATED)
    keys[:, :-1] = np.where(np.abs(x) < _TINY, 0.0, x).view(np.int64)
    if noise is not None:
        keys[:, -1] = np.where(noise > 0, np.frexp(noise)[1] + _EXPONENT_OFFSET, EXACT)
    return keys


def places_of(keys: Ints) -> Floats:
    return keys[:, :-1].view(np.float64)


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def identities(keys: Ints) -> Hashes:
    """A number for each row, which two different rows share with a chance of 1 in 2**64."""
    of_column = _mixed(np.arange(keys.shape[1], dtype=np.uint64)) | np.uint64(1)
    found: Hashes = _mixed(keys.view(np.uint64)) @ of_column
    return found


def priorities(keys: Ints, salt: int = 0) -> Hashes:
    """A number for each row that looks random, and ignores the order of the axes."""
    of_place = _mixed(keys[:, :-1].view(np.uint64)).sum(1)
    return _mixed(of_place + (keys[:, -1] + salt * 2**32).view(np.uint64)) >> _DROPPED_BITS


def _corners(keys: Ints, level: int) -> Ints:
    """The keys of the whole cube that holds each place."""
    if level == _FINEST:
        return keys
    corners, classes = keys.copy(), keys[:, -1]
    steps = np.floor(places_of(keys) * 2.0 ** -min(level, _WIDEST))
    corners[:, :-1] = (steps * 2.0 ** min(level, _WIDEST)).view(np.int64)
    if level > _WIDEST:
        corners[:, -1] = np.where(classes < 0, classes, classes >> (level - _WIDEST))
    return corners


def cell_of(keys: Ints, partition: Partition) -> Hashes:
    """An identity for the cell of each place."""
    corners = _corners(keys, partition.level)
    if not partition.split:
        return identities(corners)
    halves = _corners(keys, partition.level - 1)
    apart = priorities(halves, partition.level) < partition.split
    return np.where(apart, ~identities(halves), identities(corners))


def _distinct(hashes: Hashes) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def finest_within(keys: Ints, most: int, partition: Partition) -> Partition:
    """The first partition from `partition` on in which the places occupy at most `most` cells.

    Coordinates of unlike sign never share a cell, so even the coarsest partition may leave more.
    """
    if len(keys) <= most or _distinct(cell_of(keys, partition)) <= most:
        return partition
    too_fine, level = partition.level - 1, _COARSEST
    while level - too_fine > 1:
        # Most calls come from a full session, whose level is already right.
        middle = partition.level if too_fine < partition.level else (too_fine + level) // 2
        if _distinct(identities(_corners(keys, middle))) <= most:
            level = middle
        else:
            too_fine = middle
    halves = _corners(keys, level - 1)
    first = np.unique(identities(halves), return_index=True)[1]
    hashes = priorities(halves[first], level)
    order = hashes.argsort()[::-1]
    # Each half-size cube that is set apart adds a cell, but for the last one of each whole cube.
    last = np.unique(identities(_corners(keys[first[order]], level)), return_index=True)[1]
    if len(last) > most:
        return Partition(level)
    return Partition(level, int(np.delete(hashes[order], last)[::-1][most - len(last)]))


def grouped(keys: Ints, partition: Partition) -> tuple[Ints, Ints]:
    """An order of the rows by cell and then by priority, and where each cell starts in it."""
    cells = cell_of(keys, partition)
    order = np.lexsort((identities(keys), priorities(keys), cells))
    cells = cells[order]
    return order, np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))
