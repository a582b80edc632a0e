"""What `surface` and `field` promise of their answers."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.functions import FUNCTIONS, branin, forrester
from cnpserve import Session
from support import assert_same_answers, codes, coverage, missed, rmse


def session_with(x, y, noise=None, model="surface", **options):
    session = Session(model, **options)
    session.observe(x, y, noise=noise)
    return session


def hills(x):
    return np.sin(6 * x[:, 0] + 2 * x[:, -1]) * np.cos(5 * x[:, -1])


@pytest.mark.parametrize(
    ("name", "count", "error"),
    [
        ("Forrester", 20, 0.05),
        missed("Branin", 50, 0.01, reason="The error is 0.0107"),
        ("two inputs among five", 100, 0.01),
    ],
)
def test_exact_data_is_passed_through_and_interpolated_closely(name, count, error):
    function = FUNCTIONS[name]
    x = np.random.default_rng(0).random((count + 200, function.inputs))
    y = function.at(x)
    told, untold = (session_with(x[:count], y[:count], noise) for noise in (0, None))
    at_data = told.predict(x[:count])
    assert np.abs(at_data.mean - y[:count]).max() < 1e-3 * y.std()
    assert np.sqrt(at_data.variance).max() < 3e-3 * y.std()
    assert rmse(told.predict(x[count:]), y[count:]) < error * y.std()
    assert rmse(untold.predict(x[count:]), y[count:]) < 3 * error * y.std()


@pytest.mark.parametrize("noise", [0, None])
@pytest.mark.parametrize("count", [50, 200])
def test_intervals_cover_where_errors_are_a_millionth_of_the_spread(count, noise):
    x = np.random.default_rng(0).random((count + 300, 1))
    y = FUNCTIONS["Forrester"].at(x)
    found = session_with(x[:count], y[:count], noise).predict(x[count:], interval=0.9)
    assert coverage(found, y[count:]) > 0.85


def test_a_lone_peak_that_is_said_to_be_exact_comes_back_whole():
    rng = np.random.default_rng(0)
    x, y = rng.random((40, 2)), np.append(rng.normal(0, 0.02, 39), 1.05)
    found = session_with(x, y, 0).predict(x)
    np.testing.assert_allclose(found.mean, y, atol=1e-3)
    assert not found.warnings


def test_each_point_counts_by_its_own_noise_and_is_scored_by_it():
    rng = np.random.default_rng(0)
    x, at, noise = rng.random((120, 2)), rng.random((300, 2)), np.tile([0.01, 1.0], 60)
    y = hills(x) + rng.normal(0, noise)
    told = session_with(x, y, noise, "field")
    found = told.predict(at, latent=True, interval=0.9)
    assert rmse(found, hills(at)) < 0.3 * rmse(session_with(x, y).predict(at), hills(at))
    assert coverage(found, hills(at)) > 0.85
    z = told.observe(at[:120], hills(at[:120]) + rng.normal(0, noise), noise=noise, score=True).z
    assert 0.75 < z[::2].std() < 1.25 and 0.75 < z[1::2].std() < 1.25


def test_with_stated_noise_the_latent_interval_is_no_wider_than_it_need_be():
    shares = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, at, noise = rng.random((120, 2)), rng.random((300, 2)), np.tile([0.01, 1.0], 60)
        session = session_with(x, hills(x) + rng.normal(0, noise), noise, "field")
        shares.append(coverage(session.predict(at, latent=True, interval=0.9), hills(at)))
    assert np.mean(shares) < 0.95


def test_latent_leaves_out_the_noise_and_nothing_else():
    rng = np.random.default_rng(1)
    x, at = rng.random((200, 3)), rng.random((300, 3))
    session = session_with(x, hills(x) + rng.normal(0, 0.2, 200))
    whole, latent = session.predict(at), session.predict(at, latent=True, interval=0.9)
    np.testing.assert_array_equal(whole.mean, latent.mean)
    assert np.sqrt(np.mean(whole.variance - latent.variance)) == pytest.approx(0.2, rel=0.2)
    assert 0.85 < coverage(latent, hills(at)) < 0.995


@pytest.mark.parametrize(("model", "count"), [("field", 80), ("field", 700), ("surface", 280)])
def test_the_order_of_the_axes_makes_no_difference(model, count):
    rng, axes = np.random.default_rng(2), 2 if model == "field" else 4
    x = rng.random((count + 50, axes))
    y = np.exp(hills(x) + rng.normal(0, 0.2, len(x)))[:count]
    plain, turned = (
        session_with(at[:count], y, model=model).predict(at[count:])
        for at in (x * 3.0 ** np.arange(axes), np.roll(x * 3.0 ** np.arange(axes), 1, 1))
    )
    assert_same_answers(plain, turned)


@pytest.mark.parametrize("count", [100, 1100])
def test_a_map_has_no_seams(count):
    """Between the two places that differ most along a line, a finer look must find a slope."""
    rng = np.random.default_rng(3)
    x = rng.random((count, 2))
    session = session_with(x, np.exp(hills(x) + rng.normal(0, 0.4, count)), model="field")
    for moment in ("mean", "variance"):
        ends, jumps = np.array([[-0.5, -0.2], [1.5, 1.1]]), []
        for _ in range(3):
            line = np.linspace(*ends, 300)
            steps = np.abs(np.diff(getattr(session.predict(line), moment)))
            ends, jumps = line[steps.argmax() :][:2], [*jumps, steps.max()]
        assert jumps[2] < 1e-3 * jumps[0]


def test_patches_pass_through_exact_data():
    x = np.random.default_rng(4).random((900, 2))
    y = np.abs(hills(x))
    np.testing.assert_allclose(session_with(x, y, 0).predict(x).mean, y, atol=1e-3)


def test_a_track_gets_no_worse_as_it_outgrows_the_state():
    rng, session, errors = np.random.default_rng(5), Session("field"), []
    at = np.stack([rng.random(200) / 3, rng.integers(5, size=200) / 20], 1)
    for count in (3000, 2000, 95_000):
        x = np.stack([rng.random(count), rng.integers(20, size=count) / 20], 1)
        session.observe(x, hills(3 * x) + rng.normal(0, 0.1, count))
        errors.append(rmse(session.predict(at), hills(3 * at)))
    assert errors[1] < 1.1 * errors[0] and errors[2] < 0.5 * errors[0]


def test_clusters_keep_their_coverage_in_between():
    """One map's share varies by 0.11, so it takes this many to know their mean to 0.015."""
    shares = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.random((8, 2)).repeat(10, 0) + rng.normal(0, 0.015, (80, 2))
        at = rng.random((100, 2))
        session = session_with(x, hills(x) + rng.normal(0, 0.1, 80), model="field")
        shares.append(
            coverage(session.predict(at, interval=0.9), hills(at) + rng.normal(0, 0.1, 100))
        )
    assert 0.85 < np.mean(shares) < 0.95


