"""Writes. The common one is a single round trip; those that depend on the state read it first."""

import asyncio
import random
import time
from collections.abc import Awaitable
from functools import partial
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from cnpserve.core.engine import Engine
from cnpserve.core.replies import WrittenReply
from cnpserve.core.state import Outcome, State, written
from cnpserve.errors import CnpError, UnavailableError
from cnpserve.sessions import costs
from cnpserve.sessions.changes import Change, Prepared, deleted_by, key_reused, prepare
from cnpserve.sessions.fleet_record import record_of
from cnpserve.sessions.loader import CachedHead, Loader, Snapshot, missing
from cnpserve.stores.base import Address, Log, Position, Receipt, Write

TAIL_ENTRIES = 128
TAIL_BYTES = 64_000
"""A log is folded when its tail passes either of these."""
_PATIENCE_SECONDS = 10
_ATTEMPTS_WITH_STATUS = 2
"""After these, a write that is racing others goes in without a status, which a listing mends."""


class Applied(NamedTuple):
    reply: WrittenReply
    snapshot: Snapshot | None
    """The session just after the write, where that is known without reading it."""
    repeat: bool
    """Whether a write with this key came before, so that nothing was done."""


class _Attempt(NamedTuple):
    prepared: Prepared
    receipt: Receipt
    reply: WrittenReply | None = None
    snapshot: Snapshot | None = None


def _judged(state: State, prepared: Prepared, with_status: bool) -> tuple[Write, Outcome]:
    write, outcome = prepared.judged(state)
    if with_status:
        write = write._replace(status=record_of(outcome.state))
    return write, outcome


class Writer:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.store, self.work = loader, loader.store, loader.work
        self._turns: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()
        self._compacting: set[Address] = set()

    async def apply(self, at: Address, change: Change) -> Applied:
        cached, prepared = await self.loader.parsed(at, partial(self._prepare, change))
        attempt = await self._without_state(at, cached, prepared)
        if not attempt:
            async with self._turns.setdefault(at, asyncio.Lock()):
                attempt = await self._with_state(at, prepared)
        prepared, receipt, reply, snapshot = attempt
        if receipt.outcome == "missing":
            self.loader.forget(at)
            raise missing(at)
        if receipt.outcome == "repeat" and not prepared.repeats(receipt.fingerprint):
            raise key_reused()
        if receipt.tail_entries >= TAIL_ENTRIES or receipt.tail_bytes >= TAIL_BYTES:
            await self._compact(at)
        if not reply:
            reply = written(prepared.engine, receipt.points, receipt.revision)
            if change.score:
                reply["z"] = [None] * len(prepared.context.x)
            if change.kind == "delete":
                reply["deleted"] = deleted_by(receipt.fingerprint)
        # Other writers may have added points since the state was read.
        reply["count"], reply["revision"] = receipt.points, receipt.revision
        return Applied(reply, snapshot, receipt.outcome == "repeat")

    def _prepare(self, change: Change, engine: Engine) -> Awaitable[Prepared]:
        cost = engine.family.cost(points=change.size())
        return self.work.run(cost, prepare, engine, change)

    async def _without_state(
        self, at: Address, cached: CachedHead, prepared: Prepared
    ) -> _Attempt | None:
        """Append points that the session's metadata is enough to admit."""
        change, engine = prepared.change, prepared.engine
        if change.kind != "add" or change.score or change.replace or self.loader.damaged.get(at):
            return None
        for last_try in (False, True):
            if cached.config.options.watch or cached.engine is not engine:
                break
            if not engine.family.admits(cached.metadata, prepared.context):
                break
            head, rising = cached.head, engine.family.rising(cached.metadata, prepared.context)
            write = prepared.write._replace(
                token=head.token, seen_metadata=head.metadata, rising=rising
            )
            if (receipt := await self.store.append(at, write)).outcome != "stale":
                return _Attempt(prepared, receipt)
            if not last_try:
                cached = await self.loader.fresh_head(at)
        return None

    async def _with_state(self, at: Address, prepared: Prepared) -> _Attempt:
        """Judge the write by the state, and append it unless that has changed meanwhile."""
        change, incarnation = prepared.change, None
        # A watched session's cached state is tried unread: the store says if it is out of date.
        known = self.loader.snapshots.get(at)
        if known and known.config.options.watch and known.state.engine is prepared.engine:
            try:
                if attempt := await self._attempt(at, known, prepared, with_status=True):
                    return attempt
            except UnavailableError:
                raise
            except CnpError:
                pass  # Only the state as it is now may refuse a write.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for attempts in count():
            snapshot = await self.loader.snapshot(at)
            incarnation = incarnation or snapshot.log.head.incarnation
            if snapshot.log.head.incarnation != incarnation:
                return _Attempt(prepared, Receipt("missing"))
            if snapshot.state.engine is not prepared.engine:
                prepared = await self._prepare(change, snapshot.state.engine)
            with_status = snapshot.config.options.watch and attempts < _ATTEMPTS_WITH_STATUS
            try:
                if attempt := await self._attempt(at, snapshot, prepared, with_status):
                    return attempt
            except UnavailableError:
                raise
            except CnpError:
                # A repeat of a retraction looks wrong just because the first one worked. With a
                # token that matches nothing, the store only says whether this is a repeat.
                if (receipt := await self.store.append(at, prepared.write)).outcome != "repeat":
                    raise
                return _Attempt(prepared, receipt)
            if time.monotonic() > deadline and attempts >= _ATTEMPTS_WITH_STATUS:
                break
            await asyncio.sleep(random.random() * 0.005)
        raise UnavailableError("Too many writers are changing this session. Try again.", "busy")

    async def _attempt(
        self, at: Address, before: Snapshot, prepared: Prepared, with_status: bool
    ) -> _Attempt | None:
        """None if the session has moved on from `before` in a way that matters to this write."""
        log, config, state = before
        change = prepared.change
        cost = costs.writing(state, change.size(), change.score)
        cost += costs.status(state) if with_status else 0
        write, outcome = await self.work.run(cost, _judged, state, prepared, with_status)
        if change.score:
            self.loader.reweigh(at)
        # A status, or what is left after a delete or a replace, holds only if nothing came between.
        after = log.end if with_status or change.replace or change.kind == "delete" else None
        receipt = await self.store.append(at, write._replace(token=log.head.token, after=after))
        if receipt.outcome != "applied":
            return None if receipt.outcome == "stale" else _Attempt(prepared, receipt)
        head = log.head._replace(
            token=write.new_token or log.head.token,
            metadata=write.new_metadata,
            points=receipt.points,
            revision=receipt.revision,
        )
        self.loader.remember(at, head)
        snapshot = None
        if after:
            end = Position(receipt.revision, write.nonce)
            snapshot = Snapshot(Log(head, end, True, []), config, outcome.state)
            self.loader.keep(at, snapshot)
        return _Attempt(prepared, receipt, outcome.reply, snapshot)

    async def _compact(self, at: Address) -> None:
        if at in self._compacting:
            return
        self._compacting.add(at)
        try:
            log, _, state = await self.loader.snapshot(at, keep=False)
            metadata = orjson.dumps(state.family.metadata(state.summary))
            await self.store.compact(at, log, state.summary.to_bytes(), metadata)
            self.loader.remember(at, log.head._replace(metadata=metadata))
        except CnpError:
            # The write itself stands, and a later one will fold the log.
            self.loader.forget(at)
        finally:
            self._compacting.discard(at)
