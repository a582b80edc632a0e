"""What the general models should find by themselves, on data made here."""

import numpy as np
import pytest

from cnpserve import Session
from support import assert_same_answers, codes, coverage, rmse


def test_more_of_an_endless_stream_never_makes_it_worse():
    rng, session, errors = np.random.default_rng(0), Session(), []
    at = rng.uniform(0, 30, 4000)
    for count in (100, 900, 9000, 90_000, 900_000):
        x = rng.uniform(0, 30, count)
        session.observe(x, np.sin(x) + rng.normal(0, 0.2, count))
        errors.append(rmse(found := session.predict(at, interval=0.9), np.sin(at)))
        assert 0.85 < coverage(found, np.sin(at) + rng.normal(0, 0.2, len(at))) < 0.95
    assert np.diff(errors).max() < 0.001 and errors[-1] < 0.01


def test_a_window_follows_a_stream_with_late_and_irregular_points():
    rng, session = np.random.default_rng(0), Session(window=30)
    for start in range(0, 1000, 10):
        x = np.concatenate(
            [rng.uniform(start, start + 10, 9000), start - rng.exponential(15, 1000)]
        )
        session.observe(x, np.sin(x) + rng.normal(0, 0.2, len(x)))
    at = rng.uniform(970, 1000, 3000)
    found = session.predict(at, interval=0.9)
    assert found.count == 1_000_000 and not found.warnings and rmse(found, np.sin(at)) < 0.08
    assert 0.85 < coverage(found, np.sin(at) + rng.normal(0, 0.2, len(at))) < 0.95
    assert "extrapolation" in codes(session.predict([500]))


def test_a_window_gives_the_same_for_one_batch_as_for_a_stream():
    x = np.arange(600.0)
    whole, streamed = Session(window=100), Session(window=100)
    whole.observe(x, np.sin(x / 9))
    for part in np.split(x, 60):
        streamed.observe(part, np.sin(part / 9))
    assert_same_answers(whole.predict(x[-50:] + 10), streamed.predict(x[-50:] + 10))


@pytest.mark.parametrize("count", [240, 1900, 4000])
def test_a_season_and_a_trend_are_forecast(count):
    rng, x = np.random.default_rng(1), np.arange(count + 48.0)
    truth = 3 * np.sin(2 * np.pi * x / 24) + np.cos(4 * np.pi * x / 24) + 0.01 * x
    session = Session()
    session.observe(x[:count], truth[:count] + rng.normal(0, 0.3, count))
    assert rmse(session.predict(x[count:]), truth[count:]) < 0.5


def test_a_jump_and_a_change_of_noise_are_found():
    rng, x = np.random.default_rng(2), np.arange(400.0)
    session = Session()
    session.observe(x, 10 * (x > 200) + rng.normal(0, np.where(x > 200, 1.0, 0.1)))
    found = session.predict([100.5, 196.5, 205.5, 300.5])
    np.testing.assert_allclose(found.mean, [0, 0, 10, 10], atol=1)
    assert found.variance[3] > 20 * found.variance[0]


@pytest.mark.parametrize("count", [150, 5000])
def test_a_field_may_have_axes_in_unrelated_units(count):
    rng = np.random.default_rng(3)
    share = rng.random((count + 400, 2))
    x, truth = [280, 1e5] + share * [40, 9e5], np.sin(5 * share[:, 0]) * np.cos(4 * share[:, 1])
    y = truth + rng.normal(0, 0.05, len(x))
    session = Session("field")
    session.observe(x[:count], y[:count])
    found = session.predict(x[count:], interval=0.9)
    assert rmse(found, truth[count:]) < 0.07 and 0.85 < coverage(found, y[count:]) < 0.95


def test_few_points_and_coarse_resolution_come_only_when_true():
    x, seen = np.arange(50_000.0), {}
    for name, count, window in [
        ("few", 5, None),
        ("fine", 500, None),
        ("long", 50_000, None),
        ("windowed", 50_000, 1000),
    ]:
        session = Session(window=window)
        session.observe(x[:count], np.sin(x[:count]))
        seen[name] = codes(session.predict([count - 1.5, (count - (window or count)) + 1.5]))
    assert seen == {
        "few": {"few_points"},
        "fine": set(),
        "long": {"coarse_resolution"},
        "windowed": set(),
    }
