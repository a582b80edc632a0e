"""Running totals and steady trends. Their rise would dwarf what the graph must see, so it is
taken out before, and put back after."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats

FEWEST_CHANGES = 60
"""Changes in one direction that mark a running total, with none in the other but its resets."""
MOST_RESETS, RESET_CHANGES = 2, 20
"""A total may be set back this often, each time by more than this many of its usual changes."""
RATE_DOUBT = 0.7
"""The share of the scatter among earlier rates that counts as doubt about the coming one."""
FEWEST_TRENDING, TREND_SHARE = 150, 0.85
"""A trend is steady if it explains this share of the variance of at least this many values."""
_RATE_STEPS = 256


class Drift(NamedTuple):
    y: Floats
    """[cells], as it would read had it never been reset. The latest value is unchanged."""
    rate: float
    """The change for each step."""
    rate_sd: float
    one_way: bool
    """Whether y never turns back."""


def running_total(nodes: Floats, y: Floats, cycle: float) -> Drift | None:
    """From values at whole steps up to 0. The rate is taken over whole cycles if it can be."""
    latest = y[-9:].tolist()
    rises = sum(after > before for before, after in pairwise(latest))
    falls = sum(after < before for before, after in pairwise(latest))
    if len(y) <= FEWEST_CHANGES or min(rises, falls) > 1:
        return None
    changes = np.diff(y)
    rising = np.count_nonzero(changes > 0) >= np.count_nonzero(changes < 0)
    forward = changes if rising else -changes
    resets, advances = forward < 0, forward[forward > 0]
    if np.count_nonzero(resets) > MOST_RESETS or len(advances) < FEWEST_CHANGES:
        return None
    if resets.any():
        if forward[resets].max() > -RESET_CHANGES * advances.mean():
            return None
        changes[resets] = np.median(changes)
        y = y[-1] - np.append(changes[::-1].cumsum()[::-1], 0)
    span = min(_RATE_STEPS, -nodes[0] / 2)
    span = cycle * max(1, span // cycle) if 0 < cycle <= -nodes[0] / 2 else span
    totals = np.interp(np.arange(0, nodes[0] - 0.5, -span), nodes, y)
    rates = -np.diff(totals) / span
    if rates[0] == 0:
        return None
    return Drift(y, float(rates[0]), RATE_DOUBT * float(np.abs(np.diff(rates)).mean()), True)


def _line(nodes: Floats, y: Floats) -> tuple[float, float]:
    """The least-squares slope, and the share of y's variance that it explains."""
    x, y = nodes - nodes.sum() / len(y), y - y.sum() / len(y)
    covariance, variance = float(x @ y), float(y @ y)
    slope = covariance / float(x @ x)
    return slope, slope * covariance / variance if variance else 0.0


def steady_trend(nodes: Floats, y: Floats) -> Drift | None:
    """The line through a long series, if it explains nearly all of it."""
    if len(y) < FEWEST_TRENDING:
        return None
    (rate, explained), half = _line(nodes, y), len(y) // 2
    if explained <= TREND_SHARE:
        return None
    bend = _line(nodes[half:], y[half:])[0] - _line(nodes[:half], y[:half])[0]
    return Drift(y, rate, RATE_DOUBT * abs(bend), False)
