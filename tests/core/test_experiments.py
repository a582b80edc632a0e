"""Named inputs, pending runs and limits, in a `Session`."""

import pickle

import numpy as np
import pandas
import pytest

from cnpserve import ConflictError, InvalidError, Session
from cnpserve.core.suggesting import expected_improvement
from support import assert_same_answers, codes

EFFECTS = {"water": 0.0, "ethanol": 2.0, "1,4-dioxane": -1.0, "toluene": 0.5}
INPUTS = [
    {"name": "solvent", "choices": list(EFFECTS)},
    {"name": "layers", "low": 1, "high": 8, "step": 1},
    {"name": "rate", "low": 1e-5, "high": 0.1, "log": True},
]


def runs(count, seed=0):
    rng = np.random.default_rng(seed)
    solvents, layers = rng.choice(list(EFFECTS), count), rng.integers(1, 9, count)
    rates = 10 ** rng.uniform(-5, -1, count)
    return pandas.DataFrame({"solvent": solvents, "layers": layers, "rate": rates})


def score(x):
    curved = (x["layers"] - 5) ** 2 / 8 + (np.log10(x["rate"]) + 4) ** 2 / 3
    return x["solvent"].map(EFFECTS) - curved


def session_of(x, y, inputs=INPUTS, noise=None):
    session = Session("surface", inputs=inputs)
    session.observe(x, y, noise=noise)
    return session


def numbers(*names, **kind):
    return [{"name": name, **kind} for name in names]


@pytest.fixture(scope="module")
def session():
    return session_of(runs(30), score(runs(30)))


def test_choices_and_log_scales_are_learned(session):
    at = runs(50, seed=1)
    assert np.abs(session.predict(at).mean - score(at)).mean() < 0.1 * score(at).std()


def test_the_order_of_choices_changes_no_answer(session):
    turned = [{"name": "solvent", "choices": sorted(EFFECTS)}, *INPUTS[1:]]
    other, at = session_of(runs(30), score(runs(30)), turned), runs(9, seed=1)
    assert_same_answers(session.predict(at), other.predict(at))


def test_choices_that_were_never_run_are_alike_and_uncertain():
    inputs = [{"name": "solvent", "choices": ["first", *EFFECTS, "last"]}, *INPUTS[1:]]
    session = session_of(runs(30), score(runs(30)), inputs)
    found = session.predict([[name, 5, 1e-4] for name in ("first", "last", "water")])
    # The decoder works in float32.
    assert abs(found.mean[0] - found.mean[1]) < 1e-5 * np.sqrt(found.variance[0])
    assert codes(found) == {"extrapolation"}
    assert found.variance[0] > 10 * found.variance[2]


def test_a_point_is_a_list_an_object_or_a_row_of_a_frame(session):
    frame = pandas.DataFrame({"note": "", "rate": [1e-3], "layers": 4, "solvent": "water"})
    as_list = session.predict([["water", 4, 1e-3]])
    for x in (frame, [{"rate": 1e-3, "solvent": "water", "layers": np.int64(4)}]):
        found = pickle.loads(pickle.dumps(session)).predict(x)
        assert found.x == as_list.x and found.mean == pytest.approx(as_list.mean)
    assert as_list.to_frame().iloc[0, :3].to_dict() == {
        "solvent": "water",
        "layers": 4,
        "rate": 1e-3,
    }


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (["acetone", 4, 0.1], r"x\[0\].solvent is 'acetone', but must be one of"),
        (["water", 4, 0], r"x\[0\].rate is 0, but an input on a log"),
        ({"solvent": "water", "layers": 4}, "lacks 'rate'"),
        ({"solvent": "water", "layers": 4, "rates": 1}, "'rates', which is not an input"),
        (["water", 4], "must be one point"),
    ],
)
def test_a_wrong_point_is_refused_by_name(session, x, words):
    with pytest.raises(InvalidError, match=words):
        session.observe([x], [1])
    assert session.info().count == 30


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (numbers("a", "a"), "stands twice"),
        (numbers("a", low=2, high=1), "low above its high"),
        (numbers("a", low=0, log=True), "above zero"),
        (numbers("a", choices=["b", "b"]), "same choice twice"),
        (numbers("a", choices=["b"], step=1), "takes no low"),
        (numbers("a", choices=list(range(65))), r"inputs\[0\].choices: .*at most 64"),
        (numbers("a", lo=1), r"inputs\[0\].lo is not a known field"),
        ([{"low": 1}], "has no name"),
        (9, "inputs: Input should be less than or equal to 8"),
    ],
)
def test_wrong_inputs_are_refused(inputs, words):
    with pytest.raises(InvalidError, match=words):
        Session("surface", inputs=inputs)


