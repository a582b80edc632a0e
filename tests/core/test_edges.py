"""Where midnight, the date line or a repeated cycle makes the plain answer wrong."""

import numpy as np
import pandas

from cnpserve import Session
from cnpserve.core.naive import seasonal_naive
from cnpserve.core.timeline.hours import Hours
from cnpserve.core.times import DAY


def test_a_row_just_before_midnight_counts_for_the_next_day():
    working_days = pandas.bdate_range("2025-01-06", periods=40).to_numpy("datetime64[s]")
    assert str(Hours(working_days.astype(float) - 2, DAY)) == "on Saturday or Sunday"


def test_a_step_across_the_date_line_is_no_leap():
    rng, session = np.random.default_rng(0), Session("field", coordinates="lonlat")
    session.observe(rng.normal([179.99, -17], 0.001, (120, 2)), rng.normal(size=120))
    assert session.observe([[-179.999, -17]], [0]).count == 121


def test_seasonal_naive_takes_the_nearest_cycle():
    x = np.arange(70.0)[:, None]
    found = seasonal_naive(x, x[:, 0], np.array([[73.0]]), period=7)
    assert found.tolist() == [66]
