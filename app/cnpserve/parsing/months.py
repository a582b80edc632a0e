"""The names of months in English and in the other languages of western Europe."""

import re

_NAMES = {
    "Jan": "january januar jänner jän janvier janv enero ene gennaio gen janeiro januari",
    "Feb": "february februar février févr fév febrero febbraio fevereiro fev februari",
    "Mar": "march märz mär mrz mars marzo março maart mrt marts",
    "Apr": "april avril avr abril abr aprile",
    "May": "mai mayo maggio mag maio mei maj",
    "Jun": "june juni juin junio giugno giu junho",
    "Jul": "july juli juillet juil julio luglio lug julho",
    "Aug": "august août agosto ago augustus augusti",
    "Sep": "september sept septembre septiembre settembre set setembro",
    "Oct": "october oktober okt octobre octubre ottobre ott outubro out",
    "Nov": "november novembre noviembre novembro",
    "Dec": "december dezember dez décembre déc diciembre dic dicembre dezembro",
}
ENGLISH = list(_NAMES)
_IN_ENGLISH = {
    name: month for month, names in _NAMES.items() for name in (month.lower(), *names.split())
}
_WORD = re.compile(r"(?:\bde )?\b([^\W\d_]{3,10})\b\.?(?: de\b)?")


def month_named(word: str) -> str | None:
    """`Mar` for `März`."""
    return _IN_ENGLISH.get(word.lower().removesuffix("."))


def in_english(date: str) -> str:
    """`3 Mar 2024` for `3. März 2024` or `3 de marzo de 2024`."""
    translated = _WORD.sub(lambda found: month_named(found[1]) or found[0], date)
    return re.sub(r"^(\d\d?)\. ?(?=[A-Z])", r"\1 ", translated)
