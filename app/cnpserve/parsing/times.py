"""From a column of text to Unix seconds.

A time is a date, a time of day and a suffix such as `PM` or `+01:00`. A long column has few
distinct dates and fewer suffixes, so each of them is parsed once.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.times import DAY, HOUR
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import LONGEST_VALUE, is_value, start_of_span
from cnpserve.parsing.columns import Column, Labels, Numbering, Texts, mapped
from cnpserve.parsing.dates import midnights, parsed
from cnpserve.parsing.daytimes import MARK, take_times_of_day
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.zones import SUFFIX, offset_of

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BEFORE_A_TIME = re.compile(r"(?:(?<=\d)T|,? at |,? ?- |[, _]+)$")
_CLOCK = re.compile(
    r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d|(?= ?[ap]m))"
    r"(?: ?[ap]m)?(?:z|[-+]\d\d:\d\d)?",
    re.IGNORECASE,
)
_ELAPSED = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_TIMELIKE = re.compile(
    r"\d[-/:年]\d|\d\. ?\d+\. ?\d{2,4}(?:$|[ ,T.])|[^\W\d]{3}.*\d|\d.*[^\W\d]{3}"
    r"|\d[- ]?[QWMT]\d|^Q\d",
    re.IGNORECASE,
)
_REARRANGEMENTS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        # 20240131T100000Z, and the same without seconds
        (r"^(\d{8})[T _](\d\d)(\d\d)(\d\d(?:\.\d+)?)(\D.*)?$", r"\1 \2:\3:\4\5"),
        (r"^(\d{8})[T _](\d\d)(\d\d)(\D.*)?$", r"\1 \2:\3\4"),
        # A date, and then 10.00.00, 10.00, 3 PM or 10
        (r"^(.{6,}\d,?[ T])(\d\d?)[.-](\d\d)[.-](\d\d)$", r"\1\2:\3:\4"),
        (r"^(.{6,}\d,? )(\d\d?)\.(\d\d)$", r"\1\2:\3"),
        (r"^(.{6,}\d,? \d\d?)( ?[ap]m)$", r"\1:00\2"),
        (r"^(\d{4}-\d\d-\d\d[ T]\d\d)(Z?)$", r"\1:00\2"),
        # 2024-01-31+01:00
        (r"^(\d{4}-\d\d-\d\d) ?([-+]\d\d:\d\d|Z)$", r"\1 00:00\2"),
        # 31/Jan/2024:10:00:00 +0200
        (r"^(\d\d/[a-z]{3}/\d{4}):(.*)$", r"\1 \2"),
        # Wed Jan 31 10:00:00 UTC 2024
        (r"^([a-z]{3}.*?) (\d\d?:\d\d.*) (\d{4})$", r"\1 \3 \2"),
        # 10:00 31/01/2024
        (r"^(\d\d?:\d\d[\d:.]*(?: ?[ap]m)?),? (.{6,})$", r"\2 \1"),
    ]
]


class Times(NamedTuple):
    wall: Floats
    """What the clock on the wall read, as Unix seconds. NaN where a cell is no time."""
    offset: Floats
    """Seconds east of UTC. NaN where a cell gives none."""
    spans: bool = False
    """Whether the cells were spans of time, of which these are the starts."""


def holds_times(cells: list[str]) -> bool:
    values = list(filter(is_value, cells))
    return 2 * sum(1 for value in values if _TIMELIKE.search(value)) > len(values)


def holds_clock(cells: list[str]) -> bool:
    """Whether these are times of day. With dots, they must have minutes that no month could be."""
    found = [cell for cell in cells if _CLOCK.fullmatch(cell)]
    dates = all(re.fullmatch(r"\d+\.(?:0[1-9]|1[0-2])\.\d+", cell) for cell in found)
    return 2 * len(found) > sum(map(bool, cells)) and not dates


def _elapsed(cell: str) -> float:
    found = _ELAPSED.fullmatch(cell)
    return HOUR * int(found[1]) + 60 * int(found[2]) + float(found[3]) if found else np.nan


def elapsed(column: Column) -> Floats | None:
    """The seconds of a stopwatch: H:MM:SS that goes past a day, or only rises from zero."""
    values = list(filter(is_value, column.sample()))
    if not values or not all(map(_ELAPSED.fullmatch, values)):
        return None
    seconds = column.map(_elapsed)
    known = seconds[~np.isnan(seconds)]
    rises_from_zero = known[0] == 0 and (np.diff(known) >= 0).all()
    return seconds if known.max() > DAY or rises_from_zero else None


def _rearranged(cell: str) -> str:
    """As a date, a space, a time of day with colons, and a suffix."""
    if len(cell) > LONGEST_VALUE:
        return ""
    cell = start_of_span(cell) or cell
    for pattern, replacement in _REARRANGEMENTS:
        if pattern.match(cell):
            return pattern.sub(replacement, cell)
    return cell


def _is_usual(frame: str) -> bool:
    """Whether a cell without its time of day is a date and a suffix, or a plain ISO date."""
    date, mark, suffix = frame.partition(MARK)
    return bool(date and SUFFIX.fullmatch(suffix) if mark else _ISO_DATE.fullmatch(date))


def _split(pack: str, frames: Numbering) -> tuple[Floats, Ints]:
    """Each cell's seconds of the day, and the number of what is left of it."""
    checkpoint()
    seconds, left = take_times_of_day(pack)
    codes, distinct = pandas.factorize(np.array(left, object))
    usual = np.array(list(map(_is_usual, distinct)))
    numbers = np.zeros(len(distinct), np.intp)
    numbers[usual] = frames.codes(distinct[usual].tolist())
    found = numbers[codes]
    if (rows := ~usual[codes]).any():
        cells = mapped(np.array(pack.split("\n"), object)[rows].tolist(), _rearranged)
        seconds[rows], left = take_times_of_day("\n".join(cells.tolist()))
        found[rows] = frames.codes(left)
    return seconds, found


