"""The local clock, durations and loggers' codes."""

import os
import pickle
import subprocess
import sys
from importlib import resources

import numpy as np
import pandas
import pytest

from cnpserve import InvalidError, Session
from cnpserve.core.timeline.clock import instants_of, local
from cnpserve.core.times import DAY, zone_named
from support import codes


@pytest.mark.parametrize("name", ["Europe/Paris", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_the_local_clock_is_that_of_pandas(name):
    times, zone = (
        pandas.date_range("2023-01-01", "2025-01-01", freq="30min", unit="s"),
        zone_named(name),
    )
    expected = times.tz_localize("UTC").tz_convert(name).tz_localize(None).asi8
    np.testing.assert_array_equal(local(times.asi8.astype(float), zone), expected)
    first, last = instants_of(expected.astype(float), zone)
    assert ((first == times.asi8) | (last == times.asi8)).all()


def test_the_systems_zone_tables_are_not_used(tmp_path):
    """Here they say that Vancouver keeps the time of Tokyo."""
    (tmp_path / "America").mkdir()
    tokyo = resources.files("tzdata.zoneinfo").joinpath("Asia/Tokyo").read_bytes()
    (tmp_path / "America/Vancouver").write_bytes(tokyo)
    script = """
from cnpserve import Session
session = Session(timezone="America/Vancouver")
session.observe(["2024-01-01T10:00", "2024-01-01T11:00"], [1, 2])
found = session.predict(ahead="1h")
column = found.to_frame()["x"]
print(found.x[0], column[0].isoformat(), session.info().extent[0][0])
"""
    environment = os.environ | {"PYTHONTZPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == [
        "2024-01-01T12:00:00-08:00",
        "2024-01-01T20:00:00+00:00",
        "1704132000.0",
    ]


def test_a_frame_on_a_sessions_clock_can_be_pickled_and_joined():
    times = pandas.date_range("2024-01-01", periods=12, freq="h", tz="Europe/Paris")
    session = Session(timezone="Europe/Paris")
    session.observe(times[:9], range(9))
    frame = pickle.loads(pickle.dumps(session.predict(ahead="3h").to_frame()))
    joined = pandas.concat([pandas.Series(times[:9]), frame["x"]])
    assert joined.dt.hour.tolist() == list(range(12))


def test_options_take_months_and_years():
    info = Session(window="2 years", periods=["6mo"]).info()
    assert (info.window, info.periods) == (730.5 * DAY, [182.625 * DAY])


@pytest.mark.parametrize(("value", "is_code"), [(-99.9, True), (999, True), (99.9, False)])
def test_a_loggers_code_is_known_by_its_sign_too(value, is_code):
    y = 10 + 30 * np.sin(np.arange(200) / 5)
    y[10::15] = value
    session = Session()
    session.observe(range(200), y)
    assert ("outliers" in codes(session.predict(ahead=1))) == is_code


def test_too_short_a_length_is_explained_in_the_series_own_step():
    session = Session()
    session.observe(pandas.date_range("2024-01", periods=12, freq="MS"), range(12))
    with pytest.raises(InvalidError, match=r"6s, which is less than one step of 1mo.* are 6mo"):
        session.predict(ahead=6)
