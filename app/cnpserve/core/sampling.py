"""Joint draws from a model that answers each target alone, by feeding draws back as context.

This is the autoregressive use of a CNP (Bruinsma et al., 2023), in blocks.
"""

from typing import TYPE_CHECKING

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.values import LARGEST

if TYPE_CHECKING:
    from cnpserve.core.families.posterior import Posterior

_FED_BACK = 512
"""The most draws that are fed back. Any further targets lie close to these, and come at once."""
_TINT = 0.15
"""A pixel's colours err together: only this much of a channel's spread is its own."""
_FEWEST = 10
"""At least this many draws are made, to measure their mean and spread."""


def _blocks(flat: Floats) -> list[Ints]:
    """Indices into flat [targets, axes], in blocks that double in size and halve in spacing.

    The targets of a block have earlier ones between them, so they are close to independent.
    """
    order, distance = [len(flat) // 2], np.full(len(flat), np.inf)
    while len(order) < min(len(flat), _FED_BACK):
        distance = np.minimum(distance, ((flat - flat[order[-1]]) ** 2).sum(1))
        distance[order[-1]] = -1
        order.append(int(distance.argmax()))
    everything = np.concatenate([order, np.setdiff1d(np.arange(len(flat)), order)])
    ends = 2 ** np.arange(_FED_BACK.bit_length())
    return np.split(everything, ends[ends < len(flat)])


def fed_back_draws(
    posterior: "Posterior", x: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """[count, targets, outputs]: each block of targets is drawn given the blocks before it."""
    transforms = posterior.family.transforms
    low, high = np.clip(transforms.model_limits(), -LARGEST, LARGEST)
    blocks = _blocks(posterior.flattened(x).clip(-1e6, 1e6))
    samples = np.empty((count, len(x), posterior.model.manifest.outputs.size))
    for sample in samples:
        current = posterior
        for block in blocks:
            checkpoint()
            z = rng.standard_normal(sample[block].shape)
            if transforms.image:
                z[:, 1:] = _TINT * z[:, 1:] + (1 - _TINT**2) ** 0.5 * z[:, :1]
            sample[block] = current.predict(x[block]).distribution.value_at(z)
            if block is not blocks[-1]:
                current = current.given(x[block], sample[block].clip(low, high))
    return samples


def matched_draws(
    posterior: "Posterior", x: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Fed-back draws, moved so that each target's scores have mean 0 and spread 1.

    A network's conditionals need not agree with its marginals, so feedback can drift. It sets how
    targets move together, and the prediction sets each one's distribution.
    """
    if posterior.family.transforms.image:
        return fed_back_draws(posterior, x, count, rng)
    distribution = posterior.predict(x).distribution
    samples = fed_back_draws(posterior, x, max(count, _FEWEST), rng)
    z = np.stack([distribution.z(sample) for sample in samples]).clip(-1e6, 1e6)
    return distribution.value_at((z - z.mean(0)) / (z.std(0) + 1e-9))[:count]
