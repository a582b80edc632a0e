"""One list of invariants, run on every built-in model."""

import numpy as np
import pytest

from cnpserve import ConflictError, InvalidError, Session
from cnpserve.core.catalog import Catalog
from support import MODELS, REGRESSORS, assert_same_answers, codes, points_for

every_model = pytest.mark.parametrize("model", MODELS)
every_regressor = pytest.mark.parametrize("model", REGRESSORS)


def session_with(model, x, y):
    session = Session(model)
    session.observe(x, y)
    return session


def test_the_models_are_all_there_and_small():
    assert set(MODELS) == {
        *("curve", "field", "surface", "gp-fixed", "gp-switching", "gp-grid"),
        *("digits", "digits-latent", "faces", "digits-paper", "faces-paper", "characters"),
    }
    sizes = {
        model.manifest.name: sum(file.stat().st_size for file in model.folder.iterdir())
        for model in Catalog().latest()
    }
    assert max(sizes["curve"], sizes["field"]) < 5e6
    assert sum(sizes.values()) < 30e6


@every_model
def test_order_and_batching_do_not_change_the_prediction(model):
    (x, y), targets = points_for(model, 40), points_for(model, 7, seed=1)[0]
    streamed = Session(model)
    for index in np.random.default_rng(0).permutation(40):
        streamed.observe([x[index]], [y[index]])
    assert_same_answers(session_with(model, x, y).predict(targets), streamed.predict(targets))


@every_model
def test_a_retraction_gives_the_prediction_without_those_points(model):
    (x, y), targets = points_for(model, 40), points_for(model, 7, seed=1)[0]
    session = session_with(model, x, y)
    assert session.retract(x[25:], y[25:]).count == 25
    assert_same_answers(
        session_with(model, x[:25], y[:25]).predict(targets), session.predict(targets)
    )


@every_model
def test_retracting_more_than_was_added_is_refused(model):
    x, y = points_for(model, 3)
    session = session_with(model, x[:2], y[:2])
    with pytest.raises(ConflictError):
        session.retract(x, y)
    assert session.info().count == 2


@every_model
def test_an_answer_does_not_depend_on_the_other_targets(model):
    session, targets = session_with(model, *points_for(model, 30)), points_for(model, 9, seed=1)[0]
    together, alone = session.predict(targets), session.predict(targets[4:5])
    for name in ("probabilities",) if together.labels else ("mean", "variance"):
        np.testing.assert_allclose(getattr(together, name)[4], getattr(alone, name)[0], 1e-4, 1e-6)


@every_model
def test_a_saved_session_opens_and_takes_more_points(model, tmp_path):
    (x, y), targets = points_for(model, 20), points_for(model, 5, seed=1)[0]
    session_with(model, x[:12], y[:12]).save(tmp_path / "saved")
    loaded = Session.load(tmp_path / "saved")
    assert loaded.observe(x[12:], y[12:]).revision == 2
    assert_same_answers(session_with(model, x, y).predict(targets), loaded.predict(targets))


@every_model
def test_an_empty_session_gives_the_prior_only_in_a_models_own_units(model):
    targets = points_for(model, 3)[0]
    if MODELS[model].inputs.range:
        prior = Session(model).predict(targets)
        assert prior.count == 0 and (prior.variance > 0).all() and "few_points" in codes(prior)
    else:
        with pytest.raises(ConflictError, match="Add some context"):
            Session(model).predict(targets)


@every_model
@pytest.mark.parametrize("bad", [float("nan"), float("inf"), True, None, {"a": 1}])
def test_a_bad_value_is_refused_by_place_and_adds_nothing(model, bad):
    x, y = points_for(model, 3)
    session = Session(model)
    with pytest.raises(InvalidError, match=r"y\[1\]"):
        session.observe(x, [y[0], bad, y[2]])
    with pytest.raises(InvalidError, match=r"x\[2\]"):
        session.observe([*x[:2], bad], y)
    assert session.info().count == 0


@every_regressor
def test_a_far_target_is_wide_and_flagged_and_disturbs_no_other(model):
    session, near = session_with(model, *points_for(model, 40)), points_for(model, 4)[0]
    inside = session.predict(near)
    both = session.predict([*near, (np.array(near[0]) + 1e4).tolist()])
    assert "extrapolation" in codes(both) - codes(inside)
    assert np.min(both.variance[-1]) > max(0.02, np.max(inside.variance))
    np.testing.assert_allclose(both.mean[:-1], inside.mean, atol=1e-5)


@every_regressor
def test_more_points_than_in_training_are_flagged_and_the_state_stays_bounded(model):
    few, many = (session_with(model, *points_for(model, count)) for count in (40, 30_000))
    targets, limited = points_for(model, 3)[0], MODELS[model].limits.trained_points is not None
    assert "context_beyond_training" not in codes(few.predict(targets))
    assert ("context_beyond_training" in codes(many.predict(targets))) == limited
    assert Session(model).info().state_bytes < 100
    assert many.info().state_bytes < (512_000 if model in ("field", "surface") else 128_000)


@every_regressor
def test_samples_and_suggestions_have_the_shapes_of_y_and_x(model):
    (x, y), targets = points_for(model, 20), points_for(model, 6, seed=1)[0]
    session = session_with(model, x, y)
    first, again = (session.sample(targets, 3, seed=5).samples for _ in range(2))
    assert first.shape == (3, 6, *np.shape(y)[1:]) and np.ptp(first, axis=0).max() > 0
    np.testing.assert_array_equal(first, again)
    assert np.unique(session.suggest(4).x, axis=0).shape == (4, *np.shape(x)[1:])
    assert all(pick in targets for pick in session.suggest(2, candidates=targets).x)
