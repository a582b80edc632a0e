"""From dates in any spelling to the Unix seconds of their midnights, as if in UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import pandas

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import MONTH, WEEKDAY, is_value
from cnpserve.parsing.columns import Column, Labels
from cnpserve.parsing.months import in_english
from cnpserve.parsing.questions import QuestionError

_YEARS_AHEAD = 10
"""A year of two digits is the latest that lies no further ahead than this."""
_MOST_SPELLED_FREELY = 20_000
"""Distinct dates that no one format fits. The parser for them is a hundred times as slow."""
_USUAL_FORMATS = (
    "ISO8601",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d %Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_YEAR_LAST = re.compile(r"(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)\.?")
_SHORT_YEAR = re.compile(rf"(\d\d?[ /-]?{MONTH}[ /-]?|{MONTH} \d\d?, )(\d\d)", re.IGNORECASE)
_REWRITINGS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (rf"^{WEEKDAY}\.?,? +|,? +{WEEKDAY}$", ""),
        (r"^(\d\d?)[/-](\d{4})$", r"\2-\1"),
        (r"^(\d{4})[ -]?m(\d\d?)$", r"\1-\2"),
        (r"^q([1-4])[ /-](\d{4})$", r"\2Q\1"),
        (r"^(\d{4})年 ?(\d\d?)月$", r"\1-\2"),
        (r"^(\d{4})[年.] ?(\d\d?)[月.] ?(\d\d?)[日.]?$", r"\1-\2-\3"),
    ]
]


def parsed(texts: list[str], form: str) -> Floats:
    """Unix seconds, or NaN where a text does not fit the format."""
    moments = pandas.to_datetime(np.array(texts, object), format=form, utc=True, errors="coerce")
    microseconds = moments.as_unit("us").asi8
    return np.where(moments.isna(), np.nan, microseconds / 1e6)


def _full_year(year: str) -> str:
    last = datetime.now(UTC).year + _YEARS_AHEAD
    return year if len(year) == 4 else str(last - (last - int(year)) % 100)


def _rewritten(date: str) -> str:
    """The spellings that pandas does not know or would guess at, in ones that it knows."""
    if not is_value(date):
        return ""
    date = in_english(date)
    for pattern, replacement in _REWRITINGS:
        date = pattern.sub(replacement, date)
    if found := re.fullmatch(r"(\d{4})[ -]?[Qq]([1-4])", date):
        return f"{found[1]}-{3 * int(found[2]) - 2:02}"
    if found := _SHORT_YEAR.fullmatch(date):
        return found[1] + _full_year(found[2])
    if found := re.fullmatch(r"(\d{4})[ -]?[Ww](\d\d?)(?:-?([1-7]))?", date):
        try:
            return datetime.fromisocalendar(*map(int, found.groups("1"))).date().isoformat()
        except ValueError:
            return ""
    return date


def _in_order(keys: list[str]) -> bool:
    return keys in (sorted(keys), sorted(keys, reverse=True))


class _YearLast:
    """Dates such as 31/01/2024, whose order is settled by the column as a whole."""

    def __init__(self, dates: list[str], codes: Labels, column: Column) -> None:
        matches = {index: _YEAR_LAST.fullmatch(date) for index, date in enumerate(dates)}
        self.parts = {index: found.groups() for index, found in matches.items() if found}
        self._codes, self._column = codes.codes, column

    def _first(self, indices: list[int]) -> str:
        rows: Mask = np.isin(self._codes, indices)
        return self._column.first(rows)

    def day_comes_first(self) -> bool:
        day_first = any(int(first) > 12 for first, _, _ in self.parts.values())
        month_first = any(int(second) > 12 for _, second, _ in self.parts.values())
        unequal = [index for index, (a, b, _) in self.parts.items() if int(a) != int(b)]
        if day_first == month_first and unequal:
            cause = "dates of both orders" if day_first else "no day above 12"
            raise QuestionError(
                f"{self._first(unequal)}, which could be day-first or month-first, and the column "
                f"has {cause}. Give --day-first or --month-first.",
                [{"day_first": "true"}, {"day_first": "false"}],
            )
        return day_first

    def as_iso(self, day_first: bool) -> dict[int, str]:
        return {
            index: f"{_full_year(year)}-{b:0>2}-{a:0>2}"
            if day_first
            else f"{_full_year(year)}-{a:0>2}-{b:0>2}"
            for index, (a, b, year) in self.parts.items()
        }

    def require_year_last(self, dates: dict[int, str]) -> None:
        """In 24-01-31 the year may be first. The order of the rows, or their steps, shows it."""
        if any(len(year) == 4 for _, _, year in self.parts.values()):
            return
        as_written = [f"{a:0>2}-{b:0>2}-{c}" for a, b, c in self.parts.values()]
        one_month = len(as_written) > 2 and len({date[:5] for date in as_written}) == 1
        one_month = one_month and not as_written[0].startswith(("01-", "31-12", "12-31"))
        if one_month or (_in_order(as_written) and not _in_order(list(dates.values()))):
            raise InvalidError(
                f"{self._first(list(dates))}, where the year could be first or last. Give "
                "--date-format, as in --date-format %y-%m-%d."
            )

    def require_none_swapped(self, iso: Floats, dates: dict[int, str]) -> None:
        """A spreadsheet of another country takes 02/01/2024 for its own, and leaves 13/01/2024.

        `iso` has the seconds of the column's dates that came as ISO dates, and NaN for the others.
        """
        if len(converted := np.flatnonzero(~np.isnan(iso))) < 2:
            return
        days = pandas.to_datetime(iso[converted], unit="s")
        if days.day.max() > 12 or any(date[-2:] <= "12" for date in dates.values()):
            return
        both = dict(zip(converted.tolist(), days.strftime("%Y-%m-%d"), strict=True)) | dates
        if not _in_order([both[index] for index in sorted(both)]):
            raise InvalidError(
                f"{self._first(list(dates))}, but all dates with a day up to 12 have another form. "
                "A spreadsheet seems to have swapped their days and months. Use the original file."
            )


def midnights(dates: Labels, column: Column, day_first: bool | None) -> Floats:
    """One for each of the distinct `dates` of the column. NaN where it is no date."""
    seconds = parsed(dates.names, "%Y-%m-%d")
    texts = [
        _rewritten(date) if unread else ""
        for date, unread in zip(dates.names, np.isnan(seconds), strict=True)
    ]
    year_last = _YearLast(texts, dates, column)
    if year_last.parts:
        as_iso = year_last.as_iso(year_last.day_comes_first() if day_first is None else day_first)
        if day_first is None:
            year_last.require_year_last(as_iso)
        year_last.require_none_swapped(seconds, as_iso)
        texts = [as_iso.get(index, text) for index, text in enumerate(texts)]
    # Without a full year, the parser would take the missing parts from today's date.
    whole = np.array(
        [bool(re.search(r"\d{4}", t)) and not re.fullmatch(r"[\d.,]{1,7}", t) for t in texts]
    )
    for form in (*_USUAL_FORMATS, "mixed"):
        checkpoint()
        left = np.flatnonzero(whole & np.isnan(seconds))
        if form == "mixed":
            # Given only digits, this parser swaps day and month until a date fits.
            left = left[np.array([bool(re.search("[A-Za-z]", texts[i])) for i in left], bool)]
            if len(left) > _MOST_SPELLED_FREELY:
                raise InvalidError(
                    f"{column.name!r} has too many dates to guess. Give --date-format."
                )
        if len(left):
            seconds[left] = parsed([texts[index] for index in left], form)
    return seconds
