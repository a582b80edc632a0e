"""Carry commands to one Redis or to a cluster, and turn its failures into the product's errors."""

import asyncio
import logging
from functools import cached_property
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff

from cnpserve.core.summary import unreadable
from cnpserve.errors import CnpError, InvalidError
from cnpserve.stores.base import store_down, store_full
from cnpserve.stores.coalescing import Coalescer
from cnpserve.stores.redis_scripts import DAMAGED

Command = tuple[Any, ...]

DEADLINE_SECONDS = 2.5
_RESENDS = 3
_CLUSTER_CONNECTIONS = 32
_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_log = logging.getLogger("cnpserve.store")


def _refusal(error: Exception) -> Exception:
    if isinstance(error, exceptions.NoScriptError):
        return error
    text = str(error)
    if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in text:
        return store_full()
    if "WRONGTYPE" in text or text.startswith(DAMAGED):
        return unreadable()
    # Only the kind of error is logged: Redis repeats the arguments of commands that it refuses.
    _log.warning("Redis failed: %s", type(error).__name__)
    return store_down()


class Link:
    """Commands are resent after a lost reply, so each must be safe to run twice."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        clustered = scheme.endswith("+cluster")
        url = f"{scheme.removesuffix('+cluster')}://{rest}"
        # One deadline covers a whole batch, which costs less than a timer on every reply.
        shared: dict[str, Any] = {
            "socket_timeout": None,
            "socket_connect_timeout": 1,
            "protocol": 2,
        }
        retry = Retry(ConstantBackoff(0.02), _RESENDS)
        self._client: Any
        try:
            self._client = (RedisCluster if clustered else Redis).from_url(
                url, retry=retry, **shared
            )
        except (ValueError, TypeError, exceptions.RedisClusterException):
            raise InvalidError(
                "The store's URL is not valid. Its form is redis://[[USER]:PASSWORD@]HOST[:PORT], "
                "with special characters in the password percent-encoded."
            ) from None
        self._turns = asyncio.Semaphore(_CLUSTER_CONNECTIONS)
        self.send = self._routed if clustered else Coalescer(self._pipelined).submit

    @cached_property
    def _connection(self) -> Any:
        """Batches go one at a time, so one connection serves, without the cost of a pool."""
        return self._client.connection_pool.make_connection()

    async def _exchange(self, packed: bytes, count: int) -> list[Any]:
        await self._connection.send_packed_command(packed, check_health=False)
        replies = []
        for _ in range(count):
            try:
                replies.append(await self._connection.read_response())
            except exceptions.ResponseError as error:
                replies.append(_refusal(error))
        return replies

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        packed, resends = b"".join(map(hiredis.pack_command, commands)), _RESENDS
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                while True:
                    try:
                        return await self._exchange(packed, len(commands))
                    except exceptions.ConnectionError:
                        await self._connection.disconnect(nowait=True)
                        if (resends := resends - 1) < 0:
                            raise
        except _FAILURES as error:
            # Replies that are still on their way must not be taken for the next batch's.
            await self._connection.disconnect(nowait=True)
            raise _refusal(error) from None

    async def _routed(self, command: Command) -> Any:
        """redis-py finds the node, and follows a slot that is being moved."""
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), self._turns:
                return await self._client.execute_command(*command)
        except _FAILURES as error:
            raise _refusal(error) from None

    async def ping(self) -> None:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                if isinstance(self._client, RedisCluster):
                    await self._client.ping(target_nodes=RedisCluster.PRIMARIES)
                else:
                    await self.send(("PING",))
        except (CnpError, *_FAILURES):
            raise store_down() from None

    async def close(self) -> None:
        if "_connection" in vars(self):
            await self._connection.disconnect()
        await self._client.aclose()
