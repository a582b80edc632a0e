"""Hide parts of a file, predict them, and say whether the model can be trusted on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.analysis.answering import Answerer
from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.engine import Engine
from cnpserve.errors import InvalidError

FEWEST_POINTS = 20
INTERVAL = 0.9
_FOLDS = 12
_MOST_TARGETS = 200
_EVEN = 0.05
"""Errors that differ by less than this share count as a draw."""
_FOR_SERIES: dict[str, baselines.Baseline] = {
    "interpolation": baselines.interpolation,
    "last value": baselines.last_value,
    "seasonal naive": baselines.seasonal_naive,
}
_FOR_FIELDS: dict[str, baselines.Baseline] = {
    "nearest value": baselines.nearest_value,
    "inverse distance": baselines.inverse_distance,
}


@dataclass(frozen=True)
class Trial:
    task: str
    hidden: int
    error: float
    """Mean absolute error, in y's units."""
    coverage: float
    rivals: dict[str, float]

    def verdict(self, model: str) -> str:
        rival, best = min(self.rivals.items(), key=lambda item: item[1])
        if self.error > (1 + _EVEN) * best:
            lead = f"{self.error / best:.2g} times as large" if best else "not zero"
            result = f"{model} loses to {rival}: its error is {lead}. Use {rival} for the mean."
        elif self.error < (1 - _EVEN) * best:
            lead = f"{1 - self.error / best:.0%} less error"
            result = f"{model} beats the best plain method, {rival}, with {lead}."
        else:
            result = f"{model} is no better than {rival}, and no worse."
        bars = "about right" if self.coverage >= 0.8 else "too narrow: do not rely on them"
        bars = "wider than they need be" if self.coverage > 0.98 else bars
        return f"{self.task}: {result} Its error bars are {bars}."


def _series_folds(x: Floats, horizon: float | None) -> Iterator[tuple[str, Mask, Mask]]:
    """Each is the task, the context and the targets."""
    places = np.unique(x)
    rank, size = places.searchsorted(x), int(np.clip(len(places) // 25, 1, 48))
    if horizon:
        size = max(1, int((places > places[-1] - horizon).sum()))
    if size > len(places) // 3:
        raise InvalidError(
            "--horizon is over a third of the data, which leaves too little to test."
        )
    for start in np.unique(np.linspace(1, len(places) - size - 1, _FOLDS).astype(int)):
        hidden = (rank >= start) & (rank < start + size)
        yield "Gaps", ~hidden, hidden
    for start in np.unique(np.linspace(len(places) // 2, len(places) - size, _FOLDS).astype(int)):
        yield "Forecasts", rank < start, (rank >= start) & (rank < start + size)


def _field_folds(x: Floats, rng: np.random.Generator) -> Iterator[tuple[str, Mask, Mask]]:
    fold = rng.permutation(len(x)) % _FOLDS
    for index in range(_FOLDS):
        yield "Single sites", fold != index, fold == index
    flat = x / (np.ptp(x, axis=0) + 1e-300)
    for centre in rng.choice(flat, _FOLDS, replace=False):
        hidden = np.linalg.norm(flat - centre, axis=1).argsort().argsort() < max(2, len(x) // 20)
        yield "Gaps", ~hidden, hidden


def check(engine: Engine, x: Floats, y: Floats, horizon: float | None) -> list[Trial]:
    """x is [points, axes] and y [points]. `horizon` is the length of a gap or forecast."""
    if (distinct := len(np.unique(x, axis=0))) < FEWEST_POINTS:
        raise InvalidError(f"A check needs {FEWEST_POINTS} distinct x, and there are {distinct}.")
    rng, series = np.random.default_rng(0), x.shape[1] == 1
    order = np.lexsort([y, *x.T])
    x, y = x[order], y[order]
    rows: dict[str, list[dict[str, Floats]]] = {}
    for task, seen, hidden in _series_folds(x[:, 0], horizon) if series else _field_folds(x, rng):
        asked = rng.permutation(np.flatnonzero(hidden))[:_MOST_TARGETS]
        reply = Answerer(engine, x[seen], y[seen, None]).predict(x[asked], INTERVAL)
        found = {
            name: np.abs(method(x[seen], y[seen], x[asked]) - y[asked])
            for name, method in (_FOR_SERIES if series else _FOR_FIELDS).items()
            if (task, name) != ("Forecasts", "interpolation")
        }
        # Absolute error is least at the median, which under a log transform is not the mean.
        middle = reply["mean"]
        if engine.options.transform:
            middle = np.sqrt(reply["lower"]) * np.sqrt(reply["upper"])
        found["error"] = np.abs(middle - y[asked])
        found["coverage"] = (reply["lower"] <= y[asked]) & (y[asked] <= reply["upper"])
        rows.setdefault(task, []).append(found)
    trials = []
    for task, folds in rows.items():
        means = {name: float(np.concatenate([f[name] for f in folds]).mean()) for name in folds[0]}
        count = sum(len(fold["error"]) for fold in folds)
        trials.append(Trial(task, count, means.pop("error"), means.pop("coverage"), means))
    return trials
