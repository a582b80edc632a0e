"""Hide parts of a file, predict them, and say whether the model can be trusted on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.analysis.answering import LocalAnswers, Question
from cnpserve.analysis.stretches import detailed_answers
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.backtesting import Backtest
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.state import State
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
_BIAS_OF_LEVEL, _BIAS_OF_ERROR = 0.05, 0.75
"""A bias is large beyond this share of the level or, where y has none, of the error."""
_FOR_SERIES: dict[str, baselines.Baseline] = {
    "interpolation": baselines.interpolation,
    "last value": baselines.last_value,
    "seasonal naive": baselines.seasonal_naive,
    "overall median": baselines.overall_median,
}
_FOR_FIELDS: dict[str, baselines.Baseline] = {
    "nearest value": baselines.nearest_value,
    "inverse distance": baselines.inverse_distance,
    "overall median": baselines.overall_median,
}

Scores = dict[str, Any]
"""Of one fold, by name: a number for each hidden point. The plain methods' are their errors."""


@dataclass(frozen=True)
class Trial:
    task: str
    hidden: int
    error: float
    """Mean absolute error of the predicted median, in y's units."""
    coverage: float
    rivals: dict[str, float]
    bias: float = 0.0
    """How far the predicted means lie above y on average, in y's units."""
    level: float | None = None
    """The average of the hidden y, if they are amounts: none negative, and not all zero."""
    error_without: float | None = None
    """The error in the same trial without the drivers and holidays, if there are any."""
    columns: dict[str, Floats] | None = None
    """Of forecasts: the columns of a backtest's rows."""

    @property
    def outcome(self) -> Literal["wins", "draws", "loses"]:
        best = min(self.rivals.values())
        if self.error > (1 + _EVEN) * best:
            return "loses"
        return "wins" if self.error < (1 - _EVEN) * best else "draws"

    @property
    def too_narrow(self) -> bool:
        return self.coverage < _NARROW

    @property
    def biased(self) -> bool:
        limit = _BIAS_OF_LEVEL * self.level if self.level else _BIAS_OF_ERROR * self.error
        return abs(self.bias) > limit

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
            result = f"{model} loses to {rival}: its error is {lead}. Use {rival} as the guess."
        elif self.outcome == "wins":
            lead = f"{1 - self.error / best:.0%} less error"
            result = f"{model} beats the best plain method, {rival}, with {lead}."
        else:
            result = f"{model} is no better than {rival}, and no worse."
        bars = "too narrow: do not rely on them" if self.too_narrow else "about right"
        bars = "wider than they need be" if self.coverage > _WIDE else bars
        said = f"{self.task}: {result} Its error bars are {bars}."
        if not self.biased:
            return said
        size = f"{abs(self.bias) / self.level:.0%}" if self.level else f"{abs(self.bias):.3g}"
        return f"{said} Its mean was {size} too {'high' if self.bias > 0 else 'low'} on average."


