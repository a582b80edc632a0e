"""One form of kernel, wide enough for terrain, tables and simulators.

    k(a, b) = gaussian exp(-r^2 / 2) + (smooth (1 + t + t^2 / 3) + medium (1 + t)) exp(-t)
              + rough exp(-c r) + LEVEL_VARIANCE
              + the sum over inputs of (linear_i a_i b_i + curved_i waves(a_i) . waves(b_i))

Here r is the distance after each input is divided by its own length, and t = 2 r. The first four
terms are the Matérn kernels of smoothness infinity, 5/2, 3/2 and 1/2 (Rasmussen and Williams 2006,
section 4.2). With two inputs a shear lets the long direction lie at any angle.
"""

from typing import NamedTuple

from cnpserve.core.families.surface.backend import Array, Backend

GAUSSIAN, SMOOTH, MEDIUM, ROUGH, NOISE, ROUGH_RATE, SHEAR = range(7)
SHARED = 7
"""A kernel's settings are these seven, then for each input its log inverse length, then each log
linear variance, then each log curved variance. The first five are log variances too."""
LEVEL_VARIANCE = 2.0
JITTER = 1e-12
"""The share of a point's prior variance added to its noise, so that exact data can be solved."""
_TIP = 1e-4
"""Distances are sqrt(r^2 + _TIP^2) - _TIP in the rough term, which rounding cannot then upset."""
_WAVE_FREQUENCIES = [0.8, 1.7, 3.0]
_WAVE_AMPLITUDES = [0.9, 0.4, 0.16]
_WAVE_REACH = 4.0
"""In standard deviations of an input. The waves fade beyond it."""


class Embedded(NamedTuple):
    """Places as a kernel sees them."""

    scaled: Array
    """[..., places, axes]: each input over its length."""
    sheared: Array
    """[..., places, axes]: where r is the Euclidean distance."""
    basis: Array
    """[..., places, 7 axes]: each input's line and waves, times their standard deviations."""

    def rows(self, part: slice) -> "Embedded":
        return Embedded(*(array[..., part, :] for array in self))


def unit_basis(x: Array, backend: Backend) -> Array:
    """[..., places, axes, 7] for standardised x [..., places, axes]."""
    xp, column = backend.xp, x[..., None]
    phase = column * backend.constant(_WAVE_FREQUENCIES)
    height = backend.constant(_WAVE_AMPLITUDES) * xp.exp(-0.5 * (column / _WAVE_REACH) ** 2)
    return xp.concat([column, height * xp.sin(phase), height * xp.cos(phase)], -1)


def squared_distances(a: Array, b: Array, backend: Backend) -> Array:
    """[..., m, n] between a [..., m, axes] and b [..., n, axes], as one product of matrices."""
    xp = backend.xp
    a_norm, b_norm = (a * a).sum(-1)[..., None], (b * b).sum(-1)[..., None]
    left = xp.concat([-2 * a, a_norm, xp.ones_like(a_norm)], -1)
    right = xp.concat([b, xp.ones_like(b_norm), b_norm], -1)
    return xp.abs(left @ right.mT)


class Terms(NamedTuple):
    """What the four Matérn terms are made of, each [..., m, n]."""

    squared: Array
    t: Array
    bell: Array
    decay: Array
    rough_distance: Array
    rough: Array


