"""Maps whose means are right, maps with drivers, and stations by days."""

import numpy as np
import pandas
import pytest

from cnpserve import ConflictError, InvalidError, Session
from support import assert_same_answers, codes, coverage, missed, rmse


def session_with(x, y, model="field", drivers=None, **options):
    session = Session(model, drivers=drivers and list(drivers), **options)
    session.observe(x, y, drivers=drivers)
    return session


def hills(x):
    return np.sin(6 * x[:, 0] + 2 * x[:, 1]) * np.cos(5 * x[:, 1])


def lognormal(rng, x):
    return np.exp(1.2 * hills(x) + rng.normal(0, 0.8, len(x)))


def with_traces(rng, x):
    """Its logarithm has a long lower tail."""
    return (1 + 1.5 * hills(x) + rng.normal(0, 0.6, len(x))).clip(0.002)


@pytest.mark.parametrize(
    ("amounts", "transform"), [(lognormal, None), (with_traces, None), (with_traces, "log")]
)
def test_a_map_of_skewed_amounts_averages_what_they_do(amounts, transform):
    means = []
    for seed in range(12):
        x = (rng := np.random.default_rng(seed)).random((400, 2))
        y = amounts(rng, x[:100])
        found = session_with(x[:100], y, transform=transform).predict(x[100:])
        means.append([found.mean.mean(), y.mean()])
    ours, sample = np.mean(means, 0)
    assert ours / sample == pytest.approx(1, abs=0.04)


def test_with_the_log_even_a_far_tail_stays_near_the_data():
    x = (rng := np.random.default_rng(0)).random((60, 2))
    y = lognormal(rng, x) ** 3
    found = session_with(x, y, transform="log").predict(
        [[0.5, 0.5], [1.4, 1.4]], quantiles=[0.9999]
    )
    assert y.max() < found.quantiles.max() < 30 * y.max()


@pytest.mark.parametrize("side", [missed("below", reason="1.4% lie below"), "above"])
def test_skewed_noise_gets_a_skewed_interval(side):
    x = (rng := np.random.default_rng(0)).random((2150, 2))
    y = lognormal(rng, x)
    found = session_with(x[:150], y[:150]).predict(x[150:], interval=0.9)
    outside = y[150:] < found.lower if side == "below" else y[150:] > found.upper
    assert 0.02 < outside.mean() < 0.09


def test_draws_match_a_skewed_interval():
    x = (rng := np.random.default_rng(0)).random((170, 2))
    session = session_with(x[:150], lognormal(rng, x)[:150])
    lower = session.predict(x[150:], interval=0.9).lower
    below = session.sample(x[150:], 2000, seed=0).samples < lower
    assert below.mean() == pytest.approx(0.05, abs=0.01)


def test_dry_ground_has_a_mass_at_zero_unasked_and_latent_keeps_the_mean():
    x = (rng := np.random.default_rng(0)).random((90, 2))
    session = session_with(x, (6 - 14 * x[:, 0] + 2 * hills(x) + rng.normal(0, 1, 90)).clip(0))
    at = [[0.9, 0.5], [0.45, 0.5], [0.1, 0.5]]
    found, latent = (session.predict(at, above=0, interval=0.9, latent=b) for b in (False, True))
    assert found.above[0] < 0.1 and found.above[2] > 0.9 and found.lower.min() == 0
    np.testing.assert_allclose(latent.mean, found.mean)
    assert (latent.variance < found.variance).all()


def test_a_rounded_y_that_happens_to_reach_zero_has_no_floor():
    x = np.random.default_rng(0).random((40, 2))
    y = (5 * (x[:, 0] + x[:, 1])).round()
    assert session_with(x, y - y.min()).predict([[-0.5, -0.5]]).mean[0] < -1


def terrain(count, seed=0):
    """Places, a height that they barely foretell, and a temperature that falls with it."""
    x = (rng := np.random.default_rng(seed)).random((count, 2))
    height = 500 + 300 * np.sin(40 * x[:, 0]) * np.sin(33 * x[:, 1]) + 200 * x[:, 0]
    return x, height, 20 - 0.01 * height + 0.5 * hills(x) + rng.normal(0, 0.1, count)


@pytest.mark.parametrize("coordinates", [None, "lonlat"])
def test_a_driver_sharpens_a_map_and_an_unknown_one_widens_it(coordinates):
    x, height, y = terrain(300)
    x = x + np.array([179.5, 60])
    session = session_with(x[:80], y[:80], drivers={"h": height[:80]}, coordinates=coordinates)
    told = session.predict(x[80:], drivers={"h": height[80:]}, interval=0.9)
    assert rmse(told, y[80:]) < 0.2 and coverage(told, y[80:]) > 0.8 and not told.warnings
    untold = session.predict(x[80:], interval=0.9)
    assert codes(untold) == {"drivers_unknown"} and 0.8 < coverage(untold, y[80:]) < 0.98
    mixed = session.predict(x[80:82], drivers={"h": [height[80], None]})
    np.testing.assert_allclose(mixed.mean, [told.mean[0], untold.mean[1]], rtol=1e-4)
    total = session.predict(x[80:], drivers={"h": height[80:]}, aggregate="sum", interval=0.99)
    assert total.lower[0] < y[80:].sum() < total.upper[0] < total.lower[0] + 60
    assert codes(session.predict(x[:1], drivers={"h": 3000})) == {"extrapolation"}
    found = session.importance()
    assert found.inputs == ["x0", "x1", "h"] and found.shares[2] > 0.8


