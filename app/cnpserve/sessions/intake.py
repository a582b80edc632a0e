"""Readings of many series, each into a watched session that is made if need be.

A sender such as Telegraf drops all of a request that is refused. So whatever can be written is,
and only what is refused is lost.
"""

import asyncio
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from cnpserve.core.options import SessionOptions, validated
from cnpserve.core.state import State
from cnpserve.core.times import DAY
from cnpserve.errors import CnpError, NotFoundError, UnavailableError, error_for
from cnpserve.sessions import costs
from cnpserve.sessions.batch import AT_ONCE
from cnpserve.sessions.changes import Change, Points
from cnpserve.sessions.scheduler import CALLER
from cnpserve.sessions.service import Sessions
from cnpserve.stores.base import Address, NodeDownError

_OF_SOME_READINGS = {"leap", "points_merged", "invalid_value"}
"""Refusals that may not hold for all of a write's readings."""
_MOST_PARTS = 32
_LINES_NAMED = 10


class Reading(NamedTuple):
    x: float
    y: float
    line: int


class Series(NamedTuple):
    id: str
    tags: dict[str, str]
    readings: dict[float, Reading]
    """By x, so that the last line for a time is the one that holds."""


@dataclass
class Refusals:
    lines: set[int] = field(default_factory=set)
    first: tuple[int, str, CnpError] | None = None
    """The earliest line, its session if it has one, and what is wrong."""

    def add(self, lines: list[int], error: CnpError, id: str = "") -> None:
        self.lines.update(lines)
        if not self.first or min(lines) < self.first[0]:
            self.first = min(lines), id, error

    def require_none(self) -> None:
        if not self.first:
            return
        line, id, error = self.first
        place = f"Line {line}, for the session {id}" if id else f"Line {line}"
        detail = f"{place}: {error.detail}"
        if others := sorted(self.lines - {line}):
            named = ", ".join(map(str, others[:_LINES_NAMED]))
            more = f" and {len(others) - _LINES_NAMED:,} more" if others[_LINES_NAMED:] else ""
            detail += f" Also refused: line {named}{more}."
        raise error_for(error.status, f"{detail} Any other readings were written.", error.code)


def _holds(state: State, points: Points) -> bool:
    return state.family.holds(state.summary, state.engine.context(points.x, points.y))


class Intake:
    def __init__(self, sessions: Sessions, owner: str, now: float, refusals: Refusals) -> None:
        self._sessions, self._owner, self._now, self._refusals = sessions, owner, now, refusals

    async def run(self, series: list[Series]) -> None:
        """An error that may pass comes before any refusal, so that the sender tries again."""
        passing = None
        for start in range(0, len(series), AT_ONCE):
            CALLER.get().require_present()
            writes = map(self._write_series, series[start : start + AT_ONCE])
            for error in await asyncio.gather(*writes, return_exceptions=True):
                if isinstance(error, NodeDownError):
                    passing = error
                elif error:
                    raise error
        if passing:
            raise passing
        self._refusals.require_none()

    async def _write_series(self, series: Series) -> None:
        """A refused write is halved until the readings at fault stand alone, or are many."""
        parts = [sorted(series.readings.values())]
        while parts:
            halves = []
            for readings in parts:
                try:
                    await self._write_or_make(series, readings)
                except UnavailableError:
                    raise
                except CnpError as error:
                    middle = len(readings) // 2
                    if middle and error.code in _OF_SOME_READINGS and len(parts) < _MOST_PARTS:
                        halves += [readings[:middle], readings[middle:]]
                    else:
                        self._refusals.add([each.line for each in readings], error, series.id)
            parts = halves

    async def _write_or_make(self, series: Series, readings: list[Reading]) -> None:
        at = Address(self._owner, series.id)
        try:
            await self._write(at, readings)
        except NotFoundError:
            options = validated(SessionOptions, {"watch": True, "tags": series.tags})
            await self._sessions.ensure_for_writing(at, options)
            await self._write(at, readings)

    async def _write(self, at: Address, readings: list[Reading]) -> None:
        x, y = [each.x for each in readings], [each.y for each in readings]
        points = Points(x=x, y=y)
        # The present is no mistake of units, however long the silence before it.
        present = self._now - DAY < x[0] and x[-1] < self._now + DAY
        # The readings are their own key. No caller's key can have a line break.
        key = "\n" + orjson.dumps([x, y]).decode()
        change = Change("add", key, points, allow_leap=present, replace=True)
        if not (await self._sessions.writer.apply(at, change)).repeat:
            return
        # They came before, but may have been replaced or deleted since.
        state = (await self._sessions.loader.snapshot(at)).state
        cost = costs.writing(state, len(x), score=False)
        if not await self._sessions.work.run(cost, _holds, state, points):
            await self._sessions.writer.apply(at, replace(change, key=None))