@pytest.mark.parametrize("goal", ["maximize", "explore"])
def test_every_suggestion_is_possible(session, goal):
    found = session.suggest(6, goal=goal, bounds={"layers": [2.5, 20]})
    for solvent, layers, rate in found.x:
        assert solvent in EFFECTS and type(layers) is int and 3 <= layers <= 8
        assert 1e-5 <= rate <= 0.1
    if goal == "maximize":
        assert score(found.to_frame())[0] > 1.8
    else:
        assert found.to_frame()["solvent"].nunique() > 2


def test_impossible_candidates_are_passed_over(session):
    candidates = [["ethanol", 4.5, 1e-4], ["ethanol", 5, 9e-6], ["water", 1, 0.1]]
    assert session.suggest(goal="maximize", candidates=candidates).x == candidates[2:]


@pytest.mark.parametrize("goal", ["maximize", "explore"])
def test_asking_again_with_pending_runs_goes_elsewhere(goal):
    x = np.random.default_rng(0).random((8, 2))
    session = session_of(x, np.sin(6 * x).sum(1), inputs=2)
    first = session.suggest(2, goal=goal).x
    second = session.suggest(2, goal=goal, pending=first).x
    assert np.linalg.norm(np.array(first)[:, None] - second, axis=2).min() > 0.05


def test_exact_and_pending_runs_are_not_suggested():
    inputs, x = numbers("a", low=0, high=0.5, step=0.1), [0, 0.2, 3 * 0.1, 0.5]
    session = session_of(x, [0, 5, 5, 0], inputs, noise=0)
    assert session.suggest(goal="maximize", pending=[0.4]).x == [[0.1]]
    with pytest.raises(
        InvalidError, match=r"only 2 .* besides 4 that are pending or were measured"
    ):
        session.suggest(3, goal="maximize")
    assert len(session_of(x, [0, 5, 5, 0], inputs).suggest(6, goal="maximize").x) == 6


@pytest.mark.parametrize("goal", ["maximize", "explore"])
@pytest.mark.parametrize("kind", [{}, {"step": 5}])
def test_suggestions_keep_to_limits_on_sums(goal, kind):
    x = 100 * np.random.default_rng(0).dirichlet([1, 1, 1], 12)
    session = session_of(x, x[:, 0], numbers(*"abc", low=0, high=100, **kind))
    total = {"weights": {"a": 1, "b": 1, "c": 1}, "min": 100, "max": 100}
    ratio = {"weights": {"a": 1, "b": -3}, "max": 0}
    found = np.array(session.suggest(4, goal=goal, constraints=[total, ratio]).x)
    assert found.sum(1) == pytest.approx(100) and found.min() >= 0
    assert (found[:, 0] <= 3 * found[:, 1] + 1e-6).all() and not (kind and (found % 5).any())
    assert goal == "explore" or found[0, 0] > 74
    with pytest.raises(InvalidError, match=r"only 0 .* limits on sums"):
        session.suggest(goal=goal, constraints=[total | {"min": 301, "max": 400}])


