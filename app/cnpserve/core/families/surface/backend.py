"""What differs between serving, in NumPy, and training, in torch.

The scaling, kernel, fitting and kriging modules are written once for both, so that the networks
learn from exactly what they are served. Their arrays have a leading axis of tasks, of size 1 in
the service.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

Array = Any
"""A float64 NumPy array or torch tensor."""
_CACHED_NUMBERS = 48_000
_REUSED_BYTES = 16_000_000
_RESCUES = (0.0, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 1.0)
"""Shares by which to raise a diagonal, should rounding have left the matrix indefinite."""


class Backend:
    """NumPy's. Training has a subclass for torch."""

    xp: Any = np
    """The module of array functions."""
    late_gain = 2.0
    """Past the number of steps that training takes, a thrifty fit goes on only for this gain."""
    thrifty = True
    """Whether to save arithmetic by taking more, smaller steps, which pays only on a CPU."""

    def constant(self, values: Any) -> Array:
        return np.asarray(values, np.float64)

    def detached(self, array: Array) -> Array:
        """The same values, through which training passes no gradient."""
        return array

    def solve(self, matrix: Array, vector: Array) -> Array:
        return np.linalg.solve(matrix, vector[..., None])[..., 0]

    def log_determinant(self, matrix: Array) -> Array:
        return np.linalg.slogdet(matrix)[1]

    def add_to_diagonal(self, matrix: Array, values: Array) -> None:
        np.einsum("...ii->...i", matrix)[...] += values

    def symmetric(self, block: Callable[[slice, slice], Array], shape: tuple[int, ...]) -> Array:
        """At least the upper triangle of a matrix [*shape, n], from block(rows, columns).

        A few rows are made at a time, so that the arithmetic stays in the processor's cache.
        """
        matrix = np.zeros((*shape, shape[-1]))
        rows = max(1, _CACHED_NUMBERS // math.prod(shape))
        for start in range(0, shape[-1], rows):
            part, after = slice(start, start + rows), slice(start, None)
            matrix[..., part, after] = block(part, after)
        return matrix

    def cholesky(self, matrix: Array) -> Array:
        """The lower factor of each matrix [..., n, n], of which it reads the upper triangle."""
        return _each(self._cholesky, matrix)

    def _cholesky(self, matrix: Array) -> Array:
        for share in _RESCUES:
            self.add_to_diagonal(matrix, share * matrix.diagonal())
            factor, failed = _lapack().dpotrf(matrix.T, lower=True)
            if not failed:
                return factor
        raise np.linalg.LinAlgError("The covariance is not positive definite.")

    def inverse(self, factor: Array) -> Array:
        """Of each lower triangular matrix."""
        return _each(lambda lower: _lapack().dtrtri(lower, lower=True)[0], factor)

    def whitened(self, factor: Array, rows: Array, transposed: bool = False) -> Array:
        """Each row of rows [..., m, n] times the inverse of the factor, or of its transpose."""

        def solved(lower: Array, right: Array) -> Array:
            return _lapack().dtrtrs(lower, right.T, lower=True, trans=int(transposed))[0].T

        return _each(solved, factor, rows)


@cache
def _lapack() -> Any:
    """Imported on first use, so that a worker pays for it only if it serves this family."""
    from scipy.linalg import lapack

    # glibc keeps freed blocks up to the largest size that it has seen (mallopt(3)). Until then it
    # hands each temporary matrix back to the system, and page faults double the time of a fit.
    np.empty(_REUSED_BYTES, np.uint8)
    return lapack


def _each(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a function of matrices over the axes of tasks and kernels."""
    leading = arrays[0].shape[:-2]
    found = [function(*(array[index] for array in arrays)) for index in np.ndindex(leading)]
    if len(found) == 1:
        return found[0][(None,) * len(leading)]
    # LAPACK's matrices are column-major, and stay so to save it a copy.
    return np.stack([matrix.T for matrix in found]).reshape(*leading, *found[0].T.shape).mT


NUMPY = Backend()
