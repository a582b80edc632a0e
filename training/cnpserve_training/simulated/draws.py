"""A user's simulator as a source of checked curves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve_training.own.curves import Curve

Simulator = Callable[[np.random.Generator], tuple[Any, Any]]
_LARGEST = 1e15
"""The service takes no larger value for a model with units of its own."""


def _columns(values: Any, name: str) -> Floats:
    try:
        given = np.asarray(values)
        if given.dtype.kind in "Mmc":
            raise TypeError(f"it holds {given.dtype}. Give real numbers, and times in seconds.")
        found = given.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidError(f"The simulator's {name} is not an array of numbers: {error}") from None
    if found.ndim not in (1, 2) or not found.size:
        raise InvalidError(
            f"The simulator's {name} has the shape {list(found.shape)}. Give one function at a "
            "time, as [points] or [points, columns]."
        )
    if not (usable := np.abs(found) <= _LARGEST).all():
        raise InvalidError(
            f"The simulator gave {name}[{np.argwhere(~usable)[0, 0]}] = {found[~usable][0]:g}. "
            f"Values must be numbers within ±{_LARGEST:g}; leave missing points out."
        )
    return found.reshape(len(found), -1)


class Draws:
    def __init__(self, simulator: Simulator) -> None:
        if not callable(simulator):
            raise InvalidError(
                "The simulator must be a function that takes a NumPy Generator and returns x and "
                "y. For a table, use `cnp train FILE`."
            )
        self._simulator = simulator
        self._sizes: tuple[int, int] | None = None

    def _one(self, rng: np.random.Generator) -> Curve:
        drawn: object = self._simulator(rng)
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise InvalidError(
                f"The simulator must return the pair (x, y), and gave a {type(drawn).__name__}."
            )
        x, y = _columns(drawn[0], "x"), _columns(drawn[1], "y")
        if len(x) != len(y) or len(x) < 2:
            raise InvalidError(
                f"The simulator gave {len(x)} points of x and {len(y)} of y. Give two points or "
                "more, with a row of x and of y for each."
            )
        sizes = x.shape[1], y.shape[1]
        self._sizes = self._sizes or sizes
        if sizes != self._sizes:
            raise InvalidError(
                f"The simulator gave {sizes} inputs and outputs, after {self._sizes}. Only the "
                "number of points may change."
            )
        order = x[:, 0].argsort()
        return Curve(x[order], y[order])

    def __call__(self, rng: np.random.Generator, count: int) -> list[Curve]:
        return [self._one(rng).thinned(rng) for _ in range(count)]
