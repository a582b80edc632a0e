"""The network that weighs a linear forecast, analogues and plain guesses, and gives quantiles."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.forecaster.history import History, squash
from cnpserve_training.networks.forecaster.layers import HEADS, Residual, SelfAttention
from cnpserve_training.networks.forecaster.linear import LinearForecast, LinearForecaster
from cnpserve_training.networks.frozen import features as sizes
from cnpserve_training.networks.frozen.features import Features
from cnpserve_training.networks.frozen.lags import LAGS

SCORES = (-3.1, -2.6, -2.1, -1.65, -1.28, -0.84, -0.42, 0, 0.42, 0.84, 1.28, 1.65, 2.1, 2.6, 3.1)
"""The standard normal values at whose probabilities the quantiles are given."""
ERROR_SOURCES = 4
"""A target's error is its own, shared by all, a random walk's, or the linear forecast's."""
PRESENT_WIDTH, MOMENT_WIDTH, ANALOGUE_WIDTH, TARGET_WIDTH = 256, 80, 32, 192
_SIDE = len(SCORES) // 2
_SHOWN = slice(1, None, 2)
"""The quantiles of the recent values that the network sees."""


class Forecast(NamedTuple):
    """Everything that the loss needs, in the history's compressed units."""

    quantiles: Tensor
    """[batch, targets, len(SCORES)]"""
    shares: Tensor
    """[batch, targets, ERROR_SOURCES], which add up to 1."""
    unit: Tensor
    history: History
    linear: LinearForecast


