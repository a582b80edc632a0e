"""What `CNPRegressor` makes of a table's columns: which are choices, and which to keep."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.inputs import MOST_CHOICES
from cnpserve.core.options import MOST_INPUTS
from cnpserve.core.values import LONGEST_LABEL, is_time
from cnpserve.frames import wrapped

OTHER = "(other)"
"""The choice of values that were never seen, or are too rare to have their own."""
_MARGIN = 1.0
"""In standard errors: how far a product must stand above the largest that chance would give."""

Labels = dict[int, dict[str, int]]
"""For each column that is a choice, a number for each of its values."""


def text_columns(table: Any) -> list[int]:
    """Those that hold categories, or text that is no number."""
    frame = wrapped(table)
    if frame is not None and hasattr(frame, "columns"):
        return [
            index
            for index, column in enumerate(frame.iter_columns())
            if not column.dtype.is_numeric()
            and (
                type(column.dtype).__name__ in ("Categorical", "Enum")
                or any(map(is_time, column.to_list()))
            )
        ]
    array = np.asarray(table)
    if array.ndim != 2 or array.dtype.kind not in "OU":
        return []
    return [index for index, column in enumerate(array.T) if any(map(is_time, column))]


def numbered(table: Any, labels: Labels) -> Any:
    """The table with numbers in its text columns. New values are added to `labels`."""
    frame = wrapped(table)
    rows = np.array(frame.rows() if hasattr(frame, "rows") else table, object)
    for index, numbers in labels.items():
        texts = (str(cell)[:LONGEST_LABEL] or "(empty)" for cell in rows[:, index])
        rows[:, index] = [numbers.setdefault(text, len(numbers)) for text in texts]
    return rows


def commonest(numbers: dict[str, int], column: Floats) -> list[str]:
    """The choices of a session for a column that `numbered` gave."""
    counts = np.bincount(column.astype(int), minlength=len(numbers))
    seen = [text for text, number in numbers.items() if counts[number] and text != OTHER]
    seen.sort(key=lambda text: (-counts[numbers[text]], text))
    return [*sorted(seen[: MOST_CHOICES - 1]), OTHER]


def _left(basis: Floats, target: Floats) -> Floats:
    found: Floats = target - basis @ np.linalg.lstsq(basis, target)[0]
    return found


def _by_products(ranks: Floats, rest: Floats) -> Floats:
    """[columns]: the mean square of `rest` that each one's best product with another explains.

    It is 0 where chance could do as well, given how many pairs there are.
    """
    centred = ranks - ranks.mean(0)
    sums, squares = (centred.T * rest) @ centred, centred.T**2 @ centred**2
    explained = sums**2 / np.maximum(squares, 1e-300)
    np.fill_diagonal(explained, 0)
    best, pairs = explained.max(1), len(explained) * (len(explained) - 1) / 2
    by_chance = (np.sqrt(2 * np.log(pairs)) + _MARGIN) ** 2 * rest.var()
    return np.where(best > by_chance, best / len(rest), 0)


def most_related(x: Floats, y: Floats, choices: list[int]) -> Ints:
    """The MOST_INPUTS columns of x that best explain the ranks of y.

    A number may do so by a parabola of its ranks, or by their product with another's. A choice
    does so by the mean of each value.
    """
    count, target = len(x), rankdata(y)
    ranks = rankdata(x, axis=0) / count
    ranks[:, choices] = 0
    left = np.zeros(x.shape[1])
    for index, column in enumerate(ranks.T):
        rest, used = _left(np.vander(column, 3), target), 3
        if index in choices:
            codes = np.unique(x[:, index], return_inverse=True)[1]
            rest = target - (np.bincount(codes, target) / np.bincount(codes))[codes]
            used = codes.max() + 1
        left[index] = rest @ rest / (count - used) if count > used else target.var()
    # Products stand out more once the strongest single effects are taken away.
    strongest = np.argsort(left, kind="stable")[: min(MOST_INPUTS, count // 16)]
    singles = np.column_stack([np.ones(count), ranks[:, strongest], ranks[:, strongest] ** 2])
    left -= _by_products(ranks, _left(singles, target))
    return np.sort(np.argsort(left, kind="stable")[:MOST_INPUTS])
