"""Read sessions from the store, fetching and folding only what is new since the last time."""

import asyncio
from functools import lru_cache
from typing import NamedTuple

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.base import Metadata
from cnpserve.core.state import State
from cnpserve.core.summary import Summary, unreadable
from cnpserve.errors import ConflictError, NotFoundError
from cnpserve.sessions.cache import Cache
from cnpserve.sessions.config import Config
from cnpserve.stores.base import NOWHERE, Address, Head, Log, Store

_HEAD_BYTES = 800
_VIEW_BYTES = 120_000
"""With four times the summary's size, an upper estimate of the memory that a view takes."""
_FOLDED_INLINE = 200_000


def missing(at: Address) -> NotFoundError:
    return NotFoundError(
        f"There is no session {at.id[:128]!r}; it may have expired. Make it with PUT or POST.",
        "session_not_found",
    )


class CachedHead(NamedTuple):
    """Enough to prepare a write. It may be out of date, which the store sees from the token."""

    engine: Engine
    incarnation: bytes
    token: bytes
    metadata: Metadata


class Snapshot(NamedTuple):
    log: Log
    """Without its summaries."""
    config: Config
    state: State


class Loader:
    def __init__(self, catalog: Catalog, store: Store, cache_bytes: int) -> None:
        self.store = store
        self.heads: Cache[Address, CachedHead] = Cache(cache_bytes // 4)
        self._snapshots: Cache[Address, Snapshot] = Cache(cache_bytes - cache_bytes // 4)
        self.damaged: Cache[Address, bool] = Cache(10_000)
        """Sessions whose last read failed. A write to one reads it first."""

        @lru_cache(1024)
        def opened(stored: bytes) -> tuple[Config, Engine]:
            config = Config.from_bytes(stored)
            return config, config.engine(catalog)

        self.opened = opened

    def forget(self, at: Address) -> None:
        self.heads.drop(at)
        self._snapshots.drop(at)

    def remember(self, at: Address, head: Head) -> CachedHead:
        engine = self.opened(head.config)[1]
        try:
            cached = CachedHead(engine, head.incarnation, head.token, orjson.loads(head.metadata))
        except orjson.JSONDecodeError:
            raise unreadable() from None
        self.heads.put(at, cached, _HEAD_BYTES + 4 * len(head.metadata))
        return cached

    async def fresh_head(self, at: Address) -> CachedHead:
        if not (head := await self.store.head(at)):
            self.forget(at)
            raise missing(at)
        return self.remember(at, head)

    async def snapshot(self, at: Address, keep: bool = True) -> Snapshot:
        """The session as it is now. `keep` caches it."""
        known = self._snapshots.get(at)
        if not (log := await self.store.read(at, known.log.end if known else NOWHERE)):
            self.forget(at)
            raise missing(at)
        config, engine = self.opened(log.head.config)
        start = [known.state.summary] if known and not log.whole else []
        try:
            if known and start and not log.summaries:
                state = known.state
            elif len(log.summaries) > 32 or sum(map(len, log.summaries)) > _FOLDED_INLINE:
                state = await asyncio.to_thread(_folded, engine, start, log)
            else:
                state = _folded(engine, start, log)
        except ConflictError:
            self.damaged.put(at, True, 1)
            raise
        self.damaged.drop(at)
        snapshot = Snapshot(Log(log.head, log.end, True, []), config, state)
        if keep or known:
            self._snapshots.put(at, snapshot, _VIEW_BYTES + 4 * state.summary.sums.nbytes)
        return snapshot


def _folded(engine: Engine, start: list[Summary], log: Log) -> State:
    parts = [*start, *map(Summary.from_bytes, log.summaries)]
    try:
        summary = engine.fold(parts)
    except ConflictError:
        raise unreadable() from None
    if summary.count != log.head.points or not parts:
        raise unreadable()
    return State(engine, summary, log.head.revision)
