"""The bodies and queries of requests, and the replies as the OpenAPI document describes them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from cnpserve.core.manifest import Card
from cnpserve.core.options import MOST_DRIVERS, DataOptions, SessionOptions, Strict, validated
from cnpserve.core.requests import (
    MOST_QUANTILES,
    Above,
    Aggregated,
    Interval,
    Latent,
    OpenOnly,
    PredictionRequest,
)
from cnpserve.core.status import Condition
from cnpserve.sessions.changes import Points

Values = list[float] | list[list[float]]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class ContextQuery(Query):
    score: bool = Field(False, description="Also give each point's standardised residual.")
    allow_leap: bool = Field(False, description="Accept an x very far from all earlier ones.")
    replace: bool = Field(False, description="First take out a curve's points at the same x.")


class PredictionQuery(Query):
    x: list[str] = Field(
        [], description="Once for each target; a field's as `1,2`.", examples=[["2.5"]]
    )
    grid: list[str] = Field([], description="START,STOP,COUNT, once for each axis.")
    ahead: str | None = Field(None, description="This far past a curve's last x, as in `24h`.")
    step: str | None = Field(None, description="The step of `ahead`. Default: the usual one.")
    open_only: OpenOnly = False
    interval: Interval = None
    quantiles: list[float] = Field(
        [], max_length=MOST_QUANTILES, description="Once for each level, rising."
    )
    above: Above = None
    latent: Latent = False
    drivers: list[str] = Field(
        [],
        max_length=MOST_DRIVERS,
        description="NAME:VALUES, once for each driver: a value for each target, with commas "
        "between, or one for all. An empty value is unknown.",
    )
    aggregate: Aggregated = None
    as_of: str | None = Field(None, description="Answer from a curve's points up to this x alone.")


class StretchQuery(Query):
    start: str | None = Field(None, alias="from", description="A number or a time. Included.")
    end: str | None = Field(None, alias="to", description="A number or a time. Included.")


class StatelessRequest(PredictionRequest, DataOptions):
    context: Points = Points(x=[], y=[])
    drivers: Any = Field(
        None,
        description="By name: a value for each target, or one for all. The names are those of "
        "the context's `drivers`. A list of names is the option, and leaves them unknown.",
    )

    def options(self) -> DataOptions:
        """`drivers` is both an option and a field of a question, and its form tells which."""
        names = self.drivers if isinstance(self.drivers, list) else None
        if names is None and isinstance(self.context.drivers, dict):
            names = list(self.context.drivers)
        if names is None and self.drivers is None:
            return self
        checked = validated(DataOptions, {"drivers": names})
        return self.model_copy(update={"drivers": checked.drivers})

    def question(self) -> PredictionRequest:
        return self.model_copy(update={"drivers": None}) if isinstance(self.drivers, list) else self


class BatchRequest(Strict):
    operations: list[Any] = Field(
        description="Each has a `session`, and any of `create`, `context` (with `score`, "
        "`allow_leap` and `replace`), the fields of a prediction, and `status` (with `now`)."
    )


class Notice(BaseModel):
    code: str
    message: str


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int
    code: str
    detail: str


class Cards(BaseModel):
    models: list[Card]


class Reading(BaseModel):
    x: float | str
    y: float


class Expected(BaseModel):
    mean: float
    lower: float
    upper: float


class Status(BaseModel):
    state: Condition
    score: float = Field(description="Grows with the evidence, and passes 1 as an alarm starts.")
    since: float | str | None = Field(description="The x at which the state began.")
    last: Reading | None
    expected: Expected | None


class Session(SessionOptions):
    model_config = ConfigDict(extra="ignore")

    id: str
    model_version: str = Field(description="The version that answers for the session now.")
    count: int
    revision: int
    state_bytes: int
    extent: list[list[float]] | None = Field(
        description="For each axis, the least and the greatest x that the session holds."
    )
    status: Status | None = Field(None, description="In a listing, if it is watched.")
    last_status: Status | None = Field(
        None, description="In a listing, if it is silent: its status at its last reading."
    )
    deleted: int | None = Field(None, description="After deleting a stretch: how many points.")


class UnreadableSession(BaseModel):
    id: str
    problem: Problem


class SessionPage(BaseModel):
    sessions: list[Session | UnreadableSession]
    next_cursor: str | None
    warnings: list[Notice]


class Written(BaseModel):
    count: int
    revision: int
    warnings: list[Notice]
    z: Values | list[None] | None = None


class Stretch(BaseModel):
    """For each cell: the mean x and mean y of its points, and how many they are."""

    x: list[float] | list[str]
    y: list[float]
    count: list[int]
    drivers: dict[str, list[float | None]] | None = Field(
        None, description="The mean of each one's known values. Null in merged cells."
    )
    strays: list[int] = Field([], description="Indices of cells far from the rest, and not used.")


class ModelVersion(BaseModel):
    name: str
    version: str


class Prediction(BaseModel):
    """A classifier gives `labels`, `probabilities` and `label` in place of mean and variance."""

    mean: Values | None = None
    variance: Values | None = None
    lower: Values | None = None
    upper: Values | None = None
    quantiles: list[Values] | None = Field(None, description="A row for each target.")
    above: Values | None = None
    x: Values | list[str] | None = None
    aggregate: str | None = Field(None, description="If set, there is one row for all of x.")
    labels: list[str] | None = None
    probabilities: list[list[float]] | None = None
    label: list[str] | None = None
    count: int
    revision: int
    model: ModelVersion
    warnings: list[Notice]


class BacktestRow(BaseModel):
    as_of: float | str
    x: float | str
    y: float
    mean: float
    lower: float
    upper: float


class Backtest(BaseModel):
    mae: float = Field(description="The mean absolute error of the rows' means.")
    baseline_mae: float = Field(description="That of the seasonal naive forecast.")
    bias: float | None = Field(description="The sum of the means over that of y, unless that is 0.")
    coverage: float = Field(description="The share of y from lower to upper.")
    rows: list[BacktestRow]
    revision: int
    model: ModelVersion
    warnings: list[Notice]


class Samples(BaseModel):
    samples: list[Values]
    x: list[float] | list[str] | None = None
    warnings: list[Notice]


class Suggestions(BaseModel):
    x: list[Any]
    warnings: list[Notice]


class Importance(BaseModel):
    inputs: list[str] = Field(description="Their names, or else x0, x1 and so on.")
    shares: list[float] = Field(description="They add up to 1, or are all 0 if y is level.")
    warnings: list[Notice]


class BatchResults(BaseModel):
    """A result that is not a problem also has `z` and a `status` object, if they were asked for."""

    results: list[Prediction | Written | Problem]


class Health(BaseModel):
    status: str
    detail: str | None = Field(None, description="What the store cannot do now, if anything.")
