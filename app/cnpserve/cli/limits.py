"""`--limit`, and notes on what a table of runs says about the next ones."""

import re
import shlex
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.values import number
from cnpserve.errors import InvalidError
from cnpserve.parsing.cells import folded
from cnpserve.parsing.points import FilePoints
from cnpserve.parsing.questions import listing

_FORM = re.compile(r"(.+?)(<=|>=|==?|<|>)([^<>=]+)")
_TERM = r"\s*([-+]?)\s*(?:(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*\*\s*)?({names})\s*(?=[-+]|$)"
_SAME_TOTAL = 0.005
"""Amounts are written rounded, so their sums may differ by this share."""
_FEWEST_RUNS = 5
_FEW_STEPS = 30


class Limit(NamedTuple):
    text: str
    subject: str
    """A column, or a sum of --x."""
    ends: dict[str, float]
    """`min`, `max` or both."""

    @classmethod
    def of(cls, text: str) -> "Limit":
        if not (found := _FORM.fullmatch(text)):
            raise InvalidError(
                f'--limit {text} must be like "cost<=0.1" or "a+b+c=100", in quotation marks.'
            )
        subject, sign, value = found.groups()
        ends = {"<": ["max"], ">": ["min"], "=": ["min", "max"]}[sign[0]]
        limit = number(value.strip(), f"The end of --limit {text}")
        return cls(text, subject.strip(), dict.fromkeys(ends, limit))

    def weights(self, points: FilePoints) -> list[float]:
        """One for each --x."""
        names, rest = list(map(folded, points.x_names)), folded(self.subject)
        longest_first = sorted(names, key=len, reverse=True)
        term = re.compile(_TERM.format(names="|".join(map(re.escape, longest_first))))
        weights = [0.0] * len(names)
        while rest:
            if not (found := term.match(rest)) or points.clocks[names.index(found[3])].choices:
                numbers = [
                    n for n, c in zip(points.x_names, points.clocks, strict=True) if not c.choices
                ]
                raise InvalidError(
                    f"--limit {self.text} must start with a column of the file, or with a sum such "
                    f"as 2*a+b of the --x that are numbers: {listing(numbers)}."
                )
            weights[names.index(found[3])] += float(found[1] + (found[2] or "1"))
            rest = rest[found.end() :]
        return weights


def _constant_sum(points: FilePoints) -> tuple[list[str], float] | None:
    """The fewest --x that vary, and add up to the same in every run."""
    x = np.unique(points.x, axis=0)
    axes = [a for a, clock in enumerate(points.clocks) if not clock.choices and np.ptp(x[:, a])]
    for size in range(2, len(axes) + 1 if len(x) >= _FEWEST_RUNS else 0):
        for chosen in map(list, combinations(axes, size)):
            totals, least = x[:, chosen].sum(1), np.ptp(x[:, chosen], axis=0).min()
            if np.ptp(totals) <= min(2 * _SAME_TOTAL * np.abs(totals).mean(), least / 10):
                return [points.x_names[axis] for axis in chosen], float(np.median(totals))
    return None


def notes(points: FilePoints, suggested: Floats) -> Iterator[str]:
    """Where suggestions [count, axes] break a pattern that all the runs keep."""
    if found := _constant_sum(points):
        names, total = found
        sums = suggested[:, [points.x_names.index(name) for name in names]].sum(1)
        if (np.abs(sums - total) > 2 * _SAME_TOTAL * abs(total)).any():
            limit = shlex.quote(f"{'+'.join(names)}={total:.6g}")
            always = f"{' + '.join(names)} is {total:.6g} in every run"
            yield f"{always}; to keep to that, give --limit {limit}"
    whole = ~(points.x % 1).any(0) & (np.ptp(points.x, axis=0) <= _FEW_STEPS)
    if (broken := whole & (suggested % 1).any(0)).any():
        names = [points.x_names[axis] for axis in np.flatnonzero(broken)]
        yield (
            f"every run has a whole number in {listing(names)}; if nothing between is possible, "
            f"give --whole {shlex.join(names)}"
        )
