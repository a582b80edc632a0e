"""From a file to rows of text. A large file is sampled for its layout, and then read in blocks."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.cells import tidied

MOST_BYTES = 256 * 2**20
MOST_COLUMNS = 16_384
SAMPLED_ROWS = 500
SAMPLED_CELLS = 50_000
"""A sample ends at whichever of these two comes first."""


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes = field(repr=False)
    most_bytes: int = MOST_BYTES
    """The limit that `data` was held to. What a workbook may unpack to follows from it."""


def opened(path: str) -> Source:
    """`path` may be a dash, for standard input."""
    try:
        if path != "-" and Path(path).stat().st_size > MOST_BYTES:
            raise _too_large(path)
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise _too_large(path)
    return Source("Standard input" if path == "-" else path, data)


def _too_large(path: str) -> TooLargeError:
    return TooLargeError(f"{path} is over {MOST_BYTES >> 20} MB. Split it into parts.")


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool = False


class Block(NamedTuple):
    """Rows as they were split: untidied, of any length, and blank ones among them."""

    lines: list[int]
    rows: list[list[str]]

    def filled(self) -> Iterator[Row]:
        for line, row in zip(self.lines, self.rows, strict=True):
            if len(row) > MOST_COLUMNS:
                raise TooLargeError(f"Line {line} has over {MOST_COLUMNS:,} columns.")
            if any(cells := list(map(tidied, row))):
                yield Row(line, cells)


@dataclass(frozen=True)
class Sheet:
    head: list[Row]
    """The first rows that are not blank, and the comments among them."""
    spread: list[Row]
    """A sample of the rows after those."""
    blocks: Callable[[], Iterator[Block]]
    """Reads all rows but the comments."""
    separator: str | None = None
    """None in a workbook, whose cells cannot be split wrongly."""
    notes: list[str] = field(default_factory=list)


def head_of(blocks: Iterator[Block]) -> list[Row]:
    head: list[Row] = []
    cells = 0
    for block in blocks:
        for row in block.filled():
            head.append(row)
            cells += len(row.cells)
            if len(head) == SAMPLED_ROWS or cells > SAMPLED_CELLS:
                return head
    return head


def spread_of(rows: list[Row]) -> list[Row]:
    cells = sum(len(row.cells) for row in rows)
    return rows[:: max(len(rows) // SAMPLED_ROWS, cells // SAMPLED_CELLS) + 1]


def sheet_in_memory(whole: Block, separator: str | None, notes: list[str]) -> Sheet:
    def blocks() -> Iterator[Block]:
        for start in range(0, len(whole.rows), SAMPLED_ROWS):
            part = slice(start, start + SAMPLED_ROWS)
            yield Block(whole.lines[part], whole.rows[part])

    head = head_of(blocks())
    stride = len(whole.rows) // SAMPLED_ROWS + 1
    sampled = Block(whole.lines[::stride], whole.rows[::stride]).filled()
    later = [row for row in sampled if row.line > head[-1].line]
    return Sheet(head, spread_of(later), blocks, separator, notes)
