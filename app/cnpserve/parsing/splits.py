"""Notice a table that holds several series, such as a row for each sensor at each time.

Read as one, their average would come back as a confident answer that is true of none of them.
"""

import re
import shlex
from collections import Counter

import numpy as np
import pandas

from cnpserve.core.arrays import Floats, Ints
from cnpserve.parsing.cells import is_blank
from cnpserve.parsing.choosing import Chosen
from cnpserve.parsing.columns import Labels
from cnpserve.parsing.dialect import TABLE
from cnpserve.parsing.questions import Doubt, QuestionError, listing
from cnpserve.parsing.table import Table

_MOST_CANDIDATES = 6
_MOST_ROWS = 100_000
"""Of a longer table, the rows with the lowest x are examined."""
_FEWEST_PLACES = 10
_REPEATS = 0.2
"""The share of rows whose x has come before, from which repeats are a pattern."""
_ROUGHER = 2.0
"""Series differ if y jumps this many times as far between them as it does within each."""
_JITTER, _MOST = 0.12, 0.7
_CALENDAR_CYCLES = (4, 5, 7, 12, 24)
_NAMES_A_SERIES = re.compile(
    r"(?:^|[^a-z])id$|sensor|station|device|entity|site|meter|channel|node|series|symbol|ticker"
    r"|host|store|sku|probe|logger|well|variable|parameter|analyte|metric|field|tag|location|room",
    re.IGNORECASE,
)
_NAMES_A_TIME = re.compile(r"day|dow|week|month|hour|season|quarter|shift", re.IGNORECASE)


def candidates(table: Table, chosen: Chosen) -> list[int]:
    """The unused columns that might tell series apart, the likeliest first."""
    found = []
    unused = sorted(set(range(len(table.names))) - set(chosen.columns()))
    for column in unused[:200]:
        cells = Counter(cell for cell in table.sample(column) if not is_blank(cell))
        named = bool(_NAMES_A_SERIES.search(table.names[column]))
        few = len(cells) <= cells.total() / 2
        if len(cells) > 1 and (few or named) and len(chosen.filters.get(column, "..")) > 1:
            found.append((not named, column in table.valued, column))
    return [column for _, _, column in sorted(found)[:_MOST_CANDIDATES]]


def combined(first: Ints, second: Ints) -> Ints:
    """A number for each distinct pair, in the order in which they first come."""
    codes: Ints = pandas.factorize(first * (second.max(initial=0) + 1) + second)[0]
    return codes


def _repeated(places: Ints, series: Ints) -> float:
    """The share of rows whose series has had their x before."""
    return float(1 - (combined(series, places).max() + 1) / len(places))


def _jumps(x: Floats, y: Floats, series: Ints) -> float:
    """The mean change in y between neighbours in x within a series. x is [rows, axes]."""
    order = np.lexsort([*x.T[::-1], series])
    within = np.diff(series[order]) == 0
    return float(np.abs(np.diff(y[order]))[within].mean()) if within.any() else np.inf


def _smoother(x: Floats, y: Floats, series: Ints, groups: Ints) -> bool:
    return _jumps(x, y, groups) > _ROUGHER * _jumps(x, y, series)


def _levels_differ(y: Floats, places: Ints, series: Ints) -> bool:
    """Whether the series, and not chance, sets rows apart from the others at their x.

    This is the share of variance that a one-way analysis puts down to the series.
    """
    residual = y - (np.bincount(places, y) / np.bincount(places).clip(1))[places]
    means = np.bincount(series, residual) / np.bincount(series).clip(1)
    return bool(means[series].var() > residual.var() / 2 > 0)


def _interleaved(x: Floats, series: Ints, name: str) -> bool:
    """Whether series with times of their own run side by side, and not one after another."""
    order = x[:, 0].argsort(kind="stable")
    count = len(np.unique(series))
    if x.shape[1] > 1 or np.count_nonzero(np.diff(series[order])) < max(4 * count, 8):
        return False
    stacked = np.count_nonzero(np.diff(series)) < 2 * count
    steps = np.diff(x[order, 0])
    one_rhythm = np.mean(np.abs(steps - np.median(steps)) <= _JITTER * np.median(steps)) > _MOST
    if stacked or _NAMES_A_SERIES.search(name):
        return True
    # In one steady rhythm, a label may be the day of the week, or say whether the shop was open.
    taking_turns = np.mean(np.diff(series[order]) != 0) > _MOST and count not in _CALENDAR_CYCLES
    return bool(taking_turns or not one_rhythm) and not _NAMES_A_TIME.search(name)


def _are_series(series: Ints) -> bool:
    """Any column of measurements sets rows apart too, but into series of a row or two."""
    return bool(series.max() + 1 <= max(2, len(series) / 3))


