"""Made-up streams, and helpers, for the tests of `curve`."""

import numpy as np

from cnpserve import Session

HOUR, DAY, START = 3600.0, 86400.0, 1_700_006_400.0
"""START is a Wednesday's midnight in UTC."""


def weather(seconds, seed=0):
    """A daily cycle on a level that wanders over a day or so, with noise."""
    rng, days = np.random.default_rng(seed), (seconds - seconds[0]) / DAY
    knots = np.convolve(rng.normal(size=int(8 * days[-1]) + 40), 0.85 ** np.arange(30), "valid")
    level = np.interp(8 * days, np.arange(len(knots)), 0.4 * knots)
    return 15 + 5 * np.sin(2 * np.pi * days) + level + rng.normal(0, 0.2, len(days))


def session_with(x, y, **options):
    session = Session(**options)
    session.observe(x, y)
    return session
