"""A table whose header has been found: its columns by name, and their cells on demand."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import folded, is_blank, is_value, tidied
from cnpserve.parsing.columns import BLOCK_ROWS, Column, float_or_nan, mapped, packed
from cnpserve.parsing.questions import QuestionError, listing
from cnpserve.parsing.sheets import Block, Row, Sheet

Filters = dict[int, list[str]]
"""For some columns, the values of which a row must have one."""
_starts_like_a_name = re.compile(r"[^\W\d]|[(\[]").match


def _matches(cell: str, values: list[str]) -> bool:
    """In any case, and `7` matches `7.0`. Long numbers are names, which floats would confuse."""
    cell = tidied(cell)
    return any(
        folded(cell) == folded(value)
        or ("." in cell + value and float_or_nan(cell) == float_or_nan(value))
        for value in values
    )


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    start: int
    """The first line of data."""
    names: list[str]
    rows: list[Row]
    """A sample of the data, from its top and from all along it."""
    valued: list[int]
    """The columns that hold numbers or times."""
    strict: bool = False
    """Whether a value beyond the last name shows that its row was split wrongly."""
    stop: float = math.inf
    """The line at which totals begin, below the data."""
    unstacked: "Table | None" = None
    """The table as it was written, if this one is its months in one column."""

    def sample(self, column: int) -> list[str]:
        return [row.cells[column] if column < len(row.cells) else "" for row in self.rows]

    def listing(self) -> str:
        return listing([self.names[column] for column in self.valued])

    def find(self, wanted: str) -> int | None:
        """A column by its name, in any case, or by its number, counted from 1."""
        exact = [column for column, name in enumerate(self.names) if name == wanted]
        alike = [c for c, name in enumerate(self.names) if folded(name) == folded(wanted)]
        if len(found := exact or alike) > 1:
            numbers = " or ".join(str(column + 1) for column in found[:10])
            raise InvalidError(f"Several columns are called {wanted!r}. Give a number: {numbers}.")
        if not found and wanted.isdecimal() and 0 < float(wanted) <= len(self.names):
            return int(float(wanted)) - 1
        return found[0] if found else None

    def key(self, column: int) -> str:
        """What `find` takes for a column: its name, unless another has the same."""
        name = self.names[column]
        return name if self.names.count(name) == 1 else str(column + 1)

    def column(self, wanted: str, flag: str) -> int:
        if (found := self.find(wanted)) is not None:
            return found
        if flag in ("--x", "--y"):
            choices = f"Those with values: {self.listing()}"
        else:
            choices = f"Choose from: {listing(self.names)}"
        raise QuestionError(
            f"There is no column {wanted!r} for {flag}. {choices}.", code="choose_columns"
        )

    def headers_in(self, block: Block) -> Iterator[Row]:
        """Rows with a word above every column of values, as where another table begins."""
        last = max(self.valued, default=0)
        for line, row in zip(block.lines, block.rows, strict=True):
            if last < len(row) and line >= self.start and _starts_like_a_name(row[last]):
                cells = list(map(tidied, row))
                if not any(is_value(cells[c]) or is_blank(cells[c]) for c in self.valued):
                    yield Row(line, cells)

    def starts(self, headers: list[Row]) -> list[int]:
        """The line at which each later table begins. A header may take several lines."""
        taken = {self.start - 1, *(row.line for row in headers)}
        return [row.line for row in headers if row.line - 1 not in taken]

    def _regular(self, block: Block) -> Block:
        """The block's rows of data, each with a cell for every name."""
        width = len(self.names)
        full = set(map(len, block.rows)) == {width} and all(map(any, block.rows))
        if full and self.start <= block.lines[0] and block.lines[-1] < self.stop:
            return block
        found = Block([], [])
        for line, row in zip(block.lines, block.rows, strict=True):
            if not self.start <= line < self.stop or not any(map(str.strip, row)):
                continue
            beyond = self.strict and any(is_value(cell.strip()) for cell in row[width:] if cell)
            if beyond and any(is_value(cell.strip()) for cell in row[:width]):
                raise InvalidError(
                    f"Line {line} has {len(row)} fields, and the header only {width}. If a "
                    "comma stands inside a number, quote it; otherwise name every column."
                )
            found.lines.append(line)
            found.rows.append(row)
        return found

    def _blocks(
        self, columns: list[int], headers: list[Row]
    ) -> Iterator[tuple[list[int], dict[int, list[str]]]]:
        """The lines and the cells of these columns, for some thousands of rows at a time.

        Any `headers_in` them are added to `headers`.
        """
        lines: list[int] = []
        cells: dict[int, list[str]] = {column: [] for column in columns}
        for block in map(self._regular, self.sheet.blocks()):
            checkpoint()
            lines += block.lines
            headers += self.headers_in(block)
            shortest = min(map(len, block.rows), default=0)
            for column in columns:
                if column < shortest:
                    cells[column] += map(itemgetter(column), block.rows)
                else:
                    cells[column] += ("".join(row[column : column + 1]) for row in block.rows)
            if len(lines) >= BLOCK_ROWS:
                yield lines, cells
                lines, cells = [], {column: [] for column in columns}
        if lines:
            yield lines, cells

    def load(self, columns: Iterable[int], filters: Filters) -> tuple[dict[int, Column], list[Row]]:
        """These columns in full, in the rows that pass the filters, and the later headers."""
        headers: list[Row] = []
        packs: dict[int, list[str]] = {column: [] for column in columns}
        parts = []
        for lines, cells in self._blocks(sorted({*packs, *filters}), headers):
            kept = np.ones(len(lines), bool)
            for column, values in filters.items():
                kept &= mapped(cells[column], partial(_matches, values=values))
            if kept.any():
                parts.append(np.array(lines)[kept])
                for column, found in packs.items():
                    block = cells[column]
                    found.append(
                        packed([block[i] for i in np.flatnonzero(kept)] if filters else block)
                    )
        if not parts:
            offered = [
                f"{self.names[column]!r} has {listing(sorted(set(self.sample(column))), 12)}"
                for column in filters
            ]
            raise InvalidError(f"No row passes --where. {'; '.join(offered)}.")
        every_line = np.concatenate(parts)
        return {c: Column(self.names[c], every_line, found) for c, found in packs.items()}, headers
