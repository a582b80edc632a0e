"""The rules of writing: retractions, windows, stretches and copies."""

import copy
import json
import pickle
import shutil

import numpy as np
import pytest

from cnpserve import ConflictError, InvalidError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import Options
from cnpserve.core.state import State
from support import MODELS, assert_same_answers, codes, points_for

curves = pytest.mark.parametrize("model", ["curve", "curve@1"])


def wave(model, count=300, **options):
    session = Session(model, **options)
    session.observe(np.arange(count), np.sin(np.arange(count) / 5))
    return session


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_or_a_pickle_answers_alike_and_goes_its_own_way(model, copied):
    (x, y), session = points_for(model, 12), Session(model)
    session.observe(x[:11], y[:11])
    twin = copied(session)
    assert_same_answers(session.predict(x[:2]), twin.predict(x[:2]), tolerance=0)
    assert (twin.observe(x[11:], y[11:]).count, session.info().count) == (12, 11)


@pytest.mark.parametrize("model", ["curve", "curve@1", "field", "field@1", "digits", "faces"])
def test_retracting_another_y_than_was_sent_is_refused(model):
    (x, y), session = points_for(model.partition("@")[0], 5), Session(model)
    session.observe(x, y)
    with pytest.raises(ConflictError, match="nothing was retracted"):
        session.retract(x[:1], np.array(y[:1]) / 2)
    assert session.retract(x[:1], y[:1]).count == 4


def test_a_pixel_cannot_be_left_brighter_than_white():
    session = Session("digits")
    session.observe([[3, 3]] * 2, [1, 0.9])
    with pytest.raises(ConflictError):
        session.retract([[3, 3]], [0])


@curves
def test_a_retraction_that_leaves_impossible_sums_is_refused(model):
    x, y = np.arange(20_000), 20 + np.random.default_rng(0).normal(0, 0.1, 20_000)
    y[500], session = 900, Session(model)
    session.observe(x, y)
    session.retract([500], [900])
    with pytest.raises(ConflictError):
        session.retract([500], [900])


@curves
def test_points_that_were_never_sent_cannot_erase_a_window(model):
    session = wave(model, window=100)
    before = session.predict([300])
    for x in (np.arange(-300.0, 0), np.linspace(0.1, 150, 300), [-5]):
        with pytest.raises(ConflictError):
            session.retract(x, np.zeros(len(x)))
    assert_same_answers(before, session.predict([300]), tolerance=0)


def test_an_aged_out_point_is_retracted_only_once():
    session = wave("curve@1", window=100)
    assert session.retract([5], [np.sin(1)]).count == 299
    session.observe([300], [0])
    with pytest.raises(ConflictError):
        session.retract([5], [np.sin(1)])


@curves
def test_a_wrong_clock_does_not_move_the_window(model):
    session, clean = wave(model, window=100), wave(model, window=100)
    assert "stray_points" in codes(session.observe([5000], [0.5]))
    for each in (session, clean):
        assert "outside_window" not in codes(each.observe([300, 301], [0, 0.1]))
    assert_same_answers(clean.predict(ahead=3), found := session.predict(ahead=3))
    assert "stray_points" in codes(found) and found.x == pytest.approx([302, 303, 304])
    session.retract([5000], [0.5])
    assert not session.predict([302]).warnings


@curves
def test_after_a_real_outage_the_window_moves_on(model):
    session = wave(model, window=100)
    for x in range(5000, 5040):
        session.observe([x], [40 + np.sin(x)])
    found = session.predict(ahead=1)
    assert found.x == pytest.approx([5040]) and abs(found.mean[0] - 40) < 2
    assert "stray_points" not in codes(found)
    assert "outside_window" in codes(session.observe([5040, 250], [40, 0]))


@curves
def test_a_correction_is_a_delete_and_a_write(model):
    session, clean = wave(model), wave(model)
    session.observe([100, 101], [50, 60])
    held = session.context(100, 102)
    assert (held.x, held.count.tolist()) == ([100, 101, 102], [2, 2, 1])
    assert session.delete_context(100, 101).deleted == 4
    session.observe([100, 101], np.sin([20, 20.2]))
    assert_same_answers(clean.predict([100.5, 300]), session.predict([100.5, 300]))
    assert session.info().extent == [[0, 299]]
    assert session.delete_context(None, None).count == 0


@curves
def test_a_stretch_inside_merged_cells_is_refused_with_ends_that_work(model):
    session = wave(model, 20_000)
    with pytest.raises(ConflictError, match="It would take") as refusal:
        session.delete_context(1001, 1002)
    low, high = refusal.value.detail.partition("from ")[2].partition(". Send")[0].split(" to ")
    assert session.delete_context(low, high).deleted == int(np.ceil(float(high)) - float(low))


def test_points_outside_a_pooled_models_range_are_flagged_when_they_are_sent():
    session = Session("gp-fixed")
    assert not session.observe([0, 1], [0, 1]).warnings
    assert "first at index 1" in session.observe([0, 9], [0, 1]).warnings[0].message
    assert "extrapolation" in codes(session.observe([0], [3000]))


def test_points_that_are_given_at_once_keep_the_warnings_of_their_write():
    engine = Engine(Catalog().find("gp-fixed"), Options())
    found = State.of(engine, engine.context([0, 1], [0, 3000])).prediction(np.zeros((1, 1)))
    assert "trained range of x or y" in found["warnings"][-1]["message"]


def test_the_representation_is_the_mean_of_the_points_codes():
    sessions = [Session("gp-fixed") for _ in range(3)]
    for session, x in zip(sessions, ([0.5], [-1], [0.5, -1]), strict=True):
        session.observe(x, np.cos(x))
    first, second, both = (session.representation() for session in sessions)
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-6)
    assert both.shape == (128,) and np.abs(first - second).max() > 0.01
    with pytest.raises(InvalidError, match="does not support `representation`"):
        wave("curve").representation()


@pytest.mark.parametrize("newer", [{"family": "series-99"}, {"format": 99}])
def test_a_model_from_a_newer_release_is_refused_by_name(tmp_path, newer):
    folder = shutil.copytree(Catalog().find("gp-fixed").folder, tmp_path / "mine/1")
    manifest = json.loads((folder / "manifest.json").read_text()) | {"name": "mine"} | newer
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InvalidError, match=r"mine@1 needs the feature code .* newer cnpserve"):
        Session("mine", models=tmp_path)
