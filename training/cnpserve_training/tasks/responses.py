"""Priors over functions of several inputs: tables of observations, and designed experiments."""

import numpy as np
from scipy.special import ndtr

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.synthetic import log_uniform, standardised


def _columns_standardised(x: Floats) -> Floats:
    found: Floats = (x - x.mean(0)) / (x.std(0) + 1e-12)
    return found


def _waves(rng: np.random.Generator, x: Floats, smoothness: float, count: int = 96) -> Floats:
    """A Matérn process of unit length at x [points, axes], by random Fourier features."""
    frequencies = rng.standard_normal((x.shape[1], count))
    if np.isfinite(smoothness):
        frequencies *= np.sqrt(2 * smoothness / rng.chisquare(2 * smoothness, count))
    phases = x @ frequencies + rng.uniform(0, 2 * np.pi, count)
    return standardised(np.sin(phases) @ rng.standard_normal(count))


def _relevance(rng: np.random.Generator, axes: int) -> Floats:
    """How much each input matters, the largest being 1. Some may not matter at all."""
    weights = np.exp(rng.normal(0, rng.uniform(0.2, 1.3), axes))
    if rng.random() < 0.35:
        weights[rng.permutation(axes)[: rng.integers(axes)]] = 0
    found: Floats = weights / weights.max()
    return found


def _effect(rng: np.random.Generator, x: Floats) -> Floats:
    """The effect of one standardised input: straight, saturating, bent, peaked, stepped or wavy."""
    kind, at = rng.random(), rng.normal(0, 0.7)
    if kind < 0.3:
        return x
    if kind < 0.5:
        return standardised(np.exp(x.clip(-4, 4) * rng.uniform(-0.9, 0.9)))
    if kind < 0.62:
        return standardised(np.tanh((x - at) * log_uniform(rng, 0.5, 3)))
    if kind < 0.72:
        return standardised(np.logaddexp(0, rng.choice([-4, 4]) * (x - at)))
    if kind < 0.82:
        return standardised((x - 2 * at) ** 2)
    if kind < 0.86:
        return standardised((x > at) + 0.2 * x)
    return _waves(rng, x[:, None] * log_uniform(rng, 0.5, 2.5), 2.5, 16)


def _column(rng: np.random.Generator, normal: Floats, skewed_share: float) -> Floats:
    """A standard normal variable as a table might hold it: skewed, even, floored or in levels."""
    kind = rng.random()
    if rng.random() < skewed_share:
        column = np.exp(normal * rng.uniform(0.2, 1.3) * rng.choice([1, 1, 1, -1]))
    elif kind < 0.5:
        column = normal
    elif kind < 0.85:
        column = ndtr(normal)
    else:
        column = np.maximum(normal, rng.normal(-0.3, 0.4))
    if rng.random() < 0.2:
        levels = np.quantile(column, np.sort(rng.uniform(0.02, 0.98, rng.integers(2, 12))))
        column = levels[np.abs(column[:, None] - levels).argmin(1)]
    return np.asarray(column)


