"""The best linear forecast under a spectrum that a small network estimates.

This is the Wiener-Kolmogorov predictor (Brockwell and Davis, Time Series: Theory and Methods,
section 5.8). The causal half of the cepstrum factors a spectrum as |H|^2. Dividing the series by H
gives its innovations, and passing those back through H, with zeros for the future, forecasts it.
It needs no period, so it follows tides, beats and resonances.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import exporting
from cnpserve_training.networks.forecaster import fourier
from cnpserve_training.networks.forecaster.fourier import BINS, SIZE
from cnpserve_training.networks.forecaster.history import (
    HORIZON,
    STEPS,
    TINY,
    History,
    Windows,
    positions,
)

MOST_PERSISTENCE = 0.995
SPECTRUM_FLOOR = 1e-3
"""Added to spectra whose mean is 1, before their logarithm is taken."""
SPECTRA = 5
WIDTH = 16
DRIFT_BLOCKS = 7
CACHED_SERIES = 4
"""Training runs the spectrum's network on so few series at once that they fit a CPU's cache."""

Complex = tuple[Tensor, Tensor]
"""Real and imaginary parts."""


class LinearForecast(NamedTuple):
    mean: Tensor
    """[batch, HORIZON]"""
    sd: Tensor
    """[batch, HORIZON]"""
    response: Tensor
    """[batch, HORIZON]: what a unit innovation adds after 0, 1, 2, ... steps."""
    innovations: Tensor
    """[batch, STEPS]: the errors of one-step forecasts."""
    correlation: Tensor
    """[batch, 2, BINS]: autocorrelation by lag, of the prewhitened series and of the series."""
    persistence: Tensor
    """[batch, 1]: the autocorrelation at lag 1."""


def _prewhitened(history: History) -> tuple[Tensor, Tensor]:
    """y[t] - a y[t - 1], whose flatter spectrum leaks less, and a [batch, 1]."""
    now = history.values
    before = functional.pad(now[:, :-1], (1, 0))
    paired = functional.pad(history.inside[:, :-1], (1, 0))
    change = ((now - before) ** 2 * paired).sum(1, keepdim=True)
    persistence = 1 - 0.5 * change / ((now * now).sum(1, keepdim=True) + TINY)
    persistence = persistence.clamp(0, MOST_PERSISTENCE)
    return (now - persistence * before) * paired, persistence


def _periodograms(series: Tensor, length: Tensor) -> tuple[Complex, Tensor]:
    """The series' transform, and its power [batch, 2, BINS] without and with a taper."""
    age = (STEPS - 0.5 - positions(STEPS, series)) / length
    # This taper peaks a third of the way back, so that recent behaviour counts for more.
    tapered = series * (math.pi * (0.65 * age.clamp(max=1).log()).exp()).sin()
    real, imaginary = fourier.transform(torch.cat([series, tapered], 1).reshape(-1, STEPS), STEPS)
    power = (real * real + imaginary * imaginary).reshape(-1, 2, BINS)
    plain = real.reshape(-1, SIZE)[:, :BINS], imaginary.reshape(-1, SIZE)[:, :BINS]
    return plain, power / (power.mean(2, keepdim=True) + 1e-9)


def _turned_back(first: Complex, second: Complex, factor: Tensor) -> Complex:
    """factor times the first times the conjugate of the second."""
    real = first[0] * second[0] + first[1] * second[1]
    return factor * real, factor * (first[1] * second[0] - first[0] * second[1])


def _smoothed(covariance: Tensor, length: Tensor) -> Tensor:
    """[batch, 3, BINS]: Blackman-Tukey spectra, with Gaussian lag windows of three widths."""
    lag = positions(BINS, covariance)
    widths = torch.stack([0.12 * length + 8, 0.025 * length + 4, 0.003 * length + 1.5], 1)
    windows = ((-0.5 / widths**2) * lag**2).clamp(min=-32).exp()
    both_sides = (covariance * (1 + lag.clamp(max=1)))[:, None]
    return fourier.cosine_transform((both_sides * windows).flatten(0, 1), BINS).reshape(-1, 3, BINS)


def _applied(layer: nn.Linear, columns: Tensor) -> Tensor:
    """A layer's weights times [batch, inputs, BINS]. With a batch axis, torch copies nothing."""
    weights = layer.weight if exporting() else layer.weight.expand(len(columns), -1, -1)
    return weights @ columns


class LinearForecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.from_bin = nn.Linear(SPECTRA + 4, WIDTH, bias=False)
        self.from_series = nn.Sequential(nn.Linear(4, 32), nn.SiLU(), nn.Linear(32, WIDTH))
        self.middle = nn.Linear(WIDTH, WIDTH)
        self.mixture = nn.Linear(WIDTH, SPECTRA + 1)
        self.mixture.weight.data *= 0.1

    def _mixed(self, bins: Tensor, code: Tensor) -> Tensor:
        """A small network, run at each frequency of [batch, features, BINS]."""
        hidden = _applied(self.from_bin, bins).add_(code).relu_()
        hidden = _applied(self.middle, hidden).add_(self.middle.bias[:, None]).relu_()
        return _applied(self.mixture, hidden).add_(self.mixture.bias[:, None])

    def _log_spectrum(
        self, spectra: Tensor, length: Tensor, persistence: Tensor, periods: Tensor, tails: Tensor
    ) -> Tensor:
        """[batch, BINS]: at each frequency, a learned blend of spectra [batch, SPECTRA, BINS]."""
        logs = (spectra.clamp(min=0) + SPECTRUM_FLOOR).log()
        broad = logs[:, -1:]
        detail = logs[:, :-1] - broad
        frequency = fourier.frequencies(logs)
        # How near each frequency lies to a harmonic of each known period, in cycles per history.
        harmonic = frequency * periods[..., None]
        distance = (harmonic - harmonic.round()) * (length / periods.clamp(min=1))[..., None]
        on_harmonic = periods.clamp(max=1)[..., None] / (1 + distance * distance)
        place = (frequency.log() * 0.5 + 1).expand_as(broad)
        slowness = 1 / (1 + 0.3 * frequency * length[..., None])
        bins = torch.cat([detail, 0.5 * broad, on_harmonic, place, slowness], 1)
        series = [length.log() * 0.5 - 3, persistence, (1 - persistence).log() * 0.4, tails]
        code = self.from_series(torch.cat(series, 1))[..., None]
        if exporting():
            mixed = self._mixed(bins, code)
        else:
            parts = zip(bins.split(CACHED_SERIES), code.split(CACHED_SERIES), strict=True)
            mixed = torch.cat([self._mixed(*part) for part in parts])
        gains, offset = mixed[:, : SPECTRA - 1], mixed[:, SPECTRA - 1 :]
        blend = ((0.3 * gains + 0.2) * detail).sum(1) + broad[:, 0] * (1 + 0.1 * offset[:, 0])
        logarithm: Tensor = (blend + offset[:, 1]).clamp(-12, 12)
        return logarithm

    def forward(self, history: History, periods: Tensor) -> LinearForecast:
        """periods is [batch, 2], in steps, with 0 for none."""
        series, persistence = _prewhitened(history)
        length = history.length
        size = ((series * series).sum(1, keepdim=True) / length).sqrt() + TINY
        series = series / size
        spectrum, power = _periodograms(series, length)
        angle = 2 * math.pi * fourier.frequencies(series)
        whitening = 1 - persistence * angle.cos(), persistence * angle.sin()
        whitening_power = whitening[0] * whitening[0] + whitening[1] * whitening[1]
        powers = torch.cat([power, power[:, :1] / whitening_power[:, None]], 1).flatten(0, 1)
        covariance = fourier.inverse(powers, None, BINS).reshape(-1, 3, BINS)
        correlation = covariance[:, ::2] / (covariance[:, ::2, :1] + 1e-9)

        spectra = torch.cat([power, _smoothed(covariance[:, 1], length)], 1)
        tails = (series.abs().sum(1, keepdim=True) / length + 0.05).log() * 2
        logarithm = self._log_spectrum(spectra, length, persistence, periods, tails)
        cepstrum = fourier.inverse(logarithm, None, BINS)
        causal = cepstrum * positions(BINS, series).clamp(max=1)
        log_gain, phase = fourier.transform(causal, BINS)
        gain, turn = log_gain.exp(), (phase.cos(), phase.sin())
        innovations = fourier.inverse(*_turned_back(spectrum, turn, 1 / gain), STEPS)
        innovations = innovations * history.inside * size

        # H with the prewhitening undone, applied to the innovations and to a unit impulse.
        transfer = _turned_back(turn, whitening, gain / whitening_power)
        real, imaginary = fourier.transform(innovations, STEPS)
        path = fourier.inverse(
            real * transfer[0] - imaginary * transfer[1],
            real * transfer[1] + imaginary * transfer[0],
            STEPS + HORIZON,
        )
        response = fourier.inverse(*transfer, HORIZON)
        # Prewhitening lost the first value. What is left of it shows at the last one.
        fading = ((positions(HORIZON, series) + 1) * (persistence + 1e-6).log()).clamp(min=-30)
        lost = history.values[:, -1:] - path[:, STEPS - 1 : STEPS]
        mean = path[:, STEPS:] + fading.exp() * lost
        sd = size * (0.5 * cepstrum[:, :1]).exp() * ((response * response).cumsum(1) + 1e-6).sqrt()
        return LinearForecast(mean, sd + TINY, response, innovations, correlation, persistence)


def drift(history: History) -> Tensor:
    """[batch, 1]: the mean change in a step, shrunk smoothly by the evidence that it is not zero.

    The evidence is how well the changes between DRIFT_BLOCKS stretches of the history agree.
    """
    width = history.length / DRIFT_BLOCKS
    edges = (width * positions(DRIFT_BLOCKS + 1, width) + 0.01).floor()
    means = Windows(history.values, history.length).mean(edges[:, :-1], edges[:, 1:])
    changes = (means[:, :-1] - means[:, 1:]) / width
    mean = changes.mean(1, keepdim=True)
    doubt = ((changes - mean) ** 2).mean(1, keepdim=True)
    return mean * (mean**2 / (mean**2 + doubt + 1e-20)) ** 2


def forecast_with_drift(
    linear: LinearForecaster, history: History, periods: Tensor
) -> LinearForecast:
    """A spectrum cannot hold a constant rate of change, so that is a term of its own."""
    rate, middle = drift(history), STEPS - (history.length + 1) / 2
    level = history.values - rate * (positions(STEPS, rate) - middle) * history.inside
    found = linear(replace(history, values=level), periods)
    line = rate * (positions(HORIZON, rate) + (STEPS - middle))
    forecast: LinearForecast = found._replace(mean=found.mean + line)
    return forecast
