"""What the Python interface returns, the same from a service and from a session in process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cnpserve.core.timeline.clock import offsets_at
from cnpserve.core.times import iso_times, moments, zone_named
from cnpserve.core.values import numbers

if TYPE_CHECKING:
    from pandas import DataFrame

Array = NDArray[np.float64]
Result = TypeVar(
    "Result",
    "Prediction",
    "Samples",
    "SessionInfo",
    "Status",
    "Suggestions",
    "Written",
    "Stretch",
    "Backtest",
)

_ARRAYS = (
    "mean",
    "variance",
    "lower",
    "upper",
    "probabilities",
    "samples",
    "z",
    "quantiles",
    "above",
    "y",
)


def _nothing() -> Array:
    return np.zeros(0)


class _Named(list[Any]):
    """The values of a named input, which a frame takes as they are."""


def _frame(columns: dict[str, Any], timezone: str | None = None) -> "DataFrame":
    """A wide value gets a column for each of its parts: x0, x1."""
    import pandas

    flat: dict[str, Any] = {}
    for name, values in columns.items():
        array = np.asarray(values)
        if isinstance(values, _Named):
            flat[name] = list(values)
        elif array.ndim == 2:
            flat |= {f"{name}{index}": part for index, part in enumerate(array.T)}
        elif array.dtype.kind == "U" and name in ("x", "as_of"):
            flat[name] = _parsed(array, zone_named(timezone))
        elif len(array):
            flat[name] = array
    return pandas.DataFrame(flat)


def _places(x: list[Any], inputs: list[str], beside: Iterable[str] = ()) -> dict[str, Any]:
    """The columns of x, by name if the inputs have names. `beside` are the frame's others."""
    if not inputs:
        return {"x": x}
    rows = [row if isinstance(row, list) else [row] for row in x]
    names = [f"x.{name}" if name in beside else name for name in inputs]
    return {name: _Named(row[axis] for row in rows) for axis, name in enumerate(names)}


def _parsed(texts: Any, zone: tzinfo) -> Any:
    import pandas

    try:
        return texts.astype(float)
    except ValueError:
        seconds = numbers(texts.tolist(), "x", 1, times=True, zone=zone)[:, 0]
    instants = pandas.DatetimeIndex(moments(seconds, UTC))
    shown = instants.tz_convert(str(zone))
    # pandas reads the system's zone tables. Where those are out of date, UTC is at least right.
    offsets = (shown.tz_localize(None) - instants.tz_localize(None)).total_seconds()
    return shown if (offsets == offsets_at(seconds, zone)).all() else instants


def _as_times(x: list[Any], timezone: str | None) -> list[Any]:
    if timezone is None or not x or isinstance(x[0], str | list):
        return x
    return iso_times(np.array(x, float), zone_named(timezone))


@dataclass(frozen=True)
class Notice:
    """A reason to doubt an answer."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Written:
    count: int
    revision: int
    warnings: list[Notice]
    z: Array = field(default_factory=_nothing)
    """With `score`, each point's standardised residual: NaN where the service says null."""
    deleted: int = 0
    """How many points went with a stretch."""
    status: "Status | None" = None
    """In a batch that asked for it."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Fields that do not apply are empty: bounds without an interval, a classifier's mean."""

    x: list[Any] = field(repr=False)
    mean: Array = field(default_factory=_nothing)
    variance: Array = field(default_factory=_nothing)
    lower: Array = field(default_factory=_nothing)
    upper: Array = field(default_factory=_nothing)
    levels: list[float] = field(default_factory=list)
    quantiles: Array = field(default_factory=_nothing)
    """[targets, levels]"""
    above: Array = field(default_factory=_nothing)
    aggregate: str | None = None
    """`sum` or `mean`, if the arrays have one row, for all of x together."""
    labels: list[str] = field(default_factory=list)
    probabilities: Array = field(default_factory=_nothing)
    label: list[str] = field(default_factory=list)
    count: int
    revision: int
    model: dict[str, str]
    warnings: list[Notice]
    timezone: str | None = field(default=None, repr=False)
    """The session's, on whose clock `to_frame` gives times."""
    z: Array = field(default_factory=_nothing)
    status: "Status | None" = None
    """These two come from a batch that asked for them."""
    inputs: list[str] = field(default_factory=list, repr=False)
    """The names of x's columns, if the session has any."""

    def to_frame(self) -> "DataFrame":
        if self.labels:
            shares = {
                f"p({name})": p for name, p in zip(self.labels, self.probabilities.T, strict=True)
            }
            return _frame({"label": self.label, **shares})
        columns: dict[str, Any] = (
            self._row_of_all() if self.aggregate else _places(self.x, self.inputs, _ARRAYS)
        )
        columns |= {name: getattr(self, name) for name in ("mean", "variance", "lower", "upper")}
        for index, level in enumerate(self.levels):
            columns[f"q{level:g}" + ("_" if self.mean.ndim > 1 else "")] = self.quantiles[:, index]
        return _frame(columns | {"above": self.above}, self.timezone)

    def _row_of_all(self) -> dict[str, Any]:
        """What was aggregated. Along one axis, that includes the first and the last x."""
        row: dict[str, Any] = {"aggregate": [self.aggregate], "targets": [len(self.x)]}
        if not self.inputs and "x" in (places := _frame({"x": self.x}, self.timezone)):
            row |= {"from": [places["x"].min()], "to": [places["x"].max()]}
        return row


