"""The cells of version 2: bounded, the same in any order, and exact under retraction."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cnpserve import ConflictError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.series import layout
from cnpserve.core.families.series.table import places
from cnpserve.core.options import Options
from cnpserve.core.summary import Summary
from support import assert_same_answers, codes

CATALOG = Catalog()
HOUR, START = 3600.0, 1.6e9


def engine_with(**options):
    return Engine(CATALOG.find("curve@2"), Options(**options))


def encoded(engine, x, y):
    return engine.family.encode(engine.context(np.asarray(x, float), np.asarray(y, float)))


def assert_same_cells(found, expected):
    assert (found.frame, found.count) == (expected.frame, expected.count)
    np.testing.assert_array_equal(found.sums[:, 0], expected.sums[:, 0])
    np.testing.assert_allclose(places(found), places(expected), rtol=1e-13, atol=1e-9)
    np.testing.assert_allclose(found.sums, expected.sums, atol=1e-9)
    np.testing.assert_allclose(found.extra, expected.extra, atol=1e-9)


def daily(count, seed=0):
    hours = np.arange(count)
    noise = np.random.default_rng(seed).normal(0, 0.3, count)
    return START + HOUR * hours, 20 + 5 * np.sin(2 * np.pi * hours / 24) + noise


coordinates = st.floats(-1e6, 1e6) | st.floats(-1, 1) | st.integers(-40, 40)


@pytest.mark.parametrize("window", [None, 7.0, 50.0])
@settings(max_examples=15, phases=[Phase.generate])
@given(
    rows=st.lists(st.tuples(coordinates, st.integers(-9, 9)), min_size=25, max_size=70),
    shuffler=st.randoms(use_true_random=False),
)
def test_any_order_of_arrival_gives_the_cells_of_one_batch(window, rows, shuffler):
    sizes = {"FEWEST_WHOLE": 9, "MOST_WHOLE": 12, "OLD_CELLS": 6, "PER_DOUBLING": 1}
    with pytest.MonkeyPatch.context() as patch:
        for name, size in sizes.items():
            patch.setattr(layout, name, size)
        engine = engine_with(window=window)
        whole, shuffled = encoded(engine, *np.array(rows).T), shuffler.sample(rows, len(rows))
        for order in (shuffled, sorted(rows)):
            streamed = encoded(engine, *np.array(order[:1]).T)
            for x, y in order[1:]:
                streamed = engine.family.merge([streamed, encoded(engine, [x], [y])])
            assert_same_cells(streamed, whole)
        halves = [encoded(engine, *np.array(shuffled[start::2]).T) for start in (0, 1)]
        assert_same_cells(engine.family.merge(halves), whole)


@pytest.mark.parametrize("window", [None, "30d", "200d"])
def test_a_long_stream_gives_the_same_cells_point_by_point_or_shuffled(window):
    engine, (x, y) = engine_with(window=window), daily(9000)
    streamed = encoded(engine, x[:8700], y[:8700])
    for index in range(8700, 9000):
        streamed = engine.family.merge([streamed, encoded(engine, x[[index]], y[[index]])])
    parts = np.array_split(np.random.default_rng(0).permutation(9000), 5)
    shuffled = engine.family.merge([encoded(engine, x[part], y[part]) for part in parts])
    for found in (streamed, shuffled, Summary.from_bytes(streamed.to_bytes())):
        assert_same_cells(found, encoded(engine, x, y))


@pytest.mark.parametrize(("repeats", "most"), [(1, 120_000), (2, 192_000)])
def test_the_state_is_bounded_and_keeps_the_newest_points_whole(repeats, most):
    (x, y), session = daily(200_000), Session()
    for _ in range(repeats):
        session.observe(x, y)
    held = session.context(x[-3072], None)
    assert session.info().state_bytes < most
    np.testing.assert_array_equal([held.x, held.y], [x[-3072:], y[-3072:]])


def test_cells_widen_with_age():
    session = Session()
    session.observe(np.arange(500_000.0), np.zeros(500_000))
    counts = np.array(session.context(None, None).count)
    assert counts.sum() == 500_000 and len(set(counts[counts > 1])) >= 7
    assert (np.diff(counts[1:]) <= 0).all()


def test_old_and_new_points_are_retracted_exactly_and_only_once():
    (x, y), rows = daily(9000), [10, 5000, 8000]
    session, clean = Session(), Session()
    clean.observe(x, y)
    session.observe(np.append(x, x[rows]), np.append(y, [1e9, -9999, 300]))
    for row, wild in zip(rows, (1e9, -9999, 300), strict=True):
        session.retract([x[row]], [wild])
        with pytest.raises(ConflictError, match="nothing was retracted"):
            session.retract([x[row]], [wild])
    assert_same_answers(clean.predict(x[rows]), session.predict(x[rows]))
    assert session.retract(x[:8000], y[:8000]).count == 1000


@pytest.mark.parametrize("never", [(-1e6, 20), (8000.5, 20), (8000, 99), (9500, 20), (100, 60)])
def test_a_point_that_was_never_sent_is_refused(never):
    session, (hours, y) = Session(), never
    session.observe(*daily(9000))
    with pytest.raises(ConflictError):
        session.retract([START + HOUR * hours], [y])


def test_a_point_that_has_left_the_window_is_retracted_only_once():
    session, (x, y) = Session(window="100h"), daily(300)
    session.observe(x, y)
    assert session.retract(x[5:6], y[5:6]).count == 299
    session.observe([x[-1] + HOUR], [20])
    with pytest.raises(ConflictError):
        session.retract(x[5:6], y[5:6])


@pytest.mark.parametrize("window", [None, "300d"])
def test_a_stream_goes_on_in_full_detail_after_its_newest_part_is_deleted(window):
    session, (x, y) = Session(window=window), daily(9000)
    session.observe(x, y)
    held = session.context(None, None)
    old = max(x for x, count in zip(held.x, held.count, strict=True) if count > 7)
    with pytest.raises(ConflictError) as refusal:
        session.delete_context(old, None)
    start = float(refusal.value.detail.partition("from ")[2].partition(" to ")[0])
    session.delete_context(start, None)
    again = (x >= start).nonzero()[0][:300]
    session.observe(x[again], y[again])
    assert list(session.context(x[again[-200]], None).count) == [1] * 200


def test_a_window_starts_afresh_once_many_wrong_clocks_are_retracted():
    session, (x, y) = Session(window="100h"), daily(90)
    session.observe(x[:50], y[:50])
    session.observe(x[:20] + 1e9, y[:20])
    session.retract(x[:20] + 1e9, y[:20])
    assert not codes(session.observe(x[50:], y[50:]))
    assert session.info().extent == [[x[50], x[-1]]]


@pytest.mark.parametrize("count", [500, 9000])
@pytest.mark.parametrize("window", [None, "15d"])
def test_version_1_sums_are_taken_over_whole_and_take_writes(count, window):
    options, (x, y) = Options(window=window), daily(count + 100)
    old = Engine(CATALOG.find("curve@1"), options)
    new = Engine(CATALOG.find("curve@2"), options, old.model)
    before = encoded(old, x[:count], y[:count])
    upgraded = new.fold([before])
    for ours, theirs in zip(
        new.family.curve_cells(upgraded)[:3], old.family.curve_cells(before)[:3], strict=True
    ):
        np.testing.assert_allclose(ours[-300:], theirs[-300:], rtol=1e-12)
    assert upgraded.count == count
    grown = new.fold([before, encoded(new, x[count:], y[count:])])
    assert places(grown)[-90:].tolist() == x[-90:].tolist()
    taken = new.family.retraction(new.context(x[count - 50 : count], y[count - 50 : count]))
    assert new.family.retracted(grown, taken).count == count + 50
