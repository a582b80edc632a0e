"""One connection to one Redis, on which commands go in batches, one batch at a time.

Commands are resent after a lost reply, so each must be safe to run twice.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from cnpserve.stores.coalescing import Coalescer
from cnpserve.stores.redis_errors import TooFewReplicasError
from cnpserve.stores.redis_scripts import MARK

Command = tuple[Any, ...]

DEADLINE_SECONDS = 2.5
PROBE_KEYS = [f"cnp:probe:{number}" for number in range(4096)]
"""Keys that hold nothing. The first four fall in different quarters of a cluster's slots."""
_PUT_OFF_SECONDS = 0.1
"""The least by which a deadline is moved, since moving it costs more than reading a reply."""
_RESENDS = 3
_SCANNED_AT_ONCE = 10_000
_REPLICAS_WAIT_MILLISECONDS = 1000


def key_of(command: Command) -> str:
    return str(command[3] if command[0] in ("EVAL", "EVALSHA") else command[1])


class Lane:
    """With `replicas`, a command succeeds only once that many replicas have what it did or saw.

    Redis answers nothing else on a connection that waits, so reads go by a lane of their own.
    """

    def __init__(self, connection: AbstractConnection, replicas: int) -> None:
        self.connection, self._replicas = connection, replicas
        self._replicas_lag = False
        self._timeout: asyncio.Timeout
        self._commands: Coalescer[Command] = Coalescer(self._pipelined)

    def send(self, command: Command) -> Awaitable[Any]:
        return self._commands.submit(command)

    async def scan(self, pattern: str) -> list[bytes]:
        keys, cursor = [], b"0"
        while True:
            step = ("SCAN", cursor, "MATCH", pattern, "COUNT", _SCANNED_AT_ONCE)
            cursor, found = await self.send(step)
            keys += found
            if cursor == b"0":
                return keys

    async def close(self) -> None:
        """The next command connects again."""
        await self.connection.disconnect(nowait=True)

    def _deadline(self) -> asyncio.Timeout:
        self._timeout = asyncio.timeout(DEADLINE_SECONDS)
        return self._timeout

    def _put_off_deadline(self) -> None:
        """It is for a Redis that is silent, and not for a worker too busy to read long replies."""
        later = asyncio.get_running_loop().time() + DEADLINE_SECONDS
        if later - (self._timeout.when() or 0) > _PUT_OFF_SECONDS and not self._timeout.expired():
            self._timeout.reschedule(later)

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        """Call `_exchange` within `_deadline`, and deal with its failures."""
        raise NotImplementedError

    async def _exchange(self, commands: list[Command]) -> list[Any]:
        """A reply or a RedisError for each command."""
        if not self._replicas:
            return await self._round_trip(commands)
        # WAIT covers only what its own connection has written, and a repeat writes nothing. The
        # braces put the mark in the command's slot, and so on this node of a cluster.
        mark = ("EVAL", MARK.source, 1, f"cnp:probe:{{{key_of(commands[-1])}}}")
        wait = [mark, ("WAIT", self._replicas, _REPLICAS_WAIT_MILLISECONDS)]
        # While replicas are away, writes are refused unmade, and not left in doubt.
        if self._replicas_lag and (fault := self._fault(*await self._round_trip(wait))):
            return [fault] * len(commands)
        *replies, marked, copies = await self._round_trip(commands + wait)
        if fault := self._fault(marked, copies):
            return [reply if isinstance(reply, Exception) else fault for reply in replies]
        return replies

    def _fault(self, marked: Any, copies: Any) -> Exception | None:
        """From the replies to the mark and to WAIT."""
        for reply in (marked, copies):
            if isinstance(reply, Exception):
                return reply
        self._replicas_lag = copies < self._replicas
        if self._replicas_lag:
            return TooFewReplicasError(f"{copies} of {self._replicas} replicas confirmed a write")
        return None

    async def _round_trip(self, commands: list[Command]) -> list[Any]:
        packed, resends = b"".join(map(hiredis.pack_command, commands)), _RESENDS
        while True:
            try:
                if not self.connection.is_connected:
                    await self.connection.connect()
                await self.connection.send_packed_command(packed, check_health=False)
                replies: list[Any] = []
                for _ in commands:
                    try:
                        replies.append(await self.connection.read_response())
                    except exceptions.ResponseError as error:
                        replies.append(error)
                    self._put_off_deadline()
                return replies
            except BaseException as error:
                # Replies that are still on their way must not be taken for the next batch's.
                await self.close()
                if not isinstance(error, exceptions.ConnectionError) or not resends:
                    raise
                resends -= 1