@dataclass(frozen=True, kw_only=True)
class Samples:
    x: list[Any] = field(repr=False)
    samples: Array
    """[draws, targets], or [draws, targets, outputs]."""
    warnings: list[Notice]
    timezone: str | None = field(default=None, repr=False)
    inputs: list[str] = field(default_factory=list, repr=False)
    """The names of x's columns, if the session has any."""

    def to_frame(self) -> "DataFrame":
        wide = "_" if self.samples.ndim > 2 else ""
        return _frame(
            _places(self.x, self.inputs)
            | {f"sample{i}{wide}": draw for i, draw in enumerate(self.samples)},
            self.timezone,
        )


@dataclass(frozen=True, kw_only=True)
class Backtest:
    """Forecasts from past moments, beside what came."""

    mae: float
    baseline_mae: float
    """Of the seasonal naive forecast."""
    bias: float | None
    """The sum of the means over the sum of y, unless that is 0."""
    coverage: float
    rows: list[dict[str, Any]] = field(repr=False)
    """Each has `as_of`, `x`, `y`, `mean`, `lower` and `upper`."""
    revision: int
    model: dict[str, str]
    warnings: list[Notice]
    timezone: str | None = field(default=None, repr=False)

    def to_frame(self) -> "DataFrame":
        columns = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        for name in ("as_of", "x"):
            columns[name] = _as_times(columns[name], self.timezone)
        return _frame(columns, self.timezone)


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    x: list[Any]
    warnings: list[Notice]
    timezone: str | None = field(default=None, repr=False)
    """Set if the session's x is known to be a time, which `to_frame` then gives."""
    inputs: list[str] = field(default_factory=list, repr=False)
    """The names of x's columns, if the session has any."""

    def to_frame(self) -> "DataFrame":
        return _frame(_places(_as_times(self.x, self.timezone), self.inputs), self.timezone)


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """What a curve holds between two x: the mean x, mean y and number of each cell's points."""

    x: list[Any]
    y: Array
    count: NDArray[np.int64]
    drivers: dict[str, Array] = field(default_factory=dict)
    """The mean of each one's known values: NaN where there are none, or cells are merged."""
    timezone: str | None = field(default=None, repr=False)

    def to_frame(self) -> "DataFrame":
        own = {"x": _as_times(self.x, self.timezone), "y": self.y, "count": self.count}
        drivers = {f"drivers.{n}" if n in own else n: v for n, v in self.drivers.items()}
        return _frame(own | drivers, self.timezone)


@dataclass(frozen=True, kw_only=True)
class Status:
    state: str
    score: float
    since: float | str | None = None
    last: dict[str, Any] | None = None
    """`x` and `y`"""
    expected: dict[str, float] | None = None
    """`mean`, `lower` and `upper`"""


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    id: str | None = None
    model: str
    model_version: str
    count: int
    revision: int
    state_bytes: int
    window: float | None = None
    transform: str | None = None
    coordinates: str | None = None
    ttl_seconds: float | None = None
    source: str | None = None
    y_min: float | None = None
    y_max: float | None = None
    timezone: str | None = None
    periods: list[float] | None = None
    inputs: int | list[dict[str, Any]] | None = None
    drivers: list[str] | None = None
    holidays: str | list[str] | None = None
    tags: dict[str, str] = field(default_factory=dict)
    watch: bool = False
    extent: list[list[float]] | None = None
    status: Status | None = None
    """In a list of sessions, for those that are watched."""
    accepted_until: float | None = None


def built(kind: type[Result], reply: Mapping[str, Any], **sent: Any) -> Result:
    """A result from a reply. Fields that a later service adds are passed over."""
    known = {each.name for each in fields(kind)}
    found = {name: value for name, value in {**sent, **reply}.items() if name in known}
    for name in found.keys() & _ARRAYS:
        found[name] = np.asarray(found[name], np.float64)
    if isinstance(drivers := found.get("drivers"), dict):
        found["drivers"] = {name: np.asarray(v, np.float64) for name, v in drivers.items()}
    if isinstance(found.get("count"), list):
        found["count"] = np.asarray(found["count"], np.int64)
    if "warnings" in found:
        found["warnings"] = [Notice(each["code"], each["message"]) for each in found["warnings"]]
    if isinstance(found.get("status"), dict):
        found["status"] = built(Status, found["status"])
    if isinstance(found.get("x"), np.ndarray):
        found["x"] = found["x"].tolist()
    return kind(**found)
