"""Running totals, for the last part of a run.

A total's band is a small share of its range. That takes fine steps of training, and so is learned
best once the rate of learning has fallen.
"""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams import equipment
from cnpserve_training.tasks.streams.clock import Clock
from cnpserve_training.tasks.streams.cutting import Task
from cnpserve_training.tasks.streams.hard import calendar_total
from cnpserve_training.tasks.streams.parts import log_uniform
from cnpserve_training.tasks.streams.prior import Series, long_series, pick

ONE_WAY = 0.7
"""A history is a total's if its net change is this share of all its changes."""
RESET_CHANGES, RESET_FALLS = 10, 3
"""A reset is a fall of so many usual changes, and so many times the largest before it."""


def _any_meter(rng: Generator) -> Series:
    return long_series(rng, equipment.meter)


def _replaced_meter(rng: Generator) -> Series:
    """It starts again from nothing, once."""
    at = int(log_uniform(rng, 200, 3500))

    def total(rng: Generator, clock: Clock) -> Floats:
        return equipment.since(equipment.use(rng, clock).cumsum(), np.arange(clock.steps) == at)

    return long_series(rng, total)._replace(origins=(at, at + int(log_uniform(rng, 20, 600))))


def draw_total(rng: Generator) -> Series:
    return pick(rng, {_any_meter: 0.5, calendar_total: 0.3, _replaced_meter: 0.2})(rng)


def before_any_first_reset(task: Task) -> Task:
    """The task without the targets that follow a total's first reset.

    Nothing foretells that reset. To allow for it would put the mean of every meter below its latest
    reading.
    """
    y = task.readings.y[~task.wrong]
    if len(y) < 2 or len(task.later) < 1:
        return task
    way = np.sign(y[-1] - y[0])
    rises, later_falls = way * np.diff(y), -way * np.diff(task.later, prepend=y[-1])
    reset = later_falls > RESET_CHANGES * np.abs(rises).mean() - RESET_FALLS * min(rises.min(), 0)
    if rises.sum() <= ONE_WAY * np.abs(rises).sum() or not reset.any():
        return task
    return task._replace(known=task.known & (task.ahead <= reset.argmax()))