def test_the_best_suggestion_keeps_to_a_limit_on_another_outcome():
    x = np.random.default_rng(0).random((20, 2))
    gain, cost = (session_of(x, y, inputs=2) for y in (x.sum(1), x[:, 0] + 3 * x[:, 1]))
    found = gain.suggest(goal="maximize", constraints=[{"session": cost, "max": 1.5}])
    [(a, b)] = found.x
    assert 1.35 < a + 3 * b <= 1.5 and a > 0.9 and "limit_unlikely" not in codes(found)
    explored = gain.suggest(3, constraints=[{"session": cost, "min": 3}]).x
    assert (np.array(explored) @ [1, 3] >= 3).all()
    hopeless = gain.suggest(goal="maximize", constraints=[{"session": cost, "max": -5}])
    assert "limit_unlikely" in codes(hopeless)


@pytest.mark.parametrize("sd", [1e-3, 1e-9, 1e-100])
def test_a_sure_improvement_is_worth_its_size(sd):
    gains = np.array([0.1, 0.2])
    assert expected_improvement(gains, sd * np.array([3, 1]), 0) == pytest.approx(gains)


def test_importance_is_each_inputs_share_of_the_variation():
    x = pandas.DataFrame(np.random.default_rng(0).random((60, 3)), columns=list("abc"))
    found = session_of(x, 2 * x["a"] + x["c"], inputs=3).importance()
    variances = x.var().to_numpy() * [4, 0, 1]
    assert found.inputs == list("abc")
    assert found.shares == pytest.approx(variances / variances.sum(), abs=0.03)
    assert not session_of(x, np.ones(60), inputs=3).importance().shares.any()


@pytest.mark.parametrize("failed", [2, 4, 7])
def test_several_failed_runs_do_not_ruin_a_search(failed):
    rng = np.random.default_rng(0)
    x = rng.random((30, 2))
    y = ((x - [0.3, 0.7]) ** 2).sum(1) + rng.normal(0, 0.005, 30)
    y[:failed] = rng.uniform(500, 1500, failed)
    found = session_of(x, y, inputs=2).suggest(goal="minimize")
    assert found.x[0] == pytest.approx([0.3, 0.7], abs=0.1) and "outliers" in codes(found)


@pytest.mark.parametrize(
    ("count", "failures"),
    [(10, [9999]), (30, [0, 0, 0]), (40, [5, 11, 20, 28]), (30, np.geomspace(300, 1e5, 10))],
)
def test_failed_runs_of_any_size_and_number_leave_the_answer_as_it_was(count, failures):
    x = (rng := np.random.default_rng(1)).random((count, 3))
    y, failed = 85 - 25 * ((x - 0.4) ** 2).sum(1) + rng.normal(0, 1, count), len(failures)
    clean = session_of(x[failed:], y[failed:], inputs=3).predict(x)
    y[:failed] = failures
    found = session_of(x, y, inputs=3).predict(x)
    assert "outliers" in codes(found)
    np.testing.assert_allclose(found.mean, clean.mean, rtol=1e-4)


def test_the_largest_values_of_a_long_tail_are_no_failures():
    for seed in range(20):
        x = (rng := np.random.default_rng(seed)).random((40, 2))
        assert not session_of(x, rng.lognormal(0, 1.5, 40), inputs=2).predict(x[:1]).warnings


def test_a_choice_that_changes_y_a_thousandfold_is_no_failure():
    x = runs(30)
    y = score(x) + 1e4 * (x["solvent"] == "ethanol")
    found = session_of(x, y).predict([["ethanol", 4, 1e-3]])
    assert found.mean[0] > 9000 and "outliers" not in codes(found)


def test_wrong_constraints_are_refused(session):
    for constraint, words in [
        ({"weights": {"solvent": 1}, "max": 1}, "'solvent', which is a choice"),
        ({"weights": {"layers": 1}}, "give min, max or both"),
        ({"session": session_of([1], [1], inputs=1), "max": 1}, "the same `inputs`"),
        ({"session": "cost", "max": 1}, "must be a `Session`"),
    ]:
        with pytest.raises(InvalidError, match=words):
            session.suggest(constraints=[constraint])
    with pytest.raises(ConflictError, match="no points yet"):
        session.suggest(constraints=[{"session": Session("surface", inputs=INPUTS), "max": 1}])
