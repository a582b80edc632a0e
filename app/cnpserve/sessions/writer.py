"""Writes. The common one is a single round trip; those that depend on the state read it first."""

import asyncio
import hashlib
import os
import random
import time
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import orjson

from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.replies import WrittenReply
from cnpserve.core.state import State, written
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.core.values import listed
from cnpserve.errors import CnpError, InvalidError, UnavailableError
from cnpserve.sessions.loader import Loader, missing
from cnpserve.sessions.work import Work, large_context, large_prediction
from cnpserve.stores.base import NONCE_BYTES, OPERATION_BYTES, Address, Receipt, Write

TAIL_ENTRIES = 128
TAIL_BYTES = 64_000
"""A log is folded when its tail passes either of these."""
_PATIENCE_SECONDS = 10
_NO_TOKEN = bytes(NONCE_BYTES)


def key_reused() -> InvalidError:
    return InvalidError(
        "This Idempotency-Key came before with another request, so nothing was done. Use a new "
        "key for each new request.",
        "idempotency_key_reused",
    )


@dataclass(slots=True)
class Change:
    """A write as it was asked for."""

    kind: Literal["add", "retract", "clear"]
    x: Any = None
    y: Any = None
    key: str | None = None
    score: bool = False
    allow_leap: bool = False
    prefix: str = ""
    """Where x and y stand in the request, for errors."""
    noise: Any = None


class Prepared(NamedTuple):
    engine: Engine
    points: Context
    summary: Summary
    write: Write


def _prepared(engine: Engine, change: Change, token: bytes) -> Prepared:
    points, summary = Context(EMPTY.sums, EMPTY.sums), EMPTY
    if change.kind != "clear":
        points = engine.nonempty_context(change.x, change.y, change.noise, change.prefix)
        family = engine.family
        summary = family.encode(points) if change.kind == "add" else family.retraction(points)
    if change.score:
        engine.require("score")
    marks = os.urandom(OPERATION_BYTES + NONCE_BYTES)
    operation, nonce = marks[:OPERATION_BYTES], marks[OPERATION_BYTES:]
    fingerprint = nonce
    if change.key is not None:
        operation = hashlib.blake2b(change.key.encode(), digest_size=OPERATION_BYTES).digest()
        named = orjson.dumps([change.kind, points.labels])
        content = b"".join([named, points.x.tobytes(), points.y.tobytes()])
        if points.noise is not None:
            content += points.noise.tobytes()
        fingerprint = hashlib.sha256(content).digest()[:NONCE_BYTES]
    write = Write(operation, fingerprint, nonce, token, summary.to_bytes(), summary.count)
    return Prepared(engine, points, summary, write)


def _checked(state: State, change: Change, prepared: Prepared) -> tuple[Write, WrittenReply]:
    """The write, once the state allows it, and the state's own reply."""
    _, points, summary, write = prepared
    if change.kind == "add":
        outcome = state.add(points, summary, change.score, change.allow_leap)
    else:
        outcome = state.retract(summary) if change.kind == "retract" else state.clear()
    write = write._replace(
        new_token=write.nonce if outcome.outdates_metadata else b"",
        new_metadata=orjson.dumps(state.family.metadata(outcome.state.summary)),
        replaces=change.kind == "clear",
    )
    return write, outcome.reply


class Writer:
    def __init__(self, loader: Loader, work: Work) -> None:
        self.loader, self.store, self.work = loader, loader.store, work
        self._turns: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()
        self._compacting: set[Address] = set()

    async def apply(self, at: Address, change: Change) -> WrittenReply:
        cached = self.loader.heads.get(at) or await self.loader.fresh_head(at)
        try:
            prepared = await self._prepare(cached.engine, change, cached.token)
        except CnpError:
            # The session may be gone, or have been made again with a model that takes this.
            fresh = await self.loader.fresh_head(at)
            if fresh.incarnation == cached.incarnation:
                raise
            return await self.apply(at, change)
        engine, receipt = cached.engine, None
        reply: WrittenReply | None = None
        if (
            change.kind == "add"
            and not change.score
            and not self.loader.damaged.get(at)
            and engine.family.admits(cached.metadata, prepared.points)
        ):
            receipt = await self.store.append(at, prepared.write)
        if not receipt or receipt.outcome == "stale":
            async with self._turns.setdefault(at, asyncio.Lock()):
                prepared, receipt, reply = await self._read_and_append(at, change, prepared)
        if receipt.outcome == "missing":
            self.loader.forget(at)
            raise missing(at)
        if receipt.outcome == "repeat" and receipt.fingerprint != prepared.write.fingerprint:
            raise key_reused()
        if receipt.tail_entries >= TAIL_ENTRIES or receipt.tail_bytes >= TAIL_BYTES:
            await self._compact(at)
        if not reply or receipt.outcome == "repeat":
            reply = written(prepared.engine, receipt.points, receipt.revision)
            if change.score:
                reply["z"] = [None] * len(prepared.points.x)
        # Other writers may have added points since the state was read.
        reply["count"], reply["revision"] = receipt.points, receipt.revision
        return reply

    async def _prepare(self, engine: Engine, change: Change, token: bytes) -> Prepared:
        large = large_context(engine, max(len(listed(change.x)), len(listed(change.y))))
        return await self.work.run(large, _prepared, engine, change, token)

    async def _read_and_append(
        self, at: Address, change: Change, prepared: Prepared
    ) -> tuple[Prepared, Receipt, WrittenReply | None]:
        deadline, incarnation = time.monotonic() + _PATIENCE_SECONDS, None
        while time.monotonic() < deadline:
            log, _, state = await self.loader.snapshot(at)
            head = log.head
            if head.incarnation != (incarnation := incarnation or head.incarnation):
                return prepared, Receipt("missing"), None
            if state.engine is not prepared.engine:
                prepared = await self._prepare(state.engine, change, head.token)
            large = change.score and large_prediction(state.engine, len(prepared.points.x))
            try:
                write, reply = await self.work.run(large, _checked, state, change, prepared)
            except CnpError:
                # A repeat of a retraction looks wrong just because the first one worked.
                receipt = await self.store.append(at, prepared.write._replace(token=_NO_TOKEN))
                if receipt.outcome != "repeat":
                    raise
                return prepared, receipt, None
            receipt = await self.store.append(at, write._replace(token=head.token))
            if receipt.outcome == "applied":
                head = head._replace(
                    token=write.new_token or head.token, metadata=write.new_metadata
                )
            if receipt.outcome != "stale":
                self.loader.remember(at, head)
                return prepared, receipt, reply
            await asyncio.sleep(random.random() * 0.005)
        raise UnavailableError("Too many writers are changing this session. Try again.", "busy")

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
