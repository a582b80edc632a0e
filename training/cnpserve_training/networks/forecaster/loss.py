"""The forecaster's losses: its quantiles, its mean, its piles, its linear forecast, and how its
errors go together. Each is a mean over the targets that are `known`."""

import torch
from torch import Tensor

from cnpserve.core.families.series.quantiles import MEAN_OF_KNOTS
from cnpserve_training.networks.forecaster.history import HORIZON, History, pick, positions
from cnpserve_training.networks.forecaster.network import FARTHEST, SCORES, Forecast

LARGEST_ERROR = 30.0
"""In units of the linear forecast's error. It bounds the loss that is reported, not its slope."""
SQUARED_WITHIN = 10.0
"""The mean's error counts as its square up to this many standard deviations."""
PAIRED = 16
"""Tasks of a batch from which the dependence of errors is learned, as that is costly and easy."""


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)


class Outcome:
    """A forecast beside the y [batch, targets] that followed, in the units of its inputs."""

    def __init__(self, found: Forecast, y: Tensor, effect: Tensor, known: Tensor) -> None:
        self.found, history, piles = found, found.history, found.piles
        self.known, self.scores = known * (history.scale > 1e-6), y.new_tensor(SCORES)
        self.rest = y - effect
        self.y = History.compress((self.rest - history.centre) / history.scale)
        distance = y[..., None] - piles.places[:, None]
        self.on_pile = distance.abs() < 0.5 * piles.tolerance[..., None]
        self.past_pile = (distance > 0) & ~self.on_pile
        self.off = self.known * ~self.on_pile.any(2)
        """1 where the quantiles apply."""

    def quantile_loss(self) -> Tensor:
        """The pinball loss. Each target is weighed by what the history says of its difficulty."""
        found, levels = self.found, torch.special.ndtr(self.scores)
        error = self.y[..., None] - found.quantiles
        losses = torch.maximum(levels * error, (levels - 1) * error) * (0.2 * self.scores**2).exp()
        width = (found.quantiles[..., -4] - found.quantiles[..., 3]).detach() / 3.3
        loss = losses.mean(2) / (found.unit * (width + 0.03 * found.unit)).sqrt()
        return _mean((loss - (loss.detach() - LARGEST_ERROR).relu()) * self.off, self.known)

    def mean_loss(self) -> Tensor:
        """The squared error of the mean, which the pinball loss barely sees."""
        found = self.found
        knots = found.history.restore(found.quantiles, FARTHEST)
        sd = (
            knots[..., -2] - knots[..., 1]
        ).detach() / 5.2 + 0.1 * found.unit * found.history.scale
        error = (knots @ knots.new_tensor(MEAN_OF_KNOTS) - self.rest) / sd
        slope = error.detach().clamp(-SQUARED_WITHIN, SQUARED_WITHIN)
        loss = 0.5 * slope * slope + slope * (error - error.detach())
        return _mean(loss * self.off, self.known)

    def pile_loss(self) -> Tensor:
        """The log loss of where y landed. Piles may lie on the same value."""
        landed = torch.cat([self.on_pile, ~self.on_pile.any(2, keepdim=True)], 2)
        chances = self.found.pile_logits.log_softmax(2).masked_fill(~landed, -1e4)
        return _mean(-chances.logsumexp(2), self.known)

    def linear_loss(self, ahead: Tensor) -> Tensor:
        """The linear forecast's negative log likelihood under Student's t(5)."""
        linear = self.found.linear
        mean, sd = pick(linear.mean, ahead - 1), pick(linear.sd, ahead - 1)
        loss = 3 * (((self.y - mean) / sd) ** 2 / 3).log1p() + (sd / sd.detach()).log()
        return _mean(loss, self.known)

    @torch.no_grad()
    def _normal_scores(self) -> Tensor:
        """[batch, targets]: of y in its own distribution. On a pile, that of the pile's middle."""
        found, scores = self.found, self.scores
        gaps = found.quantiles.diff(dim=2) + 1e-3 * found.unit[..., None]
        passed = ((self.y[..., None] - found.quantiles[..., :-1]) / gaps).clamp(0, 1)
        among = torch.special.ndtr(scores[0] + (passed * scores.diff()).sum(2))
        below = torch.cat([self.past_pile + 0.5 * self.on_pile, among[..., None]], 2)
        level = (found.pile_logits.softmax(2) * below).sum(2)
        score: Tensor = torch.special.ndtri(level.clamp(1e-3, 1 - 1e-3))
        return score

    def dependence_loss(self, ahead: Tensor) -> Tensor:
        """The Gaussian copula's negative log density for each pair of targets, and their sum."""
        z, known, ahead = self._normal_scores()[:PAIRED], self.known[:PAIRED], ahead[:PAIRED]
        lag = ahead[..., None] - 1 - positions(HORIZON, ahead)
        response = self.found.linear.response[:PAIRED].detach()
        loadings = pick(response, lag.relu().flatten(1)).view_as(lag) * (lag >= 0)
        loadings = loadings / (loadings.norm(dim=2, keepdim=True) + 1e-9)
        ratio = ahead[:, :, None] / ahead[:, None]
        _, shared, walk, linear = (self.found.shares[:PAIRED] + 1e-6).sqrt()[..., None].unbind(2)
        correlation = 0.99 * (
            shared * shared.mT
            + walk * walk.mT * torch.minimum(ratio, 1 / ratio).sqrt()
            + linear * linear.mT * (loadings @ loadings.mT)
        )
        first, second, left = z[:, :, None], z[:, None], 1 - correlation**2
        distance = (first**2 + second**2 - 2 * correlation * first * second) / left
        pairs = known[:, :, None] * known[:, None]
        density = 0.5 * (left.log() + distance - first**2 - second**2) * (ratio != 1)
        variance = (torch.where(ratio == 1, 1, correlation) * pairs).sum((1, 2)).clamp(min=0) + 1
        total = 0.5 * (variance.log() + (z * known).sum(1) ** 2 / variance)
        return _mean(density, pairs) + 0.3 * total.mean()
