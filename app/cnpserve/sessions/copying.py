"""Copy every owner's sessions from one store to another."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.state import State
from cnpserve.errors import ConflictError, InvalidError
from cnpserve.sessions.config import Config
from cnpserve.sessions.loader import folded
from cnpserve.stores.base import NONCE_BYTES, NOWHERE, Address, Entry, Head, Store, node_down

_AT_ONCE = 16
"""Sessions in flight. A store must answer for all of them, at up to 1 MB each, in its deadline."""


class Copied(NamedTuple):
    at: Address
    outcome: Literal["copied", "same", "gone", "differs", "unreadable"]
    """`gone` is a session that expired, or was deleted, after it had been listed."""
    cause: str = ""


class _Held(NamedTuple):
    head: Head
    config: Config
    state: State

    def content(self) -> tuple[bytes, int, bytes]:
        return self.head.config, self.head.revision, self.state.summary.to_bytes()


class Copier:
    """Each session is made in one atomic step, so a copy that was cut off can be run again."""

    def __init__(self, catalog: Catalog, source: Store, target: Store, replace: bool) -> None:
        self._catalog, self._source, self._target, self._replace = catalog, source, target, replace

    async def run(self) -> AsyncIterator[Copied]:
        for owner in await self._source.owners():
            after = ""
            while True:
                entries, has_every_id = await self._source.entries(owner, after, _AT_ONCE)
                if not has_every_id:
                    raise node_down()
                for copied in await asyncio.gather(*(self._copy(owner, each) for each in entries)):
                    yield copied
                if len(entries) < _AT_ONCE:
                    break
                after = entries[-1].id

    async def _read(self, store: Store, at: Address) -> _Held | None:
        if not (log := await store.read(at, NOWHERE)):
            return None
        config = Config.from_bytes(log.head.config)
        return _Held(log.head, config, folded(config.engine(self._catalog), [], log, None))

    async def _copy(self, owner: str, entry: Entry) -> Copied:
        at = Address(owner, entry.id)
        try:
            held = await self._read(self._source, at)
        except (ConflictError, InvalidError) as error:
            return Copied(at, "unreadable", error.detail)
        if not held:
            return Copied(at, "gone")
        try:
            there = await self._read(self._target, at)
            if there and there.content() == held.content():
                return Copied(at, "same")
            taken = there is not None
        except (ConflictError, InvalidError):
            taken = True
        if taken and not self._replace:
            return Copied(at, "differs")
        if (expires_in := await self._source.expires_in(at)) <= 0:
            return Copied(at, "gone")
        if taken:
            await self._target.delete(at, None)
        return await self._make(at, entry, held, expires_in)

    async def _make(self, at: Address, entry: Entry, held: _Held, expires_in: float) -> Copied:
        summary, incarnation = held.state.summary, os.urandom(NONCE_BYTES)
        metadata = orjson.dumps(held.state.family.metadata(summary))
        head = held.head._replace(incarnation=incarnation, token=incarnation, metadata=metadata)
        ttl = held.config.options.ttl_seconds
        made = await self._target.create(at, head, summary.to_bytes(), ttl, expires_in=expires_in)
        if made.incarnation != incarnation:
            return Copied(at, "differs")
        # Where the record is out of date, the first listing makes it again.
        if entry.current and (entry.config, entry.revision) == (head.config, head.revision):
            await self._target.set_status(at, head, entry.status)
        return Copied(at, "copied")
