"""The record that is stored beside a watched session, so that a listing decodes no state."""

from typing import NamedTuple

import orjson

from cnpserve.core.state import State
from cnpserve.core.status import Assessment

_RULE = 1
"""Raise it when the rule or the layout changes. A listing then makes each record again."""


class Record(NamedTuple):
    assessment: Assessment
    state_bytes: int
    extent: list[list[float]] | None

    @classmethod
    def of(cls, state: State, watched: bool = True) -> "Record":
        described = state.description()
        assessment = state.assessment if watched else Assessment()
        return cls(assessment, described["state_bytes"], described["extent"])

    def to_bytes(self) -> bytes:
        found = self.assessment
        status = [found.state, found.score, found.since, found.last, found.expected, found.overdue]
        return orjson.dumps([_RULE, status, self.state_bytes, self.extent])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record | None":
        """None if it is damaged or of another rule. It can always be made again from the state."""
        try:
            rule, (state, score, since, last, expected, overdue), size, extent = orjson.loads(data)
            last, expected = last and tuple(last), expected and tuple(expected)
        except (ValueError, TypeError):
            return None
        found = Assessment(state, score, since, last, expected, overdue)
        return cls(found, size, extent) if rule == _RULE else None


def record_of(state: State) -> bytes:
    return Record.of(state).to_bytes()
