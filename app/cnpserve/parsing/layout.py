"""Find the header and the columns among titles, comments and rows of units."""

import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import PurePath
from typing import NoReturn

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.affixes import without_footnotes, without_units
from cnpserve.parsing.cells import folded, is_blank, is_value
from cnpserve.parsing.delimited import delimited_sheet
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.questions import counted
from cnpserve.parsing.records import records_sheet
from cnpserve.parsing.shapes import geoeas_header, one_table, periods_across, stacked, transposed
from cnpserve.parsing.sheets import Row, Sheet, Source
from cnpserve.parsing.table import Table
from cnpserve.parsing.workbooks import workbook_sheet

_STEADY_ROWS = 3
"""This many rows of values in a run show that the data has begun."""
_ZIP, _OLD_EXCEL, _GZIP, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15"
_starts_as_json = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*+\[|(?:\[\s*+)?\{\s*+")').match
_sums_up = re.compile(
    r"(?:(?:grand )?totals?|sum|mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|sd"
    r"|std\.? ?(?:dev)?|summe|gesamt|mittelwert|somme|moyenne|totale|totaal|promedio):?",
    re.IGNORECASE,
).fullmatch
_is_unit = re.compile(r"\d+[sdn]|[(\[].*[)\]]|.*[°%µ].{0,4}|yyyy.*", re.IGNORECASE).fullmatch


def _sheet(source: Source, dialect: Dialect, fewest_columns: int) -> Sheet:
    if source.data.startswith(_GZIP):
        source = source.gunzipped()
    if (most := source.most_lines) and max(map(source.data.count, (b"\n", b"\r"))) > most:
        raise TooLargeError(f"The file has over {most:,} lines. Read it with `cnp predict`.")
    suffix = PurePath(source.name).suffix.lower()
    if suffix in (".ods", ".numbers") or source.data.startswith((_OLD_EXCEL, _GZIP)):
        raise InvalidError(
            f"{source.name} is in a format that is not read. Save it as .xlsx or CSV."
        )
    if source.data.startswith(_ZIP):
        return workbook_sheet(source, dialect, fewest_columns)
    if source.data.startswith(_PARQUET):
        return records_sheet(source, dialect, "Parquet")
    if _starts_as_json(source.data):
        return records_sheet(source, dialect, "JSON")
    return delimited_sheet(source, dialect, fewest_columns)


def _cells_of(rows: list[Row], column: int) -> list[str]:
    return [row.cells[column] for row in rows if column < len(row.cells)]


def _valued_columns(rows: list[Row], fewest: int) -> list[int]:
    """Those that mostly hold numbers or times, in the rows that have `fewest` of them."""
    values, filled = Counter[int](), Counter[int]()
    for row in rows:
        if len(found := [c for c, cell in enumerate(row.cells) if is_value(cell)]) >= fewest:
            values.update(found)
            filled.update(c for c, cell in enumerate(row.cells) if not is_blank(cell))
    return sorted(column for column in values if 2 * values[column] > filled[column])


def _explain_no_table(rows: list[Row]) -> NoReturn:
    if len(rows) < 2:
        raise InvalidError("The file is empty, or has nothing but a header and comments.")
    row = rows[len(rows) // 2]
    start = next((i for i, each in enumerate(rows) if any(map(is_value, each.cells))), 0)
    names, data = rows[start - 1].cells if start else [], rows[start:]
    for column, name in enumerate(names):
        if name and len(names) >= len(row.cells) and all(map(is_blank, _cells_of(data, column))):
            raise InvalidError(f"The column {name[:80]!r} is empty, so there is nothing to read.")
    others = [cell for cell in row.cells if re.search(r"\d", cell) and not is_value(cell)]
    if len(row.cells) == 1:
        cure = "Add a column for x, or give --separator if the columns were not split."
    elif others:
        cure = (
            f"{others[0][:60]!r} is neither. Take units and signs such as % out of the cells, "
            "write dates as in 2024-01-31, or give --separator if the columns are split wrongly."
        )
    else:
        cure = "Both x and y must be numbers, or x a time."
    raise InvalidError(
        f"No two columns of numbers or times were found; line {row.line} reads as "
        f"{[cell[:40] for cell in row.cells[:6]]}. {cure}"
    )


def _header(rows: list[Row], valued: list[int], wanted: list[str], width: float) -> Row | None:
    """The likeliest row of names above the first steady run of data.

    A row of more than `width` cells is likely to be a sentence.
    """
    best, best_rank, run = None, (0, False, 0.0), 0
    asked = {folded(part) for name in wanted for part in (name, *name.split("+"))}
    for row in rows:
        cells = [row.cells[column] for column in valued if column < len(row.cells)]
        names = [cell for cell in cells if not is_value(cell) and not is_blank(cell)]
        values = sum(map(is_value, cells))
        if row.comment and not names:
            continue
        if periods_across(row) and not run:
            return row
        steady = values >= max(min(2, len(valued)), len(valued) / 2) and not names
        run = run + 1 if steady else 0
        if run == _STEADY_ROWS:
            break
        # A header may be mostly numbers, such as years, but then it starts with a name.
        if 2 * len(names) >= len(valued) or (names and values and not is_value(cells[0])):
            # Beside a time or a number, a word such as `error` stands for a reading.
            if best and values and is_value(cells[0]):
                continue
            units = sum(1 for name in names if _is_unit(name[:80]))
            matches = len(asked.intersection(map(folded, row.cells)))
            score = len(names) - units / 2 + values / 2 - len(valued) * row.comment / 2
            fits = len(list(filter(None, row.cells))) <= width
            rank = (matches, fits, score)
            if best is None or rank >= best_rank:
                best, best_rank = row, rank
    return best


def _first_data_line(rows: list[Row], valued: list[int]) -> int:
    """Without a header, rows at the top that have another shape than the rest are titles."""
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    for row in rows:
        cells = [row.cells[column] for column in valued if column < len(row.cells)]
        if len(row.cells) == usual and all(is_value(cell) or is_blank(cell) for cell in cells):
            return row.line
    return rows[0].line


def _totals(tail: list[Row], data: list[Row], valued: list[int]) -> list[Row]:
    """The last rows, if a word such as `Total` leads each and no row of data."""
    found: list[Row] = []
    for row in reversed(tail):
        label = next(filter(None, row.cells), "")
        if _sums_up(label) and not any(
            label in each.cells for each in data + tail if each.line != row.line
        ):
            found.insert(0, row)
        elif sum(is_value(cell) for c, cell in enumerate(row.cells) if c in valued) > 1:
            break
    return found if found and found[0].line > data[0].line else []


def table_in(sheet: Sheet, wanted: list[str], fewest_columns: int = 2) -> Table:
    """`wanted` are names that the header should have."""
    sheet = replace(
        sheet, head=without_footnotes(sheet.head), spread=without_footnotes(sheet.spread)
    )
    if len(_valued_columns(sheet.head + sheet.spread, fewest_columns)) < fewest_columns:
        sheet = replace(sheet, head=without_units(sheet.head), spread=without_units(sheet.spread))
    head = [row for row in sheet.head if not row.comment]
    rows = head + sheet.spread
    if len(valued := _valued_columns(rows, fewest_columns)) < fewest_columns:
        _explain_no_table(rows)
    # Spaces split a sentence too, and it then has more cells than any row of data.
    widest = max(len(row.cells) for row in rows if any(map(is_value, row.cells[: valued[0] + 1])))
    if sheet.names:
        header: Row | None = Row(0, sheet.names)
    else:
        header = geoeas_header(head, sheet.separator) or _header(
            sheet.head, valued, wanted, widest if sheet.separator == " " else math.inf
        )
    start = header.line + 1 if header else _first_data_line(head, valued)
    if not (data := [row for row in rows if row.line >= start]):
        raise InvalidError("The table has no rows below its header.")
    named = header.cells if header else []
    # R writes no name above its column of row names.
    if named and all(len(row.cells) == len(named) + 1 for row in data):
        numbered = [row.cells[0] for row in data[:_STEADY_ROWS]] == ["1", "2", "3"]
        named = ["", *named] if numbered and sheet.separator in (" ", "\t") else named
    has_names = len(named) >= min(2, fewest_columns)
    width = len(named) if has_names else max(len(row.cells) for row in data)
    names = [name or f"column {c + 1}" for c, name in enumerate((named + [""] * width)[:width])]
    if above := sum(row.line < start and row is not header for row in head):
        where = "the header" if header else "the data"
        sheet = replace(
            sheet, notes=[*sheet.notes, f"skipped {counted(above, 'row')} above {where}"]
        )
    valued = [column for column in _valued_columns(data, fewest_columns) if column < width]
    stop = math.inf
    if totals := _totals(sheet.tail, data, valued):
        stop, data = totals[0].line, [row for row in data if row.line < totals[0].line]
    return Table(sheet, start, names, data, valued, has_names and sheet.separator is not None, stop)


def table_of(
    source: Source, dialect: Dialect, selection: Selection, fewest_columns: int = 2
) -> Table:
    """`fewest_columns` of numbers or times make a table."""
    table = table_in(_sheet(source, dialect, fewest_columns), selection.names(), fewest_columns)
    if part := one_table(table, selection):
        table = table_in(part, selection.names(), fewest_columns)
    return transposed(table, selection) or stacked(table, selection) or table
