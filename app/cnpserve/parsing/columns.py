"""A column of text, held so that millions of cells take little more memory than their bytes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas
from numpy.typing import NDArray

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.parsing.cells import as_seen, tidied

Texts = NDArray[Any]
"""An array of NumPy's strings of any length, on which `np.strings` works quickly."""

BLOCK_ROWS = 32_768
_SAMPLED = 1000


def as_texts(cells: list[str]) -> Texts:
    return np.array(cells, np.dtypes.StringDType())


def packed(cells: list[str]) -> str:
    """A block of a column: its cells, tidied, one to a line."""
    block = "\n".join(cells)
    if block.count("\n") >= len(cells) or not block.isascii():
        return "\n".join(tidied(cell).replace("\n", " ") for cell in cells)
    if " \n" in block or "\n " in block or "\t" in block or block != block.strip():
        return "\n".join(map(str.strip, cells))
    return block


class Labels(NamedTuple):
    codes: Ints
    """For each row, its place in `names`."""
    names: list[str]
    """The distinct cells, in the order in which they first come."""


class Numbering:
    """Gives each distinct text a number, block after block."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def codes(self, cells: list[str]) -> Ints:
        codes, distinct = pandas.factorize(np.array(cells, object))
        numbers = [self._numbers.setdefault(cell, len(self._numbers)) for cell in distinct]
        found: Ints = np.array(numbers, np.intp)[codes]
        return found

    def names(self) -> list[str]:
        return list(self._numbers)


def mapped(cells: list[str], function: Callable[[str], Any]) -> NDArray[Any]:
    """`function` of each cell. It is called once for each distinct one."""
    codes, distinct = pandas.factorize(np.array(cells, object))
    results = list(map(function, distinct))
    # An array of texts would give each the room of the longest.
    kind = object if results and isinstance(results[0], str) else None
    found: NDArray[Any] = np.array(results, kind)[codes]
    return found


def float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def floats(cells: list[str]) -> Floats:
    """NaN where Python's `float` would fail."""
    try:
        return np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        return mapped(cells, float_or_nan)


@dataclass(frozen=True)
class Column:
    name: str
    lines: Ints
    """The file's line for each cell."""
    packs: list[str]
    """The results of `packed`."""
    y: tuple["Column", ...] = ()
    """For a column of x. A row that has none of these loses no point if its x cannot be read."""

    def __len__(self) -> int:
        return len(self.lines)

    def blocks(self) -> Iterator[list[str]]:
        return (pack.split("\n") for pack in self.packs)

    def contains(self, text: str) -> bool:
        return any(text in pack for pack in self.packs)

    def rewritten(self, blocks: Iterable[list[str]], name: str | None = None) -> "Column":
        """A column of the same rows with other cells."""
        return replace(self, name=name or self.name, packs=list(map(packed, blocks)))

    def map(self, function: Callable[[str], Any]) -> NDArray[Any]:
        return np.concatenate([mapped(block, function) for block in self.blocks()])

    def labels(self) -> Labels:
        """Cells that look the same are one label, spelled as the first of them is."""
        numbering = Numbering()
        codes = np.concatenate([numbering.codes(block) for block in self.blocks()])
        names = numbering.names()
        alike = Numbering().codes(list(map(as_seen, names)))
        return Labels(alike[codes], [names[i] for i in np.unique(alike, return_index=True)[1]])

    def picked(self, rows: Mask) -> list[str]:
        found: list[str] = []
        start = 0
        for pack in self.packs:
            stop = start + pack.count("\n") + 1
            if len(wanted := np.flatnonzero(rows[start:stop])):
                cells = pack.split("\n")
                found += [cells[index] for index in wanted.tolist()]
            start = stop
        return found

    def sample(self) -> list[str]:
        """Cells from all along the column."""
        if len(self) <= _SAMPLED:
            return [cell for block in self.blocks() for cell in block]
        if len(self.packs) == 1:
            return self.packs[0].split("\n")[:: len(self) // _SAMPLED + 1]
        each = _SAMPLED // len(self.packs) + 1
        return [cell for pack in self.packs for cell in pack.split("\n", each)[:each]]

    def first(self, rows: Mask) -> str:
        """The start of a message about the first of these rows."""
        row = int(rows.argmax())
        cell = self.picked(np.arange(len(self)) == row)[0]
        return f"Line {self.lines[row]} has {cell[:60]!r} in {self.name!r}"
