"""From a column of text to Unix seconds. A time without an offset is taken as UTC."""

import warnings
from datetime import UTC, datetime

import pandas

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import is_value
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.numbers import first_of

_CLOCK = r"\d{1,2}(?::\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d\.\d\d)(?: ?[AaPp][Mm])?"
_YEAR_LAST = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d\d)(?!\d),?(.*)"
_SHORT_YEAR = r"^(\d{1,2}[ -][A-Za-z]{3,9}[ -])(\d\d)(?![\d:])"
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_TIMELIKE = r"\d[-/:]\d|\d\. ?\d+\. ?\d{2,4}(?:$|[ ,T])|[A-Za-z]{3}.*\d|\d.*[A-Za-z]{3}|\d-?Q\d"
_EPOCH = pandas.Timestamp(0, tz="UTC", unit="s")


def _parsed(cells: pandas.Series, form: str) -> pandas.Series:
    with warnings.catch_warnings(action="ignore"):
        moments = pandas.to_datetime(cells, format=form, utc=True, errors="coerce")
    return (moments - _EPOCH).dt.total_seconds()


def _compact_form(values: pandas.Series) -> str | None:
    """The format of dates written without marks, such as 20240131, if all values are such."""
    if len(values) > 3 and values.str.fullmatch(r"(?:0[1-9]|1[0-2])\.(?:19|20)\d\d").all():
        return "%m.%Y"
    form = _COMPACT.get(len(values.iloc[0]))
    digits = rf"(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])\d{{{max(len(values.iloc[0]) - 6, 0)}}}"
    if form and values.str.fullmatch(digits).all() and _parsed(values, form).notna().all():
        return form
    return None


def _values(cells: pandas.Series) -> pandas.Series:
    return cells[[bool(is_value(cell)) for cell in cells]]


def holds_times(cells: pandas.Series) -> bool:
    if (values := _values(cells.iloc[:: len(cells) // 2000 + 1])).empty:
        return False
    return bool(values.str.contains(_TIMELIKE).mean() > 0.5 or _compact_form(values))


def holds_clock(cells: pandas.Series) -> bool:
    """Whether these are times of day. With dots, they must have minutes that no month could be."""
    found = cells[cells.str.fullmatch(_CLOCK)]
    dates = found.str.fullmatch(r"\d+\.(?:0[1-9]|1[0-2])\.\d+").all()
    return bool(len(found) > (cells != "").sum() / 2 and not dates)


def _full_year(year: str) -> str:
    """Two digits name a year from 89 years back to 10 ahead."""
    last = datetime.now(UTC).year + 10
    return year if len(year) == 4 else str(last - (last - int(year)) % 100)


def _in_order(keys: pandas.Series) -> bool:
    return bool(keys.is_monotonic_increasing or keys.is_monotonic_decreasing)


def _year_first(cells: pandas.Series, name: str, day_first: bool | None) -> pandas.Series:
    """Rewrite dates such as 31/01/2024, whose order is settled by the column as a whole."""
    parts = cells.str.extract(_YEAR_LAST).dropna()
    if parts.empty:
        return cells
    first, second = parts[0].astype(int), parts[1].astype(int)
    given = day_first is not None
    if not given:
        day_first = bool((first > 12).any())
        if day_first == (second > 12).any() and (first != second).any():
            cause = "dates of both orders" if day_first else "no day above 12"
            raise InvalidError(
                f"{first_of(cells[parts.index][first != second], name)}, which could be day-first "
                f"or month-first, and the column has {cause}. Give --day-first or --month-first."
            )
    day, month = (parts[0], parts[1]) if day_first else (parts[1], parts[0])
    dates = parts[2].map(_full_year) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    short = not given and (parts[2].str.len() == 2).all()
    as_written = parts[0].str.zfill(2) + parts[1].str.zfill(2) + parts[2]
    if short and _in_order(as_written) and not _in_order(dates):
        raise InvalidError(
            f"{first_of(cells[parts.index], name)}, where the year could be first or last. "
            "Give --date-format, as in --date-format %y-%m-%d."
        )
    return (dates + parts[3]).reindex(cells.index).fillna(cells)


def _spelled_any_way(cells: pandas.Series, name: str, day_first: bool | None) -> pandas.Series:
    text = cells.str.replace(r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", "", regex=True)
    text = text.str.replace(r"(?<=\d[ T])(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", regex=True)
    text = text.str.replace(r"^(\d\d?)[/-](\d{4})$", r"\2-\1", regex=True)
    text = text.str.replace(_SHORT_YEAR, lambda m: m[1] + _full_year(m[2]), regex=True)
    text = _year_first(text, name, day_first)
    midnight = text.str.contains(r"[ T]24:00(?::00)?$")
    text = text.mask(midnight, text.str.replace("24:00", "00:00"))
    # Without a full year, the parser would take the missing parts from today's date.
    text = text[text.str.contains(r"\d{4}") & ~text.str.fullmatch(r"[\d.,]{1,7}")]
    seconds = _parsed(text, "ISO8601")
    if not (others := _values(text[seconds.isna()])).empty:
        seconds = seconds.fillna(_parsed(others, "mixed"))
    return seconds.reindex(cells.index) + 86400 * midnight


def seconds_of(cells: pandas.Series, name: str, dialect: Dialect) -> Floats:
    """NaN where a cell is no time."""
    values = _values(cells)
    if not dialect.date_format and holds_clock(values):
        raise InvalidError(
            f"{name!r} holds times of day without dates. Join the two columns, as in "
            "--x Date+Time, or give --date-format %H:%M if they all lie in one day."
        )
    try:
        if form := dialect.date_format or _compact_form(values):
            seconds = _parsed(cells, form)
        else:
            seconds = _spelled_any_way(cells, name, dialect.day_first)
    except InvalidError:
        raise
    except ValueError as error:
        raise InvalidError(
            f"{name!r} cannot be read as times: {error}. See --date-format."
        ) from None
    found: Floats = seconds.to_numpy(float, copy=True)
    return found
