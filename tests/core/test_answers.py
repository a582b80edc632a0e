"""Quantiles, chances, limits and targets ahead: the fields that every family gets from the core."""

from datetime import timedelta

import numpy as np
import pandas
import pytest
from scipy import stats

from cnpserve import ConflictError, InvalidError, Session, TooLargeError
from support import REGRESSORS, codes, points_for

HOUR = 3600


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((model, {}) for model in REGRESSORS),
        ("curve", {"transform": "log"}),
        ("field", {"transform": "log", "y_max": 0.9}),
    ],
)
def test_quantiles_bounds_and_chances_describe_one_distribution(model, options):
    session, targets = Session(model, **options), points_for(model, 4, seed=1)[0]
    session.observe(*points_for(model, 12))
    found = session.predict(targets, interval=0.8, quantiles=[0.1, 0.5, 0.6, 0.9])
    assert found.quantiles.shape == (4, 4, *found.mean.shape[1:])
    assert (np.diff(found.quantiles, axis=1) >= 0).all()
    np.testing.assert_allclose(
        found.quantiles[:, [0, 3]].swapaxes(0, 1), [found.lower, found.upper]
    )
    threshold = float(found.quantiles[0, 2].flat[0])
    if 0 < threshold < 0.9:
        assert session.predict(targets, above=threshold).above.flat[0] == pytest.approx(0.4, 1e-3)


def test_a_log_transform_gives_the_quantiles_and_chances_of_a_log_normal():
    (x, y), logged, by_hand = (
        points_for("curve", 30),
        Session("curve@1", transform="log"),
        Session("curve@1"),
    )
    logged.observe(x, y)
    by_hand.observe(x, np.log(y))
    inner = by_hand.predict([3, 12])
    truth = stats.lognorm(np.sqrt(inner.variance), scale=np.exp(inner.mean))
    found = logged.predict([3, 12], quantiles=[0.05, 0.7], above=0.6)
    np.testing.assert_allclose(found.quantiles.T, [truth.ppf(0.05), truth.ppf(0.7)])
    np.testing.assert_allclose(found.above, truth.sf(0.6))
    assert list(found.to_frame()) == ["x", "mean", "variance", "q0.05", "q0.7", "above"]
    assert logged.predict([3], above=-1).above == [1]


@pytest.mark.parametrize("levels", [[], [0], [1], [0.9, 0.1], [0.5] * 101])
def test_impossible_or_falling_levels_are_refused(levels):
    with pytest.raises(InvalidError, match="quantiles"):
        Session("gp-fixed").predict([0], quantiles=levels)


@pytest.mark.parametrize("asked", [{"quantiles": [0.5]}, {"above": 0}, {"latent": True}])
def test_a_classifier_refuses_what_needs_a_number(asked):
    with pytest.raises(InvalidError, match=f"does not support `{next(iter(asked))}`"):
        Session("characters").predict(points_for("characters", 1)[0], **asked)


@pytest.mark.parametrize("model", ["curve", "curve@1", "field", "gp-fixed"])
def test_nothing_passes_the_limits_of_y(model):
    name = model.partition("@")[0]
    (x, y), session = points_for(name, 40), Session(model, y_min=0.4, y_max=0.7)
    with pytest.raises(InvalidError, match=r"y\[1\] is 0.8.*y_max"):
        session.observe(x[:2], [0.5, 0.8])
    session.observe(x, np.clip(y, 0.4, 0.7))
    targets = np.array(points_for(name, 12, seed=1)[0]) * 1.5
    found = session.predict(targets, interval=0.999, quantiles=[0.001, 0.999], above=0.7)
    drawn = session.sample(targets[:4], 3, seed=0).samples
    for values in (found.mean, found.lower, found.upper, found.quantiles, drawn):
        assert values.min() >= 0.4 and values.max() <= 0.7
    assert not found.above.any()


def session_at(times, model="curve", **options):
    session = Session(model, **options)
    session.observe(times, np.sin(np.arange(len(times))))
    return session


@pytest.mark.parametrize("model", ["curve", "curve@1"])
@pytest.mark.parametrize("count", [30, 9001])
def test_ahead_goes_on_at_the_usual_step_whatever_the_gaps(model, count):
    x = np.delete(1.7e9 + HOUR * np.arange(count), [7, 8, 20])
    session = session_at(x, model)
    np.testing.assert_allclose(
        session.predict(ahead=3 * HOUR).x, x[-1] + HOUR * np.arange(1, 4), atol=1, rtol=0
    )
    assert len(session.predict(ahead=timedelta(days=1), step="30min").to_frame()) == 48
    assert session.sample(ahead="2h", count=2).samples.shape == (2, 2)


