"""The client that blocks."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self

import httpx

from cnpserve.client import plans
from cnpserve.client.exchange import DEFAULT_URL, Outcome, connection, steps
from cnpserve.client.requests import Plan, Result
from cnpserve.client.session_plans import SessionPlans
from cnpserve.core.aggregating import Aggregate
from cnpserve.core.manifest import Card
from cnpserve.core.suggesting import Goal
from cnpserve.errors import CnpError
from cnpserve.local import Constraints, Holidays, Inputs, Length, Place
from cnpserve.results import (
    Backtest,
    Importance,
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
)
from cnpserve.sessions.saved import write_file


class Client:
    """A connection to a service. A write that is retried is still applied only once.

    To repeat a write yourself, after an error or a restart, give it the same `idempotency_key`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 60,
        retries: int = 5,
        chunk_size: int = 50_000,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`api_key` defaults to $CNP_API_KEY. A request takes up to `chunk_size` points."""
        self._http = httpx.Client(**connection(url, api_key, timeout), transport=transport)
        self._retries, self._chunk = retries, chunk_size

    def _run(self, plan: Plan[Result]) -> Result:
        exchange = steps(self._http, plan, self._retries)
        outcome: Outcome = None
        while True:
            try:
                step = exchange.send(outcome)
            except StopIteration as finished:
                result: Result = finished.value
                return result
            try:
                if isinstance(step, float):
                    time.sleep(step)
                else:
                    outcome = self._http.send(step)
            except httpx.RequestError as error:
                outcome = error

    def session(
        self,
        model: str | None = None,
        *,
        id: str | None = None,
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
        watch: bool | None = None,
        ttl_seconds: float | timedelta | None = None,
        source: str | None = None,
        idempotency_key: str | None = None,
    ) -> "RemoteSession":
        """A new session or, given an `id` that exists with these options, that one."""
        options: dict[str, Any] = {"model": model, "ttl_seconds": ttl_seconds, "source": source}
        options |= {"window": window, "transform": transform, "coordinates": coordinates}
        options |= {"y_min": y_min, "y_max": y_max, "timezone": timezone, "periods": periods}
        options |= {"inputs": inputs, "tags": tags, "watch": watch}
        options |= {"drivers": drivers, "holidays": holidays}
        return self._opened(self._run(plans.create(id, options, idempotency_key)))

    def open(self, id: str) -> "RemoteSession":
        """A session that exists, whatever its options."""
        return self._opened(self._run(plans.info(id)))

    def load(self, path: Place, *, id: str | None = None) -> "RemoteSession":
        """A new session from a file that `save` wrote, here or in a process of your own."""
        return self._opened(self._run(plans.load(Path(path).read_bytes(), id)))

    def _opened(self, info: SessionInfo) -> "RemoteSession":
        session = RemoteSession(self, str(info.id))
        session._plans.note(info)
        return session

    def sessions(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        state: str | None = None,
        now: Any = None,
        model: str | None = None,
    ) -> list[SessionInfo]:
        """Your sessions that can be read: all, or those with these tags, state and model."""
        return self._run(plans.sessions(tags, state, now, model))

    def models(self) -> list[Card]:
        return self._run(plans.models())

    def model(self, name: str) -> Card:
        return self._run(plans.model(name))

    def predict(
        self, context_x: Any, context_y: Any, x: Any = None, *, model: str = "curve", **options: Any
    ) -> Prediction:
        """Predict and store nothing. Options are a session's, a prediction's, `noise`, and
        `context_drivers`, which also gives the drivers their names."""
        points = (context_x, context_y)
        return self._run(plans.predict_stateless(model, points, x, self._chunk, options))

    def batch(
        self, operations: Iterable[Mapping[str, Any]], *, idempotency_key: str | None = None
    ) -> list[Written | Prediction | CnpError]:
        """Each operation is a dict, as in the HTTP API. Its error is returned, not raised."""
        return self._run(plans.batch(operations, idempotency_key))

    def alive(self) -> bool:
        return self._run(plans.is_up("/healthz"))

    def ready(self) -> bool:
        return self._run(plans.is_up("/readyz"))

    def metrics(self) -> str:
        return self._run(plans.metrics())

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RemoteSession:
    """A session in a service. Its methods are those of `cnpserve.Session`."""

    def __init__(self, client: Client, id: str) -> None:
        self._run, self._plans, self.id = client._run, SessionPlans(id, client._chunk), id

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
        progress: Callable[[int], None] | None = None,
        idempotency_key: str | None = None,
    ) -> Written:
        """`progress` is told how many points each request added."""
        points = {"x": x, "y": y, "noise": noise, "drivers": drivers}
        flags = {"score": score, "allow_leap": allow_leap, "replace": replace}
        return self._run(self._plans.write("context", points, idempotency_key, progress, **flags))

    def retract(
        self,
        x: Any,
        y: Any,
        *,
        noise: Any = None,
        drivers: Any = None,
        idempotency_key: str | None = None,
    ) -> Written:
        points = {"x": x, "y": y, "noise": noise, "drivers": drivers}
        return self._run(self._plans.write("retractions", points, idempotency_key))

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
        asked: dict[str, Any] = {"interval": interval, "quantiles": quantiles, "above": above}
        asked |= {"latent": latent, "aggregate": aggregate, "as_of": as_of}
        return self._run(
            self._plans.predict(x, drivers, ahead=ahead, step=step, open_only=open_only, **asked)
        )

    def predict_grid(
        self,
        *axes: tuple[Any, Any, int],
        interval: float | None = None,
        quantiles: Sequence[float] | None = None,
        above: float | None = None,
        latent: bool = False,
        drivers: Any = None,
        aggregate: Aggregate | None = None,
        as_of: Any = None,
    ) -> Prediction:
        """Each axis is (start, stop, count)."""
        asked: dict[str, Any] = {"interval": interval, "quantiles": quantiles, "above": above}
        asked |= {"latent": latent, "aggregate": aggregate, "as_of": as_of}
        return self._run(self._plans.predict_grid(axes, drivers, **asked))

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
        asked = {"count": count, "seed": seed, "ahead": ahead, "step": step, "latent": latent}
        return self._run(self._plans.sample(x, drivers, open_only=open_only, as_of=as_of, **asked))

    def backtest(self, ahead: Length, *, count: int = 12, interval: float = 0.9) -> Backtest:
        return self._run(self._plans.backtest(ahead=ahead, count=count, interval=interval))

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
        asked = {"count": count, "candidates": candidates, "goal": goal, "bounds": bounds}
        asked |= {"pending": pending, "constraints": constraints}
        return self._run(self._plans.suggest(**asked))

    def importance(self) -> Importance:
        return self._run(self._plans.importance())

    def status(self, now: Any = None) -> Status:
        return self._run(self._plans.status(now))

    def context(self, start: Any = None, end: Any = None) -> Stretch:
        return self._run(self._plans.context(start, end))

    def delete_context(
        self, start: Any, end: Any, *, idempotency_key: str | None = None
    ) -> Written:
        return self._run(self._plans.delete_context(start, end, idempotency_key))

    def info(self) -> SessionInfo:
        return self._run(self._plans.info())

    def update(self, **changes: Any) -> SessionInfo:
        """Change `model`, `tags`, `watch`, `ttl_seconds`, `timezone`, `periods`, `holidays` or
        `accepted_until`."""
        return self._run(self._plans.update(changes))

    def clear(self, *, idempotency_key: str | None = None) -> SessionInfo:
        return self._run(self._plans.clear(idempotency_key))

    def save(self, path: Place) -> None:
        """Write the session to a file, for `Session.load` or a client's `load`."""
        write_file(path, self._run(self._plans.snapshot()))

    def delete(self) -> None:
        self._run(self._plans.delete())
