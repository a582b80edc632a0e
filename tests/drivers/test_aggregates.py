"""The sum or the mean of the targets, as one row."""

import numpy as np
import pandas
import pytest

from cnpserve import Client, InvalidError, Session, TooLargeError
from cnpserve.core import aggregating
from cnpserve.core.distributions import Normal, normal_quantile
from support import add, assert_problem, new_session, points_for

TIMES = pandas.date_range("2025-01-01", periods=400, freq="h", tz="UTC")
WALK = 100 + np.random.default_rng(0).normal(size=400).cumsum()


def holding(y, **options):
    session = Session(**options)
    session.observe(TIMES, y)
    return session


@pytest.mark.parametrize(("draws", "error"), [(4000, 0.12), (100, 0.6)])
def test_a_sum_of_correlated_normals_has_its_known_distribution(draws, error):
    def draw(count, rng):
        common, own = rng.normal(size=(count, 1, 1)), rng.normal(size=(count, 9, 1))
        return 2 + 0.6 * common + 0.8 * own

    each, sd = Normal(np.full((9, 1), 2.0), np.ones((9, 1))), np.hypot(9 * 0.6, 3 * 0.8)
    found = aggregating.aggregated("sum", each, aggregating.Draws(draws, 64, False), draw)
    levels = [0.01, 0.1, 0.5, 0.9, 0.99]
    scores = (found.quantiles(levels).ravel() - 18) / sd
    np.testing.assert_allclose(scores, normal_quantile(levels), atol=error)
    assert found.moments() == (18, pytest.approx(sd**2, rel=error / 2))


@pytest.mark.parametrize("options", [{}, {"transform": "log"}, {"model": "curve@2"}])
def test_a_forecast_sum_agrees_with_the_means_and_with_samples(options):
    session = holding(WALK, **options)
    each = session.predict(ahead="24h")
    total = session.predict(ahead="24h", aggregate="sum", interval=0.8, quantiles=[0.1, 0.9])
    totals = session.sample(ahead="24h", count=4000, seed=1).samples.sum(1)
    assert total.mean.tolist() == [pytest.approx(each.mean.sum(), rel=1e-14)]
    assert total.variance[0] > 3 * each.variance.sum()
    assert np.mean((total.lower < totals) & (totals < total.upper)) == pytest.approx(0.8, abs=0.03)
    np.testing.assert_allclose(total.quantiles[0], [*total.lower, *total.upper])
    mean = session.predict(ahead="24h", aggregate="mean", above=total.upper[0] / 24)
    np.testing.assert_allclose([mean.mean * 24, mean.variance * 576], [total.mean, total.variance])
    assert mean.above == pytest.approx([0.1])


def test_a_sum_keeps_the_limits_of_y():
    y = np.random.default_rng(0).random(400) < 0.03
    found = holding(y * 1.0, y_min=0, y_max=1).predict(
        ahead="3h", aggregate="sum", quantiles=[1e-9, 1 - 1e-9], above=-0.01
    )
    assert found.quantiles[0, 0] == 0 < found.quantiles[0, 1] <= 3 and found.above == 1


def test_a_sum_among_the_data_is_that_of_its_one_target():
    session, x = holding(WALK), [TIMES[200] + pandas.Timedelta(minutes=30)]
    alone, total = session.predict(x), session.predict(x, aggregate="sum")
    assert total.mean == alone.mean and total.variance == pytest.approx(alone.variance, rel=0.05)


def test_a_map_has_a_mean_with_and_without_its_noise():
    session, places = Session("field"), points_for("field", 30, seed=1)[0]
    session.observe(*points_for("field", 60))
    found = [session.predict(places, aggregate="mean", latent=latent) for latent in (False, True)]
    assert found[0].variance > found[1].variance > 0
    assert list(found[0].to_frame()) == ["aggregate", "targets", "mean", "variance"]


def test_the_frame_has_one_row_that_says_what_was_added_up():
    found = holding(WALK).predict(ahead="3h", aggregate="sum", quantiles=[0.5], above=0)
    (row,) = found.to_frame().to_dict("records")
    first, last = (TIMES[-1] + pandas.Timedelta(hours=hours) for hours in (1, 3))
    assert list(row.values())[:5] == ["sum", 3, first, last, found.mean[0]]
    assert list(row)[-2:] == ["q0.5", "above"]


def test_aggregates_that_would_take_too_long_are_refused():
    session, start = holding(WALK), TIMES[0].timestamp()
    with pytest.raises(TooLargeError, match="2,000 targets, unless all are forecasts"):
        session.predict(start + np.arange(2001.0), aggregate="sum")
    with pytest.raises(TooLargeError, match="10,000 targets"):
        session.predict(2e9 + np.arange(10_001.0), aggregate="sum")
    with pytest.raises(InvalidError, match="does not support `aggregate`"):
        Session("gp-fixed").predict([0, 1], aggregate="sum")


def test_slow_draws_count_against_the_limit_of_a_whole_batch(sqlite_service):
    http, (x, y) = sqlite_service.http, (list(range(400)), WALK.tolist())
    add(http, session := new_session(http), x, y)
    asked = {"session": session.rpartition("/")[2], "aggregate": "sum"}
    results = Client(sqlite_service.url).batch([asked | {"x": [0.5]}] * 6 + [asked | {"ahead": 2}])
    assert [isinstance(each, TooLargeError) for each in results] == [False] * 5 + [True, False]
    assert "CNP_MAX_SAMPLES" in results[5].detail
    reply = http.get(f"{session}/predictions", params={"ahead": 2, "aggregate": "max"})
    assert_problem(reply, 422, "invalid_value", "'sum' or 'mean'")
