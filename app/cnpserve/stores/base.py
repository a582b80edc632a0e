"""The protocol that a store keeps. Every method is atomic, and safe to run twice."""

import math
from typing import Literal, NamedTuple, Protocol

from cnpserve.errors import ConflictError, UnavailableError

REMEMBERED_WRITES = 1000
"""A session recognises a repeat of any of its last this many writes."""
BATCH_SECONDS = 900
"""It recognises a repeat of a batch for this long, however many writes come between."""
NONCE_BYTES = 8
"""The length of an incarnation, a token, a nonce and a fingerprint."""
OPERATION_BYTES = 12


class Address(NamedTuple):
    owner: str
    id: str


class Head(NamedTuple):
    """All of a session but its summaries."""

    config: bytes
    incarnation: bytes
    """Tells this session from any other that had, or will have, its id."""
    token: bytes
    """Changes with whatever could make a prepared write wrong: a retraction, say, or new config."""
    metadata: bytes
    points: int
    revision: int


class Position(NamedTuple):
    """A place in a log. The nonce is random, as a restored backup would reuse revisions."""

    revision: int
    nonce: bytes


NOWHERE = Position(-1, b"")


class Log(NamedTuple):
    head: Head
    end: Position
    whole: bool
    """Whether `summaries` start with the folded base, or follow the position asked for."""
    summaries: list[bytes]


class InBatch(NamedTuple):
    """Where a write stands among those that one batch makes to one session."""

    id: bytes
    """Of the batch. A repeat has the same."""
    step: int
    """From 0 to `steps - 1`."""
    steps: int

    def later_writes(self) -> int:
        """How many further writes this one must be remembered for, besides BATCH_SECONDS.

        A repeat starts again from the first step, so every step is kept as long as the last.
        A lone step needs nothing beyond what every write gets.
        """
        return REMEMBERED_WRITES + self.steps - self.step if self.steps > 1 else 0


class Write(NamedTuple):
    operation: bytes
    fingerprint: bytes
    nonce: bytes
    token: bytes
    """The write is made only if the session still has this token."""
    summary: bytes
    points: int
    new_token: bytes = b""
    new_metadata: bytes = b""
    replaces: bool = False
    """The summary takes the place of the whole log, and `points` that of the count."""
    after: Position | None = None
    """If given, the write is made only if the log still ends here."""
    seen_metadata: bytes = b""
    """If given, the write is made only if the session still has this metadata."""
    status: bytes = b""
    """The status record of the session with this write in it. Give `after` with it."""
    batch: InBatch | None = None
    rising: tuple[float, float] | None = None
    """Its least and greatest x. If given, the write is made only if they lie above those of every
    such write since the last one with a `new_token`."""


class Receipt(NamedTuple):
    outcome: Literal["applied", "repeat", "stale", "missing"]
    points: int = 0
    revision: int = 0
    fingerprint: bytes = b""
    """Of the first write, for a repeat."""
    tail_entries: int = 0
    tail_bytes: int = 0


class Entry(NamedTuple):
    """What a listing shows of a session. No summary is read for it."""

    id: str
    config: bytes
    """Empty if the session is damaged."""
    points: int = 0
    revision: int = 0
    status: bytes = b""
    """The latest status record, if there is one."""
    current: bool = False
    """Whether there is a record, and neither a write nor new config has come after it."""
    reachable: bool = True
    """If not, the part of the store that holds it is down, and only its id is known."""


class Listing(NamedTuple):
    entries: list[Entry]
    has_every_id: bool = True
    """If not, sessions that cannot be reached are left out."""


class Store(Protocol):
    async def create(
        self,
        at: Address,
        head: Head,
        summary: bytes,
        ttl: float | None,
        quota: int | None = None,
        expires_in: float = math.inf,
    ) -> Head:
        """Make the session unless it exists, and return the head of whichever is there now.

        An owner who already has `quota` other sessions gets `quota_exceeded`. A copy of a
        session with a `ttl` gives what is left of that as `expires_in`.
        """

    async def head(self, at: Address, confirmed: bool = False) -> Head | None:
        """With `confirmed`, the answer is as safe as a write: for a repeated create or delete."""

    async def read(self, at: Address, after: Position) -> Log | None:
        """The summaries after a position or, if that is no longer in the log, all of them."""

    async def append(self, at: Address, write: Write) -> Receipt:
        """A repeat is recognised whatever its conditions. Applying a write renews the expiry."""

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        """Put one summary in the place of all up to `upto.end`, if that is still in the tail.

        The metadata is taken only if the token is still that of `upto`.
        """

    async def reconfigure(
        self, at: Address, seen: Head, config: bytes, ttl: float | None, new_token: bytes
    ) -> Head | None:
        """Change config, ttl and token, if the incarnation and config are still those `seen`.

        The expiry starts again. Either way, the head is returned as it is afterwards.
        """

    async def set_status(self, at: Address, seen: Head, status: bytes) -> None:
        """Keep a status record, unless the token has changed or a later revision has one."""

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        """Delete the session with this incarnation or, given None, whatever is there."""

    async def expires_in(self, at: Address) -> float:
        """In seconds: infinite for a session that stays, and 0 if there is none."""

    async def owners(self) -> list[str]:
        """In order. All who have sessions, and perhaps some whose sessions have gone."""

    async def entry(self, at: Address) -> Entry | None: ...

    async def entries(self, owner: str, after: str, limit: int) -> Listing:
        """The owner's next live sessions in order of id: fewer than `limit` only at the end."""

    async def check(self) -> None:
        """Raise InvalidError if the store is set up so that it can never take a write.

        One that is only down or full is logged, since that can end without a restart.
        """

    async def ping(self) -> None:
        """Raise UnavailableError unless a write can succeed: ImpairedError, if some calls can."""

    async def close(self) -> None: ...


class ImpairedError(UnavailableError):
    """The store fails this call, but can serve others, so a load balancer should keep sending."""


class NodeDownError(UnavailableError):
    """The part of the store that holds one key is down, which says nothing of other keys."""


def node_down() -> NodeDownError:
    return NodeDownError(
        "The part of the store that is needed cannot be reached. Try again; give a write the same "
        "Idempotency-Key, in case it arrived just before that part went away."
    )


def store_down() -> UnavailableError:
    return UnavailableError(
        "The store cannot be reached. Try again; give a write the same Idempotency-Key, in case "
        "it arrived just before the store went away."
    )


def unconfirmed() -> ImpairedError:
    return ImpairedError(
        "Too few of the store's replicas confirm writes (CNP_WAIT_REPLICAS). Try again; give a "
        "write the same Idempotency-Key, since the primary may have it."
    )


def store_full() -> ImpairedError:
    return ImpairedError(
        "The store is full, and nothing was written. Delete sessions or give it more room.",
        "store_full",
    )


def quota_exceeded(quota: int) -> ConflictError:
    return ConflictError(
        f"You have {quota:,} sessions, which is the most that this service allows an owner, so "
        "none was made. Delete some, or ask its operator to raise CNP_MAX_SESSIONS.",
        "quota_exceeded",
    )
