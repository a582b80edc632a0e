"""Columns that say something about each y: its unit, its quality, or that it is only a limit."""

import re
import shlex

import numpy as np

from cnpserve.core.arrays import Ints
from cnpserve.parsing.columns import Labels
from cnpserve.parsing.questions import Doubt, QuestionError, counted, lines_named, listing
from cnpserve.parsing.splits import combined
from cnpserve.parsing.table import Table

_MOST_COLUMNS = 4
_MOST_LABELS = 50
_NAMES_A_UNIT = re.compile(r"(?<![a-z])(?:units?|uom|einheit|unité|unidad)(?![a-z])", re.IGNORECASE)
_NAMES_A_FLAG = re.compile(
    r"flag|quality|qualif|valid|(?<![a-z])q[ac](?![a-z])|^status$", re.IGNORECASE
)
_is_unit = re.compile(
    r"(?:[munpk]?(?:g|l|m|m3|mol|s)|km|mi|ft3?)/[a-z0-9]{1,3}|°[cf]|deg ?[cf]|[cfk%]|pp[mbt]"
    r"|[kmg]?wh?|[kmu]?g|[kcm]?m|m?l|[hk]?pa|m?bar|psi|lbs?|ft|in|mph|cfs|usd|eur|gbp"
).fullmatch
_is_faulty = re.compile(
    r"invalid|bad|err(?:or)?|fail(?:ed|ure)?|fault(?:y)?|reject(?:ed)?|suspect|questionable"
    r"|calibration|maintenance|offline",
    re.IGNORECASE,
).fullmatch
_NOT_DETECTED = {"<", "U", "UJ", "ND"}


def _unit(label: str) -> str:
    return re.sub("[\u00b5\u03bc]", "u", label.lower())


def candidates(table: Table, used: list[int]) -> list[int]:
    """The unused columns that may hold remarks, by their names or by a sample of their cells."""
    found = []
    for column in sorted(set(range(len(table.names))) - set(used))[:200]:
        name, cells = table.names[column], set(table.sample(column)) - {""}
        named = _NAMES_A_UNIT.search(name) or _NAMES_A_FLAG.search(name)
        units = len(cells) > 1 and all("/" in cell and _is_unit(_unit(cell)) for cell in cells)
        marks = any(_is_faulty(cell) or cell in _NOT_DETECTED for cell in cells)
        if len(cells) <= _MOST_LABELS and (named or units or marks):
            found.append(column)
    # Where each value has a flag of its own, the nearest ones are the y's.
    return sorted(found, key=lambda column: min(abs(column - c) for c in used))[:_MOST_COLUMNS]


def is_flag(table: Table, column: int) -> bool:
    return bool(
        _NAMES_A_FLAG.search(table.names[column]) or any(map(_is_faulty, table.sample(column)))
    )


def _where(name: str, value: str) -> str:
    return f"--where {shlex.quote(f'{name}={value}')}"


def _require_one_unit(name: str, labels: Labels, groups: Ints) -> None:
    spellings = [_unit(label) for label in labels.names]
    known = np.array([bool(_is_unit(unit)) for unit in spellings])[labels.codes]
    units = np.unique(spellings, return_inverse=True)[1][labels.codes][known]
    if known.any() and combined(groups[known], units).max() >= len(np.unique(groups[known])):
        found = [labels.names[code] for code in np.unique(labels.codes[known])]
        raise QuestionError(
            f"{name!r} says that the values are in different units ({listing(found, 4)}). Convert "
            f"them to one, or give {_where(name, found[0])}, or --pool if they are the same.",
            [{"where": f"{name}={unit}"} for unit in found] + [{"pool": "true"}],
        )


def _doubt(name: str, labels: Labels, lines: Ints) -> Doubt | None:
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    present = [labels.names[code] for code in np.argsort(-counts, kind="stable") if counts[code]]
    if set(present) & _NOT_DETECTED and set(present) <= _NOT_DETECTED | {"", ">", "=", "J", "E"}:
        message = (
            f"{name!r} seems to mark values below a limit of detection. They were taken at the "
            "limit. To take half of it, write them as in <0.4."
        )
        return Doubt("detection_limit", message)
    faulty = list(filter(_is_faulty, present))
    marks = faulty or (present[1:] if _NAMES_A_FLAG.search(name) else [])
    usual = [label for label in present if label not in marks]
    if not marks or not usual:
        return None
    flagged = lines[np.isin(labels.codes, [labels.names.index(mark) for mark in marks])]
    return Doubt(
        "flagged_rows",
        f"{name!r} marks {counted(len(flagged), 'row')} as {listing(marks, 4)} "
        f"({lines_named(flagged)}), and they were taken as data. To leave them out, give "
        f"{_where(name, usual[0])}.",
        [{"where": f"{name}={usual[0]}"}],
    )


def doubts_from(remarks: dict[str, Labels], groups: Ints, lines: Ints, pool: bool) -> list[Doubt]:
    """`groups` (from --by), `lines` and each of the `remarks` are for the rows that have a y."""
    found = []
    for name, labels in remarks.items():
        if len(labels.names) > _MOST_LABELS:
            continue
        if not pool and not _NAMES_A_FLAG.search(name):
            _require_one_unit(name, labels, groups)
        found.append(_doubt(name, labels, lines))
    return [doubt for doubt in found if doubt]
