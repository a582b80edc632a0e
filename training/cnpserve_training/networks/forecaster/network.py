"""The network that weighs a linear forecast, analogues and plain guesses, and gives a distribution:
chances of landing exactly on each pile, and quantiles of y where it lands on none."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve.core.families.series import quantiles as served
from cnpserve_training.networks.forecaster import features as past_sizes
from cnpserve_training.networks.forecaster import guesses as sizes
from cnpserve_training.networks.forecaster.features import Features, Past
from cnpserve_training.networks.forecaster.guesses import Analogues, Guesses
from cnpserve_training.networks.forecaster.history import History, squash
from cnpserve_training.networks.forecaster.lags import LAGS
from cnpserve_training.networks.forecaster.layers import HEADS, Dense, Residual, SelfAttention, gate
from cnpserve_training.networks.forecaster.linear import (
    LinearForecast,
    LinearForecaster,
    forecast_with_drift,
)
from cnpserve_training.networks.forecaster.piles import PILES, Piles

SCORES = tuple(served.SCORES.tolist())
"""The standard normal values at whose probabilities the quantiles are given."""
ERROR_SOURCES = 4
"""A target's error is its own, shared by all, a random walk's, or the linear forecast's."""
PRESENT_WIDTH, MOMENT_WIDTH, ANALOGUE_WIDTH, TARGET_WIDTH = 256, 80, 32, 192
FARTHEST = 7.0
"""Compressed ranges up to which quantiles are restored exactly: 2,000 mean deviations."""
LEAST_MASS = 0.002
"""This much is taken off each pile's chance, so that a far pile cannot move a mean by accident."""
HEAVIEST_TAIL = 0.8
"""The sigma of a lognormal distribution. Past the 90% interval, no tail is heavier than that."""
_SIDE = len(SCORES) // 2
_SHOWN = slice(1, None, 2)
"""The quantiles of the recent values that the network sees."""


def with_bounded_tails(quantiles: Tensor, values: Tensor) -> Tensor:
    """Restoring is exponential, so a small error in an outer quantile could swamp the variance.

    A tail's scale is that side of the 90% interval, and half the range that `values` have shown.
    """
    heights = (HEAVIEST_TAIL * quantiles.new_tensor(SCORES).abs()).exp() - 1
    room = (heights / heights[3] - 1).relu()
    seen = 0.5 * (values.amax(1, True) - values.amin(1, True))[..., None]
    low, median, high = (quantiles[..., index : index + 1] for index in (3, _SIDE, -4))
    least, most = low - room * (median - low + seen), high + room * (high - median + seen)
    return quantiles.maximum(least).minimum(most)


class Forecast(NamedTuple):
    """Everything that the loss needs, in the history's compressed units."""

    quantiles: Tensor
    """[batch, targets, len(SCORES)]"""
    pile_logits: Tensor
    """[batch, targets, PILES + 1], the last being for none."""
    shares: Tensor
    """[batch, targets, ERROR_SOURCES], which add up to 1."""
    unit: Tensor
    history: History
    linear: LinearForecast
    piles: Piles