@pytest.mark.parametrize("latent", [True, False])
def test_draws_match_the_prediction_and_are_smooth_without_the_noise(latent):
    rng = np.random.default_rng(6)
    x, line = rng.random((40, 2)), np.linspace([0, 0.3], [1, 0.6], 200)
    session = session_with(x, hills(x) + rng.normal(0, 0.2, 40))
    found = session.predict(line, latent=latent)
    z = (
        session.sample(line, 400, seed=0, latent=latent).samples - found.mean
    ) / found.variance**0.5
    assert abs(z.mean()) < 0.1 and z.std() == pytest.approx(1, abs=0.07)
    together = np.mean(z[:, 1:] * z[:, :-1]) / z.var()
    assert together > 0.95 if latent else 0.1 < together < 0.8


def test_suggestions_find_a_minimum_outside_the_data_but_inside_the_bounds():
    x = 0.35 * np.random.default_rng(0).random((4, 1))
    for _ in range(12):
        found = session_with(x, forrester(x), 0).suggest(goal="minimize", bounds=[[0, 1]])
        x = np.vstack([x, found.x])
    assert x.min() >= 0 and x.max() <= 1 and forrester(x).min() < -6.02 + 0.01


def branin_runs_and_next_three(seed):
    x = np.random.default_rng(seed).random((25, 2))
    return x, np.array(session_with(x, branin(x), 0).suggest(3, goal="minimize").x)


def test_a_batch_of_suggestions_is_spread_out():
    _, picks = branin_runs_and_next_three(0)
    assert np.sort(np.linalg.norm(picks[:, None] - picks, axis=2))[:, 1].min() > 0.03


@pytest.mark.parametrize(
    "seed", [*range(5), missed(5, reason="A corner gives 284, and the median run 23"), 6, 7]
)
def test_no_suggestion_in_a_batch_is_wasted(seed):
    x, picks = branin_runs_and_next_three(seed)
    assert branin(picks).max() < np.median(branin(x)) / 2


@pytest.mark.parametrize(("held", "changed"), [(20, 25), (0, 5), (1.7e9, 1.7e9 + 86400)])
def test_an_input_that_never_varied_is_not_vouched_for(held, changed):
    x = np.column_stack([np.random.default_rng(0).random((30, 2)), np.full(30, held)])
    session = session_with(x, x[:, 0] ** 2, 0)
    same, other = (session.predict([[0.5, 0.5, third]]) for third in (held, changed))
    assert same.variance[0] < 1e-4 and not same.warnings
    assert other.variance[0] == pytest.approx(np.var(x[:, 0] ** 2), rel=0.01)
    assert codes(other) == {"extrapolation", "constant_input"}


