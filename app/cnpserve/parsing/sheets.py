"""From a file to rows of text. A large file is sampled for its layout, and then read in blocks."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.cells import tidied

MOST_BYTES = 256 * 2**20
MOST_COLUMNS = 16_384
SAMPLED_ROWS = 500
SAMPLED_CELLS = 50_000
"""A sample ends at whichever of these two comes first."""
LAST_ROWS = 12
BYTES_OF_A_CELL = 8
"""What a cell of a workbook or a Parquet file counts for, even an empty one."""


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes = field(repr=False)
    most_bytes: int = MOST_BYTES
    """The limit that `data` was held to."""
    most_lines: int | None = None

    @property
    def most_unpacked(self) -> int:
        """The limit on what a workbook or a Parquet file holds."""
        return 2 * self.most_bytes

    def gunzipped(self) -> "Source":
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(self.data)).read(self.most_bytes + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidError(f"{self.name} cannot be unpacked: {error}.") from None
        if len(data) > self.most_bytes:
            raise TooLargeError(f"{self.name} unpacks to over {self.most_bytes >> 20} MB.")
        return replace(self, data=data)


def opened(path: str) -> Source:
    """`path` may be a dash, for standard input."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise TooLargeError(f"{path} is over {MOST_BYTES >> 20} MB. Split it into parts.")
    return Source("Standard input" if path == "-" else path, data)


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
    tail: list[Row]
    """The last few rows."""
    blocks: Callable[[], Iterator[Block]]
    """Reads all rows but the comments."""
    separator: str | None = None
    """None where cells have types, and cannot be split wrongly."""
    notes: list[str] = field(default_factory=list)
    names: list[str] | None = None
    """The header, where the format keeps it apart from the rows."""
    zones: dict[str, str] = field(default_factory=dict)
    """The IANA zone of each column of times whose type has one."""
    day_zero: datetime = datetime(1899, 12, 30)
    """The date from which the spreadsheet counts days."""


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


def sheet_of(
    rows: Callable[[slice], Block], count: int, separator: str | None, notes: list[str]
) -> Sheet:
    """`rows` gives any part of the `count` rows."""

    def blocks() -> Iterator[Block]:
        return (rows(slice(start, start + SAMPLED_ROWS)) for start in range(0, count, SAMPLED_ROWS))

    head = head_of(blocks())
    sampled = rows(slice(None, None, count // SAMPLED_ROWS + 1)).filled()
    later = [row for row in sampled if head and row.line > head[-1].line]
    tail = list(rows(slice(-LAST_ROWS, None)).filled())
    return Sheet(head, spread_of(later), tail, blocks, separator, notes)


def sheet_in_memory(whole: Block, separator: str | None, notes: list[str]) -> Sheet:
    return sheet_of(
        lambda part: Block(whole.lines[part], whole.rows[part]), len(whole.rows), separator, notes
    )