class Forecaster(nn.Module):
    output_names = ("quantiles", "shares", "response")
    spacing: Tensor
    levels: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.linear = LinearForecaster()
        self.from_present = nn.Linear(sizes.PRESENT_FEATURES, PRESENT_WIDTH)
        self.from_moment = nn.Linear(sizes.MOMENT_FEATURES, MOMENT_WIDTH)
        self.moment_codes = nn.Parameter(0.1 * torch.randn(LAGS, MOMENT_WIDTH))
        self.present_to_moment = nn.Linear(PRESENT_WIDTH, MOMENT_WIDTH)
        self.compare = nn.Sequential(
            Residual(MOMENT_WIDTH, MOMENT_WIDTH),
            SelfAttention(LAGS, MOMENT_WIDTH),
            SelfAttention(LAGS, MOMENT_WIDTH),
            nn.LayerNorm(MOMENT_WIDTH),
        )
        self.moments_to_present = nn.Linear(MOMENT_WIDTH, PRESENT_WIDTH)
        self.digest = nn.Sequential(
            Residual(PRESENT_WIDTH, PRESENT_WIDTH),
            nn.LayerNorm(PRESENT_WIDTH),
            nn.Linear(PRESENT_WIDTH, TARGET_WIDTH),
        )
        self.from_target = nn.Linear(sizes.TARGET_FEATURES, TARGET_WIDTH)
        self.from_climate = nn.Linear(_SIDE, TARGET_WIDTH, bias=False)
        self.to_climate = nn.Linear(TARGET_WIDTH, 1)
        self.from_climate.weight.data *= 0.1
        self.to_climate.weight.data *= 0.1
        self.before = Residual(TARGET_WIDTH, TARGET_WIDTH // 2)

        self.from_analogue = nn.Linear(sizes.ANALOGUE_FEATURES, ANALOGUE_WIDTH, bias=False)
        self.moment_to_analogue = nn.Linear(MOMENT_WIDTH, ANALOGUE_WIDTH)
        self.target_to_analogue = nn.Linear(TARGET_WIDTH, ANALOGUE_WIDTH, bias=False)
        self.analogue = nn.Linear(ANALOGUE_WIDTH, ANALOGUE_WIDTH)
        self.attend = nn.Linear(ANALOGUE_WIDTH, HEADS, bias=False)
        blends = HEADS * sizes.ANALOGUE_GUESSES
        self.from_blends = nn.Linear(HEADS * ANALOGUE_WIDTH + 2 * blends, TARGET_WIDTH)
        self.after = nn.Sequential(
            Residual(TARGET_WIDTH, TARGET_WIDTH),
            Residual(TARGET_WIDTH, TARGET_WIDTH),
            nn.LayerNorm(TARGET_WIDTH),
        )
        # Weights of the guesses, a shift, a width, gaps between quantiles, two limits, shares.
        self.parts = [blends + sizes.PLAIN_GUESSES, 1, 1, 2 * _SIDE, 2, ERROR_SOURCES]
        self.head = nn.Linear(TARGET_WIDTH, sum(self.parts))
        self.head.weight.data *= 0.05
        self.head.bias.data *= 0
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
        self, analogues: tuple[Tensor, Tensor, Tensor], moments: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Attend over the lags. Returns blended guesses, and what to add to each target's code."""
        guesses, described, available = analogues
        codes = self.from_analogue(described.transpose(2, 3)) + moments[:, None]
        codes = (codes + self.target_to_analogue(targets)[:, :, None]).relu()
        codes = self.analogue(codes).relu()
        weights = (self.attend(codes).transpose(2, 3) + 30 * available).softmax(3)
        guesses = guesses.transpose(2, 3)
        blends = weights @ guesses
        variance = (weights @ (guesses * guesses) - blends * blends).clamp(min=0)
        seen = [weights @ codes, squash(blends), 0.3 * (variance + 0.01).log()]
        return blends.flatten(2), self.from_blends(torch.cat(seen, 3).flatten(2))

    def forecast(
        self, values: Tensor, observed: Tensor, periods: Tensor, ahead: Tensor
    ) -> Forecast:
        history = History.of(values, observed)
        linear = self.linear(history, periods)
        # The linear forecast has a loss of its own, which keeps its response meaningful.
        features = Features(history, LinearForecast(*(part.detach() for part in linear)), periods)
        present, moments = self._read(features)
        base, unit = features.baseline(ahead)
        plain, described = features.targets(ahead, base, unit)
        climate = features.climate(self.levels)
        seen = self.from_climate(squash((climate[..., _SHOWN] - base[..., None]) / unit[..., None]))
        targets = self.before(present + self.from_target(described) + seen)
        blends, learned = self._blend(features.analogues(ahead, base, unit), moments, targets)
        targets = self.after(targets + learned)
        outputs = self.head(targets)
        weights, shift, width, gaps, limits, shares = outputs.split(self.parts, 2)

        median = 0.1 * (weights * torch.cat([blends, plain], 2)).sum(2, keepdim=True) + 0.5 * shift
        offsets = (width + gaps).clamp(-9, 6).exp() @ self.spacing
        quantiles = base[..., None] + unit[..., None] * (median + offsets)
        reversion = (1.2 * (self.to_climate(targets) - 1.5).sigmoid()).clamp(max=1)
        # Only a forecast that is about as uncertain as the series itself can be its climate.
        reversion = reversion * (1.5 * unit[..., None]).clamp(max=1) ** 2
        quantiles = quantiles + reversion * (climate - quantiles)
        # Where the history's least or greatest value is a limit, quantiles pile up on it.
        floor, ceiling = (2 * limits - 2).sigmoid().split(1, 2)
        quantiles = quantiles + floor * (features.lowest[..., None] - quantiles).relu()
        quantiles = quantiles - ceiling * (quantiles - features.highest[..., None]).relu()
        quantiles = quantiles + features.last[..., None]
        return Forecast(quantiles, shares.softmax(2), unit, history, linear)

    def forward(
        self, values: Tensor, observed: Tensor, periods: Tensor, ahead: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Quantiles, shares and response. docs/curve-graphs.md describes each input and output."""
        found = self.forecast(values, observed, periods, ahead)
        return found.history.restore(found.quantiles), found.shares, found.linear.response
