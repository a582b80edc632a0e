"""Kriging with each fitted kernel, and the `decoder` graph's verdict on the results."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from cnpserve.core.families.surface import skewing
from cnpserve.core.families.surface.backend import Array, Backend
from cnpserve.core.families.surface.factors import Factored, factored, grown
from cnpserve.core.families.surface.fitting import Fit, Graph, noise_variance
from cnpserve.core.families.surface.kernel import JITTER, Embedded, squared_distances
from cnpserve.core.families.surface.scaling import Observed

_NEARBY = 9
"""In squared spacings: how far the scatter of repeats speaks for the noise around them."""
_GUESS_FREEDOM = 10
_ALL_JUDGED, _SOME_JUDGED = 600, 256
_LEAST_LEARNED, _ROUNDING = 1e-3, 1e-6
"""In y's spreads: errors that are too small for training to score, and for the solve to resolve."""


def judged_cells(count: int) -> int:
    """At how many of the cells, the last ones, the decoder sees each kernel's errors."""
    return count if count <= _ALL_JUDGED else _SOME_JUDGED


class DecoderInputs(NamedTuple):
    """In units of standardised y."""

    settings: Array
    """[tasks, kernels, settings]"""
    kernels: Array
    """[tasks, kernels, (evidence less the best, y's warp, x's warp, same units)]"""
    cells: Array
    """[tasks, kernels, cells, (error, its sd, y, share of noise)], each cell being left out."""
    targets: Array
    """[tasks, kernels, targets, (median less `level`, sd of the function, sd of the noise)]"""
    level: Array
    """[tasks, targets]: the likeliest kernel's median, which leaves the rest small for float32."""
    distances: Array
    """[tasks, targets, cells]: squared, over the cells' typical spacing."""
    skews: Array
    """[tasks, kernels, targets, (mean less median, factor on the sds, skew)], from y's warp."""
    limits: Array
    """[tasks, (floor, ceiling)]"""
    stated: Array
    """[tasks, cells]: the stated variance of each of `cells`."""


class Answer(NamedTuple):
    """In units of standardised y, and before any limits. The first three are [tasks, targets]."""

    mean: Array
    latent_sd: Array
    noise_sd: Array
    shape: Array
    """[tasks, targets, scores]: the quantiles at `SCORES`, less the mean and over the sd."""


def within_training(
    inputs: DecoderInputs, shift: Array, latent_sd: Array, noise_sd: Array, shape: Array
) -> list[Array]:
    """The decoder's outputs, whose shape fades to a normal one at spreads that it never learned."""
    variance = latent_sd**2 + noise_sd**2 * inputs.cells[..., 3].any()
    learned = (variance / (variance + _LEAST_LEARNED**2))[..., None]
    shape = learned * shape + (1 - learned) * skewing.SCORES
    return [shift, (latent_sd**2 + _ROUNDING**2) ** 0.5, noise_sd, shape]