def _causes(rng: np.random.Generator, count: int, axes: int) -> tuple[Floats, Floats]:
    """Correlated standard variables [count, axes], and the strongest factor behind them [count]."""
    factors = rng.standard_normal((count, rng.integers(1, 4)))
    if rng.random() < 0.3:
        groups = rng.integers(2, 6) if rng.random() < 0.6 else rng.integers(6, 40)
        centres = rng.standard_normal((groups, factors.shape[1]))
        factors = centres[rng.integers(groups, size=count)] + rng.uniform(0.2, 0.8) * factors
    loadings = rng.standard_normal((factors.shape[1], axes))
    loadings[0] = np.sign(loadings[0]) * (np.abs(loadings[0]) + 1) * (rng.random(axes) < 0.8)
    own = rng.standard_normal((count, axes))
    if rng.random() < 0.15:
        recipes = rng.integers(max(4, count // int(rng.integers(2, 7))), size=count)
        factors, own[:, 1:] = factors[recipes], own[recipes, 1:]
    strength = log_uniform(rng, 0.15, 1.8) if rng.random() < 0.85 else 0.0
    return _columns_standardised(strength * factors @ loadings + own), standardised(factors[:, 0])


def table(rng: np.random.Generator, count: int, axes: int) -> tuple[Floats, Floats, float]:
    """Observed rows: x [count, axes], the signal in y, and the standard deviation of its noise."""
    causes, factor = _causes(rng, count, axes)
    skewed_share = rng.choice([0.1, 0.4, 0.9])
    x = _columns_standardised(np.stack([_column(rng, c, skewed_share) for c in causes.T], 1))
    drivers = np.where(rng.random(axes) < rng.choice([0.1, 0.6, 1.0]), causes, x)
    weights = _relevance(rng, axes)
    effects = drivers if rng.random() < 0.3 else np.stack([_effect(rng, c) for c in drivers.T], 1)
    signs = rng.choice([-1, 1], axes)
    if rng.random() < 0.5:
        # Measures of one underlying size mostly push y the same way.
        signs = np.sign(effects.T @ factor) * rng.choice([1, -1], axes, p=[0.88, 0.12])
    signal = standardised(effects @ (weights * signs))
    if rng.random() < 0.25:
        signal += rng.uniform(0.2, 1.2) * factor * np.sign(signal @ factor)
    if rng.random() < 0.4:
        for _ in range(rng.integers(1, 4)):
            first, second = rng.choice(axes, 2, p=weights / weights.sum())
            signal += rng.normal(0, 0.3) * standardised(effects[:, first] * effects[:, second])
    if rng.random() < 0.5:
        scaled = drivers * (weights if rng.random() < 0.6 else _relevance(rng, axes))
        smoothness = rng.choice([0.5, 1.5, 2.5, np.inf])
        bumps = _waves(rng, scaled * log_uniform(rng, 0.3, 2), smoothness)
        signal += log_uniform(rng, 0.1, 2) * bumps
    if rng.random() < 0.1:
        for _ in range(rng.integers(1, 5)):
            inside = x[:, rng.integers(axes, size=2)] > rng.normal(0, 0.6, 2)
            signal += rng.normal(0, 0.7) * inside.all(1)
    noise = log_uniform(rng, 0.12, 1.5) if rng.random() < 0.85 else log_uniform(rng, 0.01, 0.15)
    return x, standardised(signal), noise


def driven(rng: np.random.Generator, causes: Floats) -> tuple[Floats, Floats]:
    """Standard causes [count, drivers] as a table might hold them, and their joint effect."""
    columns = _columns_standardised(np.stack([_column(rng, c, 0.4) for c in causes.T], 1))
    acting = np.where(rng.random(causes.shape[1]) < 0.5, causes, columns)
    effects = np.stack([_effect(rng, each) for each in acting.T], 1)
    weights = _relevance(rng, causes.shape[1]) * rng.choice([-1, 1], causes.shape[1])
    return columns, standardised(effects @ weights)


def _design(rng: np.random.Generator, count: int, axes: int) -> Floats:
    """Places in the unit cube: at random, on levels, or as trajectories."""
    x, kind = rng.random((count, axes)), rng.random()
    if kind < 0.1 and axes > 1:
        levels = rng.integers(3, 9, axes) + int((2 * count) ** (1 / axes))
        return np.floor(x * levels) / (levels - 1)
    if kind < 0.17 and axes > 2:
        stations = rng.integers(max(4, count // int(rng.integers(3, 20))), size=count)
        x[:, 1:] = x[stations, 1:]
    return x


def _response(rng: np.random.Generator, x: Floats) -> Floats:
    """A smooth function, as a simulator might compute, of x [points, axes] in the unit cube."""
    axes, kind = x.shape[1], rng.random()
    weights = _relevance(rng, axes) ** 0.6
    centred = (x - 0.5) * 12**0.5
    scaled = centred * weights / np.linalg.norm(weights)
    if kind < 0.35:
        smoothness = rng.choice([1.5, 2.5, 2.5, 5, np.inf, np.inf])
        return _waves(rng, scaled * log_uniform(rng, 0.5, 3.5), smoothness, 160)
    if kind < 0.55:
        peaks = rng.integers(1, 7)
        sharpness = weights * np.exp(rng.normal(0, 0.5, (peaks, axes))) * log_uniform(rng, 1.5, 5)
        squared = (((x[:, None] - rng.random((peaks, axes))) * sharpness) ** 2).sum(2)
        shape = np.exp(-squared) if rng.random() < 0.75 else 1 / (1 + 2 * squared)
        return standardised(shape @ rng.uniform(0.3, 1, peaks)) * float(rng.choice([-1, 1]))
    if kind < 0.75:
        total = np.zeros(len(x))
        for _ in range(rng.integers(1, 4)):
            inner = scaled @ rng.normal(size=axes) + scaled**2 @ rng.normal(0, 0.4, axes)
            term = (inner + rng.normal()) ** rng.integers(1, 3)
            total += rng.uniform(0.2, 1) * standardised(term)
        ripples = _waves(rng, scaled * log_uniform(rng, 1, 5), np.inf, int(rng.integers(1, 4)))
        ripples *= 1 + rng.normal(0, 0.5) * scaled[:, weights.argmax()]
        return standardised(total + log_uniform(rng, 0.01, 1) * ripples) * float(
            rng.choice([-1, 1])
        )
    if kind < 0.87:
        bases = x + np.exp(rng.uniform(-2.5, 1, axes))
        terms = np.exp(np.log(bases) @ (weights[:, None] * rng.normal(0, 1, (axes, 2))))
        return standardised(terms[:, 0] / (1 + rng.random() * terms[:, 1]))
    effects = np.stack([_effect(rng, column) for column in centred.T], 1) * weights
    pair = effects[:, rng.integers(axes, size=2)].prod(1)
    return standardised(effects @ rng.choice([-1, 1], axes) + rng.normal(0, 0.5) * pair)


def experiment(rng: np.random.Generator, count: int, axes: int) -> tuple[Floats, Floats, float]:
    """As `table`, for a smooth response at chosen places, often without any noise."""
    x = _design(rng, count, axes)
    if rng.random() < 0.2:
        # A search crowds its points ever closer around the best places that it has found.
        seed = int(rng.integers(2**31))
        found = _response(np.random.default_rng(seed), x) * float(rng.choice([-1, 1]))
        best = x[found.argsort()[rng.integers(rng.integers(1, 4), size=count)]]
        near = best + np.exp(rng.uniform(-4.5, -1.2, (count, 1))) * rng.standard_normal(x.shape)
        x = np.where(rng.random((count, 1)) < rng.uniform(0.3, 0.75), near.clip(0, 1), x)
        signal = _response(np.random.default_rng(seed), x)
    else:
        signal = _response(rng, x)
    return x, signal, 0.0 if rng.random() < 0.6 else log_uniform(rng, 0.003, 0.7)
