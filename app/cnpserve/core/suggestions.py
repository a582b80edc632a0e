"""A request for suggestions, as users send it."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from cnpserve.core import values
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.engine import Engine
from cnpserve.core.options import ID_PATTERN, Strict, Value
from cnpserve.core.region import Region, Sum, among
from cnpserve.core.replies import Notice, SuggestionsReply, as_sent, notice
from cnpserve.core.state import State
from cnpserve.core.suggesting import Goal, Search
from cnpserve.core.summary import sorted_runs
from cnpserve.errors import ConflictError, InvalidError

MOST_CONSTRAINTS = 16
MOST_PENDING = 1000


class Constraint(Strict):
    weights: Any = Field(None, description="Of a sum of inputs: by name, or a list in their order.")
    session: str | None = Field(
        None, pattern=ID_PATTERN, description="Another outcome, measured over the same inputs."
    )
    min: Value | None = None
    max: Value | None = None

    @model_validator(mode="after")
    def _limit_one_thing(self) -> Self:
        if (self.weights is None) == (self.session is None):
            raise ValueError("give either weights or session")
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        low, high = self.ends
        if low > high or (self.session and low == high):
            raise ValueError("min must be less than max. They may be equal only for a sum")
        return self

    @property
    def ends(self) -> tuple[float, float]:
        low = -math.inf if self.min is None else self.min
        return low, math.inf if self.max is None else self.max

    def as_sum(self, engine: Engine, place: str) -> Sum:
        inputs, given = engine.family.inputs, self.weights
        if isinstance(given, dict):
            given = inputs.in_order(given, place, absent=0)
        weights = values.numbers(given, place, 1)[:, 0]
        if len(weights) != engine.family.axes or not weights.any():
            raise InvalidError(f"{place} must hold a weight for each input, and not all of them 0.")
        if (chosen := inputs.is_choice & (weights != 0)).any():
            name = inputs.names[chosen.argmax()]
            raise InvalidError(f"{place} has {name!r}, which is a choice. Only numbers add up.")
        return Sum(weights, *self.ends)

    def require_fit(self, other: State, engine: Engine, place: str) -> None:
        """Refuse an outcome that cannot be predicted at the engine's places."""
        if not other.summary.count:
            raise ConflictError(f"{place} has no points yet. Add some first.", "empty_session")
        own, theirs = engine.family, other.family
        alike = (
            (own.inputs.names, own.inputs.choices) == (theirs.inputs.names, theirs.inputs.choices)
            and (own.inputs.log == theirs.inputs.log).all()
            and own.transforms.lonlat == theirs.transforms.lonlat
        )
        if not alike or "constraints" not in other.engine.capabilities:
            raise InvalidError(
                f"{place} must be a session of `surface` or `field` with the same `inputs` and "
                "`coordinates` as this one."
            )

    def chance(self, other: State, x: Floats) -> Floats:
        """[places]: that the other outcome comes out within the limits at x."""
        found = other.engine.transforms.backward(other.posterior.predict(x).distribution)
        # A value at a limit is within it, which matters where y_min puts a mass there.
        reaches = 1.0 if self.min is None else found.above(math.nextafter(self.min, -math.inf))
        exceeds = 0.0 if self.max is None else found.above(self.max)
        return np.ravel(reaches - exceeds).clip(1e-30, 1)


