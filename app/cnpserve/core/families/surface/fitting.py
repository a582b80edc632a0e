"""From measurements to a few fitted kernels.

The `proposer` graph reads the measurements. For each kernel it gives how far to warp x and y, and
a Gaussian prior over the settings. A few Newton steps then move the settings from that prior's mean
towards their most probable values. The steps use the average information matrix (Gilmour, Thompson
and Cullis 1995), which costs no more than the gradient does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.surface.backend import Array, Backend
from cnpserve.core.families.surface.choices import Choices
from cnpserve.core.families.surface.kernel import (
    JITTER,
    NOISE,
    ROUGH_RATE,
    SHARED,
    SHEAR,
    Kernel,
    squared_distances,
    unit_basis,
)
from cnpserve.core.families.surface.scaling import InputWarp, Observed, OutputWarp

Graph = Callable[..., Sequence[Array]]

_STEPS, _MOST_STEPS = 7, 16
"""Training always takes the first number. The service stops once a step promises little."""
_STAGES = (80, 240)
"""Given half as many again, the first steps look only at this many cells."""
_SETTLED = 0.25
"""A step that promises less than this gain in log probability is not worth taking."""
_HOPELESS = 25
"""Nor is one for a kernel that would trail another by this, even after twice the promised gain."""
_DAMPING = 0.1
_LONGEST_STEP = 1.0
"""In the logarithm of a length. A variance may move further."""
_SHORTER = 0.35
"""A step that made things worse is tried again at this share of its length."""


class Warped(NamedTuple):
    """`Observed` as each kernel sees it: [tasks, kernels, cells, ...]."""

    x: Array
    basis: Array
    y: Array
    stated: Array
    share: Array


@dataclass(frozen=True)
class Warps:
    inputs: InputWarp
    strength: Array
    """[tasks, kernels, 1, axes]: how much of `inputs` each kernel takes."""
    output: OutputWarp
    choices: Choices | None = None

    def places(self, x: Array) -> tuple[Array, Array]:
        """x [tasks, places, axes] for each kernel, and its basis functions."""
        warped = x[:, None] + self.strength * (self.inputs(x) - x)[:, None]
        if not self.choices:
            return warped, unit_basis(warped, self.output.backend)
        warped = self.choices.columns(warped, x[:, None])
        return warped, self.choices.without_waves(unit_basis(warped, self.output.backend))

    def kernel(self, settings: Array) -> Kernel:
        """The kernel over the columns that `places` gives."""
        if self.choices:
            settings = settings @ self.choices.sharing(SHARED).T
        return Kernel(settings, self.output.backend)

    def __call__(self, data: Observed) -> Warped:
        y = data.y[:, None]
        stated = data.stated[:, None] * self.output.slope(y) ** 2
        share = self.output.backend.xp.broadcast_to(data.share[:, None], stated.shape)
        return Warped(*self.places(data.x), self.output.forward(y), stated, share)


@dataclass(frozen=True)
class Fit:
    warps: Warps
    settings: Array
    """[tasks, kernels, settings]"""
    evidence: Array
    """[tasks, kernels]: the log probability of the measurements, by Laplace's approximation."""
    same_units: Array
    """[tasks]: 1 for a map."""

    def likeliest(self) -> "Fit":
        """Only the likeliest kernel of the first task."""
        index = int(self.evidence[0].argmax())
        one, warps = slice(index, index + 1), self.warps
        warps = replace(warps, strength=warps.strength[:, one], output=warps.output.of_kernels(one))
        return Fit(warps, self.settings[:, one], self.evidence[:, one], self.same_units)


class _Slope(NamedTuple):
    """The log likelihood at some settings, with its gradient and information matrix."""

    settings: Array
    value: Array
    gradient: Array
    information: Array


def noise_variance(kernel: Kernel, data: Warped, prior_variance: Array) -> Array:
    """[tasks, kernels, cells]"""
    return data.stated + data.share * kernel.noise[..., 0] + JITTER * prior_variance


class _Problem(NamedTuple):
    """What the likelihood depends on. Each array is [tasks, kernels, cells, ...]."""

    data: Warped
    scatter: Array
    freedom: Array
    log_slope: Array
    """Of the warp of y, without which kernels with different warps could not be compared."""
    warps: Warps

    def part(self, kernels: slice, cells: slice) -> "_Problem":
        data = Warped(*(array[:, kernels, cells] for array in self.data))
        scatter, freedom, log_slope = (array[:, kernels, cells] for array in self[1:-1])
        return _Problem(data, scatter, freedom, log_slope, self.warps)


