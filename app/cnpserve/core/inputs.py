"""Inputs that have names: choices, whole numbers, log scales and bounds.

In the core a point is always a row of floats, in which a choice is its position in its list.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError

MOST_CHOICES = 64
LONGEST_NAME = 64
_End = Annotated[float, Field(ge=-values.LARGEST, le=values.LARGEST)]


def _choice(value: Any) -> Any:
    is_text = isinstance(value, str) and 0 < len(value) <= values.LONGEST_LABEL
    is_number = type(value) in (int, float, bool) and abs(value) < 2**53
    if not (is_text or is_number):
        raise ValueError(f"a choice is a number, or text of 1 to {values.LONGEST_LABEL} characters")
    return value


@with_config(ConfigDict(extra="forbid", strict=True, allow_inf_nan=False))
class Input(TypedDict):
    """A `name`, and either `choices` or what bounds the suggestions of a number."""

    name: NotRequired[Annotated[str, Field(pattern=rf"^[^\x00-\x1f]{{1,{LONGEST_NAME}}}$")]]
    choices: NotRequired[
        Annotated[
            list[Annotated[Any, AfterValidator(_choice)]],
            Field(min_length=1, max_length=MOST_CHOICES),
        ]
    ]
    low: NotRequired[_End]
    high: NotRequired[_End]
    step: NotRequired[Annotated[float, Field(ge=1 / values.LARGEST, le=values.LARGEST)]]
    log: NotRequired[bool]


def require_consistent(inputs: list[Input]) -> None:
    """Raises ValueError, as a validator must."""
    if unnamed := [index for index, each in enumerate(inputs) if "name" not in each]:
        raise ValueError(f"the one at index {unnamed[0]} has no name. Give each input a name")
    names = [each["name"] for each in inputs]
    for each in inputs:
        name, choices = each["name"], each.get("choices", [])
        if names.count(name) > 1:
            raise ValueError(f"{name!r} stands twice. Give each input a name of its own")
        if choices and each.keys() - {"name", "choices"}:
            raise ValueError(f"{name!r} has choices, and so takes no low, high, step or log")
        if min(len(set(choices)), len(set(map(_spelled, choices)))) < len(choices):
            raise ValueError(f"{name!r} has the same choice twice")
        if each.get("low", -np.inf) > each.get("high", np.inf):
            raise ValueError(f"{name!r} has its low above its high")
        if each.get("log") and min(each.get("low", 1), each.get("high", 1)) <= 0:
            raise ValueError(f"{name!r} is on a log scale, so its low and high must be above zero")


def _spelled(choice: Any) -> str:
    """As a query has it."""
    return str(choice).lower() if isinstance(choice, bool) else str(choice)


class Inputs:
    """What each axis of x is. Arrays are [axes]. Without names, all are plain numbers."""

    def __init__(self, named: Sequence[Input], axes: int) -> None:
        self.names = [each["name"] for each in named]
        every: Sequence[Input] = named or [Input(name="")] * axes
        self.choices = [each.get("choices", []) for each in every]
        self.sizes = np.array([len(choices) for choices in self.choices])
        """How many choices each has: 0 for a number."""
        self.is_choice = self.sizes > 0
        self.log = np.array([each.get("log", False) for each in every])
        self.low = np.where(self.is_choice, 0, [each.get("low", -np.inf) for each in every])
        highs = [each.get("high", np.inf) for each in every]
        self.high = np.where(self.is_choice, self.sizes - 1, highs)
        self.step = np.where(self.is_choice, 1.0, [each.get("step", 0.0) for each in every])
        """0 where any value will do."""

    def label(self, axis: int) -> str:
        """For the start of a sentence."""
        return f"Input {self.names[axis]!r}" if self.names else f"Input {axis} (counting from 0)"

    def in_order(self, given: dict[str, Any], place: str, absent: Any = ...) -> list[Any]:
        """Values by name as a list. Any that are left out become `absent`, if that is given."""
        if not self.names:
            raise InvalidError(
                f"{place} goes by name, and the session's inputs have none. Give a list."
            )
        if unknown := [name for name in given if name not in self.names]:
            raise InvalidError(
                f"{place} has {str(unknown[0])[:LONGEST_NAME]!r}, which is not an input. The "
                f"session's are {self.names}."
            )
        if absent is ... and (missing := [name for name in self.names if name not in given]):
            raise InvalidError(f"{place} lacks {missing[0]!r}. Give a value for every input.")
        return [given.get(name, absent) for name in self.names]

    def _row(self, point: Any, place: str) -> list[Any]:
        row = self.in_order(point, place) if isinstance(point, dict) else values.listed(point)
        if len(row) != len(self.names):
            raise InvalidError(
                f"{place} must be one point: a list of values for {self.names}, or an object "
                "with those names."
            )
        return row

    def _column(self, axis: int, cells: Sequence[Any], name: str) -> list[float]:
        own, choices = self.names[axis], self.choices[axis]
        if not choices:
            return [values.number(cell, f"{name}[{i}].{own}", True) for i, cell in enumerate(cells)]
        positions = {key: i for i, each in enumerate(choices) for key in (each, _spelled(each))}
        for index, cell in enumerate(cells):
            if not isinstance(cell, str | int | float) or cell not in positions:
                raise InvalidError(
                    f"{name}[{index}].{own} is {repr(cell)[:60]}, but must be one of {choices}."
                )
        return [positions[cell] for cell in cells]

    def read(self, x: Any, name: str) -> Floats:
        """[points, axes], from points that are lists or objects."""
        points = values.listed(x.tolist() if isinstance(x, np.ndarray) else x)
        rows = [self._row(point, f"{name}[{index}]") for index, point in enumerate(points)]
        found = np.zeros((len(rows), len(self.names)))
        for axis, cells in enumerate(zip(*rows, strict=True)):
            found[:, axis] = self._column(axis, cells, name)
        self.require_positive_logs(found, name)
        return found

    def require_positive_logs(self, x: Floats, name: str) -> None:
        if self.log.any() and (wrong := (x <= 0) & self.log).any():
            row, axis = np.argwhere(wrong)[0]
            raise InvalidError(
                f"{name}[{row}].{self.names[axis]} is {x[row, axis]:g}, but an input on a log "
                "scale must be above zero."
            )

    def written(self, x: Floats) -> list[list[Any]]:
        """x [points, axes] as users send it."""

        def value(axis: int, number: float) -> Any:
            if choices := self.choices[axis]:
                return choices[round(number)]
            whole = self.step[axis] >= 1 and number.is_integer() and abs(number) < 2**53
            return int(number) if whole else number

        return [[value(*each) for each in enumerate(row)] for row in x.tolist()]

    def to_scale(self, x: Floats) -> Floats:
        """x [..., axes] with the logarithm of each input that is on a log scale."""
        return np.log(x, out=x.copy(), where=self.log) if self.log.any() else x

    def from_scale(self, x: Floats) -> Floats:
        return np.exp(x, out=x.copy(), where=self.log) if self.log.any() else x
