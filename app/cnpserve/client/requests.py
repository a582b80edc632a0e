"""A request before it becomes HTTP, and how a long one is split and its replies are joined."""

import hashlib
import math
import re
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cnpserve.core.values import number, require_one_each
from cnpserve.errors import CnpError, InvalidError, UnavailableError

Result = TypeVar("Result")
BYTES = "application/octet-stream"
_DRAWINGS_AT_ONCE = 500
_is_key = re.compile(r"[!-~]([ -~]{0,253}[!-~])?").fullmatch


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: Any = None
    """Sent as JSON, unless it is bytes."""
    query: dict[str, Any] = field(default_factory=dict)
    key: str | None = None
    """The Idempotency-Key, which stays the same through every retry."""
    may_be_slow: bool = False
    """A timeout is then more likely the work's own length than a fault, and is not retried."""
    wants: str | None = None
    """The media type of a reply that is not JSON. The plan is sent its bytes."""


Plan = Generator[Request, Any, Result]
"""Yields requests, and is sent their replies."""


@contextmanager
def repeatable(key: str | None) -> Iterator[str]:
    """The caller's key or a new one. An error after which the write may have arrived names it."""
    if key is not None and not (isinstance(key, str) and _is_key(key)):
        raise InvalidError(
            "idempotency_key must be 1 to 255 printable ASCII characters, with no space at an end."
        )
    key = key or uuid.uuid4().hex
    try:
        yield key
    except UnavailableError as error:
        raise with_key(error, key) from None


def reworded(error: CnpError, more: str) -> CnpError:
    error.detail = f"{error.detail} {more}"
    error.args = (error.detail,)
    return error


def with_key(error: CnpError, key: str) -> CnpError:
    error.idempotency_key = key
    return reworded(error, f"It is safe to repeat the whole call with idempotency_key={key!r}.")


def key_of_part(key: str, part: slice) -> str:
    """The first part has the key itself, so a call and a plain request can repeat each other."""
    return hashlib.sha256(f"{key}\n{part.start}".encode()).hexdigest() if part.start else key


def parts(values: list[Any], size: int) -> list[slice]:
    first = values[0] if values else None
    if (isinstance(first, str) and len(first) > 64) or (isinstance(first, list) and len(first) > 8):
        size = min(size, _DRAWINGS_AT_ONCE)
    return [slice(start, start + size) for start in range(0, max(len(values), 1), size)]


def require_lengths(columns: dict[str, Any], count: int, what: str) -> None:
    """Before a list is split, since its parts might each look right."""
    for name, column in columns.items():
        if isinstance(column, dict):
            require_lengths({f"{name}.{key}": each for key, each in column.items()}, count, what)
        else:
            require_one_each(column, name, count, what)


def part_of(columns: dict[str, Any], part: slice) -> dict[str, Any]:
    """Those rows of each list, also of lists by name. A single value holds for every part."""
    found = dict(columns)
    for name, column in columns.items():
        if isinstance(column, dict):
            found[name] = part_of(column, part)
        elif isinstance(column, list):
            found[name] = column[part]
    return found


def require_present(values: list[Any], name: str) -> None:
    """JSON has no NaN, and a gap found in a late part would leave the early ones added."""
    for index, value in enumerate(values):
        for part in value if isinstance(value, list) else (value,):
            if part is None or part == "NaT" or (type(part) is float and not math.isfinite(part)):
                number(part, f"{name}[{index}]")


def require_finite(options: dict[str, Any]) -> dict[str, Any]:
    """JSON would carry NaN or infinity as null, which the service takes for the default."""
    for name, value in options.items():
        if type(value) is float and not math.isfinite(value):
            raise InvalidError(f"{name} is {value}, but must be a finite number.")
    return options


def joined(replies: list[dict[str, Any]], names: Iterable[str]) -> dict[str, Any]:
    """The last reply, with the lists called `names` from all, and one warning of each code."""
    warnings = {each["code"]: each for reply in replies[::-1] for each in reply["warnings"]}
    lists = {
        name: [row for reply in replies for row in reply[name]]
        for name in names
        if name in replies[0]
    }
    return replies[-1] | lists | {"warnings": list(warnings.values())}
