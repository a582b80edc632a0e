"""From a file to rows of text."""

import csv
import io
import re
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.extras import require_extra
from cnpserve.parsing.dialect import Dialect

MOST_BYTES = 256 * 2**20
_SEPARATORS = "\t;|, "
_TYPESET = str.maketrans("\u2212\uff0d\uff0e\uff0f\uff1a", "--./:") | {
    0xFF10 + n: 48 + n for n in range(10)
}
"""A true minus sign, and full-width digits and marks."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
is_value = re.compile(
    r"[-+]?[.,]?\d[\d.,'\u2019\s]*(?<![.,])\.?(?:e[-+]?\d+|-)?|\([\d.,]+\)"
    rf"|(?=.*\d)(?:[\d\s:./+-]|(?<=\d)[tz]|{_MONTH}|{_WEEKDAY}|, |[ap]m|utc|gmt|q\d|st|nd|rd|th)++",
    re.IGNORECASE,
).fullmatch
"""Whether a cell looks like a number or a time, in any spelling."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool = False


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    """Without the blank ones."""
    separator: str | None
    notes: list[str]


def _tidied(cell: str) -> str:
    cell = cell.strip()
    if cell.isascii():
        return cell
    plain = cell.translate(_TYPESET)
    return plain if is_value(plain) else cell


def read_sheet(source: str, dialect: Dialect) -> Sheet:
    """`source` is a path, or a dash for standard input."""
    try:
        with sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"{source} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise TooLargeError(f"{source} is over {MOST_BYTES >> 20} MB. Split it into parts.")
    if Path(source).suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InvalidError(f"{source} is in a format that is not read. Save it as .xlsx or CSV.")
    if Path(source).suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook(data, source, dialect.sheet)
    try:
        text = data.decode(dialect.encoding)
    except LookupError:
        raise InvalidError(f"--encoding {dialect.encoding} is not a known encoding.") from None
    except UnicodeError:
        raise InvalidError(
            f"{source} is not text in {dialect.encoding.removesuffix('-sig').upper()}. Name its "
            "encoding, as in --encoding latin-1 or --encoding utf-16."
        ) from None
    return _delimited(list(io.StringIO(text.removeprefix("\ufeff"), newline=None)), dialect)


def _workbook(data: bytes, source: str, wanted: str | None) -> Sheet:
    require_extra("excel", "Reading Excel files")
    try:
        book = pandas.ExcelFile(io.BytesIO(data), engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, OSError):
        raise InvalidError(f"{source} is not an Excel workbook. Save it again as .xlsx.") from None
    with book:
        names = [name for name in book.sheet_names if (wanted or name).lower() == name.lower()]
        if not names:
            raise InvalidError(f"There is no --sheet {wanted!r}. Choose from {book.sheet_names}.")
        table = pandas.read_excel(
            book, names[0], header=None, dtype=object, na_filter=False
        ).fillna("")
    rows = [Row(line, [_tidied(str(c)) for c in row]) for line, row in enumerate(table.values, 1)]
    notes = [f"took the sheet {names[0]!r}; --sheet chooses another"] * (len(names) > 1)
    return Sheet([row for row in rows if any(row.cells)], None, notes)


def _split(lines: list[str], separator: str) -> list[Row]:
    comments = {number for number, line in enumerate(lines, 1) if line.lstrip().startswith("#")}
    # A stray quote in a comment must not swallow the lines after it.
    lines = [line.replace('"', "") if n in comments else line for n, line in enumerate(lines, 1)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, first = [], 1
    try:
        for cells in reader:
            if any(stripped := list(map(_tidied, cells))):
                rows.append(Row(first, stripped, first in comments))
            first = reader.line_num + 1
    except csv.Error as error:
        raise InvalidError(f"Line {first} cannot be split ({error}). Is a quote open?") from None
    return rows


def _share_of_values(lines: list[str], separator: str) -> float:
    rows = [[cell for cell in row.cells if cell] for row in _split(lines, separator)]
    return sum(sum(map(bool, map(is_value, row))) / len(row) for row in rows if len(row) > 1)


def _delimited(lines: list[str], dialect: Dialect) -> Sheet:
    content = [line for line in lines if not line.lstrip().startswith("#")]
    sample = [line[:5000] for line in content[:: len(content) // 200 + 1]]
    separator = dialect.separator or max(_SEPARATORS, key=lambda s: _share_of_values(sample, s))
    rows = _split(lines, separator)
    for row in rows:
        for cell in row.cells:
            if "\n" in cell and any(map(is_value, cell.split("\n")[1].split(separator)[:-1])):
                raise InvalidError(
                    f"A quote opens on line {row.line} and takes in the rows after it. Close it."
                )
    return Sheet(rows, separator, [])
