"""Take in a request's body within bounds on its size, its pace and the memory that bodies hold."""

import asyncio
import time
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from starlette.types import Message, Receive, Scope

from cnpserve.errors import InvalidError, TooLargeError, UnavailableError, error_for
from cnpserve.sessions.scheduler import AbandonedError

Result = TypeVar("Result")

ARRIVED = "arrived"
"""The server may set this in a request's state once it holds all of the body."""
_ROOM_WAIT_SECONDS = 10
_LONG_STEP_SECONDS = 0.02
_LEAST_PROGRESS_BYTES = 4096
"""An upload has stalled if less than this arrives in `stall_seconds`."""
_INFLATED_AT_ONCE = 2**18
_MOST_GZIP_MEMBERS = 10_000
"""An empty one costs time, and would never meet the limit on inflated bytes."""
_GZIP_FORMAT = zlib.MAX_WBITS + 16


class Room:
    """A number of bytes that each owner's requests may hold at once."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._taken: Counter[str] = Counter()
        self._freed = asyncio.Event()

    async def take(self, owner: str, size: int, until: ExitStack) -> None:
        """Wait for room, and hold it until `until` is closed. One request alone always fits."""
        size = min(size, self._capacity)
        try:
            async with asyncio.timeout(_ROOM_WAIT_SECONDS):
                while self._taken[owner] + size > self._capacity:
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise UnavailableError(
                "Your other large requests fill the memory that is set aside for them. Try again "
                "when some have been answered.",
                "busy",
            ) from None
        self._taken[owner] += size
        until.callback(self._free, owner, size)

    def _free(self, owner: str, size: int) -> None:
        self._taken[owner] -= size
        self._freed.set()


class Pacer:
    """Runs steps that hold the interpreter throughout, so that a thread would not help.

    After a long one it rests for as long again, in which time other requests are answered.
    """

    def __init__(self) -> None:
        self._turn, self._rested_at = asyncio.Lock(), 0.0

    async def run(self, step: Callable[..., Result], *arguments: Any) -> Result:
        async with self._turn:
            await asyncio.sleep(self._rested_at - time.monotonic())
            started = time.monotonic()
            try:
                return step(*arguments)
            finally:
                if (seconds := time.monotonic() - started) > _LONG_STEP_SECONDS:
                    self._rested_at = started + 2 * seconds


def as_announced(scope: Scope, receive: Receive) -> Receive:
    """`receive`, but it refuses a body that the server dropped, which would pass for an empty one.

    uvicorn's own protocol drops the body of a request that has an Upgrade header.
    """
    first = True

    async def checked() -> Message:
        nonlocal first
        message, was_first, first = await receive(), first, False
        ended = message["type"] == "http.request" and not message.get("more_body")
        if was_first and ended and not message.get("body"):
            headers = dict(scope["headers"])
            # Chunks may rightly add up to nothing.
            if announces_body(headers) and headers.keys() & {b"content-length", b"upgrade"}:
                detail = (
                    "The request announces a body that did not arrive, so nothing was done. Send "
                    "it without an Upgrade header."
                )
                raise error_for(400, detail, "malformed_request")
        return message

    return checked


def announces_body(headers: dict[bytes, bytes]) -> bool:
    return b"transfer-encoding" in headers or bool(headers.get(b"content-length", b"").strip(b"0"))


async def arrived(receive: Receive) -> bytes:
    """A body that the server holds whole, so that it cannot stall."""
    if (message := await receive())["type"] == "http.disconnect":
        raise AbandonedError
    return bytes(message["body"])


async def arriving(receive: Receive, stall_seconds: float) -> AsyncIterator[bytes]:
    """The body's chunks, for as long as they keep coming."""
    clock, more = asyncio.get_running_loop().time, True
    patience, progress = stall_seconds, 0
    while more:
        started = clock()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            detail = (
                f"The body stalled for {stall_seconds:g} s (CNP_STALL_SECONDS), so nothing was "
                "done. Send it again."
            )
            raise error_for(408, detail, "request_timeout") from None
        if message["type"] == "http.disconnect":
            raise AbandonedError
        chunk, more = message.get("body", b""), message.get("more_body", False)
        patience, progress = patience - (clock() - started), progress + len(chunk)
        if progress >= _LEAST_PROGRESS_BYTES:
            patience, progress = stall_seconds, 0
        yield chunk


async def inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A gzip stream's content, in pieces, so that a limit is met before much has been inflated.

    A stream may have several members, as `cat a.gz b.gz` and bgzip write it.
    """
    inflater, members = zlib.decompressobj(_GZIP_FORMAT), 1
    try:
        async for chunk in chunks:
            while chunk:
                if inflater.eof:
                    inflater, members = zlib.decompressobj(_GZIP_FORMAT), members + 1
                if members > _MOST_GZIP_MEMBERS:
                    raise TooLargeError(
                        f"The body has over {_MOST_GZIP_MEMBERS:,} gzip members. Compress it whole."
                    )
                yield inflater.decompress(chunk, _INFLATED_AT_ONCE)
                if chunk := inflater.unused_data if inflater.eof else inflater.unconsumed_tail:
                    await asyncio.sleep(0)
        if not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise InvalidError(
            f"The body is not gzip, as Content-Encoding says it is: {error}.", "invalid_encoding"
        ) from None
