"""The protocol that a store keeps. Every method is atomic, and safe to run twice."""

from typing import Literal, NamedTuple, Protocol

from cnpserve.errors import UnavailableError

REMEMBERED_WRITES = 1000
"""A session recognises a repeat of any of its last this many writes."""
NONCE_BYTES = 8
"""The length of a birth, a token, a stamp and a fingerprint."""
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
    """Changes with every write that could make another one wrong, such as a retraction."""
    metadata: bytes
    points: int
    revision: int


class Position(NamedTuple):
    """A place in a log. The stamp is random, as a restored backup would reuse revisions."""

    revision: int
    nonce: bytes


NOWHERE = Position(-1, b"")


class Log(NamedTuple):
    head: Head
    end: Position
    whole: bool
    """Whether `summaries` start with the folded base, or follow the position asked for."""
    summaries: list[bytes]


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


class Receipt(NamedTuple):
    outcome: Literal["applied", "repeat", "stale", "missing"]
    points: int = 0
    revision: int = 0
    fingerprint: bytes = b""
    """Of the first write, for a repeat."""
    tail_entries: int = 0
    tail_bytes: int = 0


class Store(Protocol):
    async def create(self, at: Address, head: Head, summary: bytes, ttl: float | None) -> Head:
        """Make the session unless it exists, and return the head of whichever is there now."""

    async def head(self, at: Address) -> Head | None: ...

    async def read(self, at: Address, after: Position) -> Log | None:
        """The summaries after a position or, if that is no longer in the log, all of them."""

    async def append(self, at: Address, write: Write) -> Receipt:
        """A repeated operation is recognised whatever its token. Applying one renews the expiry."""

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        """Put one summary in the place of all up to `upto.end`, if that is still in the tail.

        The outline is taken only if the token is still that of `upto`.
        """

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        """Delete the session with this birth or, given None, whatever is there."""

    async def ids(self, owner: str, after: str, limit: int) -> list[str]:
        """The owner's next live sessions in order of id: fewer than `limit` only at the end."""

    async def ping(self) -> None: ...

    async def close(self) -> None: ...


def store_down() -> UnavailableError:
    return UnavailableError(
        "The store cannot be reached. Try again; give a write the same Idempotency-Key, in case "
        "it arrived just before the store went away."
    )


def store_full() -> UnavailableError:
    return UnavailableError(
        "The store is full, and nothing was written. Delete sessions or give it more room.",
        "store_full",
    )
