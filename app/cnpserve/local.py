"""A session in this process, with no server."""

import os
import threading
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from cnpserve.core import requests
from cnpserve.core.aggregating import Aggregate
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Columns, Engine
from cnpserve.core.options import OptionChanges, SessionOptions, validated
from cnpserve.core.state import Outcome, State
from cnpserve.core.status.accepting import require_plausible
from cnpserve.core.suggesting import Goal
from cnpserve.core.suggestions import SuggestionsRequest
from cnpserve.core.values import is_time
from cnpserve.driver_times import require_times_of_targets
from cnpserve.errors import InvalidError
from cnpserve.frames import Seen
from cnpserve.plain import plain, plain_constraints, plain_drivers, plain_list, plain_options
from cnpserve.results import (
    Array,
    Backtest,
    Importance,
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
    built,
)
from cnpserve.sessions.saved import Saved, write_file

Place = str | os.PathLike[str]
Length = float | str | timedelta
"""A length of x: a number, or a duration such as "24h"."""
Holidays = str | Sequence[str | date]
"""A country or a region, such as "ES-MD", or dates."""
Inputs = int | Sequence[Mapping[str, Any]]
"""Their number, or each one's `name` and any `choices`, `low`, `high`, `step`, `log`."""
Constraints = Sequence[Mapping[str, Any]]
"""Each has `weights` or a `session`, and `min` or `max`."""

_built_in = cache(Catalog)


def _catalog(models: Place | None) -> Catalog:
    return _built_in() if models is None else Catalog(Path(models))


