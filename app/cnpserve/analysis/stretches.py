"""Answers inside a long series, from a session of the points around each target.

One session merges its old points into cells, and so fills an old gap worse than a straight line
would. A file still has those points.
"""

import numpy as np

from cnpserve.analysis.answering import Answers, Columns, LocalAnswers, Question, Search
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.engine import Engine
from cnpserve.core.replies import Notice

_STRETCH = 2048
"""Distinct x that every version of `curve` keeps apart."""
_WHOLE = -1
"""In place of a stretch's start: the session of all points."""


class StretchAnswers:
    def __init__(self, engine: Engine, x: Floats, y: Floats, places: Floats) -> None:
        """x and y are [points, 1]. `places` are the distinct x, rising."""
        order = x[:, 0].argsort(kind="stable")
        self._engine, self._x, self._y, self._places = engine, x[order], y[order], places

    def _session(self, start: int) -> LocalAnswers:
        rows = slice(None)
        if start != _WHOLE:
            low, high = self._places[[start, start + _STRETCH - 1]]
            rows = slice(self._x[:, 0].searchsorted(low), self._x[:, 0].searchsorted(high, "right"))
        return LocalAnswers(self._engine, self._x[rows], self._y[rows])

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

    def predict(self, targets: Floats, question: Question) -> tuple[Columns, list[Notice]]:
        starts = self._starts(targets[:, 0])
        joined: Columns = {name: np.zeros((len(targets), 1)) for name in question.names()}
        warnings: dict[str, Notice] = {}
        for start in np.unique(starts).tolist():
            rows = starts == start
            columns, found = self._session(start).predict(targets[rows], question)
            warnings |= {warning["code"]: warning for warning in found}
            for name, array in joined.items():
                array[rows] = columns[name]
        return joined, list(warnings.values())

    def suggest(self, search: Search) -> Floats:
        return self._session(_WHOLE).suggest(search)


def detailed_answers(engine: Engine, x: Floats, y: Floats, noise: Floats | None) -> Answers:
    """Arguments are as for `LocalAnswers`, which is what any but a long series gets."""
    is_curve = engine.manifest.family.startswith("series") and noise is None
    if is_curve and not engine.options.window and len(places := np.unique(x)) > _STRETCH:
        return StretchAnswers(engine, x, y, places)
    return LocalAnswers(engine, x, y, noise)
