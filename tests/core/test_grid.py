"""The grid's algebra, on a grid small enough to overflow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cnpserve import ConflictError
from cnpserve.core.context import Context
from cnpserve.core.families.frozen.kriging.grid import Grid
from cnpserve.core.summary import Summary

coordinates = st.floats(-1e6, 1e6) | st.floats(-1, 1) | st.integers(-20, 20)


def summarised(grid, rows, axes):
    x, y = rows[:, :axes], rows[:, -1:]
    return grid.summarise(Context(x, y), np.hstack([y, y * y, 0 * y]))


@pytest.mark.parametrize(("axes", "window"), [(1, None), (2, None), (1, 7.0)])
@given(
    rows=st.lists(st.tuples(coordinates, coordinates, st.integers(-9, 9)), min_size=1, max_size=70),
    shuffler=st.randoms(use_true_random=False),
)
def test_any_order_of_arrival_gives_the_state_of_one_batch(axes, window, rows, shuffler):
    grid, table = Grid(16, window), np.array(rows, float)
    order = list(range(len(table)))
    shuffler.shuffle(order)
    streamed = summarised(grid, table[order[:1]], axes)
    for index in order[1:]:
        streamed = grid.merge([streamed, summarised(grid, table[[index]], axes)])
    whole = summarised(grid, table, axes)
    assert (streamed.frame, streamed.count) == (whole.frame, len(rows)) and len(whole.keys) <= 16
    np.testing.assert_array_equal(streamed.keys, whole.keys)
    np.testing.assert_allclose(streamed.sums, whole.sums, atol=1e-9)


def test_any_damaged_byte_is_noticed():
    data = summarised(Grid(16, None), np.array([[1.0, 2], [3, 4]]), 1).to_bytes()
    assert Summary.from_bytes(data).count == 2
    for index in range(len(data)):
        with pytest.raises(ConflictError):
            Summary.from_bytes(data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :])
        with pytest.raises(ConflictError):
            Summary.from_bytes(data[:index])
