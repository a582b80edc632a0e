"""Hide parts of a file, predict them, and say whether the model can be trusted on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.analysis.answering import LocalAnswers, Question
from cnpserve.analysis.stretches import detailed_answers
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.engine import Engine
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints

FEWEST_POINTS = 20
INTERVAL = 0.9
_FOLDS = 12
_MOST_TARGETS = 200
_LONGEST_SERIES = 20_000
_MOST_SITES = 5000
"""Of more points than these, a check takes the latest of a series, and a sample of any others."""
_NARROW, _WIDE = 0.8, 0.98
"""Coverages beyond which 90% intervals are called too narrow or too wide."""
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
    bias: float = 0.0
    """How far the predicted means lie above y on average, in y's units."""
    level: float | None = None
    """The average of the hidden y, if they are amounts: none negative, and not all zero."""
    error_without: float | None = None
    """The error in the same trial without the drivers and holidays, if there are any."""

    @property
    def outcome(self) -> Literal["wins", "draws", "loses"]:
        best = min(self.rivals.values())
        if self.error > (1 + _EVEN) * best:
            return "loses"
        return "wins" if self.error < (1 - _EVEN) * best else "draws"

    @property
    def too_narrow(self) -> bool:
        return self.coverage < _NARROW

    def gain(self, known: str) -> str:
        """`known` is what `error_without` went without, such as `the drivers`."""
        assert self.error_without is not None
        without = self.error_without
        if abs(self.error - without) <= _EVEN * without:
            return f"{self.task}: {known} make no clear difference to the error."
        if self.error < without:
            return f"{self.task}: {known} take {1 - self.error / without:.0%} off the error."
        return f"{self.task}: {known} raise the error, from {without:.4g} to {self.error:.4g}."

    def verdict(self, model: str) -> str:
        rival, best = min(self.rivals.items(), key=lambda item: item[1])
        if self.outcome == "loses":
            lead = f"{self.error / best:.2g} times as large" if best else "not zero"
            result = f"{model} loses to {rival}: its error is {lead}. Use {rival} for the mean."
        elif self.outcome == "wins":
            lead = f"{1 - self.error / best:.0%} less error"
            result = f"{model} beats the best plain method, {rival}, with {lead}."
        else:
            result = f"{model} is no better than {rival}, and no worse."
        bars = "too narrow: do not rely on them" if self.too_narrow else "about right"
        bars = "wider than they need be" if self.coverage > _WIDE else bars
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


def shortening(points: FilePoints) -> str | None:
    """A note, if a check takes only some of the points."""
    if len(points.x_names) == 1 and len(points.x) > _LONGEST_SERIES:
        return f"checked the latest {_LONGEST_SERIES:,} points"
    if len(points.x_names) > 1 and len(points.x) > _MOST_SITES:
        return f"checked {_MOST_SITES:,} points at random; with all of them, errors will be smaller"
    return None


def _taken(points: FilePoints, rng: np.random.Generator) -> Ints:
    """The rows to check, in an order that does not depend on the file's."""
    order = np.lexsort([points.y[:, 0], *points.x.T])
    if len(points.x_names) == 1:
        return order[-_LONGEST_SERIES:]
    if len(order) > _MOST_SITES:
        return order[np.sort(rng.choice(len(order), _MOST_SITES, replace=False))]
    return order


def check(engine: Engine, points: FilePoints, horizon: float | None) -> list[Trial]:
    """`points` have one y. `horizon` is the length of a gap or forecast."""
    trials = _trials(engine, points, horizon)
    if not (engine.options.drivers or engine.options.holidays):
        return trials
    options = engine.options.model_copy(update={"drivers": None, "holidays": None})
    bare = replace(points, driver_names=[], drivers=None)
    without = _trials(Engine(engine.model, options), bare, horizon)
    return [replace(a, error_without=b.error) for a, b in zip(trials, without, strict=True)]


def _trials(engine: Engine, points: FilePoints, horizon: float | None) -> list[Trial]:
    rng, series = np.random.default_rng(0), len(points.x_names) == 1
    points = points.part(_taken(points, rng))
    x, y, noise = points.x, points.y[:, 0], points.noise
    if (distinct := len(np.unique(x, axis=0))) < FEWEST_POINTS:
        raise InvalidError(f"A check needs {FEWEST_POINTS} distinct x, and there are {distinct}.")
    rows: dict[str, list[dict[str, Any]]] = {}
    for task, seen, hidden in _series_folds(x[:, 0], horizon) if series else _field_folds(x, rng):
        asked = rng.permutation(np.flatnonzero(hidden))[:_MOST_TARGETS]
        answers = detailed_answers(engine, points.part(seen))
        # Absolute error is least at the median, which for a skewed answer is not the mean.
        columns, _ = answers.predict(
            x[asked], Question(INTERVAL, [0.5]), points.part(asked).drivers
        )
        found = {
            name: np.abs(method(x[seen], y[seen], x[asked]) - y[asked])
            for name, method in (_FOR_SERIES if series else _FOR_FIELDS).items()
            if (task, name) != ("Forecasts", "interpolation")
        }
        found["error"] = np.abs(columns["q0.5"][:, 0] - y[asked])
        found["bias"], found["level"] = columns["mean"][:, 0] - y[asked], y[asked]
        lower, upper = columns["lower"][:, 0], columns["upper"][:, 0]
        found["coverage"] = (lower <= y[asked]) & (y[asked] <= upper)
        if noise is not None and isinstance(answers, LocalAnswers):
            found["coverage"] = answers.covers(x[asked], y[asked], noise[asked], INTERVAL)
        rows.setdefault(task, []).append(found)
    trials = []
    for task, folds in rows.items():
        means = {name: float(np.concatenate([f[name] for f in folds]).mean()) for name in folds[0]}
        count = sum(len(fold["error"]) for fold in folds)
        error, coverage, bias, level = map(means.pop, ("error", "coverage", "bias", "level"))
        amounts = y.min() >= 0 and level > 0
        trials.append(Trial(task, count, error, coverage, means, bias, level if amounts else None))
    return trials
