"""Read sessions from the store, fetching and folding only what is new since the last time."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.base import Metadata
from cnpserve.core.state import State
from cnpserve.core.summary import Summary, unreadable
from cnpserve.errors import ConflictError, InvalidError, NotFoundError
from cnpserve.sessions.cache import Cache, SteadyCache
from cnpserve.sessions.config import Config
from cnpserve.sessions.scheduler import Scheduler
from cnpserve.stores.base import NOWHERE, Address, Head, Log, Store

Result = TypeVar("Result")

_HEAD_BYTES = 1000
_SNAPSHOT_BYTES = 4000
_POSTERIOR_BYTES = 120_000
_MEMO_ENTRY_BYTES = 150_000
_FOLD_MS_PER_ENTRY = 0.05
_FOLDED_BYTES_PER_MS = 50_000
_REMEMBERED_CONFIGS = 16_384
_NOT_THE_ENGINES: dict[str, object] = {"tags": {}, "ttl_seconds": None, "source": None}
"""Sessions that differ only in these options share an engine."""


def missing(at: Address) -> NotFoundError:
    return NotFoundError(
        f"There is no session {at.id[:128]!r}; it may have expired. Make it with PUT or POST.",
        "session_not_found",
    )


class CachedHead(NamedTuple):
    """Enough to prepare a write. It may be out of date, which the store sees from the token."""

    head: Head
    config: Config
    engine: Engine
    metadata: Metadata


class Snapshot(NamedTuple):
    log: Log
    """Without its summaries."""
    config: Config
    state: State


class Loader:
    def __init__(self, catalog: Catalog, store: Store, work: Scheduler, cache_bytes: int) -> None:
        self.store, self.work = store, work
        self.heads: Cache[Address, CachedHead] = Cache(cache_bytes // 8)
        self.snapshots: SteadyCache[Address, Snapshot] = SteadyCache(cache_bytes * 7 // 8)
        self.damaged: Cache[Address, bool] = Cache(10_000)
        """Sessions whose last read failed. A write to one reads it first."""

        @lru_cache(1024)
        def engine(stored: bytes, generation: int) -> Engine:
            return Config.from_bytes(stored).engine(catalog)

        @lru_cache(_REMEMBERED_CONFIGS)
        def opened(stored: bytes, generation: int) -> tuple[Config, Engine]:
            config = Config.from_bytes(stored)
            shared = config.with_options(config.options.model_copy(update=_NOT_THE_ENGINES))
            return config, engine(shared.to_bytes(), generation)

        self._catalog, self._opened = catalog, opened

    def opened(self, stored: bytes) -> tuple[Config, Engine]:
        """A stored config and its engine, which is found again once the models have changed."""
        return self._opened(stored, self._catalog.generation)

    def forget(self, at: Address) -> None:
        self.heads.drop(at)
        self.snapshots.drop(at)

    def remember(self, at: Address, head: Head) -> CachedHead:
        try:
            cached = CachedHead(head, *self.opened(head.config), orjson.loads(head.metadata))
        except orjson.JSONDecodeError:
            raise unreadable() from None
        self.heads.put(at, cached, _HEAD_BYTES + 4 * (len(head.metadata) + len(head.config)))
        return cached

    def keep(self, at: Address, snapshot: Snapshot) -> None:
        """Bring a cached session up to date. Only reading one makes it a newcomer."""
        self.snapshots.update(at, snapshot, _weight(snapshot.state))

    def reweigh(self, at: Address) -> None:
        """Call this after asking a cached state, which then holds on to what it has worked out."""
        if snapshot := self.snapshots.get(at):
            self.keep(at, snapshot)

    async def fresh_head(self, at: Address) -> CachedHead:
        if not (head := await self.store.head(at)):
            self.forget(at)
            raise missing(at)
        return self.remember(at, head)

    async def parsed(
        self, at: Address, parse: Callable[[Engine], Awaitable[Result]]
    ) -> tuple[CachedHead, Result]:
        """Parse by the session's cached options, but refuse only by those that it has now."""
        if cached := self.heads.get(at):
            try:
                return cached, await parse(cached.engine)
            except InvalidError:
                if (fresh := await self.fresh_head(at)).engine is cached.engine:
                    raise
        else:
            fresh = await self.fresh_head(at)
        return fresh, await parse(fresh.engine)

    async def snapshot(self, at: Address, keep: bool = True) -> Snapshot:
        """The session as it is now. `keep` caches it."""
        known = self.snapshots.get(at)
        if not (log := await self.store.read(at, known.log.end if known else NOWHERE)):
            self.forget(at)
            raise missing(at)
        config, engine = self.opened(log.head.config)
        start = [known.state.summary] if known and not log.whole else []
        if known and start and not log.summaries and known.state.engine is engine:
            state = known.state
        else:
            cost = len(log.summaries) * _FOLD_MS_PER_ENTRY
            cost += sum(map(len, log.summaries)) / _FOLDED_BYTES_PER_MS
            earlier = known.state if known else None
            try:
                state = await self.work.run(cost, folded, engine, start, log, earlier)
            except ConflictError:
                self.damaged.put(at, True, 1)
                raise
        self.damaged.drop(at)
        snapshot = Snapshot(Log(log.head, log.end, True, []), config, state)
        if keep or known:
            self.snapshots.put(at, snapshot, _weight(state))
        return snapshot


def _weight(state: State) -> int:
    """An upper estimate of the memory that a snapshot takes."""
    summary = state.summary.keys.nbytes + state.summary.sums.nbytes + state.summary.extra.nbytes
    weight = _SNAPSHOT_BYTES + summary + (state.baseline.nbytes if state.baseline else 0)
    weight += _MEMO_ENTRY_BYTES * len(state.memo)
    if state.conditioned:
        weight += _POSTERIOR_BYTES + 3 * summary + getattr(state.posterior, "bytes_held", 0)
    return weight


def folded(engine: Engine, start: list[Summary], log: Log, earlier: State | None) -> State:
    parts = [*start, *map(Summary.from_bytes, log.summaries)]
    try:
        summary = engine.fold(parts)
    except ConflictError:
        raise unreadable() from None
    if summary.count != log.head.points or not parts:
        raise unreadable()
    return State(engine, summary, log.head.revision, earlier)
