"""Frames and columns of pandas, polars and Arrow, read through narwhals with names and zones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, TypeVar

import numpy as np

from cnpserve.errors import InvalidError
from cnpserve.results import Notice, Prediction, Samples, Suggestions, Written

Result = TypeVar("Result", Prediction, Samples, Suggestions)


def wrapped(values: Any) -> Any:
    """A narwhals DataFrame or Series, or None for anything else."""
    if isinstance(values, np.ndarray | np.generic) or not hasattr(values, "__array__"):
        return None
    import narwhals
    from narwhals import dependencies

    if dependencies.is_pandas_like_index(values):
        values = values.to_series()
    elif (arrow := dependencies.get_pyarrow()) and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    try:
        found = narwhals.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        return None
    return found if isinstance(found, narwhals.DataFrame | narwhals.Series) else None


def _columns(values: Any) -> list[Any]:
    if (found := wrapped(values)) is None:
        return []
    return list(found.iter_columns()) if hasattr(found, "columns") else [found]


def by_name(values: Any) -> dict[Any, Any]:
    """The columns of a frame, or one named column. Anything else has none."""
    return {column.name: column.to_native() for column in _columns(values)}


def mixed_rows(values: Any) -> list[Any] | None:
    """The rows of a frame or column that NumPy would misread, and None for any other.

    NumPy drops a time's zone, and beside a column of numbers it counts times in microseconds.
    Beside text it may make text of numbers.
    """
    columns = _columns(values)
    if len(columns) == 1 and getattr(columns[0].dtype, "time_zone", None):
        return list(columns[0].to_list())
    if len(columns) > 1 and any(
        not (c.dtype.is_numeric() or c.dtype.is_boolean()) for c in columns
    ):
        return list(zip(*(column.to_list() for column in columns), strict=True))
    return None


def is_named_frame(values: Any) -> bool:
    return _names(values) is not None


def zone_of(values: Any) -> tzinfo | None:
    """The zone of a column or a list of times, or of one time."""
    if len(columns := _columns(values)) == 1 and getattr(columns[0].dtype, "time_zone", None):
        values = columns[0].drop_nulls().head(1).to_list()
    first = next(iter(values), None) if isinstance(values, list | tuple) else values
    return first.tzinfo if isinstance(first, datetime) else None


def _changes_clocks(zone: tzinfo) -> bool:
    """Within a year of today."""
    today = datetime.now(UTC)
    months = (today + timedelta(days) for days in range(-360, 361, 30))
    return len({moment.astimezone(zone).utcoffset() for moment in months}) > 1


def _names(values: Any) -> list[str] | None:
    """Of a frame with several columns. Numbers, and the x0, x1 of `to_frame`, are positions."""
    names = [column.name for column in _columns(values)]
    positions = [f"x{index}" for index in range(len(names))]
    named = len(names) > 1 and all(isinstance(name, str) for name in names)
    return names if named and names != positions else None


@dataclass
class Seen:
    """What a session's frames said, and its points do not hold."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    """For `x` and `y`, the names of the first frame's columns."""
    zone: tzinfo | None = None
    """That of the latest times that had one."""
    inputs: list[str] = field(default_factory=list)
    """The names of the session's inputs, if it has any."""
    _clocks_change: bool = False

    def knowing(self, inputs: Any) -> "Seen":
        """Itself, once it has the names in the option `inputs`, by which frames are matched."""
        if isinstance(inputs, list | tuple) and all(isinstance(each, Mapping) for each in inputs):
            self.inputs = self.columns["x"] = [each.get("name") for each in inputs]
        return self

    def arranged(self, values: Any, role: str = "x") -> Any:
        """A frame with its columns in the order of the first frame's. Others stay as they are."""
        known, names = self.columns.get(role), _names(values)
        if self.inputs and role == "x" and not names:
            # Where they are the session's, x0 and x1 are names too.
            labels = list(by_name(values))
            names = labels if set(self.inputs) <= set(labels) else None
        if not known or not names:
            return values
        if missing := [name for name in known if name not in names]:
            raise InvalidError(
                f"{role} has no column {missing[0]!r}. The session's are {known}, and these are "
                f"{names[:20]}. Rename them or, to go by position, give the frame's to_numpy()."
            )
        return wrapped(values).select(known).to_native()

    def note(self, x: Any, y: Any) -> None:
        """Remember points that were added."""
        for role, values in (("x", x), ("y", y)):
            if names := _names(values):
                self.columns.setdefault(role, names)
        if (zone := zone_of(x)) and zone != self.zone:
            self.zone, self._clocks_change = zone, _changes_clocks(zone)

    def written(self, result: Written, x: Any, y: Any, lacks_zone: bool) -> Written:
        """Note a write, and give its result with any doubts."""
        had_points = bool(_names(x)) and result.count > len(x)
        doubts = self._about_columns(x) if had_points else []
        self.note(x, y)
        return replace(result, warnings=result.warnings + doubts + self._about_zone(lacks_zone))

    def answered(self, result: Result, x: Any, lacks_zone: bool) -> Result:
        """The answer to a question about x, with any doubts."""
        if self.inputs:
            rows = [
                [p[name] for name in self.inputs] if isinstance(p, dict) else p
                for p in result.x or ()
            ]
            result = replace(result, x=rows, inputs=self.inputs)
        doubts = self._about_columns(x) + self._about_zone(lacks_zone)
        return replace(result, warnings=result.warnings + doubts) if doubts else result

    def _about_columns(self, x: Any) -> list[Notice]:
        if "x" in self.columns or not (names := _names(x)):
            return []
        message = (
            f"The columns {names[:20]} were taken by position, as the names of the earlier points' "
            "inputs are not known here. Check that they are in the same order."
        )
        return [Notice("columns_by_position", message)]

    def _about_zone(self, lacks_zone: bool) -> list[Notice]:
        if not (lacks_zone and self._clocks_change):
            return []
        message = (
            f"The times are in {self.zone}, whose clocks change, but the session counts days in "
            f"UTC, so a daily shape slips by an hour. Set the option `timezone` to '{self.zone}', "
            "or to 'UTC' if the readings do not follow the local clock."
        )
        return [Notice("timezone_unset", message)]
