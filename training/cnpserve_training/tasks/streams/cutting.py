"""Cuts a forecasting task from a drawn series: a past, and targets with what came of them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.series.inputs import HORIZON, STEPS, Readings
from cnpserve_training.tasks.streams.parts import chance
from cnpserve_training.tasks.streams.prior import LENGTH, Series

TARGETS = 24
SHORTENED_SHARE = 0.33
"""Of long series, those whose history is cut short, as in a young session."""
SHORTEST = 8
_LIMIT_STEPS = 400


class Task(NamedTuple):
    readings: Readings
    wrong: Mask
    """[readings]"""
    ahead: Floats
    y: Floats
    effect: Floats
    known: Mask
    """[TARGETS] each."""
    later: Floats
    """Some hundreds of the values that followed, which show whether an extreme was a limit."""


def cut(rng: Generator, series: Series) -> Task:
    length, end = STEPS, len(series.y)
    if end == LENGTH and chance(rng, SHORTENED_SHARE):
        length = int(SHORTEST * (STEPS / SHORTEST) ** rng.random() ** 0.55)
    rows = series.observed[: rng.integers(*series.origins, endpoint=True) + 1].nonzero()[0]
    origin = int(rows[-1])
    rows = rows[rows.searchsorted(origin - length, "right") :]
    readings = Readings(
        (rows - origin).astype(float),
        series.recorded[rows],
        series.effect[rows] if series.effect.any() else None,
        series.periods,
        series.start + origin * series.step + 1e-6,
        series.step,
    )
    # A sixth of the targets are the next steps, and a sixth reach far ahead.
    share, sixth = rng.random(TARGETS), TARGETS // 6
    farthest = np.clip(min(end - 1 - origin, 3 * length), 2, HORIZON)
    steps = [
        1 + 3 * share[:sixth],
        1 + series.horizon * share[sixth:-sixth] ** 1.4,
        farthest ** np.sqrt(share[-sixth:]),
    ]
    ahead = np.floor(np.concatenate(steps))
    future = np.minimum(origin + ahead.astype(np.intp), end - 1)
    known = series.observed[future] & (origin + ahead < end) & (len(rows) >= SHORTEST // 2)
    wrong, later = readings.y != series.y[rows], series.y[origin + 1 :][:_LIMIT_STEPS]
    return Task(readings, wrong, ahead, series.y[future], series.effect[future], known, later)
