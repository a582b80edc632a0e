"""Which of a table's columns are x, y and the rest."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import is_blank, is_value
from cnpserve.parsing.columns import float_or_nan
from cnpserve.parsing.dialect import TABLE, Selection
from cnpserve.parsing.numbered import holds_certain_dates
from cnpserve.parsing.questions import QuestionError
from cnpserve.parsing.table import Filters, Table
from cnpserve.parsing.times import holds_clock, holds_times

MOST_COLUMNS_READ = 1000
_FEW_RUNS = 12
_NAMES_AN_END = re.compile(r"\b(?:end|stop|until|to|bis)", re.IGNORECASE)
Parts = list[int]
"""The columns that make up one axis of x: one, or the parts of a time."""


@dataclass(frozen=True)
class Chosen:
    x: list[Parts]
    y: list[int]
    by: list[int]
    filters: Filters
    noise_column: int | None
    noise_level: float | None
    drivers: list[int]
    outcomes: dict[str, int]
    """The columns that limits name, which may include y."""
    text: list[int]
    """The columns of x that are choices."""

    def columns(self) -> list[int]:
        noise = [] if self.noise_column is None else [self.noise_column]
        x = [column for parts in self.x for column in parts]
        outcomes = sorted(set(self.outcomes.values()) - set(self.y))
        return x + self.y + self.by + noise + self.drivers + outcomes


def holds_dates(table: Table, column: int) -> bool:
    cells = table.sample(column)
    return (holds_times(cells) or holds_certain_dates(cells)) and not holds_clock(cells)


def kind_of(table: Table, column: int) -> Literal["number", "time", "text"]:
    if column not in table.valued:
        return "text"
    return "time" if holds_dates(table, column) or holds_clock(table.sample(column)) else "number"


def named_axes(table: Table, wanted: tuple[str, ...]) -> list[Parts]:
    axes = [
        [table.column(part.strip(), "--x") for part in name.split("+")]
        if (found := table.find(name)) is None
        else [found]
        for name in wanted
    ]
    if len(axes) == 2 and holds_clock(table.sample(axes[1][0])):
        return [axes[0] + axes[1]]
    return axes


def _default_axes(table: Table, free: list[int], count: int, y_known: bool) -> list[Parts]:
    dates = [column for column in free if holds_dates(table, column)]
    if count == 1 and len(dates) == 1:
        return [dates]
    if len(free) == count + (not y_known):
        return [[column] for column in free[:count]]
    raise QuestionError(
        f"Say which columns to use, with --x (twice for a map) and --y. Those with values: "
        f"{table.listing()}.",
        code="choose_columns",
    )


def _with_clock(table: Table, parts: Parts, taken: list[int], by: list[int]) -> Parts:
    """Dates that repeat take times of day from another column; of a span's two, from its start."""
    dates = [cell.removesuffix(" 00:00:00") for cell in table.sample(parts[0])]
    if len(parts) > 1 or not holds_dates(table, parts[0]) or any(":" in date for date in dates):
        return parts
    clocks = [c for c in table.valued if c not in parts + taken and holds_clock(table.sample(c))]
    clocks.sort(key=lambda column: bool(_NAMES_AN_END.search(table.names[column])))
    # Beside a day's opening and closing times, dates may repeat only because groups share them.
    groups = map(table.sample, by if len(clocks) > 1 else [])
    top = list(zip(dates, *groups, strict=True))[:200]
    return parts + clocks[:1] if len(set(top)) < 0.8 * len(top) else parts


def _is_row_number(table: Table, column: int) -> bool:
    if table.names[column] not in ("column 1", "#", "Unnamed: 0") or len(table.valued) < 3:
        return False
    steps = np.diff([float_or_nan(cell) for cell in table.sample(column)[:200]])
    return table.sample(column)[0] in ("0", "1") and bool((steps == 1).all())


def _is_text(table: Table, parts: Parts) -> bool:
    """Numbers with a few slips among them are no choice, and nor is text that never repeats."""
    cells = [cell for cell in table.sample(parts[0]) if not is_blank(cell)]
    if len(parts) > 1 or holds_dates(table, parts[0]) or len(set(cells)) == len(cells) > _FEW_RUNS:
        return False
    return 2 * sum(map(is_value, cells)) < len(cells)


def _filters(table: Table, conditions: tuple[str, ...]) -> Filters:
    found: Filters = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals:
            raise InvalidError(f"--where {condition} must be COLUMN=VALUE, as in site=north.")
        if name != TABLE or table.find(TABLE) is not None:
            found.setdefault(table.column(name.strip(), "--where"), []).append(value.strip())
    return found


def _noise(table: Table, given: str | None) -> tuple[int | None, float | None]:
    """A column, or else a level. Here a bare number is a level, and not a column's number."""
    if given is None:
        return None, None
    if given in table.names or np.isnan(level := float_or_nan(given)):
        return table.column(given, "--noise"), None
    if not 0 <= level < np.inf:
        raise InvalidError(f"--noise {given} must be a standard deviation: 0 or more.")
    return None, level


def chosen(table: Table, selection: Selection) -> Chosen:
    y = [table.column(name, "--y") for name in selection.y]
    by = [table.column(name, "--by") for name in selection.by]
    filters = _filters(table, selection.where)
    noise_column, noise_level = _noise(table, selection.noise)
    drivers = [table.column(name, "--drivers") for name in selection.drivers]
    limited = {name: c for name in selection.limited if (c := table.find(name)) is not None}
    taken = [*y, *by, *filters, noise_column, *drivers]
    free = [c for c in table.valued if c not in taken and not _is_row_number(table, c)]
    if selection.x:
        x = named_axes(table, selection.x)
    else:
        x = _default_axes(table, free, selection.axes, bool(y))
    if len(x) == 1:
        x = [_with_clock(table, x[0], y, by)]
    if not y:
        y = [column for column in free if not any(column in parts for parts in x)]
        if len(y) != 1:
            empty = [n for c, n in enumerate(table.names) if all(map(is_blank, table.sample(c)))]
            raise QuestionError(
                f"Say which column to predict, with --y. Choose from: {table.listing()}."
                + (f" {empty[0]!r} is empty." if empty and not y else ""),
                code="choose_columns",
            )
    for column in drivers:
        if column in y or any(column in parts for parts in x):
            raise InvalidError(
                f"{table.names[column]!r} is {'y' if column in y else 'x'} itself. --drivers takes "
                "other columns that bear on y, and are known at the targets too."
            )
    outcomes = {name: column for name, column in limited.items() if [column] not in x}
    text = [parts[0] for parts in x if selection.choices and len(x) > 1 and _is_text(table, parts)]
    found = Chosen(x, y, by, filters, noise_column, noise_level, drivers, outcomes, text)
    if len(set(found.columns())) < len(found.columns()):
        raise InvalidError("The flags name the same column twice. Give each once.")
    if len(found.columns()) > MOST_COLUMNS_READ:
        raise InvalidError(f"Choose at most {MOST_COLUMNS_READ:,} columns.")
    return found