def _splitting(
    x: Floats, y: Floats, places: Ints, groups: Ints, labels: dict[str, Ints]
) -> tuple[list[str], Ints]:
    """The columns that split the rows further than `groups` do, and the series that they make."""
    names: list[str] = []
    series = groups
    while (repeated := _repeated(places, series)) > _REPEATS and len(names) < len(labels):
        left = {
            n: _repeated(places, combined(series, c)) for n, c in labels.items() if n not in names
        }
        name = min(left, key=lambda name: round(left[name], 2))
        if left[name] > repeated - 0.01:
            break
        names.append(name)
        series = combined(series, labels[name])
    if names and repeated <= _REPEATS and _are_series(series):
        return names, series
    for name, codes in labels.items():
        series = combined(groups, codes)
        splits = series.max() > groups.max() and _are_series(series)
        if splits and _interleaved(x, series, name) and _smoother(x, y, series, groups):
            return [name], series
        # One sensor after another may be one that was replaced, or two of different things.
        named = x.shape[1] == 1 and _NAMES_A_SERIES.search(name)
        if splits and named and _levels_differ(y, groups, series):
            return [name], series
    return [], groups


def _unlabelled(y: Floats, places: Ints, groups: Ints) -> Doubt | None:
    """The first row at each x may be of one sensor and the second of another, with no label."""
    if _repeated(places, groups) < _REPEATS or places.max() < _FEWEST_PLACES:
        return None
    turn = pandas.Series(places).groupby(places).cumcount().to_numpy()
    if turn.max() >= _MOST_CANDIDATES or not _levels_differ(y, places, turn):
        return None
    message = (
        "x repeats, and the rows at each x differ in the same way, as several series would. They "
        "were taken as one. If they are not, add a column that names them, and give --by."
    )
    return Doubt("several_series", message, [{"pool": "true"}])


def several_tables(x: Floats, y: Floats, groups: Ints, tables: Ints, renamed: bool) -> Doubt | None:
    """Pages of one table follow on from each other. Refuse other tables if they are unlike.

    `tables` [rows] numbers each row's table from 1, and `renamed` says that their headers differ.
    """
    numbers, series = np.unique(tables), combined(groups, tables)
    order = np.lexsort([*x.T[::-1], groups])
    changes = np.count_nonzero(np.diff(series[order]))
    overlap = x.shape[1] == 1 and changes > max(2 * series.max(), _REPEATS * len(x))
    unlike = len(numbers) > 1 and _smoother(x, y, series, groups)
    if len(numbers) == 1 or not (unlike or overlap or renamed):
        return None
    message = (
        f"The file has {len(numbers)} tables, one below another. Give --where {TABLE}={numbers[0]} "
        f"or --where {TABLE}={numbers[1]} for one of them, or --pool to take them as one."
    )
    choices = [{"where": f"{TABLE}={number}"} for number in numbers[:100]] + [{"pool": "true"}]
    if unlike:
        raise QuestionError(message, choices, "several_series")
    return Doubt("several_series", message, choices)


def several_series(
    x: Floats, y: Floats, groups: Ints, labels: dict[str, Labels], numeric: set[str]
) -> Doubt | None:
    """Refuse rows that a column splits into unlike series, and doubt them if the series are alike.

    x is [rows, axes]; y, `groups` (from --by) and each of `labels` are [rows]. `numeric` names the
    labels that are numbers, and so might be measurements.
    """
    rows = np.sort(np.lexsort([x[:, 0], groups])[:_MOST_ROWS])
    x, y, groups = x[rows], y[rows], pandas.factorize(groups[rows])[0]
    places = groups
    for axis in x.T:
        places = combined(places, pandas.factorize(axis)[0])
    names, series = _splitting(x, y, places, groups, {n: c.codes[rows] for n, c in labels.items()})
    if not names:
        return _unlabelled(y, places, groups)
    first = names[0]
    values = [labels[first].names[code] for code in pandas.unique(labels[first].codes)]
    by = " ".join(f"--by {shlex.quote(name)}" for name in names)
    message = (
        f"{' and '.join(map(repr, names))} {'splits' if len(names) == 1 else 'split'} the rows "
        f"into several series ({listing(values, 4)}). Give {by} for an answer from each, --where "
        f"{shlex.quote(f'{first}={values[0]}')} for one of them, or --pool to take them as one."
    )
    choices = [{"where": f"{first}={value}"} for value in values[:100]] + [{"pool": "true"}]
    differ = _levels_differ(y, places, series) or _smoother(x, y, series, groups)
    side_by_side = _repeated(places, groups) > _REPEATS or _interleaved(x, series, first)
    if differ and side_by_side and (first not in numeric or _NAMES_A_SERIES.search(first)):
        raise QuestionError(message, choices, "several_series")
    return Doubt("several_series", message, choices)
