"""Which parts of a cycle are read far less often than readings lost at random would explain."""

import numpy as np
from scipy.special import bdtr

from cnpserve.core.arrays import Floats, Ints, Mask

CHANCE = 0.05
"""Losses alone close a part of a cycle in at most this share of series."""
_SELDOM = 1 / 3
"""A closed phase is read at most this often, relative to the others."""
_LATEST_CYCLES = 3
"""What was read in two of so many latest cycles has opened since."""


def distinct(rising: Ints) -> Ints:
    return np.asarray(rising[np.append(True, rising[1:] != rising[:-1])])


class Tally:
    """How often each phase of a cycle came round, and how often it was read."""

    def __init__(self, places: Ints, cycle: int) -> None:
        """`places` are the distinct, rising numbers of the steps that were read."""
        self._places, self._cycle = places, cycle
        self._span = int(places[-1] - places[0]) + 1
        whole, rest = divmod(self._span, cycle)
        self.passed = whole + ((np.arange(cycle) - places[0]) % cycle < rest)
        self.seen = np.bincount(places % cycle, minlength=cycle)
        self.lost = float(1 - len(places) / (self.passed[self.seen > 0].sum() + 0.5))
        """At the phases that were ever read, with half a reading of doubt."""

    def _empty_share(self, lengths: Ints) -> Floats:
        """Of all stretches of each length. It is counted, because losses often come in bursts."""
        gaps = np.diff(self._places) - 1
        gaps = gaps[gaps > 0]
        sizes, index = np.unique(lengths, return_inverse=True)
        empty = (gaps - sizes[:, None] + 1).clip(0).sum(1)
        found: Floats = np.minimum((empty[index] + 0.5) / self._span, self.lost)
        return found

    def closed(self, fewest: int) -> Mask:
        """[cycle]: the stretches of seldom read phases that stayed empty in too many cycles.

        A phase must have come round `fewest` times.
        """
        seldom = self.seen <= _SELDOM * (1 - self.lost) * self.passed
        suspect: Mask = seldom & (self.passed >= fewest)
        if not suspect.any():
            return suspect
        # Counting from the best read phase, no stretch lies across the end of a cycle.
        start = int(self.seen.argmax())
        suspect, passed = np.roll(suspect, -start), np.roll(self.passed, -start)
        stretch = (suspect & ~np.roll(suspect, 1)).cumsum() - 1
        lengths = np.bincount(stretch[suspect])
        passed = np.minimum.reduceat(passed[suspect], lengths.cumsum() - lengths)
        odd = self._places[suspect[(self._places - start) % self._cycle]]
        turn, phase = np.divmod(odd - start, self._cycle)
        _, first = np.unique(turn * len(lengths) + stretch[phase], return_index=True)
        visited, latest = stretch[phase[first]], self._places[-1] - _LATEST_CYCLES * self._cycle
        read = np.bincount(visited, minlength=len(lengths))
        lately = np.bincount(visited[odd[first] > latest], minlength=len(lengths))
        # A stretch's ends were chosen to fit the gaps, so not all of its length is evidence.
        empty = self._empty_share(lengths - lengths // 3)
        chance = bdtr(np.minimum(read, passed), passed, 1 - empty)
        closed = (chance * self._cycle < CHANCE) & (lately < 2)
        return np.asarray(np.roll(suspect & closed[stretch], start))
