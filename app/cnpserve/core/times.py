"""Times and durations, which are seconds inside: ISO 8601 in and out, on UTC or a zone's clock."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
YEAR = 365.25 * DAY
MONTH = YEAR / 12
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNITS = {
    "ms": 1e-3,
    "s sec secs second seconds": 1.0,
    "min mins minute minutes": 60.0,
    "h hr hrs hour hours": HOUR,
    "d day days": DAY,
    "w week weeks": WEEK,
    "mo month months": MONTH,
    "y yr yrs year years": YEAR,
}
"""The seconds in each unit of a duration, by its names, of which the first is the usual one."""
_SECONDS_IN = {name: seconds for names, seconds in UNITS.items() for name in names.split()}
_DURATION = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?([a-z]+)", re.ASCII)
_DATE_AND_REST = re.compile(r"(\d{4}-?\d\d-?\d\d|\d{4}-?W\d\d(?:-?\d)?)(.*)", re.DOTALL)


class _Zone(ZoneInfo):
    """A zone that was read from a file, which ZoneInfo itself refuses to pickle."""

    def __reduce__(self) -> tuple[Any, ...]:
        return zone_named, (self.key,)


@cache
def zone_names() -> dict[str, str]:
    """Every IANA name, by its spelling in lower case."""
    names = resources.files("tzdata").joinpath("zones").read_text("ascii").split()
    return {name.lower(): name for name in sorted(names)}


@cache
def zone_named(name: str | None) -> tzinfo:
    """One of `zone_names`, from the tzdata package alone. No name stands for UTC.

    ZoneInfo(name) would prefer the system's tables, in which two replicas may differ. pandas
    looks a zone up again by its name, so convert with `timeline.clock`, and never hand it this.
    """
    if not name:
        return UTC
    with resources.files("tzdata.zoneinfo").joinpath(zone_names()[name.lower()]).open("rb") as file:
        return _Zone.from_file(file, name)


def as_duration(seconds: float) -> str:
    """In the longest unit that divides it, as `duration` reads it."""
    for names, size in reversed(UNITS.items()):
        if seconds >= size and abs(seconds / size - round(seconds / size)) < 1e-9:
            return f"{round(seconds / size)}{names.split()[0]}"
    return f"{seconds:.6g}s"


def duration(text: str) -> float | None:
    """The seconds in a duration such as `15min`, `24h` or `6 months`."""
    found = _DURATION.fullmatch(text.strip()[:60].lower())
    return float(found[1]) * _SECONDS_IN[found[2]] if found and found[2] in _SECONDS_IN else None


def moment_of(text: str) -> datetime | None:
    """An ISO 8601 month, date or time. It is naive unless the text has an offset."""
    if re.fullmatch(r"\d{4}-\d\d", text):
        text += "-01"
    if parts := _DATE_AND_REST.fullmatch(text):
        # Python takes any character for the T, and so would read `+02:00` as two o'clock.
        if parts[2].startswith(("+", "-", "Z")):
            text = f"{parts[1]}T00:00{parts[2]}"
        elif parts[2][:1] not in "Tt _":
            return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def seconds_of(moment: datetime, zone: tzinfo, place: str, previous: float | None = None) -> float:
    """Unix seconds. A naive time is on the zone's clock.

    When clocks go back, an hour comes twice. The first is meant, unless the time before it in the
    same list, `previous`, shows that the first has gone by.
    """
    if moment.tzinfo or zone is UTC:
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH).total_seconds()
    first, second = (
        (moment.replace(tzinfo=zone, fold=fold) - EPOCH).total_seconds() for fold in (0, 1)
    )
    if second < first:
        raise InvalidError(
            f"{place} is {moment.isoformat()}, which clocks in {zone} skipped. If the time is on "
            "another clock, give its offset."
        )
    return second if previous is not None and first <= previous <= second else first


def moments(seconds: Floats, zone: tzinfo) -> list[datetime]:
    try:
        return [(EPOCH + timedelta(seconds=value)).astimezone(zone) for value in seconds.tolist()]
    except OverflowError:
        raise InvalidError(
            "Times must lie between the years 1 and 9999. If x is not in seconds, use numbers."
        ) from None


def iso_times(seconds: Floats, zone: tzinfo = UTC) -> list[str]:
    texts = [moment.isoformat() for moment in moments(seconds, zone)]
    return [text.replace("+00:00", "Z") for text in texts] if zone is UTC else texts
