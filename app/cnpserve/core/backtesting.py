"""Forecast a curve from past moments, each as it was then, beside what came."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core import naive
from cnpserve.core.arrays import Floats
from cnpserve.core.batching import MOST_TOGETHER, run_together
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.context import Context
from cnpserve.core.families.series.screening import logger_codes
from cnpserve.core.hindsight import rows_of, step_of
from cnpserve.core.replies import BacktestReply, Notice, PredictionReply, notice
from cnpserve.core.state import State
from cnpserve.core.timeline.strays import without_strays
from cnpserve.errors import ConflictError

MOST_MOMENTS = 200
FEWEST_SEEN = 8
"""Distinct x up to the earliest moment."""
SLACK = 0.1
"""A horizon goes on for this share of a step, as months and days are not all equally long."""
COLUMNS = ("as_of", "x", "y", "mean", "lower", "upper")


class Forecast(NamedTuple):
    """From one moment. Arrays are [targets], in the user's units."""

    as_of: float
    state: State
    """As it was then."""
    hidden: Context
    """The readings that it forecasts, in the model's terms."""
    reply: PredictionReply
    y: Floats
    last_value: Floats
    seasonal_naive: Floats

    def columns(self) -> dict[str, Floats]:
        x, reply = self.hidden.x[:, 0], self.reply
        found = (
            np.full(len(x), self.as_of),
            x,
            self.y,
            reply["mean"],
            reply["lower"],
            reply["upper"],
        )
        return dict(zip(COLUMNS, found, strict=True))


def trusted(readings: Context) -> Context:
    """Without wrong clocks and loggers' codes, by which no forecast should be judged."""
    x = readings.x[:, 0]
    if not len(x):
        return readings
    low, high = (places := np.unique(x))[without_strays(places)][[0, -1]]
    kept = (x >= low) & (x <= high)
    if (coded := logger_codes(readings.y[:, 0])) is not None:
        kept &= ~coded
    return readings if kept.all() else rows_of(readings, kept)


def _moments(places: Floats, ahead: float, slack: float, count: int) -> Floats:
    """Spread evenly over the later half of the distinct x whose horizon has been read."""
    passed = places[:-1] + ahead - slack <= places[-1]
    possible = (passed & (places[1:] <= places[:-1] + ahead + slack)).nonzero()[0]
    possible = possible[possible >= FEWEST_SEEN - 1]
    possible = possible[-max(count, (len(possible) + 1) // 2) :]
    rows = np.linspace(len(possible) - 1, 0, min(count, len(possible))).round().astype(int)
    return np.asarray(places[possible[rows[::-1]]])


class Backtest:
    """Its moments are chosen at once, so that its size is known before any forecast is made."""

    def __init__(self, state: State, ahead: float, count: int) -> None:
        self._state, self._readings, self._count = state, trusted(state.readings), count
        self.moments: Floats = np.zeros(0)
        x = self._readings.x[:, 0]
        places, slack = np.unique(x), 0.0
        if len(places) > FEWEST_SEEN:
            slack = SLACK * step_of(places)
            self.moments = _moments(places, ahead, slack, count)
        if not len(self.moments):
            extent = float(np.ptp(x)) if len(x) else 0
            raise ConflictError(
                f"A backtest needs {FEWEST_SEEN} distinct x, and then readings for the length of "
                f"ahead, which is {ahead:g}. There are {len(places):,} that have not been merged, "
                f"over a length of {extent:g}. Give a shorter ahead, or add points.",
                "too_little_history",
            )
        self._starts = x.searchsorted(self.moments, "right")
        self._stops = x.searchsorted(self.moments + ahead + slack, "right")
        self.targets = int((self._stops - self._starts).sum())

    def _told(self, moment: float, x: Floats) -> State:
        then = self._state.until(moment)
        return then.told(x, then.stored_drivers(x, moment)) if then.family.drivers else then

    def forecasts(
        self, interval: float, quantiles: Sequence[float] | None = None
    ) -> Iterator[Forecast]:
        readings = self._readings
        x, y = readings.x, self._state.engine.transforms.backward_values(readings.y)[:, 0]
        # The plain method may not see later points either.
        period = naive.period_of(x[: self._starts[0]], y[: self._starts[0]])
        plans = list(zip(self.moments.tolist(), map(slice, self._starts, self._stops), strict=True))
        for start in range(0, len(plans), MOST_TOGETHER):
            group = [
                (moment, rows, self._told(moment, x[rows]))
                for moment, rows in plans[start : start + MOST_TOGETHER]
            ]
            run_together(state.posterior.preparation(x[rows]) for _, rows, state in group)
            for moment, rows, state in group:
                checkpoint()
                past = x[: rows.start], y[: rows.start]
                plain = naive.last_value(*past, x[rows])
                seasonal = naive.seasonal_naive(*past, x[rows], period) if period else plain
                reply = state.prediction(x[rows], interval, quantiles)
                yield Forecast(moment, state, readings.part(rows), reply, y[rows], plain, seasonal)

    def _warnings(self, found: list[list[Notice]]) -> list[Notice]:
        """One for each code among those of the moments."""
        messages = defaultdict[str, list[str]](list)
        for warnings in found:
            for code, message in {each["code"]: each["message"] for each in warnings}.items():
                messages[code].append(message)
        joined = [
            notice(code, f"At {len(texts)} of {len(found)} moments. At the earliest: {texts[0]}")
            for code, texts in messages.items()
        ]
        if len(found) < self._count:
            message = f"The readings allow only {len(found)} of the {self._count} moments."
            joined.append(notice("few_moments", message))
        return joined

    def reply(self, interval: float, timed: bool) -> BacktestReply:
        """With `timed`, x and `as_of` are given as times."""
        parts, warnings, engine = [], [], self._state.engine
        for forecast in self.forecasts(interval):
            parts.append(forecast.columns() | {"naive": forecast.seasonal_naive})
            warnings.append(forecast.reply["warnings"])
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        y, columns = found["y"], {name: found[name].tolist() for name in COLUMNS}
        if timed:
            times = np.array(engine.as_asked(self.moments, timed), object)
            columns["as_of"] = times.repeat(self._stops - self._starts).tolist()
            columns["x"] = engine.as_asked(found["x"], timed)
        return {
            "mae": float(np.abs(found["mean"] - y).mean()),
            "baseline_mae": float(np.abs(found["naive"] - y).mean()),
            "bias": float(found["mean"].sum() / y.sum()) if y.sum() else None,
            "coverage": float(((found["lower"] <= y) & (y <= found["upper"])).mean()),
            "rows": [
                dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ],
            "revision": self._state.revision,
            "model": {"name": engine.manifest.name, "version": engine.manifest.version},
            "warnings": self._warnings(warnings),
        }