def _horizon(places: Floats, given: float | None) -> tuple[int, float]:
    """How many of the distinct x a gap hides, and the length of a forecast."""
    size = int(np.clip(len(places) // 25, 1, 48))
    if given:
        size = max(1, int((places > places[-1] - given).sum()))
    if size > len(places) // 3:
        raise InvalidError(
            "--horizon is over a third of the data, which leaves too little to test."
        )
    usual = float(np.median(places[size:] - places[:-size]))
    return size, given if given and size > 1 else max(usual, given or 0)


def _gap_folds(x: Floats, size: int) -> Iterator[tuple[str, Mask, Mask]]:
    """Each is the task, the context and the targets."""
    places = np.unique(x)
    rank = places.searchsorted(x)
    for start in np.unique(np.linspace(1, len(places) - size - 1, _FOLDS).astype(int)):
        hidden = (rank >= start) & (rank < start + size)
        yield "Gaps", ~hidden, hidden


def _apart(points: FilePoints, x: Floats) -> Floats:
    """x [places, axes] for taking distances, in which the order of choices must play no part."""
    if not points.has_choices:
        return x
    columns = [
        axis[:, None] == np.unique(axis) if clock.choices else axis / (np.ptp(axis) or 1)
        for clock, axis in zip(points.clocks, x.T, strict=True)
    ]
    return np.column_stack(columns).astype(float)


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


def _scored(state: State | None, hidden: Context, y: Floats, answer: Mapping[str, Any]) -> Scores:
    """`answer` has the `median`, `mean`, `lower` and `upper` at the hidden points, whose y in the
    user's units is `y`. Points with a noise of their own need the `state` that gave it."""
    covered = (answer["lower"] <= y) & (y <= answer["upper"])
    if state and "noise" in hidden.columns:
        lower, upper = state.posterior.predict_points(hidden).distribution.interval(INTERVAL)
        covered = ((lower <= hidden.y) & (hidden.y <= upper))[:, 0]
    # Absolute error is least at the median, which for a skewed answer is not the mean.
    error = np.abs(answer["median"] - y)
    return {"error": error, "coverage": covered, "bias": answer["mean"] - y, "level": y}


def _held_out(engine: Engine, seen: FilePoints, hidden: FilePoints) -> Scores:
    answers, y = detailed_answers(engine, seen), hidden.y[:, 0]
    columns, _ = answers.predict(hidden.x, Question(INTERVAL, [0.5]), hidden.drivers)
    answer = {name: column[:, 0] for name, column in columns.items()}
    state = answers.state if isinstance(answers, LocalAnswers) else None
    context = engine.context(hidden.sent(hidden.x), hidden.y, {"noise": hidden.noise})
    rivals = _FOR_SERIES if len(seen.x_names) == 1 else _FOR_FIELDS
    known, asked = np.split(_apart(seen, np.vstack([seen.x, hidden.x])), [len(seen.x)])
    return _scored(state, context, y, answer | {"median": answer["q0.5"]}) | {
        name: np.abs(method(known, seen.y[:, 0], asked) - y) for name, method in rivals.items()
    }


def _trial(task: str, folds: list[Scores], never_negative: bool) -> Trial:
    means = {name: float(np.concatenate([f[name] for f in folds]).mean()) for name in folds[0]}
    count = sum(len(fold["error"]) for fold in folds)
    error, coverage, bias, level = map(means.pop, ("error", "coverage", "bias", "level"))
    amounts = never_negative and level > 0
    return Trial(task, count, error, coverage, means, bias, level if amounts else None)


def _forecasts(engine: Engine, points: FilePoints, ahead: float) -> Trial:
    folds, rows = [], []
    backtest = Backtest(LocalAnswers(engine, points).state, ahead, _FOLDS)
    for each in backtest.forecasts(INTERVAL, [0.5]):
        rows.append(each.columns())
        answer = rows[-1] | {"median": each.reply["quantiles"][:, 0]}
        plain = {"last value": each.last_value, "seasonal naive": each.seasonal_naive}
        past = points.x[:, 0] <= each.as_of
        plain["overall median"] = baselines.overall_median(
            points.x[past], points.y[past, 0], each.hidden.x
        )
        errors = {name: np.abs(found - each.y) for name, found in plain.items()}
        folds.append(_scored(each.state, each.hidden, each.y, answer) | errors)
    columns = {name: np.concatenate([part[name] for part in rows]) for name in rows[0]}
    return replace(_trial("Forecasts", folds, points.y.min() >= 0), columns=columns)


def _trials(engine: Engine, points: FilePoints, horizon: float | None) -> list[Trial]:
    rng = np.random.default_rng(0)
    points = points.part(_taken(points, rng))
    if len(places := np.unique(points.x, axis=0)) < FEWEST_POINTS:
        raise InvalidError(
            f"A check needs {FEWEST_POINTS} distinct x, and there are {len(places)}."
        )
    forecasts = []
    if len(points.x_names) == 1:
        size, ahead = _horizon(places[:, 0], horizon)
        forecasts, folds = [_forecasts(engine, points, ahead)], _gap_folds(points.x[:, 0], size)
    else:
        folds = _field_folds(_apart(points, points.x), rng)
    scores: dict[str, list[Scores]] = {}
    for task, seen, hidden in folds:
        asked = rng.permutation(np.flatnonzero(hidden))[:_MOST_TARGETS]
        found = _held_out(engine, points.part(seen), points.part(asked))
        scores.setdefault(task, []).append(found)
    return [*(_trial(*each, points.y.min() >= 0) for each in scores.items()), *forecasts]
