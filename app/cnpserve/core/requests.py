"""The questions that can be put to a state, as users send them."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from cnpserve.core import values
from cnpserve.core.aggregating import Aggregate
from cnpserve.core.arrays import Floats
from cnpserve.core.backtesting import MOST_MOMENTS, Backtest
from cnpserve.core.engine import Engine
from cnpserve.core.options import Strict, Value
from cnpserve.core.replies import (
    BacktestReply,
    PredictionReply,
    SamplesReply,
    StretchReply,
)
from cnpserve.core.state import State
from cnpserve.core.timeline.strays import without_strays
from cnpserve.errors import InvalidError

MOST_QUANTILES = 100


def _rising(levels: list[float]) -> list[float]:
    if levels != sorted(levels):
        raise ValueError("the levels must rise, as in [0.1, 0.5, 0.9]")
    return levels


Interval = Annotated[
    float | None, Field(gt=0, lt=1, description="Add bounds that hold this share of outcomes.")
]
Levels = Annotated[
    list[Annotated[float, Field(gt=0, lt=1)]],
    Field(min_length=1, max_length=MOST_QUANTILES),
    AfterValidator(_rising),
]
Quantiles = Annotated[Levels | None, Field(description="Add the quantiles at these rising levels.")]
Above = Annotated[Value | None, Field(description="Add the chance that y exceeds this.")]
Latent = Annotated[bool, Field(description="Describe the function itself, without the noise.")]
Ahead = Annotated[
    float | str | None,
    Field(description="In place of x: this far past a curve's last x, as a length or a duration."),
]
Step = Annotated[
    float | str | None, Field(description="The step of `ahead`. Default: the curve's usual one.")
]
OpenOnly = Annotated[
    bool, Field(description="With `ahead`: skip the hours and days that the data never covers.")
]
Aggregated = Annotated[
    Aggregate | None, Field(description="One row: the distribution of the targets' sum or mean.")
]


class Targeted(Strict):
    x: Any = Field(None, description="Where to answer, in the same form as a context's x.")
    ahead: Ahead = None
    step: Step = None
    open_only: OpenOnly = False
    latent: Latent = False
    drivers: Any = Field(
        None, description="By name: a value for each target, or one for all. Null is unknown."
    )
    as_of: float | str | None = Field(
        None, description="Answer from a curve's points up to this x alone, as it would have then."
    )

    def moment(self, engine: Engine) -> float | None:
        if self.as_of is None:
            return None
        engine.require("as_of")
        return engine.place(self.as_of, "as_of")

    def then(self, state: State) -> State:
        """The state at `as_of`. The other methods take it, or the present one."""
        moment = self.moment(state.engine)
        return state if moment is None else state.until(moment)

    def require_ahead_for_its_options(self) -> None:
        if self.ahead is None and (self.step is not None or self.open_only):
            name = "open_only" if self.step is None else "step"
            raise InvalidError(f"{name} goes with ahead. Give that, or leave {name} out.")

    def targets(self, state: State) -> Floats:
        """[targets, ...]"""
        if (self.x is None) == (self.ahead is None):
            raise InvalidError("Say where to answer, with either x or ahead.")
        self.require_ahead_for_its_options()
        if self.ahead is None:
            return state.engine.targets(self.x)
        step = None if self.step is None else values.length(self.step, "step")
        return self.then(state).ahead(values.length(self.ahead, "ahead"), step, self.open_only)

    def told(self, state: State, x: Floats) -> State:
        """The state that answers at the targets x, given any drivers there."""
        state, moment, drivers = self.then(state), self.moment(state.engine), None
        if self.drivers is not None:
            drivers = state.engine.drivers(self.drivers, len(x), what="target")
        if moment is not None and (names := state.family.drivers):
            stored, given = state.stored_drivers(x, moment), self.drivers or ()
            left_out = [name not in given for name in names]
            drivers = stored if drivers is None else np.where(left_out, stored, drivers)
        return state if drivers is None else state.told(x, drivers)

    def _made_targets(self, engine: Engine, x: Floats) -> Floats | list[str]:
        """The targets of `ahead`: as times if it was a duration."""
        return engine.as_asked(x[:, 0], timed=values.is_time(self.ahead))


class PredictionRequest(Targeted):
    interval: Interval = None
    quantiles: Quantiles = None
    above: Above = None
    aggregate: Aggregated = None

    def answer(self, state: State, x: Floats | None = None) -> PredictionReply:
        """`x` is `targets(state)`, if the caller has made them already."""
        x = self.targets(state) if x is None else x
        return self.answer_of(self.told(state, x), x)

    def answer_of(self, told: State, x: Floats) -> PredictionReply:
        """The rest of `answer`, for a caller that has the state from `told` already."""
        asked = self.interval, self.quantiles, self.above, self.latent, self.aggregate
        reply = told.prediction(x, *asked)
        if self.ahead is not None:
            reply["x"] = self._made_targets(told.engine, x)
        return reply


class SamplesRequest(Targeted):
    count: int = Field(ge=1)
    seed: int | None = Field(None, ge=0, description="The same seed and state give the same draws.")

    def answer(self, state: State, x: Floats | None = None) -> SamplesReply:
        state.engine.require("samples")
        x = self.targets(state) if x is None else x
        reply = self.told(state, x).samples(x, self.count, self.seed, self.latent)
        if self.ahead is not None:
            reply["x"] = self._made_targets(state.engine, x)
        return reply


class BacktestRequest(Strict):
    ahead: float | str = Field(description="How far each forecast goes: a length or a duration.")
    count: int = Field(12, ge=1, le=MOST_MOMENTS, description="How many moments to forecast from.")
    interval: float = Field(0.9, gt=0, lt=1, description="The share between lower and upper.")

    def planned(self, state: State) -> Backtest:
        state.engine.require("backtests")
        length = values.length(self.ahead, "ahead")
        # What `ahead` refuses in a prediction, such as a number of steps, is refused here too.
        state.ahead(length, None)
        return Backtest(state, length, self.count)

    def answer(self, planned: Backtest) -> BacktestReply:
        return planned.reply(self.interval, timed=values.is_time(self.ahead))


class Stretch(NamedTuple):
    """A stretch of a curve's x, ends included: numbers or times, or None for no end."""

    start: Any = None
    end: Any = None

    def ends(self, engine: Engine) -> tuple[float, float]:
        engine.require("stretches")
        low = -math.inf if self.start is None else engine.place(self.start, "from")
        high = math.inf if self.end is None else engine.place(self.end, "to")
        if low > high:
            raise InvalidError("from lies after to. Give the earlier end first.")
        return low, high

    def answer(self, state: State) -> StretchReply:
        """What the curve holds there. x comes back as times if an end is one."""
        engine = state.engine
        cells, touched = state.stretch(*self.ends(engine))
        reply: StretchReply = {
            "x": engine.as_asked(cells.x[touched], timed=any(map(values.is_time, self))),
            "y": engine.transforms.backward_values(cells.y[touched]),
            "count": cells.counts[touched].astype(int).tolist(),
        }
        if touched.any():
            stray = np.ones(len(cells.x), bool)
            stray[without_strays(cells.x, engine.family.whole_from(state.summary))] = False
            if stray[touched].any():
                reply["strays"] = np.flatnonzero(stray[touched]).tolist()
        if names := engine.family.drivers:
            means: Floats = np.zeros((0, len(names)))
            if touched.any():
                means = engine.family.cell_drivers(state.summary)[touched]
            reply["drivers"] = dict(zip(names, means.T.copy(), strict=True))
        return reply
