"""A prediction asked for in a query: its targets one by one, as a grid, or `ahead`."""

import math
from typing import Any

import numpy as np

from cnpserve.api.schemas import PredictionQuery
from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.engine import Engine
from cnpserve.core.options import validated
from cnpserve.core.replies import PredictionReply, as_sent
from cnpserve.core.requests import PredictionRequest
from cnpserve.core.state import State
from cnpserve.errors import InvalidError

_DRIVER_WORDS = {"": None, "null": None, "true": True, "false": False}


def _drivers(texts: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in texts:
        name, colon, listed = text.rpartition(":")
        if not colon:
            raise InvalidError(
                f"drivers is {text[:60]!r}, but must be NAME:VALUES, as in temperature:21.5,23."
            )
        if name in found:
            raise InvalidError(f"drivers has {name[:64]!r} twice. Join its values with commas.")
        column = [_DRIVER_WORDS.get(value.strip().lower(), value) for value in listed.split(",")]
        found[name] = column if len(column) > 1 else column[0]
    return found


def as_request(query: PredictionQuery, engine: Engine) -> PredictionRequest:
    """What a POST would hold, but for a grid's targets."""
    if [bool(query.x), bool(query.grid), query.ahead is not None].count(True) != 1:
        raise InvalidError(
            "Say where to predict, with one of x=1&x=2, grid=START,STOP,COUNT and ahead=24h."
        )
    fields = {name: getattr(query, name) for name in query.model_fields_set - {"grid"}}
    if query.x and engine.manifest.inputs.kind == "drawings":
        raise InvalidError("Drawings do not fit in a query. Send them with POST.", "unsupported")
    if query.x and engine.family.axes > 1:
        fields["x"] = [values.parts_of(text) for text in query.x]
    if query.drivers:
        fields["drivers"] = _drivers(query.drivers)
    request = validated(PredictionRequest, fields)
    request.require_ahead_for_its_options()
    return request


class Grid:
    def __init__(self, texts: list[str], engine: Engine) -> None:
        engine.require("grid")
        if engine.family.inputs.is_choice.any():
            raise InvalidError("A grid cannot run over choices. List the targets as x.")
        if len(texts) != (axes := engine.family.axes):
            raise InvalidError(f"This model's x has {axes} axes. Give grid once for each.")
        self._axes = [_axis(text, index) for index, text in enumerate(texts)]
        self.size = math.prod(count for _, _, count in self._axes)

    def points(self, engine: Engine) -> Floats:
        spans = list[Floats]()
        for index, (*ends, count) in enumerate(self._axes):
            start, stop = (engine.place(end, f"An end of grid[{index}]") for end in ends)
            spans.append(np.linspace(start, stop, count))
        x = values.lattice(spans)
        engine.transforms.require_on_earth(x, "grid")
        engine.family.inputs.require_positive_logs(x, "grid")
        return x

    def answer(self, state: State, request: PredictionRequest) -> PredictionReply:
        """With the grid's points, as times if an end is one."""
        engine, x = state.engine, self.points(state.engine)
        timed = any(map(values.is_time, self._axes[0][:2]))
        reply = request.answer(state, x)
        reply["x"] = engine.as_asked(x[:, 0], timed) if timed else as_sent(x)
        return reply


def _axis(text: str, index: int) -> tuple[str, str, int]:
    *ends, count = (part.strip("+ ") for part in text.split(","))
    if len(ends) != 2 or not count.isdecimal() or not 0 < float(count) < 1e300:
        raise InvalidError(
            f"grid[{index}] is {text[:80]!r}, but must be START,STOP,COUNT, with a whole COUNT of "
            "1 or more."
        )
    return ends[0], ends[1], int(float(count))
