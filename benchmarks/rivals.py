"""What users fit today. Each gives a mean and sd for a `Problem`."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from pykrige import OrdinaryKriging
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from cnpserve.analysis.baselines import Baseline
from cnpserve.core.arrays import Floats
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
    shape = kernels.Matern([0.1] * axes, length_scale_bounds=(0.002, 10), nu=smoothness)
    noise = kernels.WhiteKernel(0.1, noise_level_bounds=(1e-5, 10))
    return kernels.ConstantKernel(constant_value_bounds=(0.01, 1000)) * shape + noise


def _likeliest(task: Problem, candidates: Callable[[float], list[Any]]) -> tuple[Floats, Floats]:
    low, extent = task.x.min(0), float(np.ptp(task.x, axis=0).max())
    models = [GaussianProcessRegressor(kernel, normalize_y=True) for kernel in candidates(extent)]
    with warnings.catch_warnings(action="ignore"):
        for model in models:
            model.fit((task.x - low) / extent, task.y)
        models.sort(key=lambda model: model.log_marginal_likelihood_value_)
        mean, sd = models[-1].predict((task.targets - low) / extent, return_std=True)
    return mean, sd


def gaussian_process(task: Problem) -> tuple[Floats, Floats]:
    """scikit-learn's, with fitted noise, and the likeliest of three degrees of smoothness."""
    return _likeliest(task, lambda _: [matern(task.x.shape[1], nu) for nu in (0.5, 1.5, np.inf)])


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
