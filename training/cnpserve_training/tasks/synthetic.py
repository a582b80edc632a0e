"""What the priors over curves and over fields have in common."""

from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells


@dataclass(frozen=True)
class Task:
    cells: Cells
    x: Floats
    """[targets, axes]"""
    y: Floats
    """[targets]"""


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def standardised(values: Floats) -> Floats:
    found: Floats = (values - values.mean()) / (values.std() + 1e-12)
    return found


def disturbances(rng: np.random.Generator, count: int) -> Floats:
    """Noise of about unit size: normal, heavy-tailed, skewed, or with a few outliers."""
    kind = rng.random()
    noise = rng.standard_normal(count)
    if kind < 0.14:
        return rng.standard_t(rng.uniform(3, 7), count) * 0.8
    if kind < 0.22:
        found: Floats = (rng.gamma(2, 0.7, count) - 1.4) * rng.choice([1, 1, -1])
        return found
    if kind < 0.27:
        wild = rng.random(count) < log_uniform(rng, 0.004, 0.04)
        return noise + wild * rng.normal(rng.choice([-4, 0, 5]), 3, count)
    return noise


def warped(rng: np.random.Generator, y: Floats) -> Floats:
    """y as an instrument or a positive quantity might show it: skewed, floored or rounded."""
    kind = rng.random()
    if kind < 0.2:
        y = np.exp(standardised(y).clip(-4, 4) * rng.uniform(0.15, 1.0))
    elif kind < 0.27:
        sharpness = log_uniform(rng, 1.5, 10)
        y = np.logaddexp(0, sharpness * (standardised(y) + rng.uniform(-0.3, 1.5))) ** rng.uniform(
            1, 1.6
        )
    elif kind < 0.32:
        y = np.tanh(standardised(y) * rng.uniform(0.5, 2) + rng.normal(0, 0.6))
    if rng.random() < 0.06:
        y = np.round(standardised(y) / log_uniform(rng, 0.03, 0.4))
    return -y if rng.random() < 0.15 else y


def observed(
    rng: np.random.Generator, x: Floats, signal: Floats, noise: Floats, context: int
) -> Task:
    """A task whose first `context` points of x [points, axes] are cells, and the rest targets.

    `noise` is each point's standard deviation. In some tasks a cell stands for many points.
    """
    count: Floats = np.ones(context)
    scatter: Floats = np.zeros(context)
    if rng.random() < (0.35 if context > 800 else 0.07):
        count = 1.0 + rng.poisson(log_uniform(rng, 0.1, rng.choice([4, 3000])), context)
        scatter = noise[:context] ** 2 * rng.gamma((count - 1) / 2, 2)
        noise = np.concatenate([noise[:context] / np.sqrt(count), noise[context:]])
        y: Floats = signal + noise * rng.standard_normal(len(x))
    else:
        y = warped(rng, signal + noise * disturbances(rng, len(x)))
    order = np.lexsort(x[:context].T[::-1])
    return Task(Cells(x[order], count[order], y[order], scatter[order]), x[context:], y[context:])