class SuggestionsRequest(Strict):
    count: int = Field(ge=1)
    candidates: Any = Field(None, description="Places to choose among, in the form of x.")
    goal: Goal = "explore"
    bounds: Any = Field(None, description="The box to search: [low, high] for each axis.")
    pending: Any = Field(None, description="Places that are being measured, in the form of x.")
    constraints: Annotated[list[Constraint], Field(max_length=MOST_CONSTRAINTS)] = Field(
        [], description="Limits on sums of inputs, and on other sessions' outcomes."
    )

    def sessions(self, engine: Engine) -> list[str]:
        """The ids of the other sessions, whose states `answer` needs."""
        if self.constraints:
            engine.require("constraints")
        return list(dict.fromkeys(each.session for each in self.constraints if each.session))

    def _pending(self, engine: Engine) -> Floats:
        if self.pending is None or self.pending == []:
            return np.zeros((0, engine.family.axes))
        engine.require("pending")
        if (count := len(values.listed(self.pending))) > MOST_PENDING:
            raise InvalidError(f"pending has {count:,} points, and the most is {MOST_PENDING:,}.")
        return engine.transforms.placed(engine.inputs(self.pending, "pending"))

    def _search(self, state: State, box: Floats, others: Mapping[str, State]) -> Search:
        engine, sums, chances = state.engine, [], []
        for index, each in enumerate(self.constraints):
            engine.require("constraints")
            place = f"constraints[{index}]"
            if each.session is None:
                sums.append(each.as_sum(engine, f"{place}.weights"))
            else:
                each.require_fit(others[each.session], engine, f"{place}.session")
                chances.append(partial(each.chance, others[each.session]))
        region = Region(engine.family.inputs, box, sums)
        if region.is_empty:
            axis = int((region.box[:, 0] > region.box[:, 1]).argmax())
            raise InvalidError(
                f"{region.inputs.label(axis)} has no possible value within the bounds. Widen them."
            )
        return Search(self.goal, region, self._pending(engine), chances)

    def _candidates(self, state: State, search: Search) -> tuple[Floats, Ints]:
        """The candidates, and the indices of the distinct ones that are possible."""
        engine = state.engine
        if self.candidates is None:
            x = engine.transforms.placed(state.posterior.candidates(search))
            possible = np.ones(len(x), bool)
        else:
            x = engine.targets(self.candidates, "candidates")
            unwrapped, west = x.copy(), search.region.box[0, 0]
            if engine.transforms.lonlat and self.bounds is not None:
                unwrapped[:, 0] -= 360 * np.floor((x[:, 0] - west) / 360)
            possible = search.region.holds(unwrapped)
        if not len(x):
            return x, np.zeros(0, np.int64)
        order, starts = sorted_runs(x)
        distinct = np.sort(order[starts])
        return x, distinct[possible[distinct]]

    def answer(self, state: State, others: Mapping[str, State] | None = None) -> SuggestionsReply:
        """Candidates that are chosen come back as they were sent, but named points as lists."""
        engine, inputs = state.engine, state.family.inputs
        engine.require("suggestions")
        box = _box(engine, self.bounds)
        if self.candidates is None and not np.isfinite(box).all():
            seen = state.posterior.bounds().clip(box[:, :1], box[:, 1:])
            box = np.where(np.isfinite(box), box, seen)
        search = self._search(state, box, others or {})
        x, possible = self._candidates(state, search)
        taken = np.vstack([search.pending, state.posterior.settled_sites()])
        usable = possible[~among(engine.transforms.placed(x[possible]), taken)]
        if self.count > len(usable):
            raise self._too_few(len(usable), len(possible), bool(inputs.names))
        picks, warnings = state.best(x[usable], self.count, search)
        chosen = usable[picks]
        warnings += _about_limits(search, x[chosen])
        if inputs.names:
            return {"x": inputs.written(x[chosen]), "warnings": warnings}
        if self.candidates is not None:
            return {"x": [values.listed(self.candidates)[i] for i in chosen], "warnings": warnings}
        if x.shape[1] == 1 and self.bounds and values.is_time(self.bounds[0][0]):
            return {"x": engine.as_asked(x[chosen, 0], timed=True), "warnings": warnings}
        if self.bounds is not None and engine.transforms.lonlat:
            x[:, 0] = _like_the_bounds(x[:, 0], *map(float, self.bounds[0]))
        return {"x": as_sent(x[chosen]), "warnings": warnings}

    def _too_few(self, usable: int, possible: int, named: bool) -> InvalidError:
        within = " within the bounds" if named or self.bounds is not None else ""
        if any(each.weights is not None for each in self.constraints):
            within = " within the bounds and the limits on sums"
        if usable < possible:
            within += f", besides {possible - usable} that are pending or were measured exactly"
        return InvalidError(
            f"count is {self.count}, but there are only {usable} distinct candidates{within}."
        )


def _like_the_bounds(longitude: Floats, west: float, east: float) -> Floats:
    """A state holds longitudes from -180 to 180, so only the bounds show how the user counts."""
    if west > east:
        return longitude % 360 if west > 180 else longitude
    found: Floats = longitude + 360 * np.round(((west + east) / 2 - longitude) / 360)
    return found


def _about_limits(search: Search, chosen: Floats) -> list[Notice]:
    if not (doubtful := (chances := search.chance(chosen)) < 0.5).any():
        return []
    message = (
        f"{doubtful.sum()} of {len(chosen)} suggestions are more likely than not to break a limit "
        f"on another outcome. The first, at index {doubtful.argmax()}, has a chance of "
        f"{chances[doubtful][0]:.0%} of keeping to them."
    )
    return [notice("limit_unlikely", message)]


def _box(engine: Engine, bounds: Any) -> Floats:
    """[axes, (low, high)], infinite where neither `bounds` nor the inputs set an end.

    Longitudes may run east across the 180th meridian.
    """
    inputs, axes = engine.family.inputs, engine.family.axes
    box = np.stack([inputs.low, inputs.high], 1)
    if bounds is None:
        return box
    engine.require("bounds")
    if isinstance(bounds, dict) and inputs.names:
        bounds = inputs.in_order(bounds, "bounds", absent=None)
    pairs = isinstance(bounds, list) and all(
        (type(pair) is list and len(pair) == 2) or (pair is None and inputs.names)
        for pair in bounds
    )
    if not pairs or len(bounds) != axes:
        raise InvalidError(f"bounds must hold a [low, high] for each of x's {axes} axes.")
    for axis, pair in enumerate(bounds):
        if pair is None:
            continue
        if inputs.is_choice[axis]:
            raise InvalidError(
                f"bounds[{axis}] must be null, as {inputs.names[axis]!r} is a choice."
            )
        box[axis] = [engine.place(end, f"bounds[{axis}]") for end in pair]
        if inputs.log[axis] and box[axis].min() <= 0:
            raise InvalidError(f"bounds[{axis}] must be above zero, as it is on a log scale.")
    engine.transforms.require_on_earth(box.T, "The corner of bounds")
    if engine.transforms.lonlat and box[0, 0] > box[0, 1]:
        box[0, 1] += 360
    if (reversed_ends := box[:, 0] > box[:, 1]).any():
        raise InvalidError(f"bounds[{reversed_ends.argmax()}] must be [low, high], in that order.")
    return np.stack([np.maximum(box[:, 0], inputs.low), np.minimum(box[:, 1], inputs.high)], 1)
