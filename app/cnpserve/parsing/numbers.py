"""From a column of text to numbers."""

import re
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import LONGEST_VALUE
from cnpserve.parsing.columns import Column, floats, mapped
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.questions import Doubt, QuestionError


def _grouped(mark: str, point: str) -> re.Pattern[str]:
    """Thousands in threes, as in 1,234,567.8, or in the Indian way: 12,34,567.8."""
    groups = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    return re.compile(rf"[-+]?(?:{groups})(?:{point}\d*)?")


_GROUPED = {".": _grouped(",", r"\."), ",": _grouped(r"\.", ",")}
"""By the decimal mark."""
_SPACED = _grouped("[ '\u2019]", "[.,]")
_ONE_DOT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_NEGATIVE = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")
_BOUND = re.compile(r"([<\u2264>\u2265])=? ?(.+)")
_EITHER_MARK = [{"decimal": ","}, {"decimal": "."}]
_MALFORMED = np.inf
"""Stands for a cell that would be a number if the other mark were the decimal one."""


class Numbers(NamedTuple):
    values: Floats
    """NaN where a cell is no number."""
    below: Mask
    """Where a cell gives only a limit, as `<0.4` does. `values` has that limit."""
    above: Mask


def _bare(cell: str) -> str:
    """Only a sign, digits, dots, commas and an exponent. Empty if the cell is no number."""
    if len(cell) > LONGEST_VALUE:
        return ""
    if _NUMERIC.fullmatch(cell):
        return cell
    if found := _BOUND.fullmatch(cell):
        cell = found[2]
    if found := _NEGATIVE.fullmatch(cell):
        cell = "-" + (found[1] or found[2])
    if _SPACED.fullmatch(cell):
        cell = re.sub("[ '\u2019]", "", cell)
    return cell if _NUMERIC.fullmatch(cell) else ""


def _value(cell: str, point: str) -> float:
    if not (text := _bare(cell)):
        return np.nan
    if (mark := "," if point == "." else ".") in text:
        if not _GROUPED[point].fullmatch(text):
            return _MALFORMED
        text = text.replace(mark, "")
    return _MALFORMED if text.count(point) > 1 else float(text.replace(point, "."))


def _values(pack: str, point: str) -> Floats:
    """Python's own conversion takes the plain cells, which are most, and `_value` the rest."""
    checkpoint()
    cells = pack.split("\n")
    if "_" in pack or (point == "," and "." in pack):
        return mapped(cells, lambda cell: _value(cell, point))
    values = floats(pack.replace(",", ".").split("\n") if point == "," else cells)
    if len(rest := np.flatnonzero(~np.isfinite(values))):
        values[rest] = mapped([cells[index] for index in rest], lambda cell: _value(cell, point))
    return values


def _marked(column: Column, mark: str) -> list[str]:
    """Some thousands of the distinct numbers that have this mark, from all along the column."""
    found: list[str] = []
    for pack in column.packs:
        if mark in pack:
            cells = [cell for cell in dict.fromkeys(pack.split("\n")) if mark in cell]
            found += filter(None, map(_bare, cells[:: len(cells) // 1000 + 1]))
    return found


def _ambiguous(column: Column, mark: str, word: str) -> QuestionError:
    first = column.first(column.map(lambda cell: mark in _bare(cell)))
    return QuestionError(
        f"{first}, where the {word} could mark decimals or thousands. Give --decimal {mark} or "
        f"--thousands {mark}",
        _EITHER_MARK,
    )


def _dots_may_group(cells: list[str], separator: str | None) -> bool:
    """Whether these could be whole numbers from a place that writes 987 and 1.234."""
    dots = [text for cell in cells if "." in (text := _bare(cell))]
    if not dots or not all(map(_GROUPED[","].fullmatch, dots)):
        return False
    if any(text.count(".") > 1 for text in dots):
        return True
    # A program that wrote 1.340 for a decimal would not write 987 without its zeros.
    padded = separator == ";" or any(text.endswith("0") for text in dots)
    return padded and any(len(cell) == 3 and cell.isdecimal() for cell in cells)


def doubted_dots(column: Column, separator: str | None, dialect: Dialect) -> list[Doubt]:
    """Semicolons and euros come from places where 96.504 is a whole number."""
    if dialect.point or not (separator == ";" or column.contains("\u20ac")):
        return []
    numbers = (_NUMERIC.search(cell[:LONGEST_VALUE]) for cell in column.sample())
    marked = [number[0] for number in numbers if number and not number[0].lstrip("+-").isdecimal()]
    if not marked or not all(map(_ONE_DOT.fullmatch, marked)):
        return []
    message = (
        f"{column.name!r} has numbers such as {marked[0]}, and the dot was read as a decimal mark. "
        "If it marks thousands, they are 1,000 times too small: give --thousands . If not, "
        "--decimal . ends this warning."
    )
    return [Doubt("ambiguous_dot", message, _EITHER_MARK)]


def _decimal_mark(column: Column, separator: str | None) -> str:
    if not (commas := _marked(column, ",")):
        if _dots_may_group(column.sample(), separator):
            raise _ambiguous(column, ".", "dot")
        return "."
    dots = _marked(column, ".")
    grouped = all(map(_GROUPED["."].fullmatch, commas))
    if grouped and any("." in cell or cell.count(",") > 1 for cell in commas):
        return "."
    if not dots and (separator == ";" or not grouped):
        return ","
    # Where cells have types, 1.111 may be a number that was never text.
    both_marks = (any if separator else all)("," in cell for cell in dots)
    if all(map(_GROUPED[","].fullmatch, dots)) and dots and both_marks:
        return ","
    raise _ambiguous(column, ",", "comma")


def _starts_with(column: Column, signs: str) -> Mask:
    if not any(map(column.contains, signs)):
        return np.zeros(len(column), bool)
    return column.map(lambda cell: cell.startswith(tuple(signs)))


def numbers_of(column: Column, separator: str | None, dialect: Dialect) -> Numbers:
    """A cell that would be a number with other marks is refused."""
    point = dialect.point or _decimal_mark(column, separator)
    values = np.concatenate([_values(pack, point) for pack in column.packs])
    if (malformed := np.isinf(values)).any():
        raise InvalidError(
            f"{column.first(malformed)}, which is no number when {point!r} marks decimals. "
            "Correct it, or give --decimal or --thousands."
        )
    read = ~np.isnan(values)
    below, above = _starts_with(column, "<\u2264"), _starts_with(column, ">\u2265")
    return Numbers(values, below & read, above & read)
