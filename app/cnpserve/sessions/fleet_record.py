"""The record that is stored beside a watched session, so that a listing decodes no state."""

from typing import Any, NamedTuple

import orjson

from cnpserve.core.state import State
from cnpserve.core.status import Assessment

_RULE = 3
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
        return orjson.dumps([_RULE, _listed(self.assessment), self.state_bytes, self.extent])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record | None":
        """None if it is damaged or of another rule. It can always be made again from the state."""
        try:
            rule, status, size, extent = orjson.loads(data)
            return cls(_assessment(*status), size, extent) if rule == _RULE else None
        except (ValueError, TypeError):
            return None


def _listed(found: Assessment) -> list[Any]:
    fields = [found.state, found.score, found.since, found.last, found.expected, found.overdue]
    if not found.without_leap:
        return fields
    return [*fields, _listed(found.without_leap), found.plausible_from, found.doubted]


def _assessment(*fields: Any) -> Assessment:
    state, score, since, last, expected, overdue, *leap = fields
    if leap:
        leap[0] = _assessment(*leap[0])
    last, expected = last and tuple(last), expected and tuple(expected)
    return Assessment(state, score, since, last, expected, overdue, *leap)


def record_of(state: State) -> bytes:
    return Record.of(state).to_bytes()