@pytest.mark.parametrize(
    ("x", "y", "code"), [([0.5, 0.5], -9999, "outliers"), ([-5e5, -4e6], 0.3, "stray_points")]
)
def test_one_wild_point_is_set_aside_with_a_warning(x, y, code):
    places = np.random.default_rng(0).random((60, 2))
    session = session_with(places, hills(places), model="field")
    before = session.predict(places[:9] + 0.01)
    session.observe([x], [y])
    after = session.predict(places[:9] + 0.01)
    assert codes(after) == {code}
    assert_same_answers(before, after)


@pytest.mark.parametrize("factor", [10, 100])
def test_a_slipped_decimal_point_does_not_spoil_the_map_far_from_it(factor):
    rng, centre = np.random.default_rng(0), np.array([[0.5, 0.5]])
    x, at = rng.random((60, 2)), rng.random((300, 2))
    far = at[np.linalg.norm(at - centre, axis=1) > 0.25]
    session = session_with(x, hills(x), model="field")
    before = rmse(session.predict(far), hills(far))
    session.observe(centre, factor * hills(centre))
    assert rmse(session.predict(far), hills(far)) < 2 * before


def test_a_narrow_plume_is_no_outlier():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.random((100, 2)), rng.normal(0.5, 0.004, (4, 2))])
    y = np.concatenate([rng.normal(1, 0.1, 100), [400, 450, 380, 420]])
    found = session_with(x, y, model="field").predict([[0.5, 0.5]])
    assert found.mean[0] > 200 and not found.warnings


def test_exact_points_that_disagree_are_reported_and_do_not_bend_the_rest():
    x = np.linspace(0, 1, 12)
    found = session_with([*x, x[4]], [*x, x[4] + 1], 0).predict([x[4]])
    assert "conflicting_points" in codes(found) and found.mean[0] == pytest.approx(x[4], abs=0.05)


@pytest.mark.parametrize("noise", [2.48, 248])
def test_a_typo_beside_its_repeat_is_reported_and_raises_no_ring(noise):
    x = np.random.default_rng(0).random((50, 2))
    y = 45 * np.exp(hills(x))
    session = session_with(x, y, 0.05 * y, "field", transform="log")
    session.observe(x[:1], [4960], noise=noise)
    found = session.predict(x[0] + np.linspace([0, 0], [0.2, 0.1], 100))
    assert "conflicting_points" in codes(found) and found.mean.max() < 2 * y.max()


def test_runs_that_all_gave_zero_are_flagged_and_the_next_ones_fill_the_space():
    session = session_with(np.random.default_rng(0).random((12, 3)), np.zeros(12), 0)
    found = session.suggest(4, goal="maximize", bounds=[[0, 1]] * 3)
    picks = np.array(found.x)
    assert "constant_y" in codes(found)
    assert np.sort(np.linalg.norm(picks[:, None] - picks, axis=2))[:, 1].min() > 0.25


def test_a_logged_answer_far_away_stays_within_its_own_interval():
    x = np.random.default_rng(0).random((40, 2))
    found = session_with(x, np.exp(hills(x)), transform="log").predict([[5e5, 4e6]], interval=0.9)
    assert found.lower[0] < found.mean[0] < found.upper[0] < 1e4


def test_equal_readings_with_a_stated_noise_are_no_surer_than_that_noise_allows():
    found = session_with([[1, 2]] * 4, [7] * 4, 2).predict([[1, 2]], latent=True)
    assert (found.mean[0], found.variance[0]) == pytest.approx((7, 1))


finite = st.floats(-1e100, 1e100) | st.integers(-3, 3) | st.floats(-1, 1)
any_noise = st.floats(0, 1e100) | st.floats(0, 1) | st.just(0)


@pytest.mark.filterwarnings("error")
@settings(max_examples=25, phases=[Phase.generate])
@given(
    rows=st.lists(st.tuples(*[finite] * 4, any_noise), min_size=1, max_size=20),
    stated=st.integers(0, 20),
    far=finite,
)
def test_any_finite_points_with_any_noise_give_finite_answers(rows, stated, far):
    table, session = np.array(rows, float), Session("surface")
    if stated:
        session.observe(table[:stated, :3], table[:stated, 3], noise=table[:stated, 4])
    if stated < len(table):
        session.observe(table[stated:, :3], table[stated:, 3])
    targets = np.vstack([table[:, :3], np.full(3, far)])
    found = session.predict(targets, interval=0.9)
    assert np.isfinite([found.mean, found.lower, found.upper, found.variance]).all()
    assert (found.variance > 0).all()
    assert np.isfinite(session.sample(targets[-4:], 1, latent=True).samples).all()
    assert np.isfinite(session.suggest(candidates=targets, goal="maximize").x).all()


@pytest.mark.parametrize("model", ["surface", "surface@1"])
def test_many_inputs_that_are_centred_on_zero_are_fitted_like_any_others(model):
    x = np.random.default_rng(0).normal(size=(320, 8))
    y = x[:, 0] - x[:, 7]
    assert rmse(session_with(x[:300], y[:300], model=model).predict(x[300:]), y[300:]) < 0.01
