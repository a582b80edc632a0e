"""Dates that are written as one number, such as 20240131, 202405 for a week, or 2024.05.

Read as plain numbers they leap at every new year, which would make gaps where there are none.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.parsing.cells import is_value
from cnpserve.parsing.columns import Column
from cnpserve.parsing.dates import parsed
from cnpserve.parsing.questions import QuestionError

_YEAR, _MONTH, _DAY = r"(?:1[89]|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_WEEK = r"(?:0[1-9]|[1-4]\d|5[0-3])"
_UNEQUAL = 0.12
"""The share by which one month may be longer than another."""
_MOST = 0.7
_LEAP = 4
"""A step of this many times the usual one."""


def _whole(cell: str) -> str:
    """pandas writes whole numbers as 20240131.0 once their column has a gap."""
    return cell.removesuffix(".0")


class Form(NamedTuple):
    meaning: str
    pattern: str
    strptime: str
    rewritten: Callable[[str], str] = str
    certain: bool = False
    """Whether numbers that all fit the pattern are dates, whatever their steps."""

    def fits(self, cells: list[str]) -> bool:
        return all(map(re.compile(self.pattern).fullmatch, map(_whole, cells)))

    def seconds(self, cells: list[str]) -> Floats:
        """NaN where a cell does not fit."""
        fits = re.compile(self.pattern).fullmatch
        return parsed(
            [self.rewritten(cell) if fits(cell) else "" for cell in map(_whole, cells)],
            self.strptime,
        )


def _week(cell: str) -> str:
    return f"{cell[:4]} {cell[4:].lstrip('-/._')} 1"


def _quarter(cell: str) -> str:
    return f"{cell[:4]}{3 * int(cell[-1]) - 2:02}"


_FORMS = [
    Form("months", rf"{_YEAR}{_MONTH}", "%Y%m", certain=True),
    Form("days", rf"{_YEAR}{_MONTH}{_DAY}", "%Y%m%d", certain=True),
    Form(
        "hours",
        rf"{_YEAR}{_MONTH}{_DAY}[01]\d|{_YEAR}{_MONTH}{_DAY}2[0-3]",
        "%Y%m%d%H",
        certain=True,
    ),
    Form("minutes", rf"{_YEAR}{_MONTH}{_DAY}\d{{4}}", "%Y%m%d%H%M", certain=True),
    Form("seconds", rf"{_YEAR}{_MONTH}{_DAY}\d{{6}}", "%Y%m%d%H%M%S", certain=True),
    Form("months", rf"{_MONTH}\.{_YEAR}", "%m.%Y", certain=True),
    Form("ISO weeks", rf"{_YEAR}[-/._]?{_WEEK}", "%G %V %u", _week),
    Form("days of the year", rf"{_YEAR}-?[0-3]\d\d", "%Y%j", lambda cell: cell.replace("-", "")),
    Form("quarters", rf"{_YEAR}\.?[1-4]", "%Y%m", _quarter),
    # A spreadsheet writes October, 2024.10, as 2024.1.
    Form("months", rf"{_YEAR}\.(?:{_MONTH}|1)", "%Y.%m", lambda cell: cell.ljust(7, "0")),
    Form("days, as YYMMDD", rf"\d?\d{_MONTH}{_DAY}", "%y%m%d", lambda cell: cell.zfill(6)),
    Form("days, as DDMMYYYY", rf"[0-3]?\d{_MONTH}{_YEAR}", "%d%m%Y", lambda cell: cell.zfill(8)),
    Form("days, as MMDDYYYY", rf"[01]?\d{_DAY}{_YEAR}", "%m%d%Y", lambda cell: cell.zfill(8)),
    Form("days, as DDMMYY", rf"[0-3]?\d{_MONTH}\d\d", "%d%m%y", lambda cell: cell.zfill(6)),
    Form("days, as MMDDYY", rf"[01]?\d{_DAY}\d\d", "%m%d%y", lambda cell: cell.zfill(6)),
    Form("months, as YYMM", rf"\d\d{_MONTH}", "%y%m"),
    Form("days, as YYDDD", r"\d\d[0-3]\d\d", "%y%j"),
    Form("hours, as YYMMDDHH", rf"\d\d{_MONTH}{_DAY}[0-2]\d", "%y%m%d%H"),
]
_MOST_EXAMINED = 5000


def _unevenness(values: Floats) -> float:
    """The share of the extent that is taken up by leaps. 0 for even steps."""
    steps = np.diff(np.unique(values))
    if len(steps) < 2:
        return 0.0
    return float(steps[steps > _LEAP * np.median(steps)].sum() / steps.sum())


def _is_even(seconds: Floats) -> bool:
    """Whether most steps are the usual one, give or take the lengths of months."""
    steps = np.diff(np.unique(seconds))
    return len(steps) > 2 and bool(np.mean(np.abs(steps / np.median(steps) - 1) < _UNEQUAL) > _MOST)


def form_of(cells: list[str], name: str) -> Form | None:
    """How these cells, a run from the top of a column, spell dates. None if they are numbers."""
    cells = list(dict.fromkeys(filter(is_value, cells[:_MOST_EXAMINED])))
    if not cells or not (fitting := [form for form in _FORMS if form.fits(cells)]):
        return None
    numbers = np.array([float(re.sub(r"[-/_]", "", cell)) for cell in cells])
    hinted = bool(re.search(r"week|wk|kw|woche|semaine|semana", name, re.IGNORECASE))
    evened: dict[Form, Floats] = {}
    for form in fitting:
        seconds = form.seconds(cells)
        weeks = form.meaning == "ISO weeks"
        if np.isnan(seconds).any():
            if weeks and _unevenness(numbers) and any(cell.endswith("53") for cell in cells):
                raise QuestionError(
                    f"{name!r} seems to hold years and weeks, with a week 53 that the ISO calendar "
                    "lacks. Give each week's first day as a date instead."
                )
            continue
        if weeks and hinted:
            return form
        if weeks and all(_whole(cell)[-2:] <= "12" for cell in cells):
            continue
        mends_leaps = _unevenness(numbers) > max(
            _unevenness(seconds) + 0.1, 1.5 * _unevenness(seconds)
        )
        no_months = weeks and "-" in cells[0]
        if form.certain or (_is_even(seconds) and (mends_leaps or no_months)):
            evened[form] = seconds
    return _likeliest(evened, cells[0], name)


def _likeliest(readings: dict[Form, Floats], example: str, name: str) -> Form | None:
    """The form that gives the evenest steps. A tie between different dates is a question."""
    if not readings:
        return None
    least = min(map(_unevenness, readings.values()))
    best = [form for form, seconds in readings.items() if _unevenness(seconds) <= least + 0.01]
    if best[0].certain or len(best) == 1:
        return best[0]
    raise QuestionError(
        f"{name!r} seems to hold dates such as {example}, which can be read in several ways. Give "
        f"--date-format {' or '.join(form.strptime for form in best)}.",
        [{"date_format": form.strptime} for form in best],
    )


def form_named(strptime: str, cells: list[str]) -> Form | None:
    """The form that --date-format names, which also reads a date that lost its leading zero."""
    values = list(filter(is_value, cells))
    return next((f for f in _FORMS if f.strptime == strptime and f.fits(values)), None)


def seconds_in(form: Form, column: Column) -> Floats:
    return np.concatenate([form.seconds(block) for block in column.blocks()])


_YEARS = re.compile(r"(?:FY ?)?(\d{4})(?:([-/\u2013])(\d\d|\d{4}))?", re.IGNORECASE)


def first_year(cell: str) -> float:
    """2023 of `2023-24`, `2023/2024` or `FY2023`. NaN for anything else."""
    found = _YEARS.fullmatch(cell)
    if not found or (len(found[3] or "") == 2 and int(found[3]) != (int(found[1]) + 1) % 100):
        return np.nan
    return float(found[1])


def holds_fiscal_years(cells: list[str]) -> bool:
    """`2003-04` alone may be April. With `2004-05` after it, the two are years."""
    values = set(filter(is_value, cells))
    if len(values) < 2 or any(cell.isdecimal() for cell in values):
        return False
    return not any(np.isnan(first_year(cell)) for cell in values)


def holds_certain_dates(cells: list[str]) -> bool:
    values = list(filter(is_value, cells))
    return bool(values) and any(form.certain and form.fits(values) for form in _FORMS)
