"""A broad prior over surfaces: rough or smooth, stretched, folded, skewed, unevenly sampled."""

import math

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.synthetic import Task, log_uniform, observed, standardised

TARGETS = 32


def _rotation(rng: np.random.Generator) -> Floats:
    angle = rng.uniform(0, math.pi)
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])


def matern(
    rng: np.random.Generator, x: Floats, scale: float, smoothness: float = 3.0, waves: int = 24
) -> Floats:
    """A field of unit variance at x [points, 2], as a sum of plane waves.

    Wave numbers are drawn evenly in their logarithm and weighted by the Matérn spectrum, so that
    a few hundred waves give detail at every scale.
    """
    top = 3.0 if smoothness >= 3 else max(30.0, 500 * scale)
    wave = np.exp(rng.uniform(math.log(0.15), math.log(top), waves))
    power = wave**2 * (1 + wave**2 / (2 * smoothness)) ** -(smoothness + 1)
    angle = rng.uniform(0, math.pi, waves)
    vectors = (np.stack([np.cos(angle), np.sin(angle)]) * wave / scale).astype(np.float32)
    phase = x.astype(np.float32) @ vectors + rng.uniform(0, 2 * math.pi, waves).astype(np.float32)
    amplitude = np.sqrt(power / power.sum()) * rng.rayleigh(1, waves)
    found: Floats = (np.sin(phase) @ amplitude.astype(np.float32)).astype(float)
    return found


def surface(rng: np.random.Generator, x: Floats) -> tuple[Floats, Floats]:
    """Values at x [points, 2] in the unit square, and the standard deviation of their noise."""

    def slow() -> Floats:
        return matern(rng, x, log_uniform(rng, 0.12, 0.6))

    def rough(at: Floats) -> Floats:
        smoothness = rng.choice([0.25, 0.5, 0.5, 0.75, 1, 1, 1.5, 1.5, 2.5, 10])
        return matern(rng, at, log_uniform(rng, 0.03, 0.8), smoothness, 200)

    at = x
    if rng.random() < 0.55:
        ratio = math.sqrt(log_uniform(rng, 1, rng.choice([2, 3, 6])))
        at = at @ (_rotation(rng) if rng.random() < 0.8 else np.eye(2)) * [ratio, 1 / ratio]
    if rng.random() < 0.3:
        at = at + log_uniform(rng, 0.02, 0.15) * np.stack([slow(), slow()], 1)
    f = rough(at)
    kind = rng.random()
    if kind < 0.12:
        f = np.abs(standardised(f) + rng.normal(0, 0.5)) * rng.choice([1, -1])
    elif kind < 0.2:
        f = f * 0.4 + np.tanh(standardised(slow()) * log_uniform(rng, 1.5, 20))
    elif kind < 0.3:
        centres = at[rng.integers(len(at), size=rng.integers(1, 5))]
        hills = np.exp(-((at[:, None] - centres) ** 2).sum(-1) / log_uniform(rng, 0.005, 0.2))
        f = f * log_uniform(rng, 0.03, 0.5) + hills @ rng.normal(2, 1.5, len(centres))
    if rng.random() < 0.4:
        patchy = np.exp(rng.uniform(0, 0.9) * slow())
        f = f + log_uniform(rng, 0.1, 1) * rough(at if rng.random() < 0.5 else x) * patchy
    if rng.random() < 0.2:
        f = f + (x - 0.5) @ rng.normal(0, log_uniform(rng, 1, 8), 2)
    f = standardised(f)
    noise = np.full(len(x), log_uniform(rng, 0.05, 1.6) if rng.random() < 0.72 else 0.01)
    if rng.random() < 0.25:
        noise = noise * np.exp(rng.uniform(0.2, 0.7) * (slow() if rng.random() < 0.5 else f))
    return f, noise


def sites(rng: np.random.Generator, count: int) -> Floats:
    """About 3 x `count` shuffled sites in the unit square, from which a survey may choose."""
    height, kind = rng.uniform(0.3, 1) if rng.random() < 0.7 else 1.0, rng.random()
    if kind < 0.3:
        side = math.ceil(math.sqrt(count * log_uniform(rng, 1.05, 3) / height))
        x = np.mgrid[:side, : math.ceil(side * height)].reshape(2, -1).T / side
        if rng.random() < 0.4:
            x = x + rng.normal(0, rng.uniform(0.02, 0.3) / side, x.shape)
        return rng.permutation(x)
    x = rng.random((3 * count, 2)) * [1, height]
    if kind < 0.55:
        x = x + rng.uniform(0.02, 0.14) * np.stack([matern(rng, x, 0.2), matern(rng, x, 0.2)], 1)
    if rng.random() < 0.25:
        satellites = rng.random(len(x)) < rng.uniform(0.2, 0.7)
        parents = x[rng.integers(max(2, int(count * rng.uniform(0.05, 0.4))), size=len(x))]
        x = np.where(
            satellites[:, None], parents + rng.normal(0, log_uniform(rng, 0.003, 0.04), x.shape), x
        )
    return x @ _rotation(rng) if rng.random() < 0.3 else x


def draw_task(rng: np.random.Generator) -> Task:
    """Hide a scatter of sites, a disc or an edge of a survey, and ask for some of the hidden."""
    size = rng.random()
    low, high = (2, 10) if size < 0.08 else (8, 450) if size < 0.95 else (450, 3400)
    context = int(log_uniform(rng, low, high))
    total = context + TARGETS
    x = sites(rng, total)
    if rng.random() < 0.4:
        liking = rng.uniform(0.5, 2.5) * matern(rng, x, log_uniform(rng, 0.08, 0.4))
        x = rng.permutation(x[np.argsort(rng.gumbel(size=len(x)) + liking)[-total:]])
    x = x[:total]
    kind, hidden = rng.random(), np.arange(total) >= context
    if kind < (0.6 if context > 45 else 0.15):
        direction = _rotation(rng)[0] if rng.random() < 0.5 else np.array([1.0, 0])
        centre = np.quantile(x, rng.uniform(0.2, 0.8), axis=0)
        rank = np.linalg.norm(x - centre, axis=1) if rng.random() < 0.5 else x @ -direction
        hidden = rank.argsort().argsort() < max(2, total * log_uniform(rng, 0.03, 0.25))
    seen = x[~hidden][: None if context > 45 else context]
    asked = x[rng.choice(np.flatnonzero(hidden), TARGETS, replace=hidden.sum() < TARGETS)]
    if rng.random() < 0.1:
        asked[:8] = seen[rng.integers(len(seen), size=8)]
    if rng.random() < 0.15:
        asked[-8:] = rng.normal(0.5, log_uniform(rng, 0.3, 1.2), (8, 2))
    x = np.concatenate([seen, asked])
    signal, noise = surface(rng, x)
    if rng.random() < 0.12:
        x = x * [1, log_uniform(rng, 0.01, 100)]
    return observed(rng, x[:, ::-1] if rng.random() < 0.5 else x, signal, noise, len(seen))
