"""`CNPRegressor`, as scikit-learn and its users expect it to behave."""

import subprocess
import sys

import numpy as np
import pandas
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from cnpserve import CNPRegressor, Session

RNG = np.random.default_rng(0)
X = RNG.random((90, 3))
Y = np.sin(4 * X[:, 0]) + X[:, 1] + RNG.normal(0, 0.05, 90)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_the_estimator_checks():
    results = check_estimator(CNPRegressor())
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore:extrapolation")
def test_it_works_in_a_pipeline_under_cross_validation():
    frame = pandas.DataFrame(X, columns=list("abc"))
    scores = cross_val_score(make_pipeline(StandardScaler(), CNPRegressor()), frame, Y, cv=3)
    assert scores.min() > 0.95


def test_partial_fits_answer_as_one_session_does():
    session, model = Session("surface"), CNPRegressor().fit(X[:9], -Y[:9])
    session.observe(X, Y, noise=0.05)
    model.fit(X[40:], Y[40:], noise=0.05).partial_fit(X[:40], Y[:40], noise=np.full(40, 0.05))
    mean, sd = model.predict(X[:5], return_std=True)
    np.testing.assert_allclose(mean, session.predict(X[:5]).mean)
    np.testing.assert_allclose(sd**2, session.predict(X[:5]).variance)
    assert (model.predict(X[:5], return_std=True, latent=True)[1] < sd).all()


def test_it_says_when_it_drops_features_or_extrapolates():
    wide = np.hstack([np.random.default_rng(1).random((90, 9)), X])
    with pytest.warns(UserWarning, match="12 features"):
        model = CNPRegressor().fit(wide, Y)
    assert {9, 10} <= set(model.inputs_) and len(model.inputs_) == 8
    with pytest.warns(UserWarning, match="extrapolation"):
        model.predict(wide[:1] + 5)


@pytest.mark.filterwarnings("ignore")
def test_partial_fits_choose_the_features_that_one_fit_does():
    wide = np.hstack([np.random.default_rng(1).random((90, 20)), X])
    whole, parts = CNPRegressor().fit(wide, Y), CNPRegressor().fit(wide[:5], Y[:5])
    assert parts.inputs_.tolist() != whole.inputs_.tolist()
    parts.partial_fit(wide[5:89], Y[5:89]).partial_fit(wide[89:], Y[89:])
    assert parts.inputs_.tolist() == whole.inputs_.tolist()
    np.testing.assert_allclose(parts.predict(wide[:5]), whole.predict(wide[:5]), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_features_that_matter_only_in_a_product_are_kept_and_rank_first():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (100, 12))
        model = CNPRegressor().fit(x, x[:, 0] * x[:, 1] + rng.normal(0, 0.02, 100))
        assert {0, 1} <= set(model.inputs_)
    shares = model.feature_importances_
    assert shares.shape == (12,) and shares[:2] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", ["str", "category", "array"])
def test_text_and_categories_are_choices(kind):
    names = np.resize(["c", "a", "b"], 90)
    y = Y + 3 * (names == "b")
    table = pandas.DataFrame(X, columns=list("pqr")).assign(kind=names)
    if kind == "category":
        table["kind"] = pandas.Categorical(np.resize([3, 1, 2], 90))
    rows = table.to_numpy() if kind == "array" else table
    model = CNPRegressor().fit(rows[:2], y[:2]).partial_fit(rows[2:70], y[2:70])
    assert model.score(rows[70:], y[70:]) > 0.99 and model.feature_importances_.argmax() == 3
    unseen = table[:1].assign(kind="new")
    with pytest.warns(UserWarning, match="extrapolation"):
        sd = model.predict(unseen.to_numpy() if kind == "array" else unseen, return_std=True)[1]
    assert sd[0] > 0.5


def test_light_rows_have_little_say():
    spoiled = np.arange(70) % 3 == 0
    y = Y[:70] + 2 * spoiled
    model = CNPRegressor().fit(X[:70], y, sample_weight=np.where(spoiled, 1e-6, 1))
    mean, sd = model.predict(X[70:], return_std=True)
    assert np.abs(mean - Y[70:]).mean() < 0.08 and 0.03 < np.median(sd) < 0.1
    assert np.abs(CNPRegressor().fit(X[:70], y).predict(X[70:]) - Y[70:]).mean() > 0.3


def test_the_rest_of_the_package_does_not_import_scikit_learn():
    code = "import sys, cnpserve.api.app; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