def _on_24_hours(seconds: Floats, half: Texts) -> Floats:
    """`half` is `a`, `p` or empty for each time."""
    twelve = np.where(
        seconds < 13 * HOUR, seconds % (12 * HOUR) + 12 * HOUR * (half == "p"), seconds
    )
    impossible = (half == "a") & (seconds >= 13 * HOUR)
    return np.where(half == "", seconds, np.where(impossible, np.nan, twelve))


def _are_ends_of_spans(offsets: Floats) -> bool:
    """`10:00-11:00` reads like an offset, but no file has offsets that run round the clock."""
    distinct = np.unique(offsets[~np.isnan(offsets)])
    return len(distinct) > 6 and bool(distinct.max() <= 0)


def _spelled_any_way(column: Column, dialect: Dialect) -> Times:
    frames, dates, suffixes = Numbering(), Numbering(), Numbering()
    parts = [_split(pack, frames) for pack in column.packs]
    seconds, frame_codes = map(np.concatenate, zip(*parts, strict=True))
    del parts
    split = [frame.partition(MARK) for frame in frames.names()]
    date_codes = dates.codes([date for date, _, _ in split])[frame_codes]
    suffix_codes = suffixes.codes([suffix for _, _, suffix in split])[frame_codes]
    names = [_BEFORE_A_TIME.sub("", date[:LONGEST_VALUE]) for date in dates.names()]
    days = midnights(Labels(date_codes, names), column, dialect.day_first)

    # In a row without a date, such as a footer, what follows a colon is no suffix.
    dated = np.bincount(suffix_codes, ~np.isnan(days)[date_codes]) > 0
    found = [
        SUFFIX.fullmatch(s) if d else None for s, d in zip(suffixes.names(), dated, strict=True)
    ]
    if any(match and match["half"] for match in found):
        halves = np.array([(match["half"] or "").lower() if match else "" for match in found])
        seconds = _on_24_hours(seconds, halves[suffix_codes])
    offsets = np.array(
        [offset_of(match, column.name, dialect) if match else np.nan for match in found]
    )
    wall = days[date_codes] + seconds
    wall[np.array([match is None for match in found])[suffix_codes]] = np.nan
    if _are_ends_of_spans(offsets):
        return Times(wall, np.full(len(wall), np.nan), spans=True)
    return Times(wall, offsets[suffix_codes], any(map(start_of_span, column.sample()[:20])))


def in_format(column: Column, form: str) -> Times:
    """`form` is as for strptime."""
    try:
        seconds = np.concatenate([parsed(block, form) for block in column.blocks()])
    except (ValueError, re.error) as error:
        raise InvalidError(f"--date-format {form} cannot be used: {error}.") from None
    if "%z" not in form and "%Z" not in form:
        return Times(seconds, np.full(len(seconds), np.nan))
    # The format gave instants. Matched again as far as its offset, it gives the wall's times.
    local = re.split("%[zZ]", form)[0]
    walls = [
        pandas.to_datetime(block, format=local, exact=False, errors="coerce").as_unit("us").asi8
        for block in column.blocks()
    ]
    offset = np.round(np.concatenate(walls) / 1e6 - seconds)
    offset[~(np.abs(offset) < DAY)] = 0
    return Times(seconds + offset, offset)


def times_of(column: Column, dialect: Dialect) -> Times:
    if holds_clock(column.sample()):
        raise InvalidError(
            f"{column.name!r} holds times of day without dates. Join the two columns, as in "
            "--x Date+Time, or give --date-format %H:%M if they all lie in one day."
        )
    return _spelled_any_way(column, dialect)
