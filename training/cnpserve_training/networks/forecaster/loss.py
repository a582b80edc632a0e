"""The forecaster's three losses: its quantiles, its linear forecast, and how errors go together."""

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.history import HORIZON, History, pick, positions
from cnpserve_training.networks.forecaster.network import Forecast

LARGEST_ERROR = 30.0
"""In units of the linear forecast's error. It bounds the loss that is reported, not its slope."""


def _pinball(found: Forecast, y: Tensor, scores: Tensor) -> Tensor:
    """[batch, targets]. Each is weighed by what the history alone says of its difficulty."""
    levels = torch.special.ndtr(scores)
    error = y[..., None] - found.quantiles
    losses = torch.maximum(levels * error, (levels - 1) * error) * (0.2 * scores**2).exp()
    width = (found.quantiles[..., -4] - found.quantiles[..., 3]).detach() / 3.3
    loss: Tensor = losses.mean(2) / (found.unit * (width + 0.1 * found.unit)).sqrt()
    return loss - (loss.detach() - LARGEST_ERROR).relu()


def _student(found: Forecast, y: Tensor, ahead: Tensor) -> Tensor:
    """[batch, targets]: the linear forecast's negative log likelihood under Student's t(5)."""
    mean, sd = pick(found.linear.mean, ahead - 1), pick(found.linear.sd, ahead - 1)
    return 3 * (((y - mean) / sd) ** 2 / 3).log1p() + (sd / sd.detach()).log()


def _pairwise(found: Forecast, y: Tensor, ahead: Tensor, scores: Tensor) -> Tensor:
    """[batch, targets, targets]: the Gaussian copula's negative log density for each pair."""
    quantiles = found.quantiles.detach()
    gaps = quantiles.diff(dim=2) + 1e-3 * found.unit[..., None]
    passed = ((y[..., None] - quantiles[..., :-1]) / gaps).clamp(0, 1)
    z = scores[0] + (passed * scores.diff()).sum(2)
    lag = ahead[..., None] - 1 - positions(HORIZON, ahead)
    loadings = pick(found.linear.response.detach(), lag.relu().flatten(1)).view_as(lag) * (lag >= 0)
    loadings = loadings / (loadings.norm(dim=2, keepdim=True) + 1e-9)
    ratio = ahead[:, :, None] / ahead[:, None]
    _, shared, walk, linear = (found.shares + 1e-6).sqrt()[..., None].unbind(2)
    correlation = 0.99 * (
        shared * shared.mT
        + walk * walk.mT * torch.minimum(ratio, 1 / ratio).sqrt()
        + linear * linear.mT * (loadings @ loadings.mT)
    )
    first, second, left = z[:, :, None], z[:, None], 1 - correlation**2
    distance = (first**2 + second**2 - 2 * correlation * first * second) / left
    density: Tensor = 0.5 * (left.log() + distance - first**2 - second**2) * (ratio != 1)
    return density


def losses(found: Forecast, y: Tensor, known: Tensor, ahead: Tensor, scores: Tensor) -> Tensor:
    """[3], from the values y [batch, targets] that followed and whether each is `known`."""
    history = found.history
    y = History.compress((y - history.centre) / history.scale)
    known = known * (history.scale > 1e-6)
    pairs = known[:, :, None] * known[:, None]
    return torch.stack(
        [
            (_pinball(found, y, scores) * known).sum() / known.sum(),
            (_student(found, y, ahead) * known).sum() / known.sum(),
            (_pairwise(found, y, ahead, scores) * pairs).sum() / pairs.sum(),
        ]
    )
