"""What a kernel's warp of y does to its answers.

Kriging gives a normal distribution of warped y. Undoing the warp at its centre gives the median
of y, which for skewed y lies well below the mean.
"""

from typing import NamedTuple

import numpy as np

from cnpserve.core.families.surface.backend import Array
from cnpserve.core.families.surface.scaling import OutputWarp

SCORES = np.linspace(-4, 4, 33)
"""The standard normal scores at which the decoder gives the shape of a distribution."""
NO_LIMIT = 1e4
"""In units of standardised y: where a floor or a ceiling is put if there is none."""
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_DOUBT = 0.1
"""The share of its sampling variance by which the data's own lift is doubted."""
_MOST_SMEARING = 2.5


class Unwarped(NamedTuple):
    """Each is [tasks, kernels, places]."""

    lift: Array
    """The mean less the median."""
    sd: Array


def unwarped(warp: OutputWarp, centre: Array, sd: Array) -> Unwarped:
    """Of y, where warped y is normal. By Gauss-Hermite quadrature."""
    nodes = warp.backend.constant(_NODES)[:, None, None, None]
    weights = warp.backend.constant(_WEIGHTS / _WEIGHTS.sum())[:, None, None, None]
    values = warp.backward(centre + sd * nodes)
    values = values - values[len(_NODES) // 2]
    lift = (weights * values).sum(0)
    return Unwarped(lift, ((weights * (values - lift) ** 2).sum(0) + 1e-30) ** 0.5)


def smearing(lifts: Array, errors: Array) -> Array:
    """[tasks, kernels, 1]: the multiple of its lifts that leaves a kernel without bias.

    Both are [tasks, kernels, cells], with each cell left out, and the errors are the medians'. No
    warp makes real data quite normal, so the data says how much to lift (after Duan 1983).
    """
    lift, error = lifts.mean(-1), errors.mean(-1)
    doubt = _DOUBT * ((errors - error[..., None]) ** 2).mean(-1) / errors.shape[-1] + 1e-30
    return ((lift * error + doubt) / (lift * lift + doubt)).clip(0, _MOST_SMEARING)[..., None]