class Kernel:
    def __init__(self, settings: Array, backend: Backend) -> None:
        """settings is [..., SHARED + 3 axes]."""
        self.settings, self.backend = settings, backend
        self.axes = axes = (settings.shape[-1] - SHARED) // 3
        values = backend.xp.exp(settings)
        self.gaussian, self.smooth, self.medium, self.rough, self.noise, self.rate = (
            values[..., index, None, None] for index in range(SHEAR)
        )
        self.shear = backend.xp.tanh(settings[..., SHEAR, None, None])
        self.inverse_length, self.linear, self.curved = (
            values[..., None, start : start + axes]
            for start in range(SHARED, 3 * axes + SHARED, axes)
        )

    def embedded(self, x: Array, basis: Array) -> Embedded:
        """x [..., places, axes] with its `unit_basis`."""
        xp = self.backend.xp
        sheared = scaled = x * self.inverse_length
        if self.axes == 2:
            # These give r^2 = a^2 + b^2 + 2 shear a b.
            a, b = scaled[..., :1], scaled[..., 1:]
            along, across = xp.sqrt((1 + self.shear) / 2), xp.sqrt((1 - self.shear) / 2)
            sheared = xp.concat([(a + b) * along, (a - b) * across], -1)
        variances = xp.stack([self.linear] + [self.curved] * (basis.shape[-1] - 1), -1)
        return Embedded(scaled, sheared, (basis * xp.sqrt(variances)).reshape(*x.shape[:-1], -1))

    def terms(self, a: Embedded, b: Embedded) -> Terms:
        xp = self.backend.xp
        squared = squared_distances(a.sheared, b.sheared, self.backend)
        t = xp.sqrt(4 * squared + 1e-18)
        rough_distance = xp.sqrt(squared + _TIP**2)
        rough = xp.exp(self.rate * (_TIP - rough_distance))
        return Terms(squared, t, xp.exp(-0.5 * squared), xp.exp(-t), rough_distance, rough)

    def covariance(self, a: Embedded, b: Embedded, terms: Terms) -> Array:
        """[..., m, n], without noise."""
        both = self.smooth + self.medium
        total = a.basis @ b.basis.mT
        total += ((self.smooth / 3 * terms.t + both) * terms.t + both) * terms.decay
        total += self.gaussian * terms.bell
        total += self.rough * terms.rough
        total += LEVEL_VARIANCE
        return total

    def variance(self, a: Embedded) -> Array:
        """[..., places]: k(a, a)."""
        stationary = (self.gaussian + self.smooth + self.medium + self.rough)[..., 0]
        return stationary + (a.basis**2).sum(-1) + LEVEL_VARIANCE

    def derivatives(
        self, a: Embedded, terms: Terms, share: Array, weights: Array, precision: Array
    ) -> tuple[Array, Array]:
        """For the derivative D of the covariance by each setting: D weights, and tr(precision D).

        share and weights are [..., n], and precision [..., n, n]. The results are
        [..., n, settings] and [..., settings].
        """
        xp, column = self.backend.xp, weights[..., None]
        flat_precision = precision.reshape(*precision.shape[:-2], 1, -1)

        def of_matrix(matrix: Array, factor: Array) -> tuple[Array, Array]:
            trace = flat_precision @ matrix.reshape(*matrix.shape[:-2], -1, 1)
            return factor * (matrix @ column), (factor * trace)[..., 0]

        medium = (1 + terms.t) * terms.decay
        smooth = medium + 4 / 3 * terms.squared * terms.decay
        noise = self.noise * share[..., None]
        by_squared_distance = (
            -0.5 * self.gaussian * terms.bell
            - 2 / 3 * self.smooth * medium
            - 2 * self.medium * terms.decay
            - 0.5 * self.rough * self.rate * terms.rough / terms.rough_distance
        )
        parts = [
            of_matrix(terms.bell, self.gaussian),
            of_matrix(smooth, self.smooth),
            of_matrix(medium, self.medium),
            of_matrix(terms.rough, self.rough),
            (noise * column, (noise * precision.diagonal(0, -2, -1)[..., None]).sum(-2)),
            of_matrix((_TIP - terms.rough_distance) * terms.rough, self.rough * self.rate),
            (
                self._by_metric(a.scaled, by_squared_distance, column),
                self._by_metric(a.scaled, by_squared_distance * precision, 1.0).sum(-2),
            ),
            self._by_basis(a, weights, precision),
        ]
        products, traces = zip(*parts, strict=True)
        return xp.concat(products, -1), xp.concat(traces, -1)

    def _by_metric(self, scaled: Array, slope: Array, column: Array) -> Array:
        """[..., n, 1 + axes]: (slope * d r^2 / d setting) column, for the shear and each length.

        Each is a sum of slope_ab (p_a - p_b) (q_a - q_b) column_b over b, for two inputs p and q.
        Multiplying the brackets out leaves only products of `slope` with thin matrices.
        """
        xp, axes = self.backend.xp, self.axes
        first, last = scaled[..., :1], scaled[..., -1:]
        powers = xp.concat([xp.ones_like(first), first * last, scaled, scaled**2], -1)
        sums = slope @ (powers * column)
        plain, mixed, linear = sums[..., :1], sums[..., 1:2], sums[..., 2 : 2 + axes]
        own = scaled**2 * plain - 2 * scaled * linear + sums[..., 2 + axes :]
        if axes != 2:
            return xp.concat([xp.zeros_like(first), 2 * own], -1)
        cross = first * last * plain - first * linear[..., 1:] - last * linear[..., :1] + mixed
        return 2 * xp.concat([(1 - self.shear**2) * cross, own + self.shear * cross], -1)

    def _by_basis(self, a: Embedded, weights: Array, precision: Array) -> tuple[Array, Array]:
        """As `derivatives`, for the linear and the curved variances."""
        xp, flat = self.backend.xp, a.basis

        def by_input(values: Array) -> Array:
            values = values.reshape(*values.shape[:-1], self.axes, -1)
            return xp.concat([values[..., 0], values[..., 1:].sum(-1)], -1)

        products = flat * (weights[..., None, :] @ flat)
        return by_input(products), by_input((flat * (precision @ flat)).sum(-2))
