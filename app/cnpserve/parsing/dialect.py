"""What the user may say about a file, where the file itself cannot."""

import codecs
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from decimal import Decimal

from cnpserve.core.times import zone_named, zone_names
from cnpserve.errors import InvalidError

TABLE = "table"
"""Where no column has this name, `--where table=2` picks among tables that share a file."""
_NOT_FOR_FILES = ("idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape")


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    separator: str | None = None
    """One character, or the word `tab`."""
    sheet: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvalidError("--separator must be one character, or the word tab.")
        if self.decimal and self.decimal == self.thousands:
            raise InvalidError("--decimal and --thousands must differ.")
        if not _is_text_encoding(self.encoding):
            raise InvalidError(f"--encoding {self.encoding} is not a known encoding.")
        if self.timezone and self.timezone not in zone_names().values():
            raise InvalidError(
                f"--timezone {self.timezone} is not known. Give an IANA name, as in Europe/Berlin."
            )

    @property
    def delimiter(self) -> str | None:
        return "\t" if self.separator in ("tab", "\\t") else self.separator

    @property
    def point(self) -> str | None:
        """The decimal mark, if a flag gives it."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def text_of(self, value: object) -> str:
        """A cell that has a type, as text that these flags read back to the same value."""
        if isinstance(value, float | Decimal):
            return str(value).replace(".", self.point or ".")
        if isinstance(value, timedelta):
            minutes, seconds = divmod(value.total_seconds(), 60)
            clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
            return clock.removesuffix(".000000")
        return "" if value is None else str(value)

    @property
    def zone(self) -> tzinfo | None:
        return zone_named(self.timezone) if self.timezone else None


def _is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in _NOT_FOR_FILES


@dataclass(frozen=True)
class Selection:
    """Which columns and rows to take. A column is its name, or its number counted from 1."""

    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()
    axes: int = 1
    """How many columns make x, where none is named."""
    by: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    """Each is COLUMN=VALUE."""
    noise: str | None = None
    """A column, or one number for all points."""
    pool: bool = False
    """Take the rows as one series, even where a column splits them."""
    drivers: tuple[str, ...] = ()
    choices: bool = False
    """Whether a column of text may be one of several x."""
    limited: tuple[str, ...] = ()
    """What limits are set on. Any that is a column, and no x, is read as another outcome."""

    def names(self) -> list[str]:
        """Every column that is named, which helps to tell the header from titles."""
        filters = [condition.partition("=")[0] for condition in self.where]
        return [*self.x, *self.y, *self.by, *self.drivers, *filters]
