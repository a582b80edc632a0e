"""Training tasks for `surface` and `field`: a function, which places are hidden, and the noise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.families.surface.skewing import NO_LIMIT
from cnpserve_training.tasks import fields, responses
from cnpserve_training.tasks.synthetic import disturbances, log_uniform, standardised

TARGETS = 40
_SHARE_BY_AXES = [0.03, 0.53, 0.12, 0.08, 0.07, 0.06, 0.055, 0.055]
_NOISE_DRAWS = 128
_HIDDEN_PARTS = 3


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
    """The mean of y over its noise."""
    target_stated: Floats
    """The stated variance of each target's error, or -1 where it is not stated."""
    limits: Floats
    """The floor and the ceiling of y, as far as the model is told of them."""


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


def _drawn(context: int) -> int:
    """How many places a task draws, to have enough to hide."""
    return context + max(TARGETS, context // 2)


def _hidden_last(rng: np.random.Generator, x: Floats, context: int) -> Ints:
    """Rows of x for the context and then the targets: a random few, or gaps and edges.

    The errors in one gap or past one edge go together, and so teach little. A task has several.
    """
    if rng.random() > (0.65 if context > 45 else 0.25):
        return np.concatenate([np.arange(context), np.arange(len(x) - TARGETS, len(x))])
    sizes = [2 + int(context * log_uniform(rng, 0.025, 0.15)) for _ in range(_HIDDEN_PARTS)]
    seen, parts = np.arange(context + sum(sizes)), []
    stretch = np.exp(rng.normal(0, 0.3 * (x.shape[1] - 1), x.shape[1])) / (x.std(0) + 1e-9)
    for size in sizes:
        pool, kind = x[seen] * stretch, rng.random()
        if kind < 0.4:
            centre = [np.quantile(column, rng.uniform(0.2, 0.8)) for column in pool.T]
            rank = -np.linalg.norm(pool - centre, axis=1)
        elif kind < 0.8:
            rank = pool[:, rng.integers(x.shape[1])] * rng.choice([1, -1])
        else:
            rank = pool @ rng.standard_normal(x.shape[1])
        hidden = np.sort(rank.argsort()[-size:])
        parts.append(np.resize(seen[hidden], TARGETS))
        seen = np.delete(seen, hidden)
    return np.concatenate([seen, np.stack(parts, 1).ravel()[:TARGETS]])


class _Distortion(NamedTuple):
    shown: Callable[[Floats], Floats]
    floor: float = -math.inf
    ceiling: float = math.inf


def _distortion(rng: np.random.Generator, chance: float) -> _Distortion:
    """How a standardised quantity may be shown: as it is, skewed, floored or saturating."""
    if rng.random() > chance:
        return _Distortion(lambda y: y)
    shown, floor, ceiling = _bent(rng)
    if rng.random() < 0.85:
        return _Distortion(shown, floor, ceiling)
    return _Distortion(lambda y: -shown(y), -ceiling, -floor)


def _bent(rng: np.random.Generator) -> _Distortion:
    kind, shift = rng.random(), rng.uniform(-0.3, 1.5)
    sharpness, power = log_uniform(rng, 1.5, 10), rng.uniform(0.8, 2)
    if kind < 0.48:
        rate = rng.uniform(0.15, rng.choice([0.9, 1.5]))
        return _Distortion(lambda y: np.exp(rate * 7 * np.tanh(y / 7)), 0)
    if kind < 0.63:
        return _Distortion(lambda y: np.logaddexp(0, sharpness * (y + shift)) ** power, 0)
    if kind < 0.83:
        dry = rng.uniform(-2, 1.1)
        return _Distortion(lambda y: (y - dry).clip(0) ** power, 0)
    if kind < 0.89:
        # The logarithm of an amount that is at times nearly nothing.
        return _Distortion(lambda y: np.log(np.logaddexp(0, 3 * (y + shift + 0.5)) + 0.02))
    steepness, overshoot = rng.uniform(0.5, 2), rng.choice([1, 1.15])
    return _Distortion(
        lambda y: (overshoot * np.tanh(steepness * y + shift - 0.6)).clip(-1, 1), -1, 1
    )


def _landform(rng: np.random.Generator, x: Floats) -> Floats:
    """A feature that no stationary field has, so that one part of a map misleads about another."""
    kind, centred = rng.random(), (x - x.mean(0)) / (x.std(0) + 1e-9)
    bent = centred + rng.uniform(0, 0.3) * fields.matern(rng, x, 0.2)[:, None]
    if kind < 0.35:
        # A survey often ends where the ground changes: at a coast, a river or a fence.
        along = bent[:, rng.integers(2)] * rng.choice([1, -1])
        start = np.quantile(along, rng.uniform(0.7, 0.97))
        found = np.tanh(np.logaddexp(0, (along - start) * log_uniform(rng, 2, 12)) / 4)
    elif kind < 0.55:
        # And it is often laid around the thing that it is to map, such as a hill or a spill.
        radius = np.linalg.norm(bent - rng.normal(0, 0.4, 2), axis=1) / rng.uniform(0.6, 1.8)
        found = np.exp(-(radius ** rng.uniform(1, 4)))
    elif kind < 0.75:
        # Rocks, soils and land uses have a level each, and sharp borders.
        centres = rng.normal(0, 1.2, (rng.integers(3, 20), 2))
        nearest = ((bent[:, None] - centres) ** 2).sum(2).argmin(1)
        found = rng.standard_normal(len(centres))[nearest]
    else:
        # Ridges and valleys, at several scales.
        scale, falling = log_uniform(rng, 0.15, 0.8), rng.uniform(0.35, 0.7)
        ridges = [falling**i * np.abs(fields.matern(rng, x, scale / 2**i)) for i in range(4)]
        found = np.sum(ridges, 0)
    return np.asarray(found)


def _map(rng: np.random.Generator, context: int, drivers: int) -> tuple[Floats, Floats, Floats]:
    """x with its drivers, the signal, and each point's noise."""
    x = _survey(rng, _drawn(context))
    x = x[_hidden_last(rng, x, context)]
    if rng.random() < 0.1:
        x[-8:] = rng.normal(0.5, log_uniform(rng, 0.3, 1.2), (8, 2))
    signal, noise = fields.surface(rng, x)
    if rng.random() < 0.4 and np.ptp(form := _landform(rng, x)) > 1e-6:
        signal = standardised(signal + rng.normal(0, 1.5) * standardised(form))
    if rng.random() < 0.3:
        # Plains beside mountains: the relief itself varies over the map.
        relief = np.exp(rng.uniform(0.2, 0.8) * fields.matern(rng, x, log_uniform(rng, 0.15, 0.6)))
        signal = standardised(relief * (signal + rng.uniform(0, 2)))
    noise *= noise.max() > 0.011 or rng.random() < 0.5
    if rng.random() < 0.06:
        x = x * [1, log_uniform(rng, 0.1, 10)]
    if not drivers:
        return x, signal, noise
    causes = np.stack([fields.surface(rng, x)[0] for _ in range(drivers)], 1)
    columns, effect = responses.driven(rng, causes)
    share = rng.uniform(0, 0.97)
    signal = math.sqrt(share) * effect + math.sqrt(1 - share) * signal
    return np.hstack([x, columns]), signal, noise * math.sqrt(1 - share)


def _function(
    rng: np.random.Generator, context: int, axes: int, only_maps: bool
) -> tuple[Floats, Floats, Floats, float, bool]:
    """x, the signal, each point's noise, the chance of distorting y, and whether it is a map."""
    count, kind = _drawn(context), rng.random()
    if only_maps or kind < {1: 0, 2: 0.78}.get(axes, 0.15):
        return *_map(rng, context, axes - 2), 0.5, rng.random() < 0.92
    observed = rng.random() < (0.66 if axes > 2 else 0.35)
    x, signal, level = (responses.table if observed else responses.experiment)(rng, count, axes)
    noise = np.full(count, level)
    if rng.random() < 0.3:
        driver = signal if rng.random() < 0.6 else x[:, rng.integers(axes)] - x.mean()
        noise *= np.exp(rng.uniform(-0.2, 0.5) * driver.clip(-3, 3))
    rows = _hidden_last(rng, x, context)
    is_map = axes == 2 and not observed and rng.random() < 0.4
    return x[rows], signal[rows], noise[rows], 0.6 if observed else 0.15, is_map


def _known_limits(rng: np.random.Generator, y: Floats, context: int, of: _Distortion) -> Floats:
    """Those that the user states, or that a pile of values gives away."""
    limits, stated = np.array(of[1:], float), rng.random() < 0.25
    piled = (y[:context, None] == limits).sum(0) > 1
    kept = [y.min() >= of.floor, y.max() <= of.ceiling]
    return np.where((piled | stated) & kept, limits, [-np.inf, np.inf])


def draw_task(rng: np.random.Generator, context: int, axes: int, only_maps: bool = False) -> Tasks:
    x, signal, noise, distortion_chance, is_map = _function(rng, context, axes, only_maps)
    distortion = _distortion(rng, distortion_chance)
    shown = distortion.shown
    stated, share = np.zeros(len(x)), np.ones(len(x))
    scatter, freedom = np.zeros(len(x)), np.zeros(len(x))
    unit, kind, exact = math.sqrt(1 + np.mean(noise**2)), rng.random(), not noise.any()
    truth = shown(signal / unit)
    if kind < (0.5 if exact else 0.15):
        # The user states each point's error: rightly, or at times far too low.
        instruments = np.exp(rng.normal(0, rng.choice([0, 1.2, 2]), 3))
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
        own, others = np.split(disturbances(rng, len(x) + _NOISE_DRAWS), [len(x)])
        y = shown((signal + noise * own) / unit)
        others = noise[context:] * (others - others.mean())[:, None]
        truth[context:] = shown((signal[context:] + others) / unit).mean(0)
        if not exact and rng.random() < 0.06:
            step = y.std() * log_uniform(rng, 0.03, 0.5) + 1e-12
            y = np.round(y / step) * step

    seen, hidden = slice(context), slice(context, None)
    x_spread, y_centre, y_spread = x[seen].std(0), y[seen].mean(), y[seen].std()
    if y_spread < 1e-2 * y.std() + 1e-9 or x_spread.min() < 1e-6:
        return draw_task(rng, context, axes, only_maps)
    limits = (_known_limits(rng, y, context, distortion) - y_centre) / y_spread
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
        limits.clip(-NO_LIMIT, NO_LIMIT),
    )


def draw_batch(rng: np.random.Generator, pairs: int, most_tasks: int) -> Tasks:
    """Tasks of one size, with about `pairs` pairs of cells in all."""
    axes = 1 + int(rng.choice(len(_SHARE_BY_AXES), p=_SHARE_BY_AXES))
    low, high = (2, 8) if rng.random() < 0.04 else (8, 400)
    context = int(log_uniform(rng, low, high))
    if rng.random() > pairs / context**2:
        # A task that alone costs several batches comes that much less often.
        return draw_batch(rng, pairs, most_tasks)
    count = int(np.clip(pairs // context**2, 1, most_tasks))
    tasks = [draw_task(rng, context, axes) for _ in range(count)]
    return Tasks(*(np.stack(part) for part in zip(*tasks, strict=True)))
