"""Which earlier moments to compare with the present: multiples of periods, and good matches."""

from typing import NamedTuple

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.fourier import BINS
from cnpserve_training.networks.forecaster.history import pick, positions

LONGEST_FOUND = 512
COMMON_PERIODS = (4, 7, 12, 24, 52)
"""These win a close contest: a series numbered 1, 2, 3 often counts quarters, days or months."""
OF_FIRST, OF_SECOND, OF_FOUND, PEAKS = 12, 8, 6, 6
LAGS = OF_FIRST + OF_SECOND + OF_FOUND + PEAKS


class Lags(NamedTuple):
    steps: Tensor
    """[batch, LAGS], whole numbers."""
    first: Tensor
    """[batch, 1]: the first known period, or else the one found."""
    second: Tensor
    """[batch, 1]: the second known period, or else a multiple of the first."""
    found: Tensor
    strength: Tensor
    """[batch, 1]: how clearly the found period repeats."""


def _found_period(likeness: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """The period whose multiples stand highest above the lags halfway between, and by how much."""
    period = positions(LONGEST_FOUND - 1, likeness) + 2
    half = (period / 2).floor()
    multiples = (positions(3, likeness)[:, None] + 1) * period
    lags = torch.cat([multiples, multiples - half[None], multiples[-1:] + half]).flatten()
    found = pick(likeness, lags.expand(likeness.shape[0], -1)).reshape(-1, 7, LONGEST_FOUND - 1)
    height = found[:, :3].mean(1) - found[:, 3:].mean(1)
    common = torch.stack([(period == known).float() for known in COMMON_PERIODS]).sum(0)
    score = height + 0.6 * common / length.sqrt() - 0.004 * period.log()
    best = (score - (period > 0.6 * length).float()).argmax(1, keepdim=True)
    return best.float() + 2, height.gather(1, best)


def choose_lags(correlation: Tensor, length: Tensor, periods: Tensor) -> Lags:
    """From autocorrelations [batch, 2, BINS] and known periods [batch, 2], with 0 for none."""
    likeness = 0.65 * correlation[:, 0] + 0.35 * correlation[:, 1]
    found, strength = _found_period(likeness, length)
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
