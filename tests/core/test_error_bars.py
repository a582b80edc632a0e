"""What users do with the error bars: scores, samples, suggestions, logs and coordinates."""

import numpy as np
import pytest

from cnpserve import InvalidError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import Options
from cnpserve.core.sampling import fed_back_draws
from cnpserve.core.sphere import Projection
from support import codes, coverage, missed


def test_scores_are_about_standard_normal_and_a_spike_stands_out():
    rng, session = np.random.default_rng(0), Session()
    y = np.sin(np.arange(500) / 15) + rng.normal(0, 0.1, 500)
    z = np.concatenate([session.observe([x], [y[x]], score=True).z for x in range(500)])
    assert np.isnan(z[0]) and abs(z[50:].mean()) < 0.15 and 0.85 < z[50:].std() < 1.15
    assert session.observe([500], [y[-1] + 1.5], score=True).z[0] > 6


def test_the_sampler_keeps_the_predicted_spread_before_it_is_matched_to_it():
    x = np.concatenate([np.linspace(0, 4, 30), np.linspace(7, 10, 25)])
    engine, at = Engine(Catalog().find("curve@1"), Options()), np.linspace(4.2, 6.8, 16)[:, None]
    context = engine.context(x, np.sin(x * x / 8) + 0.3 * np.cos(2.3 * x))
    posterior = engine.family.condition(engine.family.encode(context))
    drawn = fed_back_draws(posterior, at, 100, np.random.default_rng(0))
    z = posterior.predict(at).distribution.z(drawn)[..., 0]
    assert abs(z.mean()) < 0.3 and 0.75 < z.std() < 1.3
    assert np.corrcoef(z[:, 7], z[:, 8])[0, 1] > 0.8


def test_sums_of_fed_back_draws_cover_where_independent_ones_do_not():
    rng, inside, inside_if_independent = np.random.default_rng(0), [], []
    for walk in rng.normal(size=(24, 46)).cumsum(1):
        session, gap = Session("curve@1"), np.arange(19, 27)
        session.observe(np.delete(np.arange(46), gap), np.delete(walk, gap))
        drawn = session.sample(gap, 10, seed=0).samples
        for found, draws in ((inside, drawn), (inside_if_independent, rng.permuted(drawn, axis=0))):
            totals = draws.sum(1)
            found.append(abs(walk[gap].sum() - totals.mean()) < 1.9 * totals.std(ddof=1))
    assert np.mean(inside) >= 0.85 and np.mean(inside_if_independent) < 0.75


def sites_and_next_ten(model):
    sites, field = np.random.default_rng(0).random((25, 2)), Session(model)
    field.observe(sites, np.sin(4 * sites).sum(1))
    return sites, np.array(field.suggest(10).x)


def test_suggestions_fill_the_gaps():
    session, x = (
        Session(),
        np.concatenate([np.linspace(0, 2, 20), [5, 5.1], np.linspace(8, 10, 20)]),
    )
    session.observe(x, np.sin(2 * x))
    picks = np.sort(session.suggest(4).x)
    assert picks[0] > 2 and picks[-1] < 8 and np.diff(picks).min() > 0.3
    _, picks = sites_and_next_ten("field")
    assert np.sort(np.linalg.norm(picks[:, None] - picks, axis=2))[:, 1].min() > 0.08


@pytest.mark.parametrize("model", ["field@2", missed("field", reason="Three of ten lie on it")])
def test_suggestions_keep_off_the_boundary(model):
    sites, picks = sites_and_next_ten(model)
    on_edge = np.isclose(picks, sites.min(0)) | np.isclose(picks, sites.max(0))
    assert on_edge.any(1).sum() <= 2


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_optimising_finds_a_peak_in_few_steps(goal, sign):
    def height(x):
        return np.exp(-(((np.asarray(x) - 6.3) / 0.8) ** 2)) + 0.3 * np.sin(x)

    session, tried = Session(), [0.0, 3.0, 10.0]
    session.observe(tried, sign * height(tried))
    for _ in range(12):
        tried += session.suggest(goal=goal).x
        session.observe(tried[-1:], sign * height(tried[-1:]))
    assert height(tried).max() > 0.99 * height(np.linspace(0, 10, 1001)).max()


