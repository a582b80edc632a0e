"""What to send for each of a session's methods."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cnpserve.client import plans
from cnpserve.client.plans import fields
from cnpserve.client.requests import (
    BYTES,
    Plan,
    Request,
    joined,
    key_of_part,
    part_of,
    parts,
    repeatable,
    require_finite,
    require_lengths,
    require_present,
    reworded,
)
from cnpserve.core.values import LARGEST, is_time, listed
from cnpserve.driver_times import require_times_of_targets
from cnpserve.errors import CnpError, InvalidError, NotFoundError
from cnpserve.frames import Seen
from cnpserve.plain import plain, plain_constraints, plain_drivers, plain_list, require_one_y_each
from cnpserve.results import (
    Backtest,
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
    built,
)

_MOST_PARTS = 1000
"""A session recognises a repeat only among its last this many writes."""


class SessionPlans:
    def __init__(self, id: str, chunk_size: int) -> None:
        self._id, self._path, self._size = id, plans.session_path(id), chunk_size
        self._timezone: str | None = None
        self._timed, self._seen = False, Seen()
        self._drivers: list[str] | None = None

    def note(self, info: SessionInfo) -> SessionInfo:
        """Learn the session's clock, on which results give their times, its drivers and inputs."""
        self._drivers = info.drivers
        self._seen.knowing(info.inputs)
        self._timezone, self._timed = info.timezone, self._timed or info.watch
        return info

    @property
    def _clock(self) -> str | None:
        """The zone of x, if x is known to be a time."""
        return self._timezone or ("UTC" if self._timed else None)

    def write(
        self,
        route: str,
        points: dict[str, Any],
        key: str | None,
        progress: Callable[[int], None] | None = None,
        **flags: bool,
    ) -> Plan[Written]:
        """`points` has the fields of the body, as the user holds them."""
        columns = self._columns(**points)
        x, replies = columns["x"], []
        # A repeat starts from the first part, which the session must then still remember.
        slices = parts(x, max(self._size, len(x) // _MOST_PARTS + 1))
        if flags.get("replace"):
            # Parts would not be one step, and a later one could take out an earlier one's points.
            slices = [slice(0, None)]
        with repeatable(key) as key:
            for part in slices:
                body = part_of(columns, part)
                path, part_key = f"{self._path}/{route}", key_of_part(key, part)
                try:
                    replies.append((yield Request("POST", path, body, fields(**flags), part_key)))
                except CnpError as error:
                    if not replies:
                        raise
                    done = f"The first {part.start:,} points went through"
                    raise reworded(error, f"{done}, and indices count from there.") from None
                if progress:
                    progress(len(body["x"]))
        self._timed |= is_time(x[0]) and not self._seen.inputs
        if scores := [z for reply in replies for z in reply.pop("z", [])]:
            wide = next((z for z in scores if z is not None), 0)
            replies[-1]["z"] = [np.full(np.shape(wide), np.nan) if z is None else z for z in scores]
        written = built(Written, joined(replies, []))
        return self._seen.written(written, points["x"], points["y"], not self._timezone)

    def _columns(self, x: Any, y: Any, drivers: Any, **others: Any) -> dict[str, Any]:
        """A write's body, checked as far as it must be before any part of it is sent."""
        x, y = plain_list(self._seen.arranged(x)), plain_list(self._seen.arranged(y, "y"))
        require_one_y_each(x, y)
        columns = {"x": x, "y": y} | self._fields(drivers, **others)
        require_lengths(columns, len(x), "point")
        for name, values in columns.items():
            if isinstance(values, list):
                require_present(values, name)
        return columns

    def _fields(self, drivers: Any, **others: Any) -> dict[str, Any]:
        return fields(drivers=plain_drivers(drivers, self._drivers), **others)

    def predict(self, x: Any, drivers: Any, **asked: Any) -> Plan[Prediction]:
        x, body = self._seen.arranged(x), self._fields(drivers, **asked)
        found = yield from plans.predict(self._path, x, self._size, body, self._timezone)
        require_times_of_targets(drivers, found.x, found.timezone)
        return self._seen.answered(found, x, not self._timezone)

    def predict_grid(
        self, axes: Sequence[tuple[Any, Any, int]], drivers: Any, **asked: Any
    ) -> Plan[Prediction]:
        grid = [",".join(map(str, plain(axis))) for axis in axes]
        query = self._fields(drivers, grid=grid, **asked)
        if "drivers" in query:
            query["drivers"] = [_in_query(*driver) for driver in query["drivers"].items()]
        reply = yield Request("GET", f"{self._path}/predictions", query=query)
        found = built(Prediction, reply, levels=query.get("quantiles", []), timezone=self._timezone)
        require_times_of_targets(drivers, found.x, found.timezone)
        return found

    def sample(self, x: Any, drivers: Any, **asked: Any) -> Plan[Samples]:
        x = self._seen.arranged(x)
        body = self._fields(drivers, x=None if x is None else plain_list(x), **asked)
        reply = yield Request("POST", f"{self._path}/samples", body, may_be_slow=True)
        found = built(Samples, reply, x=body.get("x"), timezone=self._timezone)
        require_times_of_targets(drivers, found.x, found.timezone)
        return self._seen.answered(found, x, not self._timezone)

    def backtest(self, **asked: Any) -> Plan[Backtest]:
        reply = yield Request("POST", f"{self._path}/backtests", fields(**asked), may_be_slow=True)
        return built(Backtest, reply, timezone=self._clock)

    def suggest(
        self, candidates: Any, pending: Any, constraints: Any, **asked: Any
    ) -> Plan[Suggestions]:
        body = fields(candidates=self._seen.arranged(candidates), **asked)
        body |= fields(pending=self._seen.arranged(pending))
        body |= fields(constraints=plain_constraints(constraints, _id_of))
        reply = yield Request("POST", f"{self._path}/suggestions", body, may_be_slow=True)
        found = built(Suggestions, reply, timezone=self._clock)
        return self._seen.answered(found, candidates, lacks_zone=False)

    def status(self, now: Any) -> Plan[Status]:
        return built(Status, (yield Request("GET", f"{self._path}/status", query=fields(now=now))))

    def context(self, start: Any, end: Any) -> Plan[Stretch]:
        reply = yield Request("GET", f"{self._path}/context", query=_ends(start, end))
        return built(Stretch, reply, timezone=self._clock)

    def delete_context(self, start: Any, end: Any, key: str | None) -> Plan[Written]:
        # With neither end, the route would clear any model, and not count what went.
        query = _ends(start, end) or {"from": -LARGEST}
        with repeatable(key) as key:
            reply = yield Request("DELETE", f"{self._path}/context", query=query, key=key)
        return built(Written, reply)

    def info(self) -> Plan[SessionInfo]:
        return self.note((yield from plans.info(self._id)))

    def snapshot(self) -> Plan[bytes]:
        return bytes((yield Request("GET", f"{self._path}/snapshot", wants=BYTES)))

    def update(self, changes: dict[str, Any]) -> Plan[SessionInfo]:
        body = require_finite({name: plain(value) for name, value in changes.items()})
        return self.note(built(SessionInfo, (yield Request("PATCH", self._path, body))))

    def clear(self, key: str | None) -> Plan[SessionInfo]:
        with repeatable(key) as key:
            reply = yield Request("DELETE", f"{self._path}/context", key=key)
        self._seen = Seen()
        return self.note(built(SessionInfo, reply))

    def delete(self) -> Plan[None]:
        try:
            yield Request("DELETE", self._path)
        except NotFoundError:
            # Gone already, perhaps through an attempt whose reply was lost.
            return


def _id_of(session: Any) -> str:
    if not isinstance(id := getattr(session, "id", session), str):
        raise InvalidError("A constraint's session must be one in the same service, or its id.")
    return id


def _ends(start: Any, end: Any) -> dict[str, Any]:
    given = {"from": start, "to": end}
    return {name: plain(value) for name, value in given.items() if value is not None}


def _in_query(name: str, values: Any) -> str:
    return f"{name}:" + ",".join("" if value is None else repr(value) for value in listed(values))