def test_points_without_their_driver_or_with_a_code_do_not_spoil_its_effect():
    x, height, y = terrain(200)
    answers = []
    for lost, warnings in [(np.nan, set()), (-9999, {"driver_outliers"})]:
        height[:12] = lost
        session = session_with(x[:90], y[:90], drivers={"h": height[:90]})
        answers.append(found := session.predict(x[90:], drivers={"h": height[90:]}))
        assert rmse(found, y[90:]) < 0.2 and codes(found) == warnings
    assert rmse(answers[0], answers[1].mean) < 1e-3


def test_a_driver_that_no_point_has_is_not_used_and_says_so():
    x, height, y = terrain(30)
    found = session_with(x, y, drivers={"h": None}).predict(x[:3] + 0.01, drivers={"h": height[:3]})
    assert codes(found) == {"drivers_unknown"}
    assert_same_answers(found, session_with(x, y).predict(x[:3] + 0.01))


def test_a_map_with_drivers_is_saved_retracted_from_and_asked_for_sites(tmp_path):
    x, height, y = terrain(5000)
    height[::7] = np.nan
    full = session_with(x, y, drivers={"h": height})
    full.save(tmp_path / "full")
    assert Session.load(tmp_path / "full").observe(x[:1], y[:1]).count == 5001
    session = session_with(x[:31], y[:31], drivers={"h": height[:31]})
    with pytest.raises(ConflictError, match="x, y and drivers"):
        session.retract(x[30:31], y[30:31])
    session.retract(x[28:31], y[28:31], drivers={"h": height[28:31]})
    fresh = session_with(x[:28], y[:28], drivers={"h": height[:28]})
    assert_same_answers(*(each.predict(x[40:45], drivers={"h": 400}) for each in (session, fresh)))
    assert np.shape(session.suggest(2, goal="maximize").x) == (2, 2)


@pytest.mark.parametrize(
    ("model", "count", "words"), [("field", 7, "up to 6"), ("field@2", 1, "does not support")]
)
def test_drivers_that_a_map_cannot_take_are_refused(model, count, words):
    with pytest.raises(InvalidError, match=words):
        Session(model, drivers=list("abcdefg")[:count])


@pytest.mark.parametrize(("stations", "days"), [(12, 365), (5, 120)])
def test_stations_that_share_a_daily_level_fill_in_for_each_other(stations, days):
    rng = np.random.default_rng(0)
    places = np.tile(rng.random((stations, 2)), (days, 1))
    day = np.arange(days).repeat(stations)
    y = rng.normal(size=days)[day] + 3 * places[:, 0] + rng.normal(0, 0.05, len(day))
    hidden = np.arange(len(y)) % (9 * stations + 1) == 0
    dates = pandas.Timestamp("2024-01-01") + pandas.to_timedelta(day, "D")
    answers = []
    for time in (day, dates):
        x = pandas.DataFrame({"east": places[:, 0], "north": places[:, 1], "time": time})
        answers.append(session_with(x[~hidden], y[~hidden], "surface").predict(x[hidden]))
        assert rmse(answers[-1], y[hidden]) < 0.08
    assert rmse(answers[0], answers[1].mean) < 0.025


@pytest.mark.parametrize(
    ("stations", "days"), [(12, 90), missed(12, 8, reason="A gap is filled to 0.56"), (40, 30)]
)
def test_a_level_that_is_a_stations_own_is_not_carried_to_the_ground_beside_it(stations, days):
    found = []
    for rng in map(np.random.default_rng, range(3)):
        places, levels = rng.uniform(0, 50, (stations + 30, 2)), rng.normal(0, 0.7, stations + 30)
        station, day = (each.ravel() for each in np.mgrid[: len(places), :days])
        x = np.column_stack([places[station], day])
        y = rng.normal(0, 2, days)[day] + x[:, 0] / 10 + levels[station]
        y += rng.normal(0, 0.3, len(y))
        gaps = (station < stations) & (np.arange(len(y)) % 17 == 0)
        seen, between = (station < stations) & ~gaps, (station >= stations) & (day % 7 == 0)
        session = session_with(x[seen], y[seen], "surface")
        ground = session.predict(x[between], interval=0.9)
        filled = session.predict(x[gaps].astype(np.float32))
        found.append(
            [rmse(ground, y[between]), coverage(ground, y[between]), rmse(filled, y[gaps])]
        )
    ground_error, covered, gap_error = np.mean(found, 0)
    # At best these errors are 0.76 and 0.3.
    assert ground_error < 1.1 and covered > 0.8 and gap_error < 0.45


def test_the_few_settings_of_a_designed_experiment_are_not_taken_for_stations():
    rng, x = np.random.default_rng(0), np.mgrid[0:1:4j, 0:1:8j].reshape(2, -1).T
    at = rng.random((200, 2))
    y, truth = (np.sin(4 * p[:, 0]) * np.cos(3 * p[:, 1]) + p[:, 1] ** 2 for p in (x, at))
    assert rmse(session_with(x, y + rng.normal(0, 0.05, 32), "surface").predict(at), truth) < 0.15