def _likelihood(settings: Array, problem: _Problem, backend: Backend) -> _Slope:
    """Rasmussen and Williams 2006, equations 5.8 and 5.9, plus what repeats say of the noise."""
    xp, kernel, data = backend.xp, problem.warps.kernel(settings), problem.data
    at = kernel.embedded(data.x, data.basis)
    terms = kernel.terms(at, at)
    covariance = kernel.covariance(at, at, terms)
    backend.add_to_diagonal(covariance, noise_variance(kernel, data, kernel.variance(at)))
    factor = backend.inverse(backend.cholesky(covariance))
    whitened = factor @ data.y[..., None]
    weights = (factor.mT @ whitened)[..., 0]
    products, traces = kernel.derivatives(at, terms, data.share, weights, factor.mT @ factor)
    if choices := problem.warps.choices:
        products, traces = (each @ choices.sharing(SHARED) for each in (products, traces))
    value = xp.log(factor.diagonal(0, -2, -1)).sum(-1) - 0.5 * (whitened**2).sum((-2, -1))
    gradient = 0.5 * ((products * weights[..., None]).sum(-2) - traces)
    whitened_products = factor @ products
    information = 0.5 * whitened_products.mT @ whitened_products

    standard_scatter = problem.scatter.sum(-1) / kernel.noise[..., 0, 0]
    freedom = problem.freedom.sum(-1)
    value += (problem.log_slope * (1 + problem.freedom)).sum(-1)
    value -= 0.5 * (standard_scatter + freedom * settings[..., NOISE])
    gradient[..., NOISE] += 0.5 * (standard_scatter - freedom)
    information[..., NOISE, NOISE] += 0.5 * standard_scatter
    return _Slope(settings, value, gradient, information)


class _Prior:
    """A Gaussian over the settings [tasks, kernels, settings]."""

    def __init__(self, mean: Array, precision: Array, backend: Backend) -> None:
        self.mean, self.precision, self.backend = mean, precision, backend
        count = mean.shape[-1]
        axes = (count - SHARED) // 3
        geometric = [ROUGH_RATE, SHEAR, *range(SHARED, SHARED + axes)]
        self.is_variance = backend.constant([index not in geometric for index in range(count)]) > 0
        self.damping = backend.xp.diag(backend.constant([_DAMPING] * count))

    def _pull(self, settings: Array) -> Array:
        return (self.precision @ (self.mean - settings)[..., None])[..., 0]

    def log_posterior(self, at: _Slope) -> Array:
        return at.value - 0.5 * (self._pull(at.settings) * (self.mean - at.settings)).sum(-1)

    def newton_step(self, at: _Slope) -> Array:
        curvature = at.information + self.precision + self.damping
        return self.backend.solve(curvature, at.gradient + self._pull(at.settings))

    def promise(self, at: _Slope, newton_step: Array) -> Array:
        """The gain in log posterior that the step would bring, were that a quadratic."""
        return 0.5 * ((at.gradient + self._pull(at.settings)) * newton_step).sum(-1)

    def bounded(self, step: Array) -> Array:
        """For a lone log variance, a Newton step of s puts the optimum -log(1 - s) away."""
        xp = self.backend.xp
        of_variance = -xp.log1p(-xp.clip(step, -30, 0.9))
        return xp.where(self.is_variance, of_variance, xp.clip(step, -_LONGEST_STEP, _LONGEST_STEP))

    def evidence(self, at: _Slope) -> Array:
        determinant = self.backend.log_determinant
        narrowing = determinant(self.precision + at.information) - determinant(self.precision)
        return self.log_posterior(at) - 0.5 * narrowing


