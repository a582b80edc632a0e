"""Find the header and the columns among titles, comments and rows of units."""

import re
from dataclasses import dataclass

import pandas

from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import Row, Sheet, is_value

is_blank = re.compile(
    r"[-\u2013\u2014*?. ]*|na|n/a|n\.a\.|nan|nat|null|none|missing|#[a-z/0]+[!?]?", re.IGNORECASE
).fullmatch
"""Whether a cell is one of the usual ways to write that there is no value."""
_is_unit = re.compile(r"\d+[sdn]|[(\[].*[)\]]|.*[°%µ].{0,4}|yyyy.*", re.IGNORECASE).fullmatch


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


@dataclass(frozen=True)
class Table:
    names: list[str]
    cells: pandas.DataFrame
    """Text, indexed by line, with a numbered column for each name."""
    valued: list[int]
    """The columns that hold numbers or times."""
    separator: str | None
    notes: list[str]

    def listing(self) -> str:
        return ", ".join(repr(self.names[column]) for column in self.valued[:40])

    def find(self, wanted: str) -> int | None:
        """A column by its name, in any case, or by its number, counted from 1."""
        exact = [column for column, name in enumerate(self.names) if name == wanted]
        alike = [c for c, name in enumerate(self.names) if _folded(name) == _folded(wanted)]
        if len(found := exact or alike) > 1:
            numbers = " or ".join(str(column + 1) for column in found)
            raise InvalidError(f"Several columns are called {wanted!r}. Give a number: {numbers}.")
        if not found and wanted.isdecimal() and 0 < int(wanted) <= len(self.names):
            return int(wanted) - 1
        return found[0] if found else None

    def column(self, wanted: str, flag: str) -> int:
        if (found := self.find(wanted)) is None:
            raise InvalidError(
                f"There is no column {wanted!r} for {flag}. Those with values: {self.listing()}."
            )
        return found


def _valued_columns(rows: list[Row]) -> list[int]:
    rows = [row for row in rows if sum(1 for cell in row.cells if is_value(cell)) > 1]
    rows = rows[:: len(rows) // 500 + 1]
    found = []
    for column in range(max((len(row.cells) for row in rows), default=0)):
        cells = [cell for row in rows for cell in row.cells[column : column + 1]]
        if 2 * sum(1 for c in cells if is_value(c)) > sum(1 for c in cells if not is_blank(c)):
            found.append(column)
    return found


def _header(rows: list[Row], valued: list[int], wanted: list[str]) -> Row | None:
    """The likeliest row of names above the first steady run of data."""
    best, best_rank, run = None, (0, 0.0), 0
    asked = {_folded(part) for name in wanted for part in (name, *name.split("+"))}
    for row in rows:
        if row.comment:
            row = row._replace(cells=[row.cells[0].lstrip("# "), *row.cells[1:]])
        cells = [row.cells[column] for column in valued if column < len(row.cells)]
        names = [cell for cell in cells if not is_value(cell) and not is_blank(cell)]
        values = sum(1 for cell in cells if is_value(cell))
        run = run + 1 if values > 1 and values >= len(valued) / 2 and not names else 0
        if run == 3:
            break
        # A header may be mostly numbers, such as years, but then it starts with a name.
        if 2 * len(names) >= len(valued) or (names and values and not is_value(cells[0])):
            units = sum(1 for name in names if _is_unit(name))
            matches = len(asked.intersection(map(_folded, row.cells)))
            rank = (matches, len(names) - units / 2 + values / 2 - len(valued) * row.comment / 2)
            if best is None or rank >= best_rank:
                best, best_rank = row, rank
    return best


def table_of(sheet: Sheet, wanted: list[str]) -> Table:
    """`wanted` are the column names that the user gave, which help to tell the header."""
    rows = [row for row in sheet.rows if not row.comment]
    if len(valued := _valued_columns(rows)) < 2:
        if len(rows) < 2:
            raise InvalidError("The file is empty, or has nothing but a header and comments.")
        row = rows[len(rows) // 2]
        raise InvalidError(
            f"No two columns of numbers or times were found; line {row.line} reads as "
            f"{row.cells[:6]}. Take units and signs such as % out of the cells, or give "
            "--separator if the columns are split wrongly."
        )
    header = _header(sheet.rows, valued, wanted)
    data = [row for row in rows if not header or row.line > header.line]
    if not data:
        raise InvalidError("The table has no rows below its header.")
    named = header.cells if header else []
    width = len(named) if len(named) > 1 else max(valued) + 1
    for row in data:
        if (
            len(row.cells) > width
            and any(map(is_value, row.cells[width:]))
            and not (len(named) < 2 or all(not is_value(cell) for cell in row.cells[:width]))
        ):
            raise InvalidError(
                f"Line {row.line} has {len(row.cells)} fields, and the header only {width}. If a "
                "comma stands inside a number, quote it; otherwise name every column."
            )
    names = [
        (named[column] if column < len(named) else "") or f"column {column + 1}"
        for column in range(width)
    ]
    padded = [(row.cells + [""] * width)[:width] for row in data]
    cells = pandas.DataFrame(padded, [row.line for row in data], dtype=str)
    notes = list(sheet.notes)
    if comments := len(sheet.rows) - len(rows):
        notes.append(f"skipped {comments:,} comment lines")
    if above := sum(1 for row in rows if header and row.line < header.line):
        notes.append(f"skipped {above:,} rows above the header")
    return Table(names, cells, [c for c in valued if c < width], sheet.separator, notes)
