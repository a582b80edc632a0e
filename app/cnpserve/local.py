"""A session in this process, with no server."""

import os
import threading
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import SessionOptions, validated
from cnpserve.core.requests import PredictionRequest, SamplesRequest, SuggestionsRequest
from cnpserve.core.state import Reply, State
from cnpserve.core.suggesting import Goal
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.core.views.base import beyond_training
from cnpserve.errors import InvalidError
from cnpserve.plain import plain, plain_list, plain_options
from cnpserve.results import Prediction, Samples, SessionInfo, Suggestions, Written, built
from cnpserve.sessions.config import Config

Place = str | os.PathLike[str]

_MAGIC = b"cnpserve session"
_built_in = cache(Catalog)


def _catalog(models: Place | None) -> Catalog:
    return _built_in() if models is None else Catalog(Path(models))


class Session:
    """Takes lists, NumPy arrays, pandas columns and datetimes. Threads may share one."""

    def __init__(
        self,
        model: str = "curve",
        *,
        window: float | timedelta | None = None,
        transform: Literal["log"] | None = None,
        coordinates: Literal["lonlat"] | None = None,
        models: Place | None = None,
    ) -> None:
        """`models` is a folder of your own models, as for `cnp serve --models`."""
        given = plain_options(
            model=model, window=window, transform=transform, coordinates=coordinates
        )
        options = validated(SessionOptions, given)
        self._start(options, State(Engine(_catalog(models).find(model), options), EMPTY, 0))

    def _start(self, options: SessionOptions, state: State) -> Self:
        self._options, self._state, self._lock = options, state, threading.Lock()
        return self

    def _advance(self, summary: Summary) -> Reply:
        self._state = state = State(self._state.engine, summary, self._state.revision + 1)
        warnings = beyond_training(state.engine.model, summary.count)
        return {"count": summary.count, "revision": state.revision, "warnings": warnings}

    def observe(self, x: Any, y: Any, *, score: bool = False, allow_leap: bool = False) -> Written:
        """Add points. `score` gives each one's standardised residual before they were added."""
        engine = self._state.engine
        points = engine.nonempty_points(plain(x), plain(y))
        added = engine.encode(points)
        with self._lock:
            if engine.guards(allow_leap):
                engine.placement.check(self._state.summary, points)
            scores = {"z": self._state.scores(points)} if score else {}
            merged = engine.placement.merge([self._state.summary, added])
            return built(Written, self._advance(merged) | scores)

    def retract(self, x: Any, y: Any) -> Written:
        """Take back points that were added earlier."""
        engine = self._state.engine
        taken = engine.encode(engine.nonempty_points(plain(x), plain(y))).negated()
        with self._lock:
            return built(
                Written, self._advance(engine.placement.retracted(self._state.summary, taken))
            )

    def predict(self, x: Any, *, interval: float | None = None) -> Prediction:
        """The mean and variance of a new observation at each x."""
        asked = validated(PredictionRequest, {"x": plain_list(x), "interval": plain(interval)})
        return built(Prediction, asked.answer(self._state), x=asked.x)

    def sample(self, x: Any, count: int = 1, *, seed: int | None = None) -> Samples:
        """Joint draws at all of x."""
        asked = validated(
            SamplesRequest, {"x": plain_list(x), **plain_options(count=count, seed=seed)}
        )
        return built(Samples, asked.answer(self._state), x=asked.x)

    def suggest(
        self, count: int = 1, *, candidates: Any = None, goal: Goal = "explore"
    ) -> Suggestions:
        """Where to measure next."""
        given = plain_options(count=count, candidates=candidates, goal=goal)
        return built(Suggestions, validated(SuggestionsRequest, given).answer(self._state))

    def info(self) -> SessionInfo:
        return built(SessionInfo, self._options.model_dump() | self._state.description())

    def clear(self) -> SessionInfo:
        """Forget all points."""
        with self._lock:
            self._advance(EMPTY)
        return self.info()

    def save(self, path: Place) -> None:
        """Write the session to a file. A crash leaves any earlier file whole."""
        state = self._state
        config = Config(encoder=state.engine.manifest.encoder, options=self._options)
        lines = [_MAGIC, config.to_bytes(), orjson.dumps(state.revision), state.summary.to_bytes()]
        partial = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.partial")
        partial.write_bytes(b"\n".join(lines))
        partial.replace(path)

    @classmethod
    def load(cls, path: Place, *, models: Place | None = None) -> Self:
        lines = Path(path).read_bytes().split(b"\n", 3)
        if len(lines) != 4 or lines[0] != _MAGIC or not lines[2].isdigit():
            raise InvalidError(f"{path} is not a file that Session.save wrote.")
        config = Config.from_bytes(lines[1])
        state = State(config.engine(_catalog(models)), Summary.from_bytes(lines[3]), int(lines[2]))
        return cls.__new__(cls)._start(config.options, state)
