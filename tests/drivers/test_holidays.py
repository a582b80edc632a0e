"""The option `holidays`, and the names that it gives to days."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas
import pytest

from cnpserve import InvalidError, Session
from cnpserve.core.timeline.holidays import holiday_names
from support import assert_problem, new_session


def names(holidays, *dates):
    return holiday_names(np.array(dates, "datetime64[D]").astype(np.int64), holidays)


@pytest.mark.parametrize(
    ("place", "usual", "moved"),
    [
        ("US", "2019-07-04", "2021-07-05"),
        ("US", "2019-01-01", "2021-12-31"),
        ("ES-MD", "2019-05-02", "2021-05-03"),
        ("GB-ENG", "2019-12-26", "2021-12-28"),
        ("CN", "2021-02-11", "2021-10-07"),
    ],
)
def test_a_day_that_is_observed_in_place_of_a_holiday_has_its_name(place, usual, moved):
    first, second = names(place, usual, moved)
    assert first == second != ""


def test_a_region_has_its_own_holidays_and_other_days_have_no_name():
    assert names("ES", "2019-05-02", "2019-12-25", "2019-12-27") == ["", "Christmas Day", ""]


def test_days_far_from_the_present_have_no_holidays():
    assert holiday_names(np.array([-(2**62), -200_000, 100_000, 2**62]), "US") == [""] * 4
    assert holiday_names(np.zeros(0, np.int64), "US") == []


def test_listed_dates_share_one_name():
    found = names(["1969-12-31", "2025-03-04"], "2025-03-04", "2025-03-05", "1969-12-31")
    assert found == ["Holiday", "", "Holiday"]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("es-md", "ES-MD"),
        ("usa", "US"),
        ("us-california", "US-CA"),
        ([date(2025, 5, 2), "2025-01-01", "2025-05-02"], ["2025-01-01", "2025-05-02"]),
        (pandas.date_range("2025-01-01", periods=1), ["2025-01-01"]),
    ],
)
def test_the_option_is_kept_in_one_form(given, kept):
    assert Session(holidays=given).info().holidays == kept


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("Narnia", "not the code of a country"),
        ("ES-ZZ", "ES has no region 'ZZ'. It has: AN"),
        (["2025-12"], "'2025-12' is not a date"),
        (["2025-12-25T10:00"], "is not a date"),
        ([20251225], "is not a date"),
        (["2025-12-25"] * 2001, "the most is 2,000"),
        (True, "or a list of dates"),
    ],
)
def test_holidays_that_cannot_be_read_are_refused(given, words):
    with pytest.raises(InvalidError, match=words):
        Session(holidays=given)


def test_patch_changes_holidays_but_not_drivers(http):
    session = new_session(http, holidays="us", drivers=["a"])
    assert http.patch(session, json={"holidays": "es-md"}).json()["holidays"] == "ES-MD"
    assert http.put(session, json={"drivers": ["a"]}).json()["holidays"] == "ES-MD"
    assert_problem(http.put(session, json={"drivers": ["b"]}), 409, "session_exists", "drivers")
    assert_problem(http.patch(session, json={"drivers": ["b"]}), 422, "unknown_field")
    assert http.patch(session, json={"holidays": None}).json()["holidays"] is None


def test_the_calendars_are_loaded_only_when_they_are_used():
    program = "import sys, cnpserve; cnpserve.Session(); sys.exit('holidays' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
