"""Answers inside a long series, from a session of the points around each target.

One session merges its old points into cells, and so fills an old gap worse than a straight line
would. A file still has those points.
"""

import numpy as np

from cnpserve.analysis.answering import Answers, Columns, LocalAnswers, Question, Search
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.engine import Engine
from cnpserve.core.replies import Notice
from cnpserve.parsing.points import FilePoints

_STRETCH = 2048
"""Distinct x that every version of `curve` keeps apart."""
_WHOLE = -1
"""In place of a stretch's start: the session of all points."""


class StretchAnswers:
    def __init__(self, engine: Engine, points: FilePoints, places: Floats) -> None:
        """`places` are the distinct x, rising."""
        self._engine, self._places = engine, places
        self._points = points.part(points.x[:, 0].argsort(kind="stable"))

    def _session(self, start: int) -> LocalAnswers:
        rows, x = slice(None), self._points.x[:, 0]
        if start != _WHOLE:
            low, high = self._places[[start, start + _STRETCH - 1]]
            rows = slice(x.searchsorted(low), x.searchsorted(high, "right"))
        return LocalAnswers(self._engine, self._points.part(rows))

    def _starts(self, targets: Floats) -> Ints:
        """For each of the targets [targets], the place at which its stretch starts."""
        places, stride = self._places, _STRETCH // 2
        index, last = places.searchsorted(targets), len(places) - _STRETCH
        starts: Ints = (index // stride * stride - stride // 2).clip(0, last)
        around = places[np.stack([index - 1, index]).clip(0, len(places) - 1)]
        length = places[starts + _STRETCH - 1] - places[starts]
        starts[np.abs(around - targets).min(0) > length / 4] = _WHOLE
        # Version 1 merges the newest points too. Later ones keep them, and gain from the past.
        if self._engine.manifest.family != "series":
            starts[starts == last] = _WHOLE
        return starts

    def predict(
        self, targets: Floats, question: Question, drivers: Floats | None = None
    ) -> tuple[Columns, list[Notice]]:
        starts = self._starts(targets[:, 0])
        if question.aggregate:
            # Joint draws come from one session.
            start = _WHOLE if np.ptp(starts) else int(starts[0])
            return self._session(start).predict(targets, question, drivers)
        joined: Columns = {name: np.zeros((len(targets), 1)) for name in question.names()}
        warnings: dict[str, Notice] = {}
        for start in np.unique(starts).tolist():
            rows = starts == start
            there = None if drivers is None else drivers[rows]
            columns, found = self._session(start).predict(targets[rows], question, there)
            warnings |= {warning["code"]: warning for warning in found}
            for name, array in joined.items():
                array[rows] = columns[name]
        return joined, list(warnings.values())

    def suggest(self, search: Search) -> tuple[Floats, list[Notice]]:
        return self._session(_WHOLE).suggest(search)


def detailed_answers(engine: Engine, points: FilePoints) -> Answers:
    """Arguments are as for `LocalAnswers`, which is what any but a long series gets."""
    is_curve = engine.manifest.family.startswith("series") and points.noise is None
    if is_curve and not engine.options.window and len(places := np.unique(points.x)) > _STRETCH:
        return StretchAnswers(engine, points, places)
    return LocalAnswers(engine, points)
