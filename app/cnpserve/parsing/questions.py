"""Refusals and warnings about a table, with the flags that would settle them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cnpserve.core.arrays import Ints
from cnpserve.errors import InvalidError

Choice = dict[str, str]
"""Reading flags to add, named as the query parameters of POST /v1/tables."""


class QuestionError(InvalidError):
    """The file can be read in more than one way."""

    def __init__(
        self, detail: str, choices: Sequence[Choice] = (), code: str | None = None
    ) -> None:
        super().__init__(detail, code)
        self.choices = list(choices)

    def problem(self) -> dict[str, Any]:
        return super().problem() | {"choices": self.choices}


@dataclass(frozen=True)
class Doubt:
    """The file was read, but perhaps not as it was meant."""

    code: str
    message: str
    choices: list[Choice] = field(default_factory=list)


def listing(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def lines_named(lines: Ints) -> str:
    """`line 4`, or `lines 4, 9, 12, 13, ...`"""
    if len(lines) == 1:
        return f"line {lines[0]}"
    shown = ", ".join(map(str, lines[:4]))
    return f"lines {shown}, ..." if len(lines) > 4 else f"lines {shown}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def skipped(lines: Ints, reason: str) -> list[str]:
    return (
        [f"skipped {counted(len(lines), 'row')} {reason} ({lines_named(lines)})"]
        if len(lines)
        else []
    )