@pytest.mark.parametrize(
    ("every", "ahead", "expected"),
    [
        ("D", "2d", ["2024-03-31T00:00:00+01:00", "2024-04-01T00:00:00+02:00"]),
        ("MS", "60d", ["2024-04-01T00:00:00+02:00", "2024-05-01T00:00:00+02:00"]),
        ("ME", "62d", ["2024-03-31T00:00:00+01:00", "2024-04-30T00:00:00+02:00"]),
        ("B", "4d", ["2024-04-01T00:00:00+02:00", "2024-04-02T00:00:00+02:00"]),
        ("BME", "62d", ["2024-04-30T00:00:00+02:00", "2024-05-31T00:00:00+02:00"]),
        ("YS", "365d", ["2025-01-01T00:00:00+01:00"]),
    ],
)
def test_days_and_months_ahead_follow_the_sessions_calendar(every, ahead, expected):
    times = pandas.date_range(end="2024-03-30", periods=30, freq=every)
    assert session_at(times, timezone="Europe/Paris").predict(ahead=ahead).x == expected


@pytest.mark.parametrize(
    ("asked", "error", "words"),
    [
        ({"ahead": 24}, InvalidError, "not a number of steps"),
        ({"ahead": "soon"}, InvalidError, "duration such as"),
        ({"ahead": -HOUR}, InvalidError, "above zero"),
        ({"ahead": "1000w"}, TooLargeError, "limit"),
        ({"ahead": "1h", "x": [1]}, InvalidError, "either x or ahead"),
        ({"step": "1h", "x": [1]}, InvalidError, "goes with ahead"),
        ({}, InvalidError, "either x or ahead"),
    ],
)
def test_an_unclear_horizon_is_refused(asked, error, words):
    with pytest.raises(error, match=words):
        session_at(HOUR * np.arange(20)).predict(**asked)


def test_a_jittery_clock_keeps_its_usual_step():
    x = 1.7e9 + HOUR * np.arange(200) + np.random.default_rng(0).uniform(-200, 200, 200)
    assert np.diff(session_at(x).predict(ahead=5 * HOUR).x) == pytest.approx([HOUR] * 4)


def test_a_step_of_days_keeps_the_time_of_day_over_a_clock_change():
    session = session_at(["2024-03-30T10:00", "2024-03-30T11:00"], timezone="Europe/Paris")
    assert session.predict(ahead="1d", step="1d").x == ["2024-03-31T11:00:00+02:00"]


def test_one_point_has_no_usual_step():
    with pytest.raises(ConflictError, match="Give `step`"):
        session_at([5]).predict(ahead=3)


def test_times_without_an_offset_are_on_the_sessions_clock():
    hours = ["01:00", "02:00", "02:30", "02:00", "02:30", "03:00"]
    session = session_at([f"2024-10-27T{hour}" for hour in hours], timezone="europe/paris")
    assert np.diff(session.context().x).tolist() == [3600, 1800, 1800, 1800, 1800]
    with pytest.raises(InvalidError, match=r"x\[0\].*skipped"):
        session.observe(["2024-03-31T02:30"], [1])
    with pytest.raises(InvalidError, match="IANA"):
        Session(timezone="../Paris")


@pytest.mark.parametrize("text", ["2024-01-31+02:00", "20240131+0200", "2024-01-30T22:00Z"])
def test_an_offset_after_a_date_is_not_a_time_of_day(text):
    assert session_at([text]).info().extent == [[1706652000, 1706652000]]


def test_years_and_periods_mean_what_a_pandas_user_expects():
    session = session_at(pandas.period_range("1960", periods=60, freq="Y"))
    assert session.context().to_frame()["x"][0] == pandas.Timestamp("1960-01-01", tz="UTC")
    assert 1960 <= session.suggest().to_frame()["x"][0].year < 2020
    assert "year_as_number" in codes(session.predict(["2030"]))
    assert "year_as_number" not in codes(session_at(np.arange(1960, 2020)).predict([2030]))


def test_bounds_may_reach_past_the_data_and_also_filter_candidates():
    session = session_at(np.arange(20.0))
    assert all(25 <= x <= 30 for x in session.suggest(3, bounds=[[25, 30]]).x)
    assert session.suggest(candidates=[50, 4.5, -9], bounds=[[0, 10]]).x == [4.5]
    with pytest.raises(InvalidError, match="in that order"):
        session.suggest(bounds=[[3, 1]])