@pytest.mark.parametrize("model", ["field", "field@2"])
def test_a_log_transform_keeps_intervals_positive_and_in_the_users_units(model):
    rng = np.random.default_rng(0)
    x = rng.random((500, 2))
    y = np.exp(3 + 2 * np.sin(6 * x[:, 0]) + rng.normal(0, 0.5, 500))
    logged, by_hand = Session(model, transform="log"), Session(model)
    logged.observe(x[:150], y[:150])
    by_hand.observe(x[:150], np.log(y[:150]))
    found, inner = logged.predict(x[150:], interval=0.9), by_hand.predict(x[150:])
    assert found.lower.min() > 0 and 0.85 < coverage(found, y[150:]) < 0.95
    if model == "field@2":
        # Its log y is normal, so the moments of y have a closed form.
        mean = np.exp(inner.mean + inner.variance / 2)
        np.testing.assert_allclose(found.mean, mean, rtol=1e-4)
        np.testing.assert_allclose(found.variance, mean**2 * np.expm1(inner.variance), rtol=1e-3)
    levels = (np.arange(99) + 0.5) / 99
    quantiles = logged.predict(x[150:], quantiles=levels).quantiles
    of_logs = by_hand.predict(x[150:], quantiles=levels).quantiles
    # From the last knot below the greatest y, the tail is made shorter on purpose.
    seen = quantiles < y[:150].max() / 2
    np.testing.assert_allclose(quantiles[seen], np.exp(of_logs[seen]), rtol=1e-4)
    # An average of 99 quantiles leaves out the far tail.
    np.testing.assert_allclose(found.mean, quantiles.mean(1), rtol=0.02)
    assert np.isfinite(logged.predict([[1e9, 1e9]]).variance).all()
    assert logged.sample(x[:5], 2).samples.min() > 0
    with pytest.raises(InvalidError, match=r"y\[1\] is 0"):
        logged.observe(x[:2], [1, 0])


@pytest.mark.parametrize("centre", [(10, 78), (180, -17), (-179.9, 85)])
def test_the_projection_keeps_great_circle_distances(centre):
    sites = centre + np.random.default_rng(0).uniform(-1, 1, (20, 2)) * [8, 2]
    longitude, latitude = np.radians(sites.T)
    haversine = np.sin((latitude - latitude[0]) / 2) ** 2
    haversine += (
        np.cos(latitude) * np.cos(latitude[0]) * np.sin((longitude - longitude[0]) / 2) ** 2
    )
    flat = Projection(sites)(sites)
    arcs = np.degrees(2 * np.arcsin(np.sqrt(haversine)))
    np.testing.assert_allclose(np.linalg.norm(flat - flat[0], axis=1), arcs, rtol=0.005)


def test_a_survey_across_the_180th_meridian_is_as_good_as_anywhere():
    offsets = np.random.default_rng(0).uniform(-3, 3, (140, 2))
    y, answers = np.sin(offsets).sum(1), []
    for middle in (0, 180):
        x = np.stack([(offsets[:, 0] + middle + 180) % 360 - 180, offsets[:, 1] + 60], 1)
        session = Session("field", coordinates="lonlat")
        session.observe(x[:100], y[:100])
        answers.append(session.predict(x[100:]))
    assert np.abs(answers[1].mean - answers[0].mean).mean() < 0.03 and not answers[1].warnings
    assert np.abs(np.array(session.suggest(5).x)[:, 0]).min() > 176


def test_impossible_latitudes_are_refused_and_wide_extents_flagged():
    session = Session("field", coordinates="lonlat")
    with pytest.raises(InvalidError, match=r"x\[1\]\[1\] is 91.*latitude"):
        session.observe([[0, 0], [5, 91]], [1, 2])
    session.observe([[-100, 40], [20, 50], [140, -30]], [1, 2, 4])
    assert "wide_extent" in codes(session.predict([[0, 0]]))
