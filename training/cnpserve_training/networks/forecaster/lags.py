"""Which earlier moments to compare with the present: multiples of periods, and good matches."""

from typing import NamedTuple

import torch
from torch import Tensor

from cnpserve_training.networks.forecaster.calendar import MONTHS_BACK, YEARS_BACK
from cnpserve_training.networks.forecaster.fourier import BINS
from cnpserve_training.networks.forecaster.history import pick, positions

LONGEST_FOUND = 512
COMMON_PERIODS = (4, 7, 12, 24, 52)
"""These win a close contest: a series numbered 1, 2, 3 often counts quarters, days or months."""
OF_FIRST, OF_SECOND, OF_FOUND, PEAKS, MATCHES = 9, 7, 4, 3, 3
DATES = MONTHS_BACK + YEARS_BACK
FIXED = OF_FIRST + OF_SECOND + OF_FOUND + PEAKS + MATCHES
"""These come first. The others follow the calendar, and so differ from target to target."""
LAGS = FIXED + DATES
_MATCHED_AGES = (0, 2, 7, 20)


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


def found_period(likeness: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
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


def _best_peaks(heights: Tensor, allowed: Tensor, count: int) -> Tensor:
    """[batch, count]: the lags of the highest peaks of heights [batch, BINS], each -1 to 1."""
    lag, middle = positions(BINS - 2, heights) + 1, heights[:, 1:-1]
    is_peak = (middle > heights[:, :-2]) & (middle >= heights[:, 2:]) & allowed
    return torch.where(is_peak, middle, -2 - lag / BINS).topk(count, 1).indices.float() + 1


def _matches(by_age: Tensor, length: Tensor) -> Tensor:
    """[batch, MATCHES]: when the values were last as they are now, long enough ago to show what
    came next. They serve where a cycle keeps no time, as a tank's does."""
    apart = [
        (by_age[:, age : age + BINS] - by_age[:, age : age + 1]).abs() for age in _MATCHED_AGES
    ]
    distance = sum(apart[1:], apart[0])
    lag = positions(BINS - 2, by_age) + 1
    allowed = (lag < length - 2) & (lag > (length / 8).clamp(max=64))
    return _best_peaks(1 / (1 + distance), allowed, MATCHES)


def choose_lags(
    correlation: Tensor, by_age: Tensor, length: Tensor, periods: Tensor, dates: Tensor
) -> tuple[Lags, Tensor]:
    """From autocorrelations [batch, 2, BINS], known periods [batch, 2] with 0 for none, and lags to
    the same date [batch, DATES]. Also gives [batch, DATES], which is 1 where such a lag is used."""
    likeness = 0.65 * correlation[:, 0] + 0.35 * correlation[:, 1]
    found, strength = found_period(likeness, length)
    first = torch.where(periods[:, :1] > 0, periods[:, :1], found)
    second = torch.where(periods[:, 1:] > 0, periods[:, 1:], 7 * first)
    # Each group starts past the lags that the first group already has.
    covered = OF_FIRST * first
    past_second = (covered / second + 1e-3).floor() * (second < 7.5 * first).float()
    past_found = OF_FIRST * ((found - first).abs() < 0.5).float()
    of_found = found * (positions(OF_FOUND + DATES, first) + 1 + past_found)
    groups = [
        first * (positions(OF_FIRST, first) + 1),
        second * (positions(OF_SECOND, first) + 1 + past_second),
        of_found[:, :OF_FOUND],
    ]
    multiples = torch.cat(groups, 1).round()

    untaken = (positions(BINS - 2, first) + 3 < length).float()
    untaken = untaken.scatter(1, (multiples.clamp(max=BINS - 2) - 1).long(), 0 * multiples)
    peaks = _best_peaks(likeness, untaken > 0, PEAKS)
    # Without a calendar, or a history that reaches such a date, more multiples take its place.
    dated = (dates > 0) & (dates < length)
    last = torch.where(dated, dates, of_found[:, OF_FOUND:])
    steps = torch.cat([multiples, peaks, _matches(by_age, length), last], 1)
    return Lags(steps, first, second, found, strength), dated.float()