class Forecaster(nn.Module):
    output_names = ("quantiles", "piles", "masses", "shares", "response")
    spacing: Tensor
    levels: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear = LinearForecaster()
        self.from_present = Dense(past_sizes.PRESENT_FEATURES, PRESENT_WIDTH)
        self.from_moment = Dense(past_sizes.MOMENT_FEATURES, MOMENT_WIDTH)
        self.moment_codes = nn.Parameter(0.1 * torch.randn(LAGS, MOMENT_WIDTH))
        self.present_to_moment = Dense(PRESENT_WIDTH, MOMENT_WIDTH)
        self.compare = nn.Sequential(
            Residual(MOMENT_WIDTH, MOMENT_WIDTH),
            SelfAttention(LAGS, MOMENT_WIDTH),
            SelfAttention(LAGS, MOMENT_WIDTH),
            nn.LayerNorm(MOMENT_WIDTH),
        )
        self.moments_to_present = Dense(MOMENT_WIDTH, PRESENT_WIDTH)
        self.digest = nn.Sequential(
            Residual(PRESENT_WIDTH, PRESENT_WIDTH),
            nn.LayerNorm(PRESENT_WIDTH),
            Dense(PRESENT_WIDTH, TARGET_WIDTH),
        )
        self.from_target = Dense(sizes.TARGET_FEATURES + _SIDE + PILES, TARGET_WIDTH)
        self.before = Residual(TARGET_WIDTH, TARGET_WIDTH // 2)

        self.from_analogue = Dense(sizes.ANALOGUE_FEATURES, ANALOGUE_WIDTH, bias=False)
        self.moment_to_analogue = Dense(MOMENT_WIDTH, ANALOGUE_WIDTH)
        self.target_to_analogue = Dense(TARGET_WIDTH, ANALOGUE_WIDTH + HEADS)
        self.analogue = Dense(ANALOGUE_WIDTH, ANALOGUE_WIDTH)
        self.attend = nn.Linear(ANALOGUE_WIDTH, HEADS, bias=False)
        blends = HEADS * sizes.ANALOGUE_GUESSES
        self.from_blends = Dense(HEADS * ANALOGUE_WIDTH + 2 * blends, TARGET_WIDTH)
        self.after = nn.Sequential(
            Residual(TARGET_WIDTH, TARGET_WIDTH),
            Residual(TARGET_WIDTH, TARGET_WIDTH),
            nn.LayerNorm(TARGET_WIDTH),
        )
        guesses = blends + sizes.PLAIN_GUESSES
        # In the order in which `forecast` names them.
        self.parts = [guesses + 1, guesses, 1, 1, 2 * _SIDE, 1, 2, PILES, ERROR_SOURCES]
        self.head = nn.Linear(TARGET_WIDTH, sum(self.parts))
        self.head.weight.data *= 0.05
        self.head.bias.data *= 0
        # It starts by choosing the linear forecast.
        self.head.bias.data[0] = 6
        # Sums the gaps from the median outward, so that equal gaps give a normal distribution.
        scores = torch.tensor(SCORES)
        self.register_buffer("levels", torch.special.ndtr(scores), False)
        spacing = torch.minimum(torch.maximum(scores, scores[:-1, None]), scores[1:, None])
        self.register_buffer("spacing", spacing - spacing[:, _SIDE, None], False)

    def _read(self, features: Features) -> tuple[Tensor, Tensor]:
        """Codes of the present [batch, 1, TARGET_WIDTH] and of moments [batch, LAGS, width]."""
        present = self.from_present(features.present())
        moments = self.from_moment(features.moments()) + self.moment_codes
        moments = self.compare(moments + self.present_to_moment(functional.silu(present))[:, None])
        present = self.digest(present + self.moments_to_present(moments.mean(1)))
        return present[:, None], self.moment_to_analogue(moments)

    def _blend(
        self, analogues: Analogues, moments: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Attend over the lags. Returns blended guesses, and what to add to each target's code."""
        query, strictness = self.target_to_analogue(targets).split([ANALOGUE_WIDTH, HEADS], 2)
        codes = self.from_analogue(analogues.features.transpose(2, 3))
        codes = self.analogue(codes.add_(moments[:, None]).add_(query[:, :, None]).relu_()).relu_()
        logits = self.attend(codes).transpose(2, 3) + 30 * analogues.available
        # A second look gives less weight to an analogue that disagrees, as a holiday does.
        first, own = logits.softmax(3), analogues.guesses[:, :, :HEADS]
        apart = (own - (first * own).sum(3, keepdim=True)).abs()
        apart = apart / ((first * apart).sum(3, keepdim=True) + 0.02)
        weights = (logits - strictness[..., None] * apart.clamp(max=5)).softmax(3)
        guesses = analogues.guesses.transpose(2, 3)
        blends = weights @ guesses
        variance = (weights @ (guesses * guesses) - blends * blends).clamp(min=0)
        seen = [weights @ codes, squash(blends), 0.3 * (variance + 0.002).log()]
        return blends.flatten(2), self.from_blends(torch.cat(seen, 3).flatten(2))

    def forecast(
        self, past: Past, ahead: Tensor, effect_ahead: Tensor, train_linear: bool = False
    ) -> Forecast:
        history = History.of(past.values - past.effect, past.observed)
        with torch.set_grad_enabled(train_linear):
            linear = forecast_with_drift(self.linear, history, past.periods)
        # The linear forecast has a loss of its own, which keeps its response meaningful.
        features = Features(past, history, LinearForecast(*(part.detach() for part in linear)))
        present, moments = self._read(features)
        guesses = Guesses(features, ahead, effect_ahead)
        base, unit = guesses.base[..., None], guesses.unit[..., None]
        plain, described = guesses.described()
        climate = guesses.climate(self.levels)
        odds = features.piles.logits(ahead)
        seen = squash(((climate[..., _SHOWN] - base) / unit).clamp(-100, 100))
        targets = self.before(
            present + self.from_target(torch.cat([described, 0.3 * seen, 0.3 * odds], 2))
        )
        blends, learned = self._blend(guesses.analogues(), moments, targets)
        outputs = self.head(self.after(targets + learned)).split(self.parts, 2)
        choice, weights, shift, width, gaps, reversion, limits, piles, shares = outputs

        weights = choice.softmax(2)[..., 1:] + 0.05 * weights
        spread = width.clamp(-7, 5).exp()
        median = (weights * torch.cat([blends, plain], 2)).sum(2, keepdim=True)
        median = median + 0.3 * shift * spread.detach().clamp(max=2)
        quantiles = base + unit * (median + spread * (gaps.clamp(-7, 7).exp() @ self.spacing))
        # A forecast that is far surer than the series' own spread is seldom its climate.
        reversion = gate(2 * reversion - 2 + 3 * (1.5 * unit).clamp(max=1).log())
        quantiles = quantiles + reversion * (climate - quantiles)
        # The least or the greatest y so far may be a limit.
        floor, ceiling = gate(2 * limits - 2).split(1, 2)
        quantiles = quantiles + floor * (guesses.places[..., 3:4] - quantiles).relu()
        quantiles = quantiles - ceiling * (quantiles - guesses.places[..., 4:]).relu()
        logits = torch.cat([2 * piles + odds, 0 * shift], 2)
        quantiles = quantiles + features.last[..., None]
        return Forecast(
            quantiles, logits, shares.softmax(2), guesses.unit, history, linear, features.piles
        )

    def forward(
        self,
        values: Tensor,
        observed: Tensor,
        aside: Tensor,
        effect: Tensor,
        periods: Tensor,
        clock: Tensor,
        ahead: Tensor,
        effect_ahead: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """docs/curve-graphs.md describes each input and output."""
        found = self.forecast(
            Past(values, observed, aside, effect, periods, clock), ahead, effect_ahead
        )
        quantiles = found.history.restore(found.quantiles, FARTHEST) + effect_ahead[..., None]
        quantiles = with_bounded_tails(quantiles, values)
        masses = (found.pile_logits.softmax(2)[..., :PILES] - LEAST_MASS).relu()
        return quantiles, found.piles.places, masses, found.shares, found.linear.response
