"""Training tasks for `surface` and `field`: a function, which places are hidden, and the noise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve_training.tasks import fields, responses
from cnpserve_training.tasks.synthetic import disturbances, log_uniform

TARGETS = 40
_SHARE_BY_AXES = [0.04, 0.44, 0.11, 0.1, 0.09, 0.08, 0.07, 0.07]


class Tasks(NamedTuple):
    """One task, or a batch with a leading axis. The first six fields are those of `Observed`."""

    x: Floats
    y: Floats
    stated: Floats
    share: Floats
    scatter: Floats
    freedom: Floats
    aspect: Floats
    same_units: Floats
    target_x: Floats
    target_y: Floats
    target_signal: Floats
    target_stated: Floats
    """The stated variance of each target's error, or -1 where it is not stated."""


def _survey(rng: np.random.Generator, count: int) -> Floats:
    """`count` shuffled sites in about the unit square."""
    kind = rng.random()
    x: Floats
    if kind < 0.06:
        along, lines = rng.random(count), rng.integers(3, 14)
        across = rng.integers(lines, size=count) / lines
        x = np.stack([along, across + rng.uniform(0, 0.04) * np.sin(9 * along + 40 * across)], 1)
    elif kind < 0.2:
        centres = rng.random((rng.integers(3, 25), 2))
        x = centres[rng.integers(len(centres), size=count)]
        x = x + rng.normal(0, log_uniform(rng, 0.005, 0.06), x.shape)
    else:
        x = fields.sites(rng, count)
        if rng.random() < 0.4:
            liking = rng.uniform(0.5, 2.5) * fields.matern(rng, x, log_uniform(rng, 0.08, 0.4))
            x = rng.permutation(x[np.argsort(rng.gumbel(size=len(x)) + liking)[-count:]])
        return x[:count]
    if rng.random() < 0.7:
        x[-TARGETS // 2 :] = rng.random((TARGETS // 2, 2))
    return x


def _hidden_last(rng: np.random.Generator, x: Floats, context: int) -> Ints:
    """Rows of x for the context and then the targets: a random few, a gap, or an edge."""
    if rng.random() > (0.6 if context > 45 else 0.15):
        return np.concatenate([np.arange(context), np.arange(len(x) - TARGETS, len(x))])
    hidden = int(np.clip(context * log_uniform(rng, 0.04, 0.25), 3, TARGETS))
    pool = x[: context + hidden]
    pool = pool / (pool.std(0) + 1e-9) * np.exp(rng.normal(0, 0.3 * (x.shape[1] - 1), x.shape[1]))
    if rng.random() < 0.5:
        rank = -np.linalg.norm(pool - np.quantile(pool, rng.uniform(0.2, 0.8), axis=0), axis=1)
    else:
        rank = pool[:, rng.integers(x.shape[1])] * rng.choice([1, 1, -1])
    order = rank.argsort()
    return np.concatenate([order[:context], np.resize(order[context:], TARGETS)])


def _distortion(rng: np.random.Generator, chance: float) -> Callable[[Floats], Floats]:
    """How a standardised quantity may be shown: as it is, skewed, floored or saturating."""
    sign, kind, shift = rng.choice([1, -1], p=[0.8, 0.2]), rng.random(), rng.uniform(-0.3, 1.5)
    if rng.random() > chance:
        return lambda y: y
    if kind < 0.62:
        rate = rng.uniform(0.15, 1.1)
        return lambda y: sign * np.exp(rate * 5 * np.tanh(y / 5))
    if kind < 0.87:
        sharpness, power = log_uniform(rng, 1.5, 10), rng.uniform(1, 2)
        return lambda y: sign * np.logaddexp(0, sharpness * (y + shift)) ** power
    steepness = rng.uniform(0.5, 2)
    return lambda y: np.tanh(steepness * y + shift - 0.6)


def _function(
    rng: np.random.Generator, context: int, axes: int
) -> tuple[Floats, Floats, Floats, float, bool]:
    """x, the signal, each point's noise, the chance of distorting y, and whether it is a map."""
    count, kind = context + TARGETS, rng.random()
    if axes == 2 and kind < 0.72:
        x = _survey(rng, count)
        x = x[_hidden_last(rng, x, context)]
        if rng.random() < 0.1:
            x[-8:] = rng.normal(0.5, log_uniform(rng, 0.3, 1.2), (8, 2))
        signal, noise = fields.surface(rng, x)
        noise *= noise.max() > 0.011 or rng.random() < 0.5
        if rng.random() < 0.06:
            x = x * [1, log_uniform(rng, 0.1, 10)]
        return x, signal, noise, 0.36, rng.random() < 0.9
    observed = rng.random() < (0.66 if axes > 2 else 0.35)
    x, signal, level = (responses.table if observed else responses.experiment)(rng, count, axes)
    noise = np.full(count, level)
    if rng.random() < 0.3:
        driver = signal if rng.random() < 0.6 else x[:, rng.integers(axes)] - x.mean()
        noise *= np.exp(rng.uniform(-0.2, 0.5) * driver.clip(-3, 3))
    rows = _hidden_last(rng, x, context)
    is_map = axes == 2 and not observed and rng.random() < 0.4
    return x[rows], signal[rows], noise[rows], 0.55 if observed else 0.08, is_map


def draw_task(rng: np.random.Generator, context: int, axes: int) -> Tasks:
    x, signal, noise, distortion_chance, is_map = _function(rng, context, axes)
    shown = _distortion(rng, distortion_chance)
    stated, share = np.zeros(len(x)), np.ones(len(x))
    scatter, freedom = np.zeros(len(x)), np.zeros(len(x))
    unit, kind, exact = math.sqrt(1 + np.mean(noise**2)), rng.random(), not noise.any()
    truth = shown(signal / unit)
    if kind < (0.5 if exact else 0.08):
        # The user states each point's error: rightly, or at times far too low.
        instruments = np.exp(rng.normal(0, rng.choice([0, 1.2]), 3))
        sd = noise * truth.std() * instruments[rng.integers(3, size=len(x))]
        y = truth + sd * rng.standard_normal(len(x))
        stated = (sd * (rng.choice([0, 0.3]) if rng.random() < 0.1 else 1)) ** 2
        share = (rng.random(len(x)) < (0.5 if rng.random() < 0.1 else 0)).astype(float)
        stated *= 1 - share
        truth = np.where((share == 0) & (stated < sd**2), y, truth)
    elif kind > 0.93:
        repeats = 1.0 + rng.poisson(log_uniform(rng, 0.1, rng.choice([4, 300])), len(x))
        repeats[context:] = 1
        sd = noise * truth.std()
        y = truth + sd / np.sqrt(repeats) * rng.standard_normal(len(x))
        share, freedom, scatter = 1 / repeats, repeats - 1, sd**2 * rng.gamma((repeats - 1) / 2, 2)
    else:
        y = shown((signal + noise * disturbances(rng, len(x))) / unit)
        if not exact and rng.random() < 0.06:
            step = y.std() * log_uniform(rng, 0.03, 0.5) + 1e-12
            y = np.round(y / step) * step

    seen, hidden = slice(context), slice(context, None)
    x_spread, y_centre, y_spread = x[seen].std(0), y[seen].mean(), y[seen].std()
    if y_spread < 1e-4 * y.std() + 1e-9 or x_spread.min() < 1e-6:
        return draw_task(rng, context, axes)
    x = (x - x[seen].mean(0)) / x_spread
    y, truth = (y - y_centre) / y_spread, (truth - y_centre) / y_spread
    stated, scatter = stated / y_spread**2, scatter / y_spread**2
    return Tasks(
        x[seen],
        y[seen],
        stated[seen],
        share[seen],
        scatter[seen],
        freedom[seen],
        np.log(x_spread),
        np.array(float(is_map)),
        x[hidden],
        y[hidden],
        truth[hidden],
        np.where(share > 0, -1, stated)[hidden],
    )


def draw_batch(rng: np.random.Generator, pairs: int, most_tasks: int, inputs: int | None) -> Tasks:
    """Tasks of one size, with about `pairs` pairs of cells in all, and any inputs if None."""
    axes = inputs or 1 + int(rng.choice(len(_SHARE_BY_AXES), p=_SHARE_BY_AXES))
    low, high = (2, 8) if rng.random() < 0.04 else (8, 400)
    context = int(log_uniform(rng, low, high))
    if rng.random() > pairs / context**2:
        # A task that alone costs several batches comes that much less often.
        return draw_batch(rng, pairs, most_tasks, inputs)
    count = int(np.clip(pairs // context**2, 1, most_tasks))
    tasks = [draw_task(rng, context, axes) for _ in range(count)]
    return Tasks(*(np.stack(part) for part in zip(*tasks, strict=True)))
