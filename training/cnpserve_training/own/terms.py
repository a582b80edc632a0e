"""The transform and limits of y that a model is trained with, and then keeps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.options import DataOptions
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints

_OFFSET_QUANTILE = 0.05
"""Where y can be 0, its log is of y plus this quantile of the positive values."""


def _refuse(points: FilePoints, wrong: Mask, rule: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InvalidError(
            f"{points.y_names[column]!r} is {points.y[row, column]:g} in the curve "
            f"{str(points.ids[row])!r}, and {rule}. Correct the table, or leave the flag out."
        )


@dataclass(frozen=True)
class Terms:
    options: dict[str, Any]
    """Those of every session of the model."""
    log_offset: float

    @classmethod
    def of(cls, points: FilePoints, given: DataOptions) -> "Terms":
        y, options, offset = points.y, given.model_dump(exclude_none=True), 0.0
        if given.y_min is not None:
            _refuse(points, y < given.y_min, f"--y-min is {given.y_min:g}")
        if given.y_max is not None:
            _refuse(points, y > given.y_max, f"--y-max is {given.y_max:g}")
        if given.transform:
            _refuse(points, y < 0, "--transform log needs y of 0 or more")
        # A --y-min of 0 says that later curves may touch 0, even if none of these does.
        if given.transform and (given.y_min == 0 or not y.all()):
            smallest = [np.quantile(v[v > 0], _OFFSET_QUANTILE) for v in y.T if v.any()]
            offset, options["y_min"] = float(min(smallest, default=1)), 0.0
        return cls(options, offset)

    def modelled(self, y: Floats) -> Floats:
        """y as the network sees it."""
        return np.log(y + self.log_offset) if "transform" in self.options else y

    def limits(self) -> Floats:
        """[(low, high)] of y as the network sees it; infinite where there is none."""
        low, high = self.options.get("y_min", -math.inf), self.options.get("y_max", math.inf)
        if "transform" in self.options:
            low = max(low, 0)
        with np.errstate(divide="ignore"):
            return self.modelled(np.array([low, high]))

    def notes(self, points: FilePoints) -> list[str]:
        """What the report should add."""
        if self.log_offset:
            return [f"So that y can be 0, the model learns log(y + {self.log_offset:.3g})."]
        near_zero = (points.y.min(0) < points.y.std(0) / 2).any()
        if not self.options and points.y.min() >= 0 and near_zero:
            return ["No y is negative, but lower bounds may be. If y cannot be, give --y-min 0."]
        return []
