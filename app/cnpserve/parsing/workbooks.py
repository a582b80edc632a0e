"""Excel workbooks, read row by row, so that a stray cell in a far corner costs nothing."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import CnpError, InvalidError, TooLargeError
from cnpserve.extras import require_extra
from cnpserve.parsing.cells import folded, is_value
from cnpserve.parsing.questions import QuestionError, listing
from cnpserve.parsing.sheets import Block, Sheet, Source, sheet_in_memory

_UNPACKED_SIZES = 2
"""A workbook may unpack to this many times the limit on a file."""
_MOST_ROWS = 2**20
"""Excel's own limit."""
_BYTES_OF_A_CELL = 8
"""What an empty cell before a filled one counts for, towards the same limit."""


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _rows(worksheet: Any, most_cells: int) -> Block:
    worksheet.reset_dimensions()
    found = Block([], [])
    for line, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        checkpoint()
        most_cells -= len(values)
        if line > _MOST_ROWS or most_cells < 0:
            raise TooLargeError(f"The sheet {worksheet.title!r} is too large. Save it as CSV.")
        if values and any(cells := list(map(_text, values))):
            found.lines.append(line)
            found.rows.append(cells)
    return found


def _sheets(book: Any, names: list[str], most_bytes: int) -> Iterator[tuple[str, Sheet]]:
    most_cells = most_bytes // _BYTES_OF_A_CELL
    for name in names:
        rows = _rows(book[name], most_cells)
        most_cells -= max(sum(map(len, rows.rows)), rows.lines[-1] if rows.lines else 0)
        yield name, sheet_in_memory(rows, None, [])


def _chosen(book: Any, wanted: str | None, most_bytes: int, fewest_columns: int) -> Sheet:
    """The sheet that is named, or else the first that holds a table."""
    names = [worksheet.title for worksheet in book.worksheets]
    if wanted is not None:
        if not (named := [name for name in names if folded(name) == folded(wanted)]):
            raise QuestionError(
                f"There is no --sheet {wanted!r}. Choose from {listing(names)}.",
                [{"sheet": name} for name in names],
            )
        return next(_sheets(book, named, most_bytes))[1]
    for name, sheet in _sheets(book, names, most_bytes):
        if len(names) == 1:
            return sheet
        if sum(sum(map(is_value, row.cells)) >= fewest_columns for row in sheet.head) > 1:
            others = listing([other for other in names if other != name])
            return replace(sheet, notes=[f"took the sheet {name!r}; --sheet also takes {others}"])
    raise QuestionError(
        f"None of the sheets {listing(names)} has two columns of numbers or times. Name one with "
        "--sheet to learn why.",
        [{"sheet": name} for name in names],
    )


def workbook_sheet(source: Source, wanted: str | None, fewest_columns: int) -> Sheet:
    require_extra("excel", "Reading Excel files")
    import openpyxl

    most_bytes = _UNPACKED_SIZES * source.most_bytes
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
            return _chosen(book, wanted, most_bytes, fewest_columns)
    except CnpError:
        raise
    except Exception as error:  # A damaged workbook can raise almost anything.
        raise InvalidError(
            f"{source.name} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from error
