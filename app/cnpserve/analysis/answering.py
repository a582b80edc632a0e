"""Answers from all of a file's points, which can do better than one session can."""

from functools import cached_property
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.engine import Engine
from cnpserve.core.state import State

Reply = dict[str, Any]


class Answerer:
    def __init__(self, engine: Engine, x: Floats, y: Floats) -> None:
        """x is [points, axes] and y [points, outputs], in the user's units."""
        order = x[:, 0].argsort(kind="stable")
        self.engine, self.x, self.y = engine, x[order], y[order]

    def _state(self, part: slice) -> State:
        points = self.engine.context(self.x[part], self.y[part])
        return State(self.engine, self.engine.family.encode(points), 0)

    @cached_property
    def whole(self) -> State:
        return self._state(slice(None))

    def predict(self, targets: Floats, interval: float, closely: bool = True) -> Reply:
        """With `closely`, a series too long for the grid answers from the stretch near each target.

        One session would pool its points, and so blur the detail that fills a short gap.
        """
        self.engine.transforms.require_on_earth(targets, "targets")
        manifest, x = self.engine.manifest, self.x[:, 0]
        cells = manifest.limits.cells or 0
        fits = (
            manifest.family != "series" or self.engine.options.window or len(np.unique(x)) <= cells
        )
        if fits or not closely:
            return dict(self.whole.prediction(targets, interval))
        index, stride = x.searchsorted(targets[:, 0]), cells // 2
        start = ((index // stride) * stride - stride // 2).clip(0, len(x) - cells)
        around = x[np.stack([index - 1, index]).clip(0, len(x) - 1)]
        distance = np.abs(around - targets[:, 0]).min(0)
        start[distance > (x[start + cells - 1] - x[start]) / 4] = -1
        joined: Reply = {n: np.zeros(len(targets)) for n in ("mean", "variance", "lower", "upper")}
        warnings: Reply = {}
        for first in np.unique(start).tolist():
            state = self.whole if first < 0 else self._state(slice(first, first + cells))
            reply: Reply = dict(state.prediction(targets[start == first], interval))
            warnings |= {warning["code"]: warning for warning in reply["warnings"]}
            for name, array in joined.items():
                array[start == first] = reply[name]
        return joined | {"warnings": list(warnings.values())}
