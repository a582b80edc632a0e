"""The client for asyncio."""

import asyncio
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
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
)
from cnpserve.sessions.saved import write_file


class AsyncClient:
    """`Client`, with every method awaited."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 60,
        retries: int = 5,
        chunk_size: int = 50_000,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._http = httpx.AsyncClient(**connection(url, api_key, timeout), transport=transport)
        self._retries, self._chunk = retries, chunk_size

    async def _run(self, plan: Plan[Result]) -> Result:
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
                    await asyncio.sleep(step)
                else:
                    outcome = await self._http.send(step)
            except httpx.RequestError as error:
                outcome = error

    async def session(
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
    ) -> "AsyncRemoteSession":
        options: dict[str, Any] = {"model": model, "ttl_seconds": ttl_seconds, "source": source}
        options |= {"window": window, "transform": transform, "coordinates": coordinates}
        options |= {"y_min": y_min, "y_max": y_max, "timezone": timezone, "periods": periods}
        options |= {"inputs": inputs, "tags": tags, "watch": watch}
        options |= {"drivers": drivers, "holidays": holidays}
        return self._opened(await self._run(plans.create(id, options, idempotency_key)))

    async def open(self, id: str) -> "AsyncRemoteSession":
        return self._opened(await self._run(plans.info(id)))

    async def load(self, path: Place, *, id: str | None = None) -> "AsyncRemoteSession":
        snapshot = await asyncio.to_thread(Path(path).read_bytes)
        return self._opened(await self._run(plans.load(snapshot, id)))

    def _opened(self, info: SessionInfo) -> "AsyncRemoteSession":
        session = AsyncRemoteSession(self, str(info.id))
        session._plans.note(info)
        return session

    async def sessions(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        state: str | None = None,
        now: Any = None,
        model: str | None = None,
    ) -> list[SessionInfo]:
        return await self._run(plans.sessions(tags, state, now, model))

    async def models(self) -> list[Card]:
        return await self._run(plans.models())

    async def model(self, name: str) -> Card:
        return await self._run(plans.model(name))

    async def predict(
        self, context_x: Any, context_y: Any, x: Any = None, *, model: str = "curve", **options: Any
    ) -> Prediction:
        points = (context_x, context_y)
        return await self._run(plans.predict_stateless(model, points, x, self._chunk, options))

    async def batch(
        self, operations: Iterable[Mapping[str, Any]], *, idempotency_key: str | None = None
    ) -> list[Written | Prediction | CnpError]:
        return await self._run(plans.batch(operations, idempotency_key))

    async def alive(self) -> bool:
        return await self._run(plans.is_up("/healthz"))

    async def ready(self) -> bool:
        return await self._run(plans.is_up("/readyz"))

    async def metrics(self) -> str:
        return await self._run(plans.metrics())

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncRemoteSession:
    """`RemoteSession`, with every method awaited."""

    def __init__(self, client: AsyncClient, id: str) -> None:
        self._run, self._plans, self.id = client._run, SessionPlans(id, client._chunk), id

    async def observe(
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
        points = {"x": x, "y": y, "noise": noise, "drivers": drivers}
        flags = {"score": score, "allow_leap": allow_leap, "replace": replace}
        return await self._run(
            self._plans.write("context", points, idempotency_key, progress, **flags)
        )

    async def retract(
        self,
        x: Any,
        y: Any,
        *,
        noise: Any = None,
        drivers: Any = None,
        idempotency_key: str | None = None,
    ) -> Written:
        points = {"x": x, "y": y, "noise": noise, "drivers": drivers}
        return await self._run(self._plans.write("retractions", points, idempotency_key))

    async def predict(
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
        return await self._run(
            self._plans.predict(x, drivers, ahead=ahead, step=step, open_only=open_only, **asked)
        )

    async def predict_grid(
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
        asked: dict[str, Any] = {"interval": interval, "quantiles": quantiles, "above": above}
        asked |= {"latent": latent, "aggregate": aggregate, "as_of": as_of}
        return await self._run(self._plans.predict_grid(axes, drivers, **asked))

    async def sample(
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
        return await self._run(
            self._plans.sample(x, drivers, open_only=open_only, as_of=as_of, **asked)
        )

    async def backtest(self, ahead: Length, *, count: int = 12, interval: float = 0.9) -> Backtest:
        return await self._run(self._plans.backtest(ahead=ahead, count=count, interval=interval))

    async def suggest(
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
        return await self._run(self._plans.suggest(**asked))

    async def status(self, now: Any = None) -> Status:
        return await self._run(self._plans.status(now))

    async def context(self, start: Any = None, end: Any = None) -> Stretch:
        return await self._run(self._plans.context(start, end))

    async def delete_context(
        self, start: Any, end: Any, *, idempotency_key: str | None = None
    ) -> Written:
        return await self._run(self._plans.delete_context(start, end, idempotency_key))

    async def info(self) -> SessionInfo:
        return await self._run(self._plans.info())

    async def update(self, **changes: Any) -> SessionInfo:
        return await self._run(self._plans.update(changes))

    async def clear(self, *, idempotency_key: str | None = None) -> SessionInfo:
        return await self._run(self._plans.clear(idempotency_key))

    async def save(self, path: Place) -> None:
        await asyncio.to_thread(write_file, path, await self._run(self._plans.snapshot()))

    async def delete(self) -> None:
        await self._run(self._plans.delete())