class Solved:
    """The kriging equations over some cells (Rasmussen and Williams 2006, algorithm 2.1)."""

    def __init__(
        self,
        fit: Fit,
        data: Observed,
        backend: Backend,
        start: tuple[Factored, Array] | None = None,
    ) -> None:
        """`start` is the factor of the first cells, and the rows that the decoder is to see."""
        xp, warped, warp = backend.xp, fit.warps(data), fit.warps.output
        self.fit, self.backend = fit, backend
        self.kernel = kernel = fit.warps.kernel(fit.settings)
        self.at = at = kernel.embedded(warped.x, warped.basis)

        def blocks(rows: slice, columns: slice) -> Array:
            a, b = at.rows(rows), at.rows(columns)
            return kernel.covariance(a, b, kernel.terms(a, b))

        count, noise = data.y.shape[1], noise_variance(kernel, warped, kernel.variance(at))
        if start:
            self.factored, judged = grown(start[0], blocks, noise), start[1]
            precision = self.factored.precision[..., judged - count]
        else:
            self.factored = factored(blocks, noise, judged_cells(count), backend)
            judged, precision = slice(-judged_cells(count), None), self.factored.precision
        self.factor = self.factored.factor
        whitened = backend.whitened(self.factor, warped.y[..., None, :])
        self.weights = backend.whitened(self.factor, whitened, transposed=True).mT

        # Leaving each cell out in turn has a closed form: equation 5.12 of the same book.
        centre = warped.y[..., judged] - self.weights[..., judged, 0] / precision
        left_out = warp.backward(centre)
        self._left_out = centre, precision**-0.5
        self._fitted_share = (data.share > 0).sum(1)[:, None, None] / count
        sd = 1 / (xp.sqrt(precision) * warp.slope(left_out))
        y, share = (
            xp.broadcast_to(part[:, None, judged], sd.shape) for part in (data.y, data.share)
        )
        self.cells = backend.detached(xp.stack([y - left_out, sd, y, share], -1))

        self.stated = data.stated[:, judged]
        self.scatter, self.freedom = data.scatter[:, judged, None], data.freedom[:, judged, None]
        self.gap = fit.evidence - xp.amax(fit.evidence, 1)[:, None]
        likeliest = xp.where(self.gap == 0, xp.ones_like(self.gap), 0.0)
        self.likeliest = likeliest / likeliest.sum(1)[:, None]
        self.places = self._by_likeliest(at.sheared[..., judged, :])
        self.spacing = self._spacing()

    def _by_likeliest(self, values: Array) -> Array:
        """Drops the axis of kernels from values [tasks, kernels, places, columns]."""
        return self.backend.detached((self.likeliest[..., None, None] * values).sum(1))

    def _spacing(self) -> Array:
        """[tasks, 1, 1]: the geometric mean of the squared distance to the nearest other place."""
        xp = self.backend.xp
        between = squared_distances(self.places, self.places, self.backend)
        size = (self.places**2).sum(-1).mean(-1)[:, None, None] + 1e-12
        self.backend.add_to_diagonal(between, size[..., 0])
        return xp.exp(xp.log(xp.amin(between, 2) + 1e-5 * size[..., 0]).mean(1))[:, None, None]

    def _explained(self, x: Array) -> tuple[Embedded, Array]:
        """x as the kernels see it, and its covariance [tasks, kernels, targets, cells]."""
        at = self.kernel.embedded(*self.fit.warps.places(x))
        return at, self.kernel.covariance(at, self.at, self.kernel.terms(at, self.at))

    def _unexplained(self, at: Embedded, whitened: Array) -> Array:
        """The kriging variance, from a covariance with the cells times the inverse factor."""
        prior = self.kernel.variance(at)
        return self.backend.xp.maximum(prior - (whitened**2).sum(-1), JITTER * prior)

    def correlation_with(self, anchors: Array) -> Callable[[Array], Array]:
        """From x to each kernel's posterior correlation [tasks, kernels, targets, anchors]."""

        def prepared(x: Array) -> tuple[Embedded, Array, Array]:
            at, cross = self._explained(x)
            whitened = self.backend.whitened(self.factor, cross)
            return at, whitened, self._unexplained(at, whitened)[..., None] ** 0.5

        other, other_whitened, other_sd = prepared(anchors)

        def correlation(x: Array) -> Array:
            at, whitened, sd = prepared(x)
            prior = self.kernel.covariance(at, other, self.kernel.terms(at, other))
            return ((prior - whitened @ other_whitened.mT) / (sd * other_sd.mT)).clip(-1, 1)

        return correlation

    @cached_property
    def _smearing(self) -> Array:
        lifts = skewing.unwarped(self.fit.warps.output, *self._left_out).lift
        return self.backend.detached(skewing.smearing(lifts, self.cells[..., 0]))

    def _skews(self, centre: Array, variance: Array, slope: Array) -> Array:
        """From the mean and variance of the warped function, and the warp's slope there."""
        warp = self.fit.warps.output
        sd = (variance + self._fitted_share * self.kernel.noise[..., 0]) ** 0.5
        lift, spread = skewing.unwarped(warp, centre, sd)
        skews = [self._smearing * lift, spread * slope / sd, 2 * lift / spread]
        return self.backend.xp.stack(skews, -1)

    def decoder_inputs(self, x: Array, limits: Array) -> DecoderInputs:
        """x [tasks, targets, axes] and the limits of y [tasks, 2] are standardised."""
        xp, fit, warp = self.backend.xp, self.fit, self.fit.warps.output
        at, cross = self._explained(x)
        centre = (cross @ self.weights)[..., 0]
        mean = warp.backward(centre)
        variance = self._unexplained(at, self.backend.whitened(self.factor, cross))
        slope, level = warp.slope(mean), self._by_likeliest(mean[..., None])[..., 0]
        noise = xp.sqrt(self.kernel.noise[..., 0])
        targets = xp.stack([mean - level[:, None], xp.sqrt(variance) / slope, noise / slope], -1)
        same_units = xp.broadcast_to(fit.same_units[:, None], self.gap.shape)
        kernels = [self.gap, warp.bend[..., 0], fit.warps.strength.mean((2, 3)), same_units]
        distances = squared_distances(self._by_likeliest(at.sheared), self.places, self.backend)
        return DecoderInputs(
            self.backend.detached(fit.settings),
            self.backend.detached(xp.stack(kernels, -1)),
            self.cells,
            targets,
            level,
            distances / self.spacing,
            self._skews(centre, variance, slope),
            limits,
            self.stated,
        )

    def answer(self, decoder: Graph, x: Array, limits: Array) -> Answer:
        inputs = self.decoder_inputs(x, limits)
        shift, latent_sd, noise_sd, shape = decoder(*inputs)
        if self.freedom.any():
            # Repeats nearby measure the noise outright. The decoder's guess counts as a few more.
            nearness = (1 + inputs.distances / _NEARBY) ** -2
            squares = _GUESS_FREEDOM * noise_sd**2 + (nearness @ self.scatter)[..., 0]
            noise_sd = (squares / (_GUESS_FREEDOM + (nearness @ self.freedom)[..., 0])) ** 0.5
        return Answer(inputs.level + shift, latent_sd, noise_sd, shape)
