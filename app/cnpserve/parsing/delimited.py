"""Text whose cells are set apart by commas, tabs, semicolons, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice

from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.cells import is_value, tidied
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.questions import QuestionError, counted
from cnpserve.parsing.sheets import (
    LAST_ROWS,
    SAMPLED_ROWS,
    Block,
    Row,
    Sheet,
    Source,
    head_of,
    spread_of,
)

LONGEST_LINE = 2**20
_MARKS = "\t;|,"
_MOST = 0.9
_ROWS_AT_ONCE = 256
"""Few enough that a block's lists are freed before the garbage collector has to visit them."""
_SCORED_LINES = 200
_SCORED_CHARACTERS = 1000
_SAMPLED_TEXT = 300_000
_COMMENTS_KEPT = 2000
_COMMENT = re.compile(r"^[^\S\n]*#(?!N/A).*", re.MULTILINE)
_QUOTED_LINE = re.compile(r'^"((?:[^"\n]|"")*+)"[,;]*$', re.MULTILINE)
"""A spreadsheet that did not split a file saves each of its lines as one cell."""


class _Text:
    """A file's lines, which are decoded again for each pass so that only its bytes are held."""

    def __init__(self, source: Source, encoding: str, unquote: bool = False) -> None:
        self._source, self._encoding, self._unquote = source, encoding, unquote
        self.tail: list[tuple[int, str]] = []
        self.comments: list[tuple[int, str]] = []
        self.comment_count = 0

    def _chunks(self) -> Iterator[str]:
        """Whole lines, many at a time."""
        stream = io.TextIOWrapper(io.BytesIO(self._source.data), self._encoding)
        try:
            while chunk := stream.read(LONGEST_LINE // 8):
                rest = stream.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise TooLargeError(f"A line has over {LONGEST_LINE:,} characters.")
                if chunk.count("\0") > len(chunk) / 4:
                    raise UnicodeError
                chunk = (chunk + rest).replace("\ufeff", "").replace("\0", "")
                if self._unquote:
                    chunk = _QUOTED_LINE.sub(lambda line: line[1].replace('""', '"'), chunk)
                yield chunk
        except UnicodeError:
            raise QuestionError(
                f"{self._source.name} is not text in {self._encoding.upper()}. Name its encoding, "
                "as in --encoding latin-1 or --encoding utf-16.",
                [{"encoding": name} for name in ("cp1252", "utf-16", "shift_jis")],
            ) from None

    def lines(self) -> Iterator[str]:
        """Comments come as blank lines, so that a stray quote in one swallows nothing."""
        chunks = (_COMMENT.sub("", chunk) if "#" in chunk else chunk for chunk in self._chunks())
        return chain.from_iterable(map(io.StringIO, chunks))

    def survey(self) -> list[tuple[int, str]]:
        """Numbered lines from all along the file. The same pass gathers comments and tail."""
        sample: list[tuple[int, str]] = []
        stride, before = self._source.data.count(b"\n") // SAMPLED_ROWS + 1, 0
        for chunk in self._chunks():
            lines = chunk.removesuffix("\n").split("\n")
            filled: Sequence[int] = range(len(lines))
            if "#" in chunk or "" in lines:
                comments = {index for index in filled if _COMMENT.match(lines[index])}
                kept = sorted(comments)[: _COMMENTS_KEPT - len(self.comments)]
                self.comments += [(before + index + 1, lines[index]) for index in kept]
                self.comment_count += len(comments)
                filled = [index for index in filled if lines[index] and index not in comments]
            sample += [(before + index + 1, lines[index]) for index in filled[::stride]]
            last = [(before + index + 1, lines[index]) for index in filled[-LAST_ROWS:]]
            self.tail = (self.tail + last)[-LAST_ROWS:]
            before += len(lines)
        characters = sum(len(line) for _, line in sample)
        return sample[:: max(len(sample) // (2 * SAMPLED_ROWS), characters // _SAMPLED_TEXT) + 1]


def _cells(line: str, separator: str) -> list[str]:
    """One line by itself. A line that cannot be split has no cells."""
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return list(map(tidied, row))


def _score(lines: list[str], separator: str) -> float:
    """The mean share of a line's cells that are values. Lines of one width break a tie."""
    rows = [row for line in lines if len(row := _cells(line, separator)) > 1 and any(row)]
    if not rows:
        return 0
    shares = sum(sum(map(is_value, row)) / sum(map(bool, row)) for row in rows)
    return (shares + max(Counter(map(len, rows)).values()) / 1000) / len(lines)


def _separator_of(lines: list[str], fewest_columns: int) -> str:
    lines = [line[:_SCORED_CHARACTERS] for line in lines[:: len(lines) // _SCORED_LINES + 1]]
    if fewest_columns == 1 and lines and not set(lines[0]) & set(_MARKS):
        return "\t"
    scores = {separator: _score(lines, separator) for separator in _MARKS + " "}
    # Spaces and commas also stand inside times and numbers. They yield to a mark that nearly
    # every line has, unless they leave nothing but values.
    common = [m for m in _MARKS if sum(m in line for line in lines) > _MOST * len(lines)]
    if common and scores[common[0]] > 0.01 and max(scores.values()) < _MOST:
        return common[0]
    return max(scores, key=scores.__getitem__)


def _lines_of_rows(rows: list[list[str]], first: int, separator: str) -> list[int]:
    """The line on which each row starts, where quoted cells hold line breaks."""
    heights = [1 + sum(cell.count("\n") for cell in row) for row in rows]
    lines = list(accumulate(heights[:-1], initial=first))
    for line, row in zip(lines, rows, strict=True):
        second_lines = [cell.split("\n")[1] for cell in row if "\n" in cell]
        if any(is_value(part) for text in second_lines for part in text.split(separator)[:-1]):
            raise InvalidError(
                f"A quote opens on line {line} and takes in the rows after it. Close it."
            )
    return lines


def _blocks(text: _Text, separator: str) -> Iterator[Block]:
    reader = csv.reader(text.lines(), delimiter=separator, skipinitialspace=True)
    while True:
        first, rows = reader.line_num + 1, list[list[str]]()
        try:
            rows.extend(islice(reader, _ROWS_AT_ONCE))
        except csv.Error as error:
            line = _lines_of_rows([*rows, []], first, separator)[-1]
            raise InvalidError(f"Line {line} cannot be split ({error}). Is a quote open?") from None
        if not rows:
            return
        lines = list(range(first, reader.line_num + 1))
        yield Block(
            lines if len(lines) == len(rows) else _lines_of_rows(rows, first, separator), rows
        )


def delimited_sheet(source: Source, dialect: Dialect, fewest_columns: int) -> Sheet:
    text = _Text(source, dialect.encoding)
    sample = text.survey()
    quoted = sum(bool(_QUOTED_LINE.fullmatch(line)) for _, line in sample)
    if fewest_columns > 1 and quoted > len(sample) / 2:
        text = _Text(source, dialect.encoding, unquote=True)
        sample = text.survey()
    separator = dialect.delimiter or _separator_of([line for _, line in sample], fewest_columns)
    head = head_of(_blocks(text, separator))
    last = head[-1].line if head else 0
    comments = [
        Row(number, _cells(line.replace('"', "").lstrip("# \t"), separator), comment=True)
        for number, line in text.comments
        if number < last and len(line) < 10 * _SCORED_CHARACTERS
    ]
    # A sampled line with an odd number of quotes is part of a longer row.
    later = [(number, line) for number, line in sample if number > last and not line.count('"') % 2]
    return Sheet(
        sorted(head + comments[-SAMPLED_ROWS:]),
        spread_of([Row(number, _cells(line, separator)) for number, line in later]),
        [Row(number, _cells(line, separator)) for number, line in text.tail],
        lambda: _blocks(text, separator),
        separator,
        [f"skipped {counted(text.comment_count, 'comment line')}"] if text.comment_count else [],
    )
