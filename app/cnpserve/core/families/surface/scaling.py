"""Standard units for x and y, and the warps that take the skew out of each."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from cnpserve.core.families.surface.backend import Array, Backend

_KNOTS = [(index + 0.5) / 8 for index in range(8)]
"""The quantiles of an input around which its warp is steepest."""
_KNOT_WIDTH = 0.15
"""As a share of the distance between the outermost knots."""
_SKEW_MARGIN = 0.01
"""A share of y's range added on each side of the median, which bounds the strongest warp."""


class Observed(NamedTuple):
    """Measurements, each perhaps the mean of several at one place."""

    x: Array
    """[tasks, cells, axes]"""
    y: Array
    """[tasks, cells], as are the rest."""
    stated: Array
    """The variance of y's error, as far as it is known."""
    share: Array
    """The error also has this multiple of the fitted noise variance: 1 / repeats, or 0."""
    scatter: Array
    """The sum of squares of the repeats about their mean, where the noise is to be fitted."""
    freedom: Array
    """The degrees of freedom of that sum."""


def centre_and_spread(values: Array, axis: int, backend: Backend) -> tuple[Array, Array]:
    """The mean and standard deviation, keeping the axis. A constant has a spread of 1."""
    centre = values.mean(axis, keepdims=True)
    variance = ((values - centre) ** 2).mean(axis, keepdims=True)
    return centre, backend.xp.sqrt(backend.xp.where(variance > 1e-24, variance, 1.0))


class InputWarp:
    """A smooth stand-in for each input's rank: the mean of asinh((x - knot) / width).

    It is nearly a logarithm for a skewed input, and nearly a line for an even one.
    """

    def __init__(self, x: Array, backend: Backend) -> None:
        """x [tasks, cells, axes] is standardised."""
        self.xp = backend.xp
        self.knots = self.xp.quantile(x, backend.constant(_KNOTS), 1)[:, :, None]
        self.width = _KNOT_WIDTH * (self.knots[-1] - self.knots[0]) + 0.02
        self.centre, self.spread = centre_and_spread(self._raw(x), 1, backend)

    def _raw(self, x: Array) -> Array:
        return self.xp.asinh((x - self.knots) / self.width).mean(0)

    def __call__(self, x: Array) -> Array:
        return (self._raw(x) - self.centre) / self.spread


@dataclass(frozen=True)
class OutputWarp:
    """t = log(1 + bend (y - median)) / bend, standardised, and straight beyond the data.

    At full strength the least and greatest y end up equally far from the median, which is the
    three-point estimate of a shifted log-normal. Fields are [tasks, kernels, 1].
    """

    backend: Backend
    median: Array
    low: Array
    high: Array
    bend: Array
    centre: Array = 0.0
    spread: Array = 1.0

    @classmethod
    def of(cls, y: Array, strength: Array, backend: Backend) -> "OutputWarp":
        """y [tasks, cells] is standardised, and strength [tasks, kernels] lies in 0..1."""
        xp = backend.xp
        low, median, high = xp.quantile(y, backend.constant([0, 0.5, 1]), 1)[:, :, None, None]
        margin = _SKEW_MARGIN * (high - low) + 1e-9
        above, below = high - median + margin, median - low + margin
        bend = strength[..., None] * (above - below) / (above * below)
        bend = xp.where(xp.abs(bend) < 1e-9, 1e-9, bend)
        raw = cls(backend, median, low, high, bend)
        centre, spread = centre_and_spread(raw.forward(y[:, None]), 2, backend)
        return cls(backend, median, low, high, bend, centre, spread)

    def of_kernels(self, kernels: slice) -> "OutputWarp":
        own = {name: getattr(self, name)[:, kernels] for name in ("bend", "centre", "spread")}
        return replace(self, **own)

    def slope(self, y: Array) -> Array:
        """dt / dy"""
        inside = self.backend.xp.clip(y, self.low, self.high)
        return 1 / ((1 + self.bend * (inside - self.median)) * self.spread)

    def forward(self, y: Array) -> Array:
        xp = self.backend.xp
        inside = xp.clip(y, self.low, self.high)
        bent = xp.log1p(self.bend * (inside - self.median)) / self.bend
        return (bent - self.centre) / self.spread + (y - inside) * self.slope(y)

    def backward(self, t: Array) -> Array:
        xp = self.backend.xp
        inside = xp.clip(t, self.forward(self.low), self.forward(self.high))
        y = self.median + xp.expm1(self.bend * (inside * self.spread + self.centre)) / self.bend
        return y + (t - inside) / self.slope(y)
