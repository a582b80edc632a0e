"""Numbers with something written beside them: a unit, a currency or a laboratory's qualifier."""

import re
from collections import Counter

from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import LONGEST_VALUE, is_blank, is_value
from cnpserve.parsing.columns import Column, mapped
from cnpserve.parsing.questions import Doubt, counted
from cnpserve.parsing.sheets import Row

_AFFIXED = re.compile(
    r"(?P<sign>[<>]? ?[-+]?)(?P<currency>[$€£¥])? ?(?P<number>[-+]?\.?\d(?:[\d.,' ]*\d)?) ?"
    r"(?P<suffix>(?:[^\W\d_]|[%°‰$€£¥*#†‡(\[])\S{0,11})?"
)
_FOOTNOTE = re.compile(
    r"(?<=\d)(?: ?(?:[*#†‡]{1,3}|[EeJPpRr]|est\.?|\([a-z]\)|\[[a-z]\])| (?=.)b?d?e?f?p?r?u?)$"
)
"""Marks a value that is estimated, provisional or revised, but is a value. The letters after a
space are the flags of official statistics, in their alphabetical order."""
_NOT_DETECTED = {"U", "UJ"}


def without_footnote(cell: str) -> str:
    if len(cell) > LONGEST_VALUE or not (found := _FOOTNOTE.search(cell)):
        return cell
    return cell[: found.start()] if is_value(cell[: found.start()]) else cell


def split(cell: str) -> tuple[str, str]:
    """The number and what stands beside it. Any other cell comes back whole, with nothing."""
    found = _AFFIXED.fullmatch(cell) if len(cell) <= LONGEST_VALUE else None
    if not found or not (affix := (found["currency"] or "") + (found["suffix"] or "")):
        return cell, ""
    if is_value(cell):
        return cell, ""
    return found["sign"].replace(" ", "") + found["number"], affix


def without_footnotes(rows: list[Row]) -> list[Row]:
    return [row._replace(cells=list(map(without_footnote, row.cells))) for row in rows]


def without_units(rows: list[Row]) -> list[Row]:
    """The rows of a sample, without any unit that most of a column's cells have."""
    counts = Counter((c, split(cell)[1]) for row in rows for c, cell in enumerate(row.cells))
    units = {key for key, count in counts.items() if key[1] and count > len(rows) / 3}

    def bare(column: int, cell: str) -> str:
        number, affix = split(cell)
        return number if (column, affix) in units else cell

    return [row._replace(cells=[bare(c, cell) for c, cell in enumerate(row.cells)]) for row in rows]


def _plain(cell: str) -> str:
    number, affix = split(cell)
    return "<" + number.lstrip("<") if affix in _NOT_DETECTED else number


def stripped(column: Column, missing: tuple[str, ...]) -> tuple[Column, list[Doubt]]:
    """The column with its numbers alone. A unit that only some of them have is refused."""
    affixes = column.map(lambda cell: "" if cell in missing else split(cell)[1])
    if not (marked := affixes != "").any():
        return column, []
    doubts = []
    numbers = column.map(lambda cell: is_value(cell) and not is_blank(cell) and cell not in missing)
    estimated = marked & column.map(lambda cell: without_footnote(cell) != cell)
    if (units := marked & ~estimated & ~mapped(affixes.tolist(), _NOT_DETECTED.__contains__)).any():
        others = (marked | numbers) & (affixes != affixes[units][0])
        if others.any():
            raise InvalidError(
                f"{column.first(units)}, but {column.first(others).replace('Line', 'line', 1)}. "
                "Write all of its values in one unit."
            )
    elif estimated.any():
        taken = counted(estimated.sum(), "such value")
        message = f"{column.first(estimated)}. Took {taken} without the mark."
        doubts.append(Doubt("qualified_values", message))
    blocks = (
        mapped(block, lambda cell: cell if cell in missing else _plain(cell)).tolist()
        for block in column.blocks()
    )
    return column.rewritten(blocks), doubts
