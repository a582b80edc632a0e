"""Score a fixed bank of kernels on a few small blocks of cells, to tell a decoder the texture."""

import math
from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats

BLOCK = 36
_LOCAL_BLOCKS = 4
_NUGGETS = np.array([1e-3, 0.04, 0.7])
# Length scales, as multiples of a block's radius, by number of axes.
_LENGTHS = {1: np.geomspace(0.07, 3, 8), 2: np.geomspace(0.25, 4, 4)}
# A stretch (a, b) is the metric exp([[a, b], [b, -a]]): none, then two sizes in four directions.
_STRETCHES = np.array(
    [(0, 0), *((r * a, r * b) for r in (0.3, 0.7) for a, b in ((1, 0), (0, 1), (-1, 0), (0, -1)))]
)
_STRETCH_LOG_PRIOR = np.array([0, *[-1.5] * 4, *[-4.0] * 4, -2.5])
"""For each of those, and last for the caller's own."""
_TEMPER = 0.6
"""Blocks overlap, so their likelihoods are raised to this power before they are compared."""
_LEVEL_VARIANCE = 0.5
"""Of a block's unknown mean, beside a kernel's variance of 1."""


def metric(stretch: Floats) -> Floats:
    """The area-preserving map [2, 2] that a stretch (a, b) stands for."""
    a, b = stretch
    size = math.hypot(a, b) + 1e-12
    found: Floats = math.cosh(size) * np.eye(2) + math.sinh(size) / size * np.array(
        [[a, b], [b, -a]]
    )
    return found


def _kernel(shape: int, distance: Floats) -> Floats:
    """Exponential (rough), Matérn 3/2 (once differentiable) or squared exponential (smooth)."""
    if shape == 0:
        return np.exp(-distance)
    if shape == 1:
        return (1 + 2 * distance) * np.exp(-2 * distance)
    return np.exp(-np.minimum(2 * distance * distance, 30))


def _distances(x: Floats) -> Floats:
    """x [..., points, axes] to [..., points, points]."""
    square = sum((axis[..., None] - axis[..., None, :]) ** 2 for axis in np.moveaxis(x, -1, 0))
    found: Floats = np.sqrt(square)
    return found


def block_evidence(kernels: Floats, nuggets: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Log likelihood with the best amplitude, and that amplitude's log variance.

    With K = kernel + level + diag(nuggets), the best amplitude is s² = z'K⁻¹z / n, and the log
    likelihood is -(n log s² + log det K) / 2 plus a constant (Rasmussen and Williams, eq. 2.30).
    kernels is [..., blocks, n, n], nuggets [..., blocks, n] and z [blocks, n]. Bordered with z, the
    matrix has L⁻¹z as the last row of its Cholesky factor; the corner only has to be large.
    """
    n = z.shape[1]
    shape = np.broadcast_shapes(kernels.shape[:-2], nuggets.shape[:-1])
    bordered = np.empty((*shape, n + 1, n + 1))
    bordered[..., :n, :n] = kernels + _LEVEL_VARIANCE
    bordered[..., n, :n] = bordered[..., :n, n] = z
    bordered[..., n, n] = 1e30
    diagonal = np.arange(n)
    bordered[..., diagonal, diagonal] += nuggets
    factor = np.linalg.cholesky(bordered)
    variance = np.log((factor[..., n, :n] ** 2).mean(-1) + 1e-5)
    return -0.5 * n * variance - np.log(factor[..., diagonal, diagonal]).sum(-1), variance


def _softmax(scores: Floats) -> Floats:
    weights = np.exp(scores - scores.max())
    found: Floats = weights / weights.sum()
    return found


@dataclass(frozen=True)
class Texture:
    features: dict[str, Floats | float]
    length: float
    """A typical distance between neighbouring cells."""
    stretch: Floats
    """[2]: the metric in which the field looks most alike in all directions."""

    @classmethod
    def of(cls, x: Floats, z: Floats, count: Floats, other_stretch: float = 0.0) -> "Texture":
        """Score cells at x [cells, axes]; `other_stretch` is one more metric worth a try."""
        cells, axes = x.shape
        spread_out = np.linspace(0, cells - 1, min(cells, BLOCK)).round().astype(int)[None]
        blocks = spread_out
        if cells > BLOCK:
            many = min(_LOCAL_BLOCKS, math.ceil(cells / BLOCK))
            seeds = x[((np.arange(many) + 0.5) * cells / many).astype(int)]
            order = ((x - seeds[:, None]) ** 2).sum(-1).argpartition(BLOCK - 1)
            blocks = np.concatenate([order[:, :BLOCK], spread_out])
        local = slice(0, max(1, len(blocks) - 1))
        at, values, share = x[blocks], z[blocks], 1 / count[blocks]
        distance = _distances(at)
        radius = float(distance[local].mean()) if cells > 1 else 0.3
        lengths = _LENGTHS[axes] * radius

        reduced = distance / lengths[:, None, None, None]
        kernels = np.stack([_kernel(shape, reduced) for shape in range(3)])
        nuggets = _NUGGETS[:, None, None] * (0.2 + 0.8 * share)
        evidence, variance = block_evidence(kernels[:, :, None], nuggets, values)
        near = evidence[..., local].sum(-1)
        features: dict[str, Floats | float] = {
            f"shortfall of each kernel, {name}": 1 - 0.6 * np.log1p(scores.max() - scores).ravel()
            for name, scores in (("locally", near), ("overall", evidence[..., -1]))
        }
        settings = np.broadcast_arrays(
            np.log(lengths)[:, None] + 1,
            np.log(_NUGGETS) / 3 + 1,
            variance[0, ..., local].mean(-1),
        )
        for shape in range(3):
            weights = _softmax(_TEMPER * near[shape])
            settings = (*settings[:2], variance[shape, ..., local].mean(-1))
            features[f"length, nugget and variance of shape {shape}"] = np.array(
                [(weights * setting).sum() for setting in settings]
            )
        best = tuple(int(i) for i in np.unravel_index(near.argmax(), near.shape))
        features["unevenness of variance"] = variance[best][local].std()
        features["gain over white noise"] = (near.max() - near[0, 0, -1]) / values[local].size
        features["radius of a block"] = math.log(radius) + 1

        stretch = np.zeros(2)
        if axes == 2:
            stretches = np.vstack([_STRETCHES, (other_stretch, 0)])
            warped = np.stack([at @ metric(candidate) for candidate in stretches])
            kernels = _kernel(best[0], _distances(warped) / lengths[best[1]])
            scores = block_evidence(kernels, nuggets[best[2]], values)[0].sum(-1)
            stretch = _softmax(_TEMPER * scores + _STRETCH_LOG_PRIOR) @ stretches
            features["evidence for each stretch"] = np.arcsinh((scores[1:] - scores[0]) / 3)
            features["stretch"] = 3 * stretch.clip(-1, 1)
        length = radius / min(cells, BLOCK) ** (1 / axes)
        return cls(features, length, stretch)
