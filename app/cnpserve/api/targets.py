"""The targets of a GET request: listed one by one, or as a grid."""

import math
from typing import Any

import numpy as np

from cnpserve.api.calls import Call
from cnpserve.api.schemas import PredictionQuery
from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.engine import Engine
from cnpserve.core.replies import PredictionReply, as_sent
from cnpserve.core.state import State
from cnpserve.errors import InvalidError


def target_count(call: Call, query: PredictionQuery) -> int:
    if bool(query.x) == bool(query.grid):
        raise InvalidError("Say where to predict, with either x=1&x=2 or grid=START,STOP,COUNT.")
    if query.x:
        call.require_at_most("max_targets", len(query.x), "targets")
        return len(query.x)
    count = math.prod(_axis(text, index)[2] for index, text in enumerate(query.grid[:8]))
    call.require_at_most("max_grid", count, "grid points")
    return count


def _axis(text: str, index: int) -> tuple[str, str, int]:
    *ends, count = (part.strip("+ ") for part in text.split(","))
    if len(ends) != 2 or not count.isdecimal() or not 0 < float(count) < 1e300:
        raise InvalidError(
            f"grid[{index}] is {text[:80]!r}, but must be START,STOP,COUNT, with a whole COUNT of "
            "1 or more."
        )
    return ends[0], ends[1], int(float(count))


def _grid(engine: Engine, texts: list[str]) -> tuple[Floats, Any]:
    """The grid's points, and the same in the form that they were asked in."""
    engine.require("grid")
    size = engine.family.axes
    if len(texts) != size:
        raise InvalidError(f"This model's x has {size} axes. Give grid once for each.")
    axes = [_axis(text, index) for index, text in enumerate(texts)]
    spans: list[Floats] = []
    for index, (*ends, count) in enumerate(axes):
        start, stop = (engine.place(end, f"An end of grid[{index}]") for end in ends)
        spans.append(np.linspace(start, stop, count))
    x = values.lattice(spans)
    engine.transforms.require_on_earth(x, "grid")
    timed = any(map(values.is_time, axes[0][:2]))
    return x, engine.as_asked(x[:, 0], timed) if timed else as_sent(x)


def predict_query(state: State, query: PredictionQuery) -> PredictionReply:
    engine = state.engine
    if query.grid:
        x, as_asked = _grid(engine, query.grid)
        return {"x": as_asked, **state.prediction(x, query.interval)}
    if engine.manifest.inputs.kind == "drawings":
        raise InvalidError("Drawings do not fit in a query. Send them with POST.", "unsupported")
    one_axis = engine.family.axes == 1
    listed = query.x if one_axis else [text.split(",") for text in query.x]
    return state.prediction(engine.targets(listed), query.interval)
