"""Times and durations, which are seconds inside: ISO 8601 in and out, on UTC or a zone's clock."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": HOUR, "d": DAY, "w": WEEK}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|s|min|h|d|w)", re.ASCII | re.IGNORECASE)
_DATE_AND_REST = re.compile(r"(\d{4}-?\d\d-?\d\d|\d{4}-?W\d\d(?:-?\d)?)(.*)", re.DOTALL)


def zone_named(name: str | None) -> tzinfo:
    return ZoneInfo(name) if name else UTC


def duration(text: str) -> float | None:
    """The seconds in a duration such as `15min` or `24h`."""
    found = _DURATION.fullmatch(text.strip()[:60])
    return float(found[1]) * _UNITS[found[2].lower()] if found else None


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
