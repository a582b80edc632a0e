"""The state of `surface` and `field`: bounded, additive, and independent of order."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cnpserve import ConflictError, Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.families.surface import cells
from cnpserve.core.options import Options
from cnpserve.core.state import State
from support import assert_same_answers


def family_of(axes, capacity=None):
    family = Engine(Catalog().find("surface"), Options(inputs=axes)).family
    family.capacity = capacity or family.capacity
    return family


def encoded(family, x, y, noise=None):
    columns = {} if noise is None else {"noise": noise}
    return family.encode(Context(np.array(x, float), np.array(y, float)[:, None], (), columns))


def assert_same_summary(first, second):
    assert (first.count, first.frame) == (second.count, second.frame)
    np.testing.assert_array_equal(first.keys, second.keys)
    np.testing.assert_allclose(first.sums, second.sums, atol=1e-9 * np.abs(first.sums).max())


coordinate = st.floats(-1e100, 1e100) | st.integers(-3, 3) | st.floats(-1, 1)
point = st.tuples(coordinate, coordinate, st.floats(-9, 9), st.sampled_from([0, 1e-9, 0.3, 1e9]))


@settings(phases=[Phase.generate])
@given(rows=st.lists(point, min_size=2, max_size=60), seed=st.integers(0, 99))
def test_any_points_in_any_order_give_one_bounded_state(rows, seed):
    family, table = family_of(2, capacity=12), np.array(rows, float)
    whole = encoded(family, table[:, :2], table[:, 2], table[:, 3])
    streamed = None
    for part in np.array_split(np.random.default_rng(seed).permutation(table), min(len(rows), 7)):
        added = encoded(family, part[:, :2], part[:, 2], part[:, 3])
        streamed = family.merge([streamed, added]) if streamed else added
    assert len(whole.keys) <= 12
    assert_same_summary(whole, streamed)


def test_stations_that_report_for_ever_give_the_same_state_in_time_order_as_shuffled():
    rng, family = np.random.default_rng(0), family_of(3, capacity=300)
    stations = rng.random((25, 2)) * 1000
    x = np.array([[*station, 1.7e9 + 3600 * hour] for hour in range(400) for station in stations])
    y, order = rng.normal(size=len(x)), rng.permutation(len(x))
    in_time = encoded(family, x[:100], y[:100])
    for start in range(100, len(x), 330):
        in_time = family.merge([in_time, encoded(family, x[start:][:330], y[start:][:330])])
    assert_same_summary(encoded(family, x[order], y[order]), in_time)


@pytest.mark.parametrize("axes", [1, 2, 5, 8])
def test_a_full_state_stays_full_and_under_512_kilobytes(axes):
    rng, family = np.random.default_rng(0), family_of(axes)
    for count in (family.capacity + 1, 20_000):
        x = rng.normal(size=(count, axes))
        summary = encoded(family, x, x[:, 0], rng.choice([0, 0.1, 3], count))
        assert 0.9 * family.capacity < len(summary.keys) <= family.capacity
        assert len(summary.to_bytes()) < 512_000
        np.testing.assert_array_equal(family.extent(summary), np.stack([x.min(0), x.max(0)], 1))


def test_the_points_that_are_kept_whole_lie_evenly():
    x = np.random.default_rng(0).random((20_000, 5)) + np.arange(5)
    kept = cells.Cells.of(encoded(family_of(5, capacity=300), x, x[:, 0])).sample
    assert np.bincount((kept % 1 > 0.5) @ 2 ** np.arange(5)).max() < 2 * 300 / 32


def test_the_order_of_the_axes_does_not_change_which_points_are_kept():
    x, family = np.random.default_rng(0).random((3000, 3)) * [1, 50, 0.2], family_of(3, 200)
    plain, turned = (cells.Cells.of(encoded(family, at, x[:, 0])) for at in (x, x[:, [2, 0, 1]]))
    np.testing.assert_array_equal(plain.sample[:, [2, 0, 1]], turned.sample)
    np.testing.assert_array_equal(plain.count, turned.count)


def test_retracting_from_merged_cells_leaves_the_sums_and_the_extent_of_the_rest():
    rng, family = np.random.default_rng(0), family_of(2, capacity=50)
    x, y = np.vstack([rng.random((999, 2)), [40, 0.5]]), rng.normal(size=1000)
    left = family.retracted(encoded(family, x, y), encoded(family, x[500:], y[500:]).negated())
    found = cells.Cells.of(left)
    assert found.count @ found.mean == pytest.approx(y[:500].sum())
    np.testing.assert_allclose(found.count @ found.centroid, x[:500].sum(0))
    kept = {(*place, value) for place, value in zip(x[:500].tolist(), y, strict=False)}
    samples = np.column_stack([found.sample, found.sample_mean])[found.sample_count > 0]
    assert len(samples) > 10 and kept.issuperset(map(tuple, samples.tolist()))
    assert 0.9 < family.extent(left)[0, 1] < 1


@pytest.mark.parametrize(
    ("x", "y", "noise"),
    [
        ([0, 0.5], 1, None),
        ([0, 0], 1.1, None),
        ([0, 0], 1, 0.1),
        ([1, 1], 2, None),
        ([1, 1], 2, 0.11),
        ([2, 2], 9, None),
    ],
)
def test_a_point_that_was_not_sent_so_cannot_be_retracted(x, y, noise):
    session = Session("surface")
    session.observe([[0, 0], [2, 2], [2, 2]], [1, 3, 4])
    session.observe([[1, 1]], [2], noise=0.1)
    with pytest.raises(ConflictError, match="does not hold"):
        session.retract([x], [y], noise=noise)
    assert session.retract([[1, 1]], [2], noise=0.1).count == 3
    assert session.retract([[2, 2]], [4]).count == 2


def upgraded(x, y):
    earlier = Catalog().find("field@1")
    engine = Engine(Catalog().find("field@2"), Options(), earlier)
    return State(engine, engine.fold([engine.earlier.encode(engine.context(x, y))]))


def test_an_upgraded_field_holds_the_very_points_that_it_was_sent():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2)).round(3) + np.array([0, 4e6])
    x, y = np.vstack([x, x[:7]]), rng.normal(size=67)
    state = upgraded(x, y)
    assert_same_summary(encoded(state.family, x, y), state.summary)


def test_an_upgraded_field_with_merged_cells_answers_and_takes_retractions_and_points():
    rng = np.random.default_rng(0)
    x, at = rng.random((9000, 2)), rng.random((40, 2)) / 4
    y = np.sin(5 * x).sum(1) + rng.normal(0, 0.1, len(x))
    state = upgraded(x, y)
    state = state.retract(encoded(state.family, x[:300], y[:300]).negated()).state
    context = state.engine.context(x[:5] + 1e-4, y[:5])
    found = state.add(context, state.family.encode(context)).state.prediction(at)
    assert found["count"] == 8705
    assert np.abs(found["mean"] - np.sin(5 * at).sum(1)).mean() < 0.03
    readings = np.sin(5 * at).sum(1) + rng.normal(0, 0.1, (500, len(at)))
    inside = np.abs(readings - found["mean"]) < 1.645 * np.sqrt(found["variance"])
    assert 0.85 < inside.mean() < 0.95 and inside.mean(0).min() > 0.8


def test_noise_sent_point_by_point_is_the_same_as_in_one_batch():
    rng = np.random.default_rng(0)
    x, noise = rng.random((20, 3)).repeat(2, 0), rng.choice([0.01, 0.012, 0.5], 40)
    y, whole, streamed = x.sum(1) + rng.normal(0, noise), Session("surface"), Session("surface")
    whole.observe(x, y, noise=noise)
    for row in rng.permutation(40):
        streamed.observe(x[row : row + 1], y[row : row + 1], noise=noise[row])
    assert_same_answers(whole.predict(x + 0.1), streamed.predict(x + 0.1))
