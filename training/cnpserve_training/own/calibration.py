"""Scale a network's spread so that its 90% intervals hold 90% of what it has not seen."""

import numpy as np
import torch

from cnpserve.core.arrays import Floats
from cnpserve_training.evaluation.base import Z90
from cnpserve_training.networks.mixture import MixtureNetwork
from cnpserve_training.own.curves import CURVES_AT_ONCE, Curve, Padded

_CONTEXTS = 192
"""Drawn for each fold."""
_LEAST_FACTOR = 0.5
"""Where nearly every y lies on a limit, intervals of any width would cover."""

Misses = tuple[Floats, Floats]
"""|y - mean| / sd [points, outputs], and weights [points] by which all contexts count equally."""


@torch.no_grad()
def _misses(
    network: MixtureNetwork, curves: list[Curve], limits: Floats, rng: np.random.Generator
) -> Misses:
    """At the points that random contexts leave unseen."""
    padded, decoder, found, weights = Padded.of(curves), network.decoder, [], []
    low, high = decoder.basis.standard(torch.tensor(limits)[:, None])
    order = np.arange(_CONTEXTS) % len(curves)
    for chosen in np.split(order, _CONTEXTS // CURVES_AT_ONCE):
        part = padded[chosen]
        seen, asked = part.contexts(rng)
        belief = decoder.condition(network.sums(part.x, part.y, seen), decoder.components())
        mean, sd = decoder.at(belief, part.x)
        y = decoder.basis.standard(part.y)
        # The service piles whatever is past a limit on that limit.
        piled = ((y <= low) & (mean <= low)) | ((y >= high) & (mean >= high))
        found.append(((y - mean).abs() / sd * ~piled)[asked > 0])
        weights.append(asked[asked > 0] * len(curves))
    return torch.cat(found).numpy(), torch.cat(weights).numpy()


def _scale_spread(network: MixtureNetwork, folds: list[Misses]) -> None:
    misses, weights = map(np.concatenate, zip(*folds, strict=True))
    reach = np.quantile(misses, 0.9, axis=0, weights=weights, method="inverted_cdf")
    network.decoder.calibration.copy_(torch.tensor(reach / Z90).clamp(min=_LEAST_FACTOR))


def calibrate(
    network: MixtureNetwork,
    trials: list[MixtureNetwork],
    held_out: list[list[Curve]],
    limits: Floats,
    rng: np.random.Generator,
) -> None:
    """Scale `network` by how far each trial network missed the curves held out from it.

    Each trial is scaled too, but by the other folds alone, so that its coverage is a fair test.
    """
    folds = [_misses(t, curves, limits, rng) for t, curves in zip(trials, held_out, strict=True)]
    _scale_spread(network, folds)
    for index, trial in enumerate(trials):
        _scale_spread(trial, folds[:index] + folds[index + 1 :])
