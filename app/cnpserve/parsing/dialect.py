"""What the user may say about a file, where the file itself cannot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8-sig"
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
