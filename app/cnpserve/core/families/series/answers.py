"""What is said of each target: chances of landing exactly on a few values, and quantiles if not."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.distributions import Distribution
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import NARROWEST
from cnpserve.core.families.series.quantiles import SCORES, Tailed, blended, normal_knots

PILES = 3
"""A floor, a ceiling and the latest reading."""
_SMALLEST = 1e-15
_CHANGE_OF_A_CONSTANT = 0.15


class Answer(NamedTuple):
    knots: Floats
    """[knots, targets]: the quantiles of y where it lands on no pile."""
    masses: Floats
    """[PILES, targets]: the chance of each pile."""

    @classmethod
    def without_piles(cls, knots: Floats) -> "Answer":
        return cls(knots, np.zeros((PILES, knots.shape[1])))

    @classmethod
    def blank(cls, targets: int) -> "Answer":
        return cls.without_piles(np.zeros((len(SCORES), targets)))

    def take(self, targets: Ints | Mask) -> "Answer":
        return Answer(self.knots[:, targets], self.masses[:, targets])

    def put(self, targets: Ints | Mask, other: "Answer") -> None:
        self.knots[:, targets], self.masses[:, targets] = other

    def towards(self, other: "Answer", share: Floats) -> "Answer":
        """`share` [targets] of the way to another. Knots count by the chance that they hold."""
        own, others = (1 - share) * (1 - self.masses.sum(0)), share * (1 - other.masses.sum(0))
        knots = blended(self.knots, other.knots, others / (own + others))
        return Answer(knots, blended(self.masses, other.masses, share))


@dataclass(frozen=True)
class Piled(Distribution):
    """With some chances y is exactly one of a few values, such as no rain. Else it is `rest`."""

    rest: Tailed
    places: Floats
    """[piles], rising."""
    masses: Floats
    """[piles, targets, 1]"""

    @classmethod
    def of(cls, rest: Tailed, places: Floats, masses: Floats) -> Distribution:
        """From places [PILES] in any order, and masses [PILES, targets]."""
        used = [pile for pile in places.argsort().tolist() if masses[pile].any()]
        return cls(rest, places[used], masses[used, :, None]) if used else rest

    @property
    def _left(self) -> Floats:
        found: Floats = 1 - self.masses.sum(0)
        return found

    def value_at(self, z: Floats) -> Floats:
        level, left = ndtr(z), self._left
        scores = [self.rest.score_of(np.full((1, 1), place)) for place in self.places]
        # The levels at which each pile starts: [piles, targets, 1].
        starts = left * ndtr(np.stack(scores)) + self.masses.cumsum(0) - self.masses
        into = level[..., None, :, :] - starts
        passed = np.minimum(np.maximum(into, 0), self.masses).sum(-3)
        found = self.rest.value_at(ndtri(((level - passed) / left).clip(_SMALLEST, 1 - _SMALLEST)))
        landed = (into > 0) & (into <= self.masses)
        for pile, place in enumerate(self.places.tolist()):
            np.copyto(found, place, where=landed[..., pile, :, :])
        return found

    def score_of(self, y: Floats) -> Floats:
        score, passed = self.rest.score_of(y), y >= self.places[:, None, None]
        below = (self.masses * passed).sum(0) + self._left * ndtr(score)
        above = (self.masses * ~passed).sum(0) + self._left * ndtr(-score)
        # Each tail keeps its precision, and the rest's own score serves where floats run out.
        found = np.where(below < above, ndtri(below), -ndtri(above))
        return np.where(np.isfinite(found), found, score)

    def moments(self) -> tuple[Floats, Floats]:
        (mean, variance), places = self.rest.moments(), self.places[:, None, None]
        overall = self._left * mean + (self.masses * places).sum(0)
        apart = (places - overall).clip(-1e150, 1e150)
        within = variance + (mean - overall).clip(-1e150, 1e150) ** 2
        return overall, self._left * within + (self.masses * apart**2).sum(0)


def of_constant(cells: Cells, x: Floats) -> Answer:
    """Equal readings will likely go on, and say nothing of how far y moves when it does.

    The chance that they go on is Laplace's rule of succession, and falls with the distance over the
    time that they have lasted. One reading has only its own size as a scale. After several, that
    size may be an accident of the zero, so a share of the unit of y serves.
    """
    count, level = float(cells.count.sum()), float(cells.mean[0])
    first, last = cells.x[[0, -1], 0].tolist()
    outside = np.maximum(first - x, x - last).clip(0)
    extents = np.minimum(outside / (last - first + NARROWEST), 1e6 if last > first else 1)
    sd = math.hypot(
        max(_CHANGE_OF_A_CONSTANT, 1e-9 * abs(level)), 2 * level * 0.25 ** min(count, 99)
    )
    masses = np.zeros((PILES, len(x)))
    masses[0] = (count - 1) / (count + 1) / (1 + extents)
    return Answer(normal_knots(np.full(len(x), level), sd * np.sqrt(1 + extents)), masses)
