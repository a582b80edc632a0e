"""What users fit today. Each gives a mean and sd for a `Problem`."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from pykrige import OrdinaryKriging
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from cnpserve.analysis.baselines import Baseline
from cnpserve.core.arrays import Floats
from cnpserve.core.suggesting import expected_improvement
from cnpserve_training.evaluation.held_out import Method, Problem

_HOUR, _DAY, _YEAR = 3600.0, 86400.0, 365.25 * 86400
PERIODS = {
    "airline_passengers": _YEAR,
    "beijing_hourly_temp": _DAY,
    "bike_rides_daily": 7 * _DAY,
    "co2_mauna_loa": _YEAR,
    "electricity_victoria": _DAY,
    "elnino_sst": _YEAR,
    "lynx": 9.6,
    "nyc_taxi": _DAY,
    "seattle_daily_max_temp": _YEAR,
    "sunspots_yearly": 11.0,
    "tide_honolulu": 24.84 * _HOUR,
}
"""The known season of each file that has one, in the units of its x."""


def matern(axes: int, smoothness: float) -> Any:
    """With a length for each input. Among three or more, some may not matter at all."""
    first, longest = (0.1, 10) if axes <= 2 else (1.0, 100)
    shape = kernels.Matern([first] * axes, length_scale_bounds=(0.002, longest), nu=smoothness)
    noise = kernels.WhiteKernel(0.1, noise_level_bounds=(1e-5, 10))
    return kernels.ConstantKernel(constant_value_bounds=(0.01, 1000)) * shape + noise


def _likeliest(
    task: Problem, candidates: Callable[[Any], list[Any]], each_axis: bool = False
) -> tuple[Floats, Floats]:
    """`candidates` is given the extent by which x is scaled: the widest, or that of each axis."""
    low, extents = task.x.min(0), np.ptp(task.x, axis=0)
    extent = np.where(extents > 0, extents, 1) if each_axis else float(extents.max())
    models = [GaussianProcessRegressor(kernel, normalize_y=True) for kernel in candidates(extent)]
    with warnings.catch_warnings(action="ignore"):
        for model in models:
            model.fit((task.x - low) / extent, task.y)
        models.sort(key=lambda model: model.log_marginal_likelihood_value_)
        mean, sd = models[-1].predict((task.targets - low) / extent, return_std=True)
    return mean, sd


def gaussian_process(task: Problem) -> tuple[Floats, Floats]:
    """scikit-learn's, with fitted noise, and the likeliest of three degrees of smoothness."""
    axes = task.x.shape[1]
    return _likeliest(task, lambda _: [matern(axes, nu) for nu in (0.5, 1.5, np.inf)], axes > 2)


def exact_process(x: Floats, y: Floats) -> Any:
    """A Matérn 5/2 GP without noise, fitted to x [points, inputs] in the unit cube."""
    shape = kernels.Matern([0.5] * x.shape[1], length_scale_bounds=(0.01, 1000), nu=2.5)
    kernel = kernels.ConstantKernel(constant_value_bounds=(1e-3, 1e5)) * shape
    # The least jitter with which the matrix can be factorised.
    for jitter in (1e-10, 1e-8, 1e-6):
        with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
            return GaussianProcessRegressor(kernel, alpha=jitter, normalize_y=True).fit(x, y)
    raise np.linalg.LinAlgError("The GP could not be fitted.")


def lowest_by_improvement(x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    """[inputs]: where that GP expects the most improvement, by random search and then L-BFGS."""
    process = exact_process(x, y)

    def loss(at: Floats) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            mean, sd = process.predict(np.atleast_2d(at), return_std=True)
        found: Floats = -np.log(expected_improvement(-mean, sd + 1e-12, -y.min()).clip(1e-300))
        return found

    def with_gradient(at: Floats) -> tuple[float, Floats]:
        found = loss(np.vstack([at, at + 1e-5 * np.eye(len(at))]))
        return found[0], (found[1:] - found[0]) / 1e-5

    near_best = x[y.argmin()] + 0.03 * rng.standard_normal((200, x.shape[1]))
    tried = np.vstack([rng.random((2000, x.shape[1])), near_best.clip(0, 1)])
    options = {"jac": True, "bounds": [(0, 1)] * x.shape[1], "options": {"maxfun": 30}}
    ends = [minimize(with_gradient, start, **options) for start in tried[loss(tried).argsort()[:3]]]
    found: Floats = min(ends, key=lambda end: end.fun).x
    return found


def periodic_process(task: Problem) -> tuple[Floats, Floats]:
    """A Matérn kernel plus a slowly changing season, whose true period it is told."""

    def candidates(extent: float) -> list[Any]:
        cycle = kernels.ExpSineSquared(1, PERIODS[task.source] / extent, (0.2, 10), "fixed")
        season = kernels.ConstantKernel(0.5, (1e-4, 100)) * cycle * kernels.RBF(1, (0.05, 100))
        return [matern(1, 1.5) + season]

    return _likeliest(task, candidates)


def ordinary_kriging(task: Problem) -> tuple[Floats, Floats]:
    """PyKrige, with an exponential variogram that it fits itself."""
    kriging = OrdinaryKriging(*task.x.T, task.y, "exponential", weight=True, pseudo_inv=True)
    mean, variance = kriging.execute("points", *task.targets.T)
    return np.asarray(mean), np.sqrt(np.maximum(np.asarray(variance), 0))


def with_spread(method: Callable[[Problem], Baseline]) -> Method:
    """Gives a plain method the spread of its own five-fold errors, so that it has a CRPS."""

    def predict(task: Problem) -> tuple[Floats, Floats]:
        plain, fold = method(task), np.arange(len(task.y)) % 5
        misses = [
            plain(task.x[fold != k], task.y[fold != k], task.x[fold == k]) - task.y[fold == k]
            for k in range(5)
        ]
        sd = np.sqrt(np.mean(np.concatenate(misses) ** 2))
        return plain(task.x, task.y, task.targets), np.full(len(task.targets), sd)

    return predict
