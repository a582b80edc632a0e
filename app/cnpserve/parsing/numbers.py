"""From a column of text to numbers."""

import re

import numpy as np
import pandas

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.parsing.dialect import Dialect

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{point}\d*)?"
_NUMERIC = r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?"
_USUAL_MARKERS = {-9999, -999.9, -999, -99.99, 9999, 99999, -99999, -32768}


def first_of(cells: pandas.Series, name: str) -> str:
    return f"Line {cells.index[0]} has {cells.iloc[0][:60]!r} in {name!r}"


def _decimal_mark(cells: pandas.Series, name: str, separator: str | None) -> str:
    """`cells` are numeric, apart from their marks."""
    commas, dots = (cells[cells.str.contains(mark, regex=False)] for mark in ",.")
    if commas.empty:
        return "."
    grouped = commas.str.fullmatch(_GROUPED.format(mark=",", point=r"\."))
    if dots.empty and (separator == ";" or not grouped.all()):
        return ","
    if grouped.all() and commas.str.contains(".", regex=False).any():
        return "."
    raise InvalidError(
        f"{first_of(commas, name)}, where the comma could mark decimals or thousands. Give "
        "--decimal , (any dots then mark thousands) or --thousands ,"
    )


def numbers_of(cells: pandas.Series, name: str, separator: str | None, dialect: Dialect) -> Floats:
    """NaN where a cell is no number. One that would be a number with other marks is refused."""
    cells = cells.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
    spaced = cells.str.fullmatch(_GROUPED.format(mark="[ '\u2019\u00a0\u202f]", point="[.,]"))
    cells = cells.mask(spaced, cells[spaced].str.replace(r"[^-+\d.,]", "", regex=True))
    numeric = cells[cells.str.fullmatch(_NUMERIC)]
    point = dialect.decimal or {",": ".", ".": ","}.get(dialect.thousands or "")
    point = point or _decimal_mark(numeric, name, separator)
    mark = "," if point == "." else "."
    marked = numeric[numeric.str.contains(mark, regex=False)]
    fitting = marked.str.fullmatch(_GROUPED.format(mark=re.escape(mark), point=re.escape(point)))
    plain = numeric.str.replace(mark, "").str.replace(point, ".")
    for wrong in (marked[~fitting], numeric[plain.str.count(r"\.") > 1]):
        if not wrong.empty:
            raise InvalidError(
                f"{first_of(wrong, name)}, which is no number when {point!r} marks decimals. "
                "Correct it, or give --decimal or --thousands."
            )
    found: Floats = plain.astype(float).reindex(cells.index).to_numpy(float, copy=True)
    return found


def likely_marker(values: Floats) -> tuple[float, int] | None:
    """A value that seems to stand for "missing", and how often it comes."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 5:
        return None
    for end, rest in ((0, distinct[1:]), (-1, distinct[-2::-1])):
        value, gap = distinct[end], abs(distinct[end] - rest[0])
        others = values[values != value]
        far = gap > 3 * np.ptp(np.quantile(others, [0.25, 0.75])) or value < 0 <= others.min()
        apart = gap > 4 * abs(rest[0] - rest[1]) or gap > np.ptp(others)
        if far and apart and (counts[end] > 1 or value in _USUAL_MARKERS):
            return float(value), int(counts[end])
    return None
