"""Which days are holidays: a place's, from the package `holidays`, or those of a list."""

from collections.abc import Sequence
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any

import numpy as np

from cnpserve.core.arrays import Ints

LISTED = "Holiday"
"""The name of every date in a list."""
_LABELS = ("observed_estimated_label", "observed_label", "estimated_label", "substituted_label")
"""The package's attributes with patterns such as "%s (observed)"."""
_FIRST_DAY = date(1970, 1, 1).toordinal()
_KNOWN_DAYS = date(1600, 1, 1).toordinal() - _FIRST_DAY, date(2300, 1, 1).toordinal() - _FIRST_DAY
"""No place has holidays outside these, and x may be of any size."""


def _calendar(place: str, year: int | None = None) -> Any:
    import holidays

    country, _, region = place.partition("-")
    # Without a language, the names would follow the machine's locale.
    return holidays.country_holidays(country, region or None, year, language="en_US")


@lru_cache(1024)
def known_place(name: str) -> str:
    """The package's code for a country, or a region such as `es-md` or `US-California`."""
    from holidays.registry import EntityLoader

    country, dash, region = name.upper().partition("-")
    if country not in EntityLoader.get_country_codes():
        raise ValueError(
            f"{name[:60]!r} is not the code of a country or a region, such as US or ES-MD. Give "
            "one, or a list of dates"
        )
    calendar = _calendar(country)
    if not dash:
        return str(calendar.country)
    codes = {alias.upper(): code for alias, code in calendar.subdivisions_aliases.items()}
    codes |= {code.upper(): code for code in calendar.subdivisions}
    if region not in codes:
        known = ", ".join(calendar.subdivisions) or "none"
        raise ValueError(f"{country} has no region {region[:60]!r}. It has: {known}")
    return f"{calendar.country}-{codes[region]}"


def listed_date(text: Any) -> str:
    """YYYY-MM-DD, from a date or its midnight, which is how a frame's column holds one."""
    try:
        if (moment := datetime.fromisoformat(text)).time() == time():
            return moment.date().isoformat()
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{str(text)[:60]!r} is not a date such as 2025-12-25")


def _bare(name: str, calendar: Any) -> str:
    """A name without the words that say that this year's day was moved, or is estimated."""
    for label in _LABELS:
        before, gap, after = calendar.tr(getattr(calendar, label, "")).partition("%s")
        if gap and (before or after) and name.startswith(before) and name.endswith(after):
            if label == "substituted_label":
                # The gap holds a date, which would make each of these a holiday of its own.
                return "Day off"
            return name.removeprefix(before).removesuffix(after)
    return name


@lru_cache(4096)
def _names_in(place: str, year: int) -> dict[int, str]:
    """By day since 1970. Of two holidays on one day, the first in the alphabet."""
    calendar = _calendar(place, year)
    return {
        day.toordinal() - _FIRST_DAY: min(_bare(name, calendar) for name in calendar.get_list(day))
        for day in list(calendar)
    }


@lru_cache(256)
def _listed_names(dates: tuple[str, ...]) -> dict[int, str]:
    return {date.fromisoformat(text).toordinal() - _FIRST_DAY: LISTED for text in dates}


def holiday_names(days: Ints, holidays: str | Sequence[str] | None) -> list[str]:
    """For each day since 1970, the name of its holiday or "". `holidays` is the option's value."""
    names: dict[int, str] = {}
    if isinstance(holidays, str):
        known = days[(days >= _KNOWN_DAYS[0]) & (days < _KNOWN_DAYS[1])]
        years = np.unique(known.astype("datetime64[D]").astype("datetime64[Y]").astype(int))
        for year in years.tolist():
            names |= _names_in(holidays, 1970 + year)
    elif holidays:
        names = _listed_names(tuple(holidays))
    return [names.get(day, "") for day in days.tolist()]
