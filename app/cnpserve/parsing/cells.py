"""What one cell of text looks like: a value, a span, or a way to write that there is none."""

import re
import unicodedata

from cnpserve.parsing.months import in_english

LONGEST_VALUE = 100
"""Longer cells are text. This also bounds the time that the patterns here can take."""

_TYPESET = str.maketrans("\u2212\uff0d\uff0e\uff0f\uff1a\u00a0\u202f\u2009", "--./:   ") | {
    0xFF10 + digit: ord("0") + digit for digit in range(10)
}
"""A true minus sign, full-width digits and marks, and the spaces that do not break."""
_UNSEEN = re.compile("[\ufeff\u00ad\u200b\u200e\u200f\u2060]")

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_NUMBER = r"(?:[<>\u2264\u2265]=? ?)?[-+]?[.,]?\d[\d.,'\u2019\s]*(?<![.,])\.?(?:e[-+]?\d+|-)?"
_IN_BRACKETS = r"\([\d.,]+\)"
_PARTS_OF_A_TIME = [
    r"[\d\s:./+-]",
    r", |(?<=:\d\d:\d\d),(?=\d{1,9}(?![\d.,]))",
    MONTH,
    WEEKDAY,
    r"(?<=\d)(?:st|nd|rd|th|[tz年月日])",
    r"(?<=\d\s)at\s",
    r"(?<=[\d\s])[ap]\.?m",
    r"utc|gmt",
    r"^fy(?=\s?\d\d)|^q[1-4](?=.\d{4})",
    r"(?:(?<=\d{4})|(?<=\d{4}[-\s]))[qwm](?=\d)",
    r"(?:(?<=:\d\d\s)|(?<=[ap]m\s))[a-z]{3,4}\b",  # CEST
    r"(?:(?<=\d\d\s)|(?<=[a-z]\s))\([a-z /]{3,}\)$",  # (Central European Time)
    r"\[[a-z_/]{3,}\]$",  # [Europe/Berlin]
]
_TIME = rf"(?=.*\d)(?:{'|'.join(_PARTS_OF_A_TIME)})++"
_is_value = re.compile(f"{_NUMBER}|{_IN_BRACKETS}|{_TIME}", re.IGNORECASE).fullmatch
_HAS_A_YEAR = re.compile(r"\d{4}|\d\W.*\W\d\d")
_span = re.compile(
    r"(.{6,}?)(?: (?:to|until|bis|-) | ?[\u2013~] ?|(?<=[\dZ])/(?=\d{4}-\d\d-))(.{4,})"
).fullmatch

is_blank = re.compile(
    r"[-\u2013\u2014*?. ]*|:(?: [a-z]{1,2})?|na|n/a|n\.a\.|nan|nat|null|none|missing|unknown"
    r"|unavailable|<na>|\\n|#[a-z/0]+[!?]?",
    re.IGNORECASE,
).fullmatch
"""Whether a cell is one of the usual ways to write that there is no value."""


def start_of_span(cell: str) -> str | None:
    """`10 May 2024` of `10 May 2024 to 17 May 2024`."""
    found = _span(cell) if len(cell) <= LONGEST_VALUE else None
    return found[1] if found and _is_value(found[1]) and _is_value(found[2]) else None


def _is_foreign_date(cell: str) -> bool:
    return bool(_HAS_A_YEAR.search(cell) and _is_value(in_english(cell)))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a time, in any spelling."""
    return len(cell) <= LONGEST_VALUE and bool(
        _is_value(cell) or start_of_span(cell) or _is_foreign_date(cell)
    )


def tidied(cell: str) -> str:
    """Without padding, and with the plain form of a value that was typeset."""
    cell = cell.strip()
    if cell.isascii():
        return cell
    plain = _UNSEEN.sub("", cell.translate(_TYPESET))
    return plain if is_value(plain) else cell


def as_seen(text: str) -> str:
    """The same for texts that look the same, whatever their spaces or their coding of accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _UNSEEN.sub("", text))
    return " ".join(text.split())


def folded(name: str) -> str:
    return as_seen(name).casefold()
