"""Cells with drivers: bounded, the same in any order, and exact under retraction."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cnpserve import ConflictError, InvalidError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.series import layout
from cnpserve.core.families.series.table import cells_of, drivers_of, places
from cnpserve.core.options import Options
from cnpserve.core.summary import Summary
from support import missed

CURVE, NAN = Catalog().find("curve"), float("nan")
SMALL = {"FEWEST_WHOLE": 9, "MOST_WHOLE": 12, "OLD_CELLS": 6, "PER_DOUBLING": 1}

driver = st.just(NAN) | st.integers(-9, 9) | st.floats(-1e3, 1e3, width=32)
points = st.tuples(st.integers(-20, 20) | st.floats(-50, 50), st.integers(-9, 9), driver, driver)
seeded = settings(max_examples=15, phases=[Phase.generate])


@pytest.fixture(scope="class")
def small_layout():
    with pytest.MonkeyPatch.context() as patch:
        for name, size in SMALL.items():
            patch.setattr(layout, name, size)
        yield


def context_of(engine, rows):
    x, y, a, b = np.array(rows, float).T
    return engine.context(x, y, {"drivers": {"a": a, "b": b}})


def encoded(engine, rows):
    return Summary.from_bytes(engine.family.encode(context_of(engine, rows)).to_bytes())


def assert_holds(summary, rows):
    """Each whole cell has the mean of the known values at its x, and a merged one has none."""
    rows, whole_from = np.array(rows, float), layout.Layout.of(summary.frame).whole_from
    for x, found in zip(places(summary), drivers_of(summary), strict=True):
        sent = np.ma.masked_invalid(rows[(rows[:, 0] == x) & (x >= whole_from), 2:])
        expected = sent.mean(0).filled(NAN) if len(sent) else [NAN, NAN]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.usefixtures("small_layout")
@pytest.mark.parametrize("window", [None, 7.0, 50.0])
class TestWithFewCells:
    @seeded
    @given(st.lists(points, min_size=25, max_size=70), st.randoms(use_true_random=False))
    def test_any_order_gives_the_cells_of_one_batch(self, window, rows, shuffler):
        engine = Engine(CURVE, Options(window=window, drivers=["a", "b"]))
        whole = encoded(engine, rows)
        assert_holds(whole, rows)
        for order in (shuffler.sample(rows, len(rows)), sorted(rows, key=lambda row: row[0])):
            streamed = encoded(engine, order[:1])
            for row in order[1:]:
                streamed = engine.family.merge([streamed, encoded(engine, [row])])
            assert streamed.frame == whole.frame
            np.testing.assert_allclose(streamed.sums, whole.sums, atol=1e-9)
            np.testing.assert_allclose(streamed.extra, whole.extra, atol=1e-9)

    @seeded
    @given(st.lists(points, min_size=25, max_size=70))
    def test_drivers_leave_y_as_it_is_without_them(self, window, rows):
        plain, (x, y, *_) = Engine(CURVE, Options(window=window)), np.array(rows, float).T
        expected = cells_of(plain.family.encode(plain.context(x, y)))
        found = cells_of(encoded(Engine(CURVE, Options(window=window, drivers=["a", "b"])), rows))
        for name in ("x", "count", "mean", "scatter"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))

    @seeded
    @given(st.lists(points, min_size=25, max_size=70), st.randoms(use_true_random=False))
    def test_retractions_leave_the_drivers_of_the_other_points(self, window, rows, shuffler):
        engine = Engine(CURVE, Options(window=window, drivers=["a", "b"]))
        summary, rows = encoded(engine, rows), shuffler.sample(rows, len(rows))
        rows = [row for row in rows if row[0] >= layout.Layout.of(summary.frame).cutoff]
        while len(rows) > 3:
            retraction = engine.family.retraction(context_of(engine, rows[:3]))
            summary = engine.family.retracted(summary, Summary.from_bytes(retraction.to_bytes()))
            assert_holds(summary, rows := rows[3:])


@pytest.mark.parametrize(
    ("repeats", "most"),
    [(1, 400_000), (2, 880_000), missed(2, 400_000, reason="838 KB where every x comes twice")],
)
def test_eight_drivers_keep_the_state_bounded(repeats, most):
    rng, x = np.random.default_rng(0), np.arange(133_872.0)
    drivers = {name: rng.normal(size=len(x)) for name in "abcdefgh"}
    session = Session(drivers=list(drivers))
    for _ in range(repeats):
        session.observe(x, np.sin(x), drivers=drivers)
    held = session.context()
    assert session.info().state_bytes < most
    np.testing.assert_array_equal(held.drivers["h"][-3072:], drivers["h"][-3072:])
    assert np.isnan(held.drivers["h"][held.count > repeats]).all() and held.count.max() > 100


def with_repeats():
    session = Session(drivers=["a", "b"])
    session.observe([1, 2, 2, 3, 3], [5] * 5, drivers={"a": [0.1, 2, 4, 7, None], "b": None})
    return session


@pytest.mark.parametrize(
    ("x", "drivers"),
    [(1, {"a": 0.2}), (1, None), (1, {"a": 0.1, "b": 0}), (2, None), (3, {"a": 8}), (2, {"b": 1})],
)
def test_a_retraction_with_other_drivers_is_refused(x, drivers):
    with pytest.raises(ConflictError, match="the x, y and drivers that it was sent with"):
        with_repeats().retract([x], [5], drivers=drivers)


def test_a_wild_driver_is_retracted_without_trace_and_float32_will_do():
    session = with_repeats()
    session.observe([1], [5], drivers={"a": 1e12})
    session.retract([1], [5], drivers={"a": 1e12})
    assert session.context(1, 1).drivers["a"].tolist() == [0.1]
    assert session.retract([1], [5], drivers={"a": np.float32(0.1)}).count == 4


def test_deleting_a_stretch_keeps_the_drivers_of_the_rest():
    session = with_repeats()
    session.delete_context(2, 2)
    session.observe([3], [5], drivers={"a": 9, "b": True})
    found = session.context().to_frame()
    np.testing.assert_array_equal(found[["a", "b"]], [[0.1, NAN], [8, 1]])
    assert session.context(8, 9).drivers["a"].size == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drivers": list("abcdefghi")}, "at most 8"),
        ({"drivers": ["a", "b", "a"]}, "'a' stands twice"),
        ({"drivers": "a"}, "drivers: Input should be a valid list"),
        ({"drivers": ["a"], "model": "curve@2"}, "does not support `drivers`"),
        ({"holidays": "US", "model": "field"}, "does not support `holidays`"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    with pytest.raises(InvalidError, match=words):
        Session(**options)
