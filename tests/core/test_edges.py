"""Where midnight, the date line or a repeated cycle makes the plain answer wrong."""

import numpy as np
import pandas
import pytest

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


@pytest.mark.parametrize(
    ("west", "east", "expected"),
    [(175, 185, 180), (-185, -175, -180), (175, -175, 0), (355, 5, 180), (-5, 5, 0)],
)
def test_suggested_longitudes_are_counted_as_their_bounds_are(west, east, expected):
    """`expected` is the middle of the 360 degrees in which they lie."""
    rng, session = np.random.default_rng(0), Session("field", coordinates="lonlat")
    session.observe(rng.uniform([west, 0], [west + 5, 10], (12, 2)), rng.normal(size=12))
    found = np.array(session.suggest(4, bounds=[[west, east], [0, 10]]).x)[:, 0]
    assert (np.abs(found - expected) <= 180).all()
    assert 5 < ((found - west) % 360).max() <= 10
    if west < east:
        assert west <= found.min() <= found.max() <= east


def test_seasonal_naive_takes_the_nearest_cycle():
    x = np.arange(70.0)[:, None]
    found = seasonal_naive(x, x[:, 0], np.array([[73.0]]), period=7)
    assert found.tolist() == [66]