class Session:
    """Takes lists, arrays, frames, their columns and datetimes. Threads may share one."""

    def __init__(
        self,
        model: str = "curve",
        *,
        window: Length | None = None,
        transform: Literal["log"] | None = None,
        coordinates: Literal["lonlat"] | None = None,
        y_min: float | None = None,
        y_max: float | None = None,
        timezone: str | None = None,
        periods: Sequence[Length] | None = None,
        inputs: Inputs | None = None,
        drivers: Sequence[str] | None = None,
        holidays: Holidays | None = None,
        tags: Mapping[str, str] | None = None,
        watch: bool = False,
        models: Place | None = None,
    ) -> None:
        """`models` is a folder of your own models, as for `cnp serve --models`."""
        given = plain_options(model=model, window=window, transform=transform, inputs=inputs)
        given |= plain_options(coordinates=coordinates, y_min=y_min, y_max=y_max, tags=tags)
        given |= plain_options(timezone=timezone, periods=periods, watch=watch)
        given |= plain_options(drivers=drivers, holidays=holidays)
        options = validated(SessionOptions, given)
        self._start(options, State(Engine(_catalog(models).find(model), options)), models)

    def _start(self, options: SessionOptions, state: State, models: Place | None) -> None:
        self._options, self._state, self._lock = options, state, threading.Lock()
        self._models = None if models is None else Path(models).resolve()
        self._given_times, self._seen = False, Seen().knowing(options.inputs)

    @property
    def _lacks_zone(self) -> bool:
        engine = self._state.engine
        return not engine.options.timezone and "timezone" in engine.capabilities

    @property
    def _clock(self) -> str | None:
        """The zone of x, if x is known to be a time."""
        timed = self._given_times or self._options.watch
        return self._options.timezone or ("UTC" if timed else None)

    def _take(self, outcome: Outcome) -> Written:
        self._state = outcome.state
        return built(Written, outcome.reply)

    def _drivers(self, drivers: Any) -> dict[str, Any] | None:
        return plain_drivers(drivers, self._state.family.drivers)

    def _columns(self, noise: Any, drivers: Any) -> Columns:
        return {"noise": plain(noise), "drivers": self._drivers(drivers)}

    def observe(
        self,
        x: Any,
        y: Any,
        *,
        noise: Any = None,
        drivers: Any = None,
        score: bool = False,
        allow_leap: bool = False,
        replace: bool = False,
    ) -> Written:
        """Add points. `score` gives each one's z as it was before they were added.

        `replace` first takes out a curve's points at the same x, as a correction must. It
        keeps the stored values of any driver that is left out.
        `drivers` is a dict or a frame, here and in a question. NaN or None is a missing value.
        """
        given = x, y
        with self._lock:
            x, y = plain_list(self._seen.arranged(x)), self._seen.arranged(y, "y")
            state = self._state
            if (engine := state.engine.fitting(x)) is not state.engine:
                state = State(engine, revision=state.revision)
            context = engine.nonempty_context(x, plain(y), self._columns(noise, drivers))
            outcome = state.add(context, engine.family.encode(context), score, allow_leap, replace)
            if engine is not self._state.engine:
                self._options = self._options.model_copy(update={"inputs": engine.family.axes})
            self._given_times |= engine.family.axes == 1 and not self._seen.inputs and is_time(x[0])
            return self._seen.written(self._take(outcome), *given, self._lacks_zone)

    def retract(self, x: Any, y: Any, *, noise: Any = None, drivers: Any = None) -> Written:
        """Take back points that were added earlier."""
        with self._lock:
            x, y = plain(self._seen.arranged(x)), self._seen.arranged(y, "y")
            engine = self._state.engine.fitting(x)
            context = engine.nonempty_context(x, plain(y), self._columns(noise, drivers))
            return self._take(self._state.retract(engine.family.retraction(context)))

    def _asked(self, x: Any) -> State:
        """The state, which before its first point may not know how many inputs there are."""
        state = self._state
        return State(state.engine.fitting(x)) if state.engine.lacks_inputs else state

    def predict(
        self,
        x: Any = None,
        *,
        interval: float | None = None,
        quantiles: Sequence[float] | None = None,
        above: float | None = None,
        ahead: Length | None = None,
        step: Length | None = None,
        open_only: bool = False,
        latent: bool = False,
        drivers: Any = None,
        aggregate: Aggregate | None = None,
        as_of: Any = None,
    ) -> Prediction:
        """The distribution of a new observation at each x, or at each step up to `ahead`.

        With `as_of`, it comes from a curve's points up to that x alone.
        """
        x = self._seen.arranged(x)
        given = plain_options(interval=interval, quantiles=quantiles, above=above)
        given |= plain_options(drivers=self._drivers(drivers), aggregate=aggregate, as_of=as_of)
        asked = validated(
            requests.PredictionRequest, given | _targets(x, ahead, step, open_only, latent)
        )
        reply = asked.answer(self._asked(asked.x))
        levels = asked.quantiles or []
        found = built(Prediction, reply, x=asked.x, levels=levels, timezone=self._options.timezone)
        require_times_of_targets(drivers, found.x, found.timezone)
        return self._seen.answered(found, x, self._lacks_zone)

    def sample(
        self,
        x: Any = None,
        count: int = 1,
        *,
        seed: int | None = None,
        ahead: Length | None = None,
        step: Length | None = None,
        open_only: bool = False,
        latent: bool = False,
        drivers: Any = None,
        as_of: Any = None,
    ) -> Samples:
        """Joint draws at all of x."""
        x = self._seen.arranged(x)
        given = plain_options(count=count, seed=seed, drivers=self._drivers(drivers), as_of=as_of)
        given |= _targets(x, ahead, step, open_only, latent)
        asked = validated(requests.SamplesRequest, given)
        reply = asked.answer(self._asked(asked.x))
        found = built(Samples, reply, x=asked.x, timezone=self._options.timezone)
        require_times_of_targets(drivers, found.x, found.timezone)
        return self._seen.answered(found, x, self._lacks_zone)

    def backtest(self, ahead: Length, *, count: int = 12, interval: float = 0.9) -> Backtest:
        """Forecast from `count` past moments, each as `as_of` would, and compare with what came."""
        given = plain_options(ahead=ahead, count=count, interval=interval)
        asked = validated(requests.BacktestRequest, given)
        return built(Backtest, asked.answer(asked.planned(self._state)), timezone=self._clock)

    def suggest(
        self,
        count: int = 1,
        *,
        candidates: Any = None,
        goal: Goal = "explore",
        bounds: Any = None,
        pending: Any = None,
        constraints: Constraints | None = None,
    ) -> Suggestions:
        """Where to measure next. A constraint's `session` is another `Session`."""
        candidates = self._seen.arranged(candidates)
        given = plain_options(count=count, candidates=candidates, goal=goal, bounds=bounds)
        others: dict[str, State] = {}

        def id_of(session: Any) -> str:
            if not isinstance(session, Session):
                raise InvalidError("Here a constraint's session must be a `Session` itself.")
            others[id := str(len(others))] = session._state
            return id

        given |= plain_options(pending=self._seen.arranged(pending))
        given |= plain_options(constraints=plain_constraints(constraints, id_of))
        reply = validated(SuggestionsRequest, given).answer(self._state, others)
        found = built(Suggestions, reply, timezone=self._clock)
        return self._seen.answered(found, candidates, lacks_zone=False)

    def importance(self) -> Importance:
        """How much of the function's variation goes with each input."""
        return self._seen.named(built(Importance, self._state.importance()))

    def status(self, now: Any = None) -> Status:
        """Whether the stream is well at `now`: by default the clock if watched, else the last x."""
        return built(Status, self._state.status(plain(now)))

    def context(self, start: Any = None, end: Any = None) -> Stretch:
        """What a curve holds from `start` to `end`."""
        reply = requests.Stretch(plain(start), plain(end)).answer(self._state)
        return built(Stretch, reply, timezone=self._clock)

    def delete_context(self, start: Any, end: Any) -> Written:
        """Remove a stretch of a curve, ends included. None leaves an end open."""
        with self._lock:
            ends = requests.Stretch(plain(start), plain(end)).ends(self._state.engine)
            return self._take(self._state.delete(*ends))

    def representation(self) -> Array:
        """The paper's r, for a pooled model: the mean of the points' codes."""
        return self._state.representation().astype(float)

    def info(self) -> SessionInfo:
        return built(SessionInfo, {**self._options.model_dump(), **self._state.description()})

    def update(self, **changes: Any) -> SessionInfo:
        """Change `model`, `tags`, `watch`, `timezone`, `periods`, `holidays` or `accepted_until`.

        None restores a default.
        """
        asked = validated(OptionChanges, {name: plain(value) for name, value in changes.items()})
        with self._lock:
            state, options = self._state, asked.applied(self._options)
            if "model" in changes:
                saved, catalog = Saved.of(self._options, state), _catalog(self._models)
                state = saved.state(saved.config.changed(asked, catalog).engine(catalog))
            engine = Engine(state.engine.model, options)
            if options.accepted_until != self._options.accepted_until:
                require_plausible(options.accepted_until, state.description()["extent"])
            self._state = State(engine, state.summary, state.revision)
            self._options = options
        return self.info()

    def clear(self) -> SessionInfo:
        """Forget all points."""
        with self._lock:
            self._take(self._state.clear())
            self._seen = Seen().knowing(self._options.inputs)
        return self.info()

    def _to_bytes(self) -> bytes:
        with self._lock:
            state, options, columns = self._state, self._options, dict(self._seen.columns)
        return Saved.of(options, state, columns).to_bytes()

    def _from_bytes(self, data: bytes, models: Place | None, source: Place) -> None:
        saved = Saved.from_bytes(data, source)
        state = saved.state(saved.config.engine(_catalog(models)))
        self._start(saved.config.options, state, models)
        self._seen = Seen(saved.config.columns).knowing(saved.config.options.inputs)

    def __getstate__(self) -> tuple[bytes, Path | None, bool]:
        """A pickle or a copy holds what `save` writes, and not the model."""
        return self._to_bytes(), self._models, self._given_times

    def __setstate__(self, kept: tuple[bytes, Path | None, bool]) -> None:
        self._from_bytes(kept[0], kept[1], "The pickle")
        self._given_times = kept[2]

    def save(self, path: Place) -> None:
        """Write the session to a file. A crash leaves any earlier file whole."""
        write_file(path, self._to_bytes())

    @classmethod
    def load(cls, path: Place, *, models: Place | None = None) -> Self:
        session = cls.__new__(cls)
        session._from_bytes(Path(path).read_bytes(), models, path)
        return session


def _targets(
    x: Any, ahead: Length | None, step: Length | None, open_only: bool, latent: bool
) -> dict[str, Any]:
    listed = {} if x is None else {"x": plain_list(x)}
    return listed | plain_options(ahead=ahead, step=step, open_only=open_only, latent=latent)
