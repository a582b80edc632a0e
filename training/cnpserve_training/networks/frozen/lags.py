"""Which earlier moments to compare with the present: multiples of periods, and good matches."""

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.fourier import BINS
from cnpserve_training.networks.forecaster.history import positions
from cnpserve_training.networks.forecaster.lags import Lags, found_period

OF_FIRST, OF_SECOND, OF_FOUND, PEAKS = 12, 8, 6, 6
LAGS = OF_FIRST + OF_SECOND + OF_FOUND + PEAKS


def choose_lags(correlation: Tensor, length: Tensor, periods: Tensor) -> Lags:
    """From autocorrelations [batch, 2, BINS] and known periods [batch, 2], with 0 for none."""
    likeness = 0.65 * correlation[:, 0] + 0.35 * correlation[:, 1]
    found, strength = found_period(likeness, length)
    first = torch.where(periods[:, :1] > 0, periods[:, :1], found)
    second = torch.where(periods[:, 1:] > 0, periods[:, 1:], 7 * first)
    # Each group starts past the lags that the first group already has.
    covered = OF_FIRST * first
    past_second = (covered / second + 1e-3).floor() * (second < 7.5 * first).float()
    past_found = OF_FIRST * ((found - first).abs() < 0.5).float()
    groups = [
        first * (positions(OF_FIRST, first) + 1),
        second * (positions(OF_SECOND, first) + 1 + past_second),
        found * (positions(OF_FOUND, first) + 1 + past_found),
    ]
    multiples = torch.cat(groups, 1).round()

    lag = positions(BINS - 2, first) + 1
    middle = likeness[:, 1:-1]
    is_peak = (middle > likeness[:, :-2]) & (middle > likeness[:, 2:]) & (lag < length - 2)
    score = torch.where(is_peak, middle, -2 - lag / BINS)
    taken = (multiples.clamp(max=BINS - 2) - 1).long()
    score = score.scatter(1, taken, torch.full_like(multiples, -9))
    peaks = score.topk(PEAKS, 1).indices.float() + 1
    return Lags(torch.cat([multiples, peaks], 1), first, second, found, strength)
