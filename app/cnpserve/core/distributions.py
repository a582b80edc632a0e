"""What a model predicts at its targets. Every field of an answer comes from one of these.

A distribution of y is written as a rising function g of a standard normal score: Y = g(Z). The
p-quantile is then g(Φ⁻¹(p)), the distribution function is Φ(g⁻¹(y)), and a draw is g of a normal
draw. A transform of y is one more function around g. Arrays of y are [targets, outputs].
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from cnpserve.core.arrays import Floats, Ints

_NODES = np.linspace(-6, 6, 121)
_WEIGHTS = np.exp(-0.5 * _NODES**2) / np.exp(-0.5 * _NODES**2).sum()
_VALUES_AT_ONCE = 2**20
_LARGEST_EXPONENT = 690
_LARGEST_SCORE = 1e300
_erfc = np.frompyfunc(math.erfc, 1, 1)
_inverse_cdf = np.frompyfunc(NormalDist().inv_cdf, 1, 1)


def normal_cdf(z: Floats) -> Floats:
    """Φ(z), accurate far into the lower tail."""
    return np.asarray(_erfc(-z / math.sqrt(2)), np.float64) / 2


def normal_quantile(levels: Floats | Sequence[float]) -> Floats:
    """Φ⁻¹ of levels strictly between 0 and 1."""
    return np.asarray(_inverse_cdf(levels), np.float64)


def safe_exp(logarithm: Floats) -> Floats:
    """Neither zero nor infinite."""
    found: Floats = np.exp(logarithm.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    return found


class Distribution(ABC):
    @abstractmethod
    def value_at(self, z: Floats) -> Floats:
        """g(z). z broadcasts against [targets, outputs], and may have more axes in front."""

    @abstractmethod
    def score_of(self, y: Floats) -> Floats:
        """g⁻¹(y): the score at which Φ is P(Y ≤ y). It may be infinite."""

    def moments(self) -> tuple[Floats, Floats]:
        """Mean and variance, as ∫ g(z) φ(z) dz and the like, by the trapezoid rule."""
        median = self.value_at(np.zeros((1, 1)))
        first, second = np.zeros_like(median), np.zeros_like(median)
        at_once = max(1, _VALUES_AT_ONCE // median.size)
        for start in range(0, len(_NODES), at_once):
            nodes, weights = _NODES[start : start + at_once], _WEIGHTS[start : start + at_once]
            deviation = (self.value_at(nodes[:, None, None]) - median).clip(-1e150, 1e150)
            first += np.einsum("n,nto->to", weights, deviation)
            second += np.einsum("n,nto->to", weights, deviation * deviation)
        return median + first, np.maximum(second - first * first, 0)

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """[levels, targets, outputs]"""
        return self.value_at(normal_quantile(levels)[:, None, None])

    def interval(self, share: float) -> Floats:
        """[(lower, upper), targets, outputs]: the bounds that leave equal tails outside."""
        z = NormalDist().inv_cdf((1 - share) / 2)
        return self.value_at(np.array([[[z]], [[-z]]]))

    def above(self, threshold: float) -> Floats:
        """P(Y > threshold)."""
        return normal_cdf(-self.score_of(np.full((1, 1), threshold)))

    def z(self, y: Floats) -> Floats:
        """The standard normal value with y's tail probability.

        Where probability is piled on y itself, as on a floor, half of the pile counts as below y.
        """
        high = self.score_of(y).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        low = self.score_of(np.nextafter(y, -np.inf)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        # Mirrored into the lower tail, where Φ keeps its precision.
        side = np.where(low + high > 0, -1.0, 1.0)
        middle = (normal_cdf(side * low) + normal_cdf(side * high)) / 2
        nearer = np.where(np.abs(low) < np.abs(high), low, high)
        return np.where(middle > 1e-300, side * normal_quantile(middle.clip(1e-300, 0.5)), nearer)


@dataclass(frozen=True)
class Normal(Distribution):
    mean: Floats
    sd: Floats

    def value_at(self, z: Floats) -> Floats:
        return self.mean + self.sd * z

    def score_of(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (y - self.mean) / self.sd

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean, self.sd * self.sd

    def z(self, y: Floats) -> Floats:
        return self.score_of(y).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


@dataclass(frozen=True)
class ByQuantiles(Distribution):
    """g is linear between knots, and goes on straight past the outer ones.

    Equal neighbouring values are a pile of probability, such as that of no rain.
    """

    scores: Floats
    """[knots], rising: Φ⁻¹ of the quantiles' levels."""
    values: Floats
    """[knots, targets, outputs], never falling along the first axis."""

    def _segment(self, index: Ints) -> tuple[Floats, Floats, Floats]:
        """The score and value at which each segment starts, and its slope."""
        index = index.clip(0, len(self.scores) - 2)
        _, targets, outputs = self.values.shape
        where = np.arange(targets)[:, None], np.arange(outputs)
        start, end = self.values[index, *where], self.values[index + 1, *where]
        return self.scores[index], start, (end - start) / np.diff(self.scores)[index]

    def value_at(self, z: Floats) -> Floats:
        score, value, slope = self._segment(self.scores.searchsorted(z) - 1)
        return value + slope * (z - score)

    def score_of(self, y: Floats) -> Floats:
        score, value, slope = self._segment((self.values <= y).sum(0) - 1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            sloped = score + (y - value) / slope
        return np.where(slope > 0, sloped, np.where(y >= value, np.inf, -np.inf))


@dataclass(frozen=True)
class Shaped(ByQuantiles):
    """Quantiles whose mean and variance are known exactly."""

    mean: Floats
    variance: Floats

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean, self.variance


@dataclass(frozen=True)
class Narrowed(Distribution):
    """The inner distribution, drawn towards its own mean until its sd is `share` of what it was."""

    inner: Distribution
    share: Floats

    @cached_property
    def _inner_moments(self) -> tuple[Floats, Floats]:
        return self.inner.moments()

    def value_at(self, z: Floats) -> Floats:
        mean = self._inner_moments[0]
        return mean + self.share * (self.inner.value_at(z) - mean)

    def score_of(self, y: Floats) -> Floats:
        mean = self._inner_moments[0]
        with np.errstate(over="ignore"):
            return self.inner.score_of(mean + (y - mean) / self.share)

    def moments(self) -> tuple[Floats, Floats]:
        mean, variance = self._inner_moments
        return mean, variance * self.share**2


@dataclass(frozen=True)
class Exponentiated(Distribution):
    """Y, where log(Y + offset) has the inner distribution: log-normal if that is normal."""

    inner: Distribution
    offset: float = 0.0

    def value_at(self, z: Floats) -> Floats:
        return safe_exp(self.inner.value_at(z)) - self.offset

    def score_of(self, y: Floats) -> Floats:
        positive = y + self.offset > 0
        logarithm = np.log(np.where(positive, y + self.offset, 1))
        return np.where(positive, self.inner.score_of(logarithm), -np.inf)

    def moments(self) -> tuple[Floats, Floats]:
        if not isinstance(self.inner, Normal):
            return super().moments()
        # The log-normal's mean is exp(m + v / 2), and its variance exp(2m + 2v) (1 - exp(-v)).
        m, v = self.inner.mean, (self.inner.sd**2).clip(1e-300, 1e300)
        return safe_exp(m + v / 2) - self.offset, safe_exp(2 * (m + v) + np.log(-np.expm1(-v)))


@dataclass(frozen=True)
class Limited(Distribution):
    """Whatever the inner distribution puts past a limit is piled on that limit."""

    inner: Distribution
    low: float
    high: float

    def value_at(self, z: Floats) -> Floats:
        return self.inner.value_at(z).clip(self.low, self.high)

    def score_of(self, y: Floats) -> Floats:
        inside = self.inner.score_of(y)
        return np.where(y >= self.high, np.inf, np.where(y < self.low, -np.inf, inside))

    def moments(self) -> tuple[Floats, Floats]:
        mean, variance = super().moments()
        return mean.clip(self.low, self.high), variance


class Intensities(Limited):
    """Pixel values. Their networks are trained for the mean and spread before the limits."""

    def moments(self) -> tuple[Floats, Floats]:
        mean, variance = self.inner.moments()
        return mean.clip(self.low, self.high), np.minimum(variance, 1)

    def z(self, y: Floats) -> Floats:
        return self.inner.z(y)


@dataclass(frozen=True)
class Categorical:
    labels: list[str]
    probabilities: Floats
    """[targets, labels]"""

    @classmethod
    def from_logits(cls, labels: list[str], logits: Floats) -> "Categorical":
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return cls(labels, odds / odds.sum(1, keepdims=True))

    def likeliest(self) -> list[str]:
        return [self.labels[index] for index in self.probabilities.argmax(1)]
