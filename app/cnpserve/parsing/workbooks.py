"""Excel workbooks, read row by row, so that a stray cell in a far corner costs nothing."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import CnpError, InvalidError, TooLargeError
from cnpserve.extras import require_extra
from cnpserve.parsing.cells import folded, is_value
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.questions import QuestionError, listing
from cnpserve.parsing.sheets import BYTES_OF_A_CELL, Block, Sheet, Source, sheet_in_memory

_MOST_ROWS = 2**20
"""Excel's own limit."""
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')


def _fill_merged(found: Block, xml: bytes) -> None:
    """A cell that is merged down several rows holds for each. Only its first row stores it."""
    from openpyxl.utils import column_index_from_string

    done: dict[int, int] = {}
    ranges = [(int(top), int(end), name) for name, top, end in _MERGED_DOWN.findall(xml)]
    for top, end, name in sorted(ranges):
        column, first = column_index_from_string(name.decode()) - 1, bisect_left(found.lines, top)
        if found.lines[first : first + 1] == [top] and top > done.get(column, 0):
            done[column] = end
            source, *below = found.rows[first : bisect_right(found.lines, max(top, end))]
            for row in below:
                if column < min(len(row), len(source)):
                    row[column] = source[column]


def _rows(worksheet: Any, most_cells: int, dialect: Dialect) -> Block:
    worksheet.reset_dimensions()
    found = Block([], [])
    for line, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        checkpoint()
        most_cells -= len(values)
        if line > _MOST_ROWS or most_cells < 0:
            raise TooLargeError(f"The sheet {worksheet.title!r} is too large. Save it as CSV.")
        if values and any(cells := list(map(dialect.text_of, values))):
            found.lines.append(line)
            found.rows.append(cells)
    # Read row by row, a worksheet does not list its merged cells.
    with worksheet.parent._archive.open(worksheet._worksheet_path) as part:
        _fill_merged(found, part.read())
    return found


def _sheets(
    book: Any, names: list[str], most_bytes: int, dialect: Dialect
) -> Iterator[tuple[str, Sheet]]:
    most_cells = most_bytes // BYTES_OF_A_CELL
    for name in names:
        rows = _rows(book[name], most_cells, dialect)
        most_cells -= max(sum(map(len, rows.rows)), rows.lines[-1] if rows.lines else 0)
        yield name, replace(sheet_in_memory(rows, None, []), day_zero=book.epoch)


def _chosen(book: Any, dialect: Dialect, most_bytes: int, fewest_columns: int) -> Sheet:
    """The sheet that is named, or else the first visible one that holds a table."""
    names = [worksheet.title for worksheet in book.worksheets]
    if (wanted := dialect.sheet) is not None:
        if not (named := [name for name in names if folded(name) == folded(wanted)]):
            raise QuestionError(
                f"There is no --sheet {wanted!r}. Choose from {listing(names)}.",
                [{"sheet": name} for name in names],
            )
        return next(_sheets(book, named, most_bytes, dialect))[1]
    visible = [name for name in names if book[name].sheet_state == "visible"]
    for name, sheet in _sheets(book, visible, most_bytes, dialect):
        if len(names) == 1:
            return sheet
        if sum(sum(map(is_value, row.cells)) >= fewest_columns for row in sheet.head) > 1:
            others = listing([other for other in names if other != name])
            return replace(sheet, notes=[f"took the sheet {name!r}; --sheet also takes {others}"])
    raise QuestionError(
        f"No visible sheet has two columns of numbers or times. Name one of {listing(names)} with "
        "--sheet to learn why.",
        [{"sheet": name} for name in names],
    )


def workbook_sheet(source: Source, dialect: Dialect, fewest_columns: int) -> Sheet:
    require_extra("excel", "Reading Excel files")
    import openpyxl

    most_bytes = source.most_unpacked
    try:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > most_bytes:
                raise TooLargeError(
                    f"{source.name} unpacks to over {most_bytes >> 20} MB. Save it as CSV."
                )
        # openpyxl warns of styles and extensions, which have no bearing on the values.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(
            io.BytesIO(source.data), read_only=True, data_only=True, keep_links=False
        )
        with closing(book):
            return _chosen(book, dialect, most_bytes, fewest_columns)
    except CnpError:
        raise
    except Exception as error:  # A damaged workbook can raise almost anything.
        raise InvalidError(
            f"{source.name} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from error
