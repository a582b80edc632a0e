"""Tables that are not one row of names above rows of points."""

import math
import re
from dataclasses import replace
from itertools import zip_longest

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.cells import MONTH, folded, is_value
from cnpserve.parsing.dialect import TABLE, Selection
from cnpserve.parsing.months import ENGLISH, month_named
from cnpserve.parsing.questions import QuestionError, listing
from cnpserve.parsing.sheets import Block, Row, Sheet, sheet_in_memory
from cnpserve.parsing.table import Table

_FEWEST_PERIODS = 4
_MOST_TURNED_CELLS = 2_000_000
_YEAR_FIRST = r"(?:1[6-9]|2[01])\d\d(?:[-/ ]?[qmw]\d\d?|[-/]\d\d(?:-\d\d(?: 00:00:00)?|\d\d)?)?"
_YEAR_LAST = rf"\d\d?[./]\d\d?[./]\d\d(?:\d\d)?|{MONTH}[- ]\d{{4}}"
_period = re.compile(
    rf"(?:(?:x|yr|fy)_?)?({_YEAR_FIRST}|{_YEAR_LAST})(?: \[yr\d{{4}}\])?", re.IGNORECASE
).fullmatch
"""A heading that names a time, such as `2023`, `X2023`, `2023-Q1` or `2023 [YR2023]`."""


def geoeas_header(rows: list[Row], separator: str | None) -> Row | None:
    """Geo-EAS and GSLIB files have a title, the number of columns, and then a name on each line."""
    at = next((index for index, row in enumerate(rows[:2]) if row.line == 2), None)
    if at is None or not re.fullmatch(r"\d{1,3}", rows[at].cells[0]):
        return None
    count = int(rows[at].cells[0])
    names, data = rows[at + 1 : at + 1 + count], rows[at + 1 + count :]
    if count < 2 or not data or any(is_value(row.cells[0]) for row in names):
        return None
    first = list(filter(None, data[0].cells))
    if len(first) != count or not all(map(is_value, first)):
        return None
    return Row(names[-1].line, [(separator or " ").join(row.cells).strip() for row in names])


def one_table(table: Table, selection: Selection) -> Sheet | None:
    """Of tables that stand one below another, the one that `--where table=2` picks."""
    picks = [text.partition("=")[2] for text in selection.where if text.startswith(f"{TABLE}=")]
    if not picks or table.find(TABLE) is not None:
        return None
    blocks = list(table.sheet.blocks())
    starts = [0, *table.starts([row for block in blocks for row in table.headers_in(block)])]
    if len(picks) > 1 or picks[0] not in map(str, range(1, len(starts) + 1)):
        raise InvalidError(f"--where {TABLE}= takes one number, from 1 to {len(starts)}.")
    first, stop = [*starts, math.inf][int(picks[0]) - 1 :][:2]
    rows = [row for block in blocks for row in block.filled() if first <= row.line < stop]
    whole = Block([row.line for row in rows], [row.cells for row in rows])
    return replace(sheet_in_memory(whole, table.sheet.separator, []), day_zero=table.sheet.day_zero)


def _periods(cells: list[str]) -> dict[int, str]:
    return {column: found[1] for column, cell in enumerate(cells) if (found := _period(cell))}


def periods_across(row: Row) -> bool:
    """Whether a row is some words and then years or dates in a run, as a wide table's header is."""
    periods = _periods(row.cells)
    if len(set(periods.values())) < max(len(periods), _FEWEST_PERIODS) or min(periods) == 0:
        return False
    if any(is_value(cell) for column, cell in enumerate(row.cells) if column not in periods):
        return False
    if not all(period.isdecimal() for period in periods.values()):
        return True
    years = list(map(int, periods.values()))
    return years in (sorted(years), sorted(years, reverse=True))


def _turned(table: Table, periods: dict[int, str], selection: Selection) -> Table:
    """Each row that --y names becomes a column. Without --y, every row does."""
    wanted = {folded(name): name for name in selection.y}
    names, rows, labels = list[str](), list[list[str]](), list[str]()
    for block in table.sheet.blocks():
        for row in block.filled():
            words = [cell for cell in row.cells[: min(periods)] if cell]
            if row.line < table.start or not words:
                continue
            labels.append(words[0])
            matches = [word for word in words if folded(word) in wanted]
            if matches or (not wanted and not names):
                names.append((matches or words)[0])
                rows.append(row.cells)
            if len(rows) * len(table.names) > _MOST_TURNED_CELLS:
                raise TooLargeError("The table is too large to turn. Put its years in a column.")
    unit = "year" if all(period.isdecimal() for period in periods.values()) else "date"
    if sorted(map(folded, names)) != sorted(wanted) and (wanted or len(labels) > 1):
        raise QuestionError(
            f"The {unit}s run across this table, so each row is a series. Give --y a name that "
            f"only one row has, and no --x. The rows start with {listing(labels, 12)}.",
            [{"y": label} for label in labels[:100]],
        )
    columns = list(zip_longest(table.names, *rows, fillvalue=""))
    turned = [[period, *columns[column][1:]] for column, period in periods.items()]
    note = f"the {unit}s run across, so each row was read as a series, and each column as a line"
    whole = Block([column + 1 for column in periods], turned)
    sheet = sheet_in_memory(whole, table.sheet.separator, [*table.sheet.notes, note])
    return Table(sheet, 1, [unit, *names], sheet.head + sheet.spread, list(range(len(names) + 1)))


def transposed(table: Table, selection: Selection) -> Table | None:
    """A table with years across its top, turned. None for others, and where --x names a column."""
    if not periods_across(Row(0, table.names)):
        return None
    periods = _periods(table.names)
    headings = set(map(folded, table.names))
    if headings.intersection(map(folded, selection.x + selection.y)):
        return None
    # With numbers down the first column, as in days by years, that column is x.
    return None if 0 in table.valued and min(periods) == 1 else _turned(table, periods, selection)


def stacked(table: Table, selection: Selection) -> Table | None:
    """A table of years by months, as one series. None for others, and if a column is named."""
    months = {c: month for c, name in enumerate(table.names) if (month := month_named(name))}
    if selection.x or selection.y or list(months.values()) != ENGLISH or min(months) != 1:
        return None
    whole = Block([], [])
    for block in table.sheet.blocks():
        for line, cells, _ in block.filled():
            if line >= table.start and re.fullmatch(r"\d{4}", cells[0]):
                padded = cells + [""] * len(table.names)
                whole.lines.extend([line] * len(months))
                whole.rows.extend(
                    [f"{cells[0]}-{n:02}-01", padded[c]] for n, c in enumerate(months, 1)
                )
            if len(whole.rows) > _MOST_TURNED_CELLS:
                raise TooLargeError("The table has too many years. Put its months in a column.")
    if not whole.rows:
        return None
    note = (
        "the months run across, and were read as one series; --x and --y take two columns instead"
    )
    sheet = sheet_in_memory(whole, table.sheet.separator, [*table.sheet.notes, note])
    rows = sheet.head + sheet.spread
    return Table(sheet, table.start, ["month", "value"], rows, [0, 1], unstacked=table)
