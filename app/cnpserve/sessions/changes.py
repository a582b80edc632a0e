"""A write: as it was asked for, as the store takes it, and as a state judges it."""

import hashlib
import os
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import Field

from cnpserve.core.context import Context
from cnpserve.core.engine import Columns, Engine
from cnpserve.core.options import Strict
from cnpserve.core.requests import Stretch
from cnpserve.core.state import Outcome, State
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.errors import InvalidError
from cnpserve.stores.base import NONCE_BYTES, OPERATION_BYTES, InBatch, Write

_DELETED_BYTES = 4
"""A delete's fingerprint ends with how many points it took, so that a repeat can say so too."""
_NO_POINTS = Context(EMPTY.sums, EMPTY.sums)


def key_reused() -> InvalidError:
    return InvalidError(
        "This Idempotency-Key came before with another request, so nothing was done. Use a new "
        "key for each new request.",
        "idempotency_key_reused",
    )


def operation_id(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=OPERATION_BYTES).digest()


class Points(Strict):
    x: Any = Field(description="One entry for each point: a number, a time, a list or a drawing.")
    y: Any = Field(description="One entry for each point: a number, a list or a label.")
    noise: Any = Field(None, description="Each point's own sd, or one for all. 0 means exact.")
    drivers: Any = Field(
        None, description="By name: a value for each point, or one for all. Null is missing."
    )

    def columns(self) -> Columns:
        return {"noise": self.noise, "drivers": self.drivers}

    def size(self) -> int:
        x, y = self.x, self.y
        return max(len(x) if type(x) is list else 1, len(y) if type(y) is list else 1)


@dataclass(slots=True)
class Change:
    kind: Literal["add", "retract", "clear", "delete"]
    key: str | None
    points: Points | None = None
    score: bool = False
    allow_leap: bool = False
    replace: bool = False
    stretch: Stretch = Stretch()  # noqa: RUF009
    """What to delete."""
    batch: InBatch | None = None
    prefix: str = ""
    """Where the points stand in the request, for errors."""

    def size(self) -> int:
        return self.points.size() if self.points else 0


def _rewriting(write: Write, outcome: Outcome) -> Write:
    """The write, as one that puts the whole new state in the place of the log."""
    left = outcome.state.summary
    return write._replace(replaces=True, summary=left.to_bytes(), points=left.count)


class Prepared(NamedTuple):
    """A change, parsed and encoded by a session's engine. That needs no state."""

    change: Change
    engine: Engine
    context: Context
    summary: Summary
    write: Write
    """Its token matches no session's, until the writer sets one."""

    def judged(self, state: State) -> tuple[Write, Outcome]:
        """The write, if the state allows it, and what comes of it."""
        change, write = self.change, self.write
        if change.kind == "add":
            flags = change.score, change.allow_leap, change.replace
            outcome = state.add(self.context, self.summary, *flags)
            if outcome.replaced:
                write = _rewriting(write, outcome)
        elif change.kind == "retract":
            outcome = state.retract(self.summary)
        elif change.kind == "clear":
            outcome, write = state.clear(), write._replace(replaces=True)
        else:
            outcome = state.delete(*change.stretch.ends(self.engine))
            deleted = min(outcome.reply["deleted"], 256**_DELETED_BYTES - 1)
            fingerprint = write.fingerprint[:-_DELETED_BYTES] + deleted.to_bytes(_DELETED_BYTES)
            write = _rewriting(write, outcome)._replace(fingerprint=fingerprint)
        write = write._replace(
            new_token=write.nonce if outcome.outdates_metadata else b"",
            new_metadata=orjson.dumps(state.family.metadata(outcome.state.summary)),
        )
        return write, outcome

    def repeats(self, fingerprint: bytes) -> bool:
        """Whether an earlier write with the same key asked for the same."""
        compared = NONCE_BYTES - _DELETED_BYTES if self.change.kind == "delete" else NONCE_BYTES
        return fingerprint[:compared] == self.write.fingerprint[:compared]


def deleted_by(fingerprint: bytes) -> int:
    return int.from_bytes(fingerprint[-_DELETED_BYTES:])


def prepare(engine: Engine, change: Change) -> Prepared:
    context, summary, family = _NO_POINTS, EMPTY, engine.family
    if change.score:
        engine.require("score")
    if change.replace:
        engine.require("replace")
    if points := change.points:
        context = engine.nonempty_context(points.x, points.y, points.columns(), change.prefix)
        summary = family.encode(context) if change.kind == "add" else family.retraction(context)
    random = os.urandom(OPERATION_BYTES + NONCE_BYTES)
    operation, nonce = random[:OPERATION_BYTES], random[OPERATION_BYTES:]
    fingerprint = nonce
    if change.key is not None:
        operation, fingerprint = operation_id(change.key), _fingerprint(engine, change, context)
    write = Write(
        operation,
        fingerprint,
        nonce,
        token=bytes(NONCE_BYTES),
        summary=summary.to_bytes(),
        points=summary.count,
        batch=change.batch,
    )
    return Prepared(change, engine, context, summary, write)


def _fingerprint(engine: Engine, change: Change, context: Context) -> bytes:
    parts = [orjson.dumps([change.kind, context.labels]), context.x.tobytes(), context.y.tobytes()]
    parts += [column.tobytes() for column in context.columns.values()]
    if change.replace:
        parts.append(b"replace" + bytes(context.unnamed_drivers))
    if change.kind == "delete":
        parts.append(orjson.dumps(change.stretch.ends(engine)))
    return hashlib.sha256(b"".join(parts)).digest()[:NONCE_BYTES]
