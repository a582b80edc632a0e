"""The Cholesky factor of the cells' covariance: made afresh, or grown by a few cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.families.surface.backend import NUMPY, Array, Backend

Blocks = Callable[[slice, slice], Array]
"""From some rows and columns to that block of the covariance, without noise."""


class Factored(NamedTuple):
    factor: Array
    """[tasks, kernels, cells, cells], lower triangular."""
    precision: Array
    """[tasks, kernels, some]: the last entries of the diagonal of the inverse covariance."""


def factored(blocks: Blocks, noise: Array, some: int, backend: Backend) -> Factored:
    """noise is [tasks, kernels, cells]. The last entries need only the factor's last corner."""
    covariance = backend.symmetric(blocks, noise.shape)
    backend.add_to_diagonal(covariance, noise)
    factor = backend.cholesky(covariance)
    corner = backend.inverse(factor[..., -some:, -some:])
    return Factored(factor, backend.xp.einsum("...ij,...ij->...j", corner, corner))


def grown(earlier: Factored, blocks: Blocks, noise: Array) -> Factored:
    """The same where `earlier` is that of the first cells, in time that grows with cells^2.

    With the new cells' covariances B and C, the factor gains the rows [W, chol(C - W W')], where
    W = B inverse(factor)'.
    """
    known, count = earlier.factor.shape[-1], noise.shape[-1]
    old, new = slice(known), slice(known, None)
    shared = NUMPY.whitened(earlier.factor, blocks(new, old))
    rest = blocks(new, new) - shared @ shared.mT
    NUMPY.add_to_diagonal(rest, noise[..., new])
    corner = NUMPY.cholesky(rest)
    factor = np.zeros((*noise.shape, count)).mT
    factor[..., old, old], factor[..., new, old] = earlier.factor, shared
    factor[..., new, new] = corner

    inverse_corner = NUMPY.inverse(corner)
    inverse_rows = inverse_corner @ NUMPY.whitened(earlier.factor, shared, transposed=True)
    gained = (inverse_rows**2).sum(-2)[..., -earlier.precision.shape[-1] :]
    precision = np.concatenate([earlier.precision + gained, (inverse_corner**2).sum(-2)], -1)
    return Factored(factor, precision)