def _refined(problem: _Problem, prior: _Prior, start: Array, floor: float = -math.inf) -> _Slope:
    """Gives up where the log posterior has no hope of reaching `floor`."""
    xp = prior.backend.xp
    best = _likelihood(start, problem, prior.backend)
    length = xp.ones_like(best.value)
    for taken in range(_MOST_STEPS if prior.backend.thrifty else _STEPS):
        newton = prior.newton_step(best)
        if prior.backend.thrifty:
            checkpoint()
            promise = length * prior.promise(best, newton)
            hopeless = prior.log_posterior(best) + 2 * promise < floor
            least = _SETTLED if taken < _STEPS else max(_SETTLED, prior.backend.late_gain)
            if ((promise < least) | hopeless).all():
                break
        step = length[..., None] * prior.bounded(newton)
        tried = _likelihood(best.settings + step, problem, prior.backend)
        better = prior.log_posterior(tried) > prior.log_posterior(best)
        best = _Slope(
            xp.where(better[..., None], tried.settings, best.settings),
            xp.where(better, tried.value, best.value),
            xp.where(better[..., None], tried.gradient, best.gradient),
            xp.where(better[..., None, None], tried.information, best.information),
        )
        length = xp.where(better, xp.clip(2 * length, None, 1), _SHORTER * length)
    return best


def _refined_in_stages(problem: _Problem, prior: _Prior, only_likeliest: bool) -> _Slope:
    """For one task: all kernels on a few cells, then each on more, the likeliest first."""
    backend, count = prior.backend, problem.scatter.shape[2]
    best = _refined(problem.part(slice(None), slice(_STAGES[0])), prior, prior.mean)
    for cells in [*(size for size in _STAGES[1:] if 1.5 * size < count), count]:
        found, floor = {}, -math.inf
        for index in (-prior.log_posterior(best)[0]).argsort().tolist():
            one = slice(index, index + 1)
            own = _Prior(prior.mean[:, one], prior.precision[:, one], backend)
            part = problem.part(one, slice(cells))
            found[index] = _refined(part, own, best.settings[:, one], floor)
            reached = own.log_posterior(found[index]).item()
            floor = max(floor, reached if only_likeliest else reached - _HOPELESS)
        ordered = (found[index] for index in sorted(found))
        best = _Slope(*(backend.xp.concat(parts, 1) for parts in zip(*ordered, strict=True)))
    return best


def fit(
    proposer: Graph,
    data: Observed,
    aspect: Array,
    same_units: Array,
    backend: Backend,
    only_likeliest: bool = False,
    choices: Choices | None = None,
    short: tuple[int, float] | None = None,
) -> Fit:
    """data has standardised x and y. aspect [tasks, axes] is the log of each input's spread.

    A map's own axes are the first two, and any others are its drivers. `short` is an axis and a
    length along it, far below the prior's, from which all kernels but the last are to start.
    """
    xp, detached = backend.xp, backend.detached
    shown = apart = data.x
    if choices:
        shown, apart = choices.as_numbers(data.x, data.y), choices.columns(data.x, data.x)
    input_warp = InputWarp(shown, backend)
    on_map = backend.constant([axis < 2 for axis in range(aspect.shape[1])])
    mean, precision, input_strength, output_strength = proposer(
        xp.stack([shown, input_warp(shown)], -1),
        xp.stack([data.y, data.stated, data.share], -1),
        squared_distances(apart, apart, backend),
        (aspect - aspect[:, :2].mean(1, keepdims=True)) * same_units[:, None] * on_map,
        same_units,
    )
    if short:
        mean[:, :-1, SHARED + short[0]] = -math.log(short[1])
    output_warp = OutputWarp.of(data.y, output_strength, backend)
    warps = Warps(input_warp, input_strength[:, :, None], output_warp, choices)

    warped = Warped(*map(detached, warps(data)))
    slope = detached(output_warp.slope(data.y[:, None]))
    freedom = xp.broadcast_to(data.freedom[:, None], slope.shape)
    problem = _Problem(warped, data.scatter[:, None] * slope**2, freedom, xp.log(slope), warps)
    prior = _Prior(detached(mean), detached(precision), backend)
    if backend.thrifty and data.y.shape[1] > 1.5 * _STAGES[0]:
        best = _refined_in_stages(problem, prior, only_likeliest)
    else:
        best = _refined(problem, prior, prior.mean)
    # This adds zero. Its gradient is that of the optimum by the prior, which is how the proposer
    # learns (the implicit function theorem).
    step = _Prior(mean, precision, backend).newton_step(best)
    settings = best.settings + (step - detached(step))
    found = Fit(warps, settings, prior.evidence(best), same_units)
    return found.likeliest() if only_likeliest else found
