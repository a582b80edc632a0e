"""Carry commands to one Redis, to the primary that Sentinels name, or to a cluster.

Commands are resent after a lost reply, so each must be safe to run twice.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any, Protocol

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.sentinel import SentinelConnectionPool

from cnpserve.stores.coalescing import Coalescer
from cnpserve.stores.redis_errors import FAILURES, REDIRECTIONS, Failures, is_demoted
from cnpserve.stores.redis_url import client_for

Command = tuple[Any, ...]

DEADLINE_SECONDS = 2.5
_RESENDS = 3
_ROLE_CHECK_SECONDS = 1
_SLOTS_CHECK_SECONDS = 0.25
"""The least time between two requests for a cluster's map of slots."""
_SLOTS_WAIT_SECONDS = 1
_REDIRECTED_AT_ONCE = 32
_PROBE_KEYS = [f"cnp:probe:{number}" for number in range(4096)]
"""Keys that hold nothing. The first four fall in different quarters of a cluster's slots."""


class Link(Protocol):
    def send(self, command: Command) -> Awaitable[Any]:
        """The reply to a command on one key. Raises a CnpError or NoScriptError."""

    async def probe_keys(self) -> list[str]:
        """Unused keys: if all of them can be written, any can."""

    async def close(self) -> None: ...


async def _exchange(connection: AbstractConnection, commands: list[Command]) -> list[Any]:
    """A reply or a ResponseError for each command. The caller sets the deadline."""
    packed, resends = b"".join(map(hiredis.pack_command, commands)), _RESENDS
    while True:
        try:
            if not connection.is_connected:
                # This is where a connection through Sentinel asks for the primary.
                await connection.connect()
            await connection.send_packed_command(packed, check_health=False)
            replies: list[Any] = []
            for _ in commands:
                try:
                    replies.append(await connection.read_response())
                except exceptions.ResponseError as error:
                    replies.append(error)
            return replies
        except BaseException as error:
            # Replies that are still on their way must not be taken for the next batch's.
            await connection.disconnect(nowait=True)
            if not isinstance(error, exceptions.ConnectionError) or not resends:
                raise
            resends -= 1


class PrimaryLink:
    """Batches go one at a time, so one connection serves, without the cost of a pool."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool, self._connection = pool, pool.make_connection()
        self._failures, self._role_checked = Failures(clustered=False), time.monotonic()
        self._commands: Coalescer[Command] = Coalescer(self._pipelined)

    def send(self, command: Command) -> Awaitable[Any]:
        return self._commands.submit(command)

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        sent = commands
        if time.monotonic() - self._role_checked > _ROLE_CHECK_SECONDS:
            # A demoted node goes on answering reads, from data that may be old. It refuses this.
            sent, self._role_checked = [*commands, ("DEL", _PROBE_KEYS[0])], time.monotonic()
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                replies = await _exchange(self._connection, sent)
                if any(map(is_demoted, replies)):
                    # After a failover, a new connection leads to the new primary.
                    await self._connection.disconnect(nowait=True)
                    replies = await _exchange(self._connection, commands)
        except FAILURES as error:
            raise self._failures.explain(error) from None
        return [
            self._failures.explain(reply) if isinstance(reply, Exception) else reply
            for reply in replies[: len(commands)]
        ]

    async def probe_keys(self) -> list[str]:
        # More than one, since a cluster node that was named as a lone server holds some keys.
        return _PROBE_KEYS[:4]

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)
        if isinstance(self._pool, SentinelConnectionPool):
            await self._pool.sentinel_manager.aclose()


class _NodeLink:
    """One cluster node's connection. A node that hangs holds up only its own commands."""

    def __init__(self, node: ClusterNode) -> None:
        options: dict[str, Any] = node.connection_kwargs | {"socket_timeout": None}
        self.connection = node.connection_class(**options)
        self.commands: Coalescer[Command] = Coalescer(self._pipelined)
        self.answers = True

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                replies = await _exchange(self.connection, commands)
        except FAILURES:
            self.answers = False
            raise
        self.answers = True
        return replies


class ClusterLink:
    """redis-py keeps the map of slots, and follows a key that has moved or is moving."""

    def __init__(self, cluster: RedisCluster) -> None:
        self._cluster, self._failures = cluster, Failures(clustered=True)
        self._nodes: dict[str, _NodeLink] = {}
        self._redirected = asyncio.Semaphore(_REDIRECTED_AT_ONCE)
        self._mapping: asyncio.Task[Exception | None] | None = None
        self._mapped, self._mapped_at = False, 0.0

    async def _map_slots(self, failed_node: str | None) -> Exception | None:
        try:
            if self._mapped:
                await self._cluster.nodes_manager.initialize(last_failed_node_name=failed_node)
            else:
                await self._cluster.initialize()
                self._mapped = True
        except FAILURES as error:
            return error
        finally:
            self._mapped_at = time.monotonic()
        return None

    def _slots_mapped(self, failed_node: str | None = None) -> Awaitable[Exception | None]:
        """Ask where the slots are. Callers share one request, which outlives their deadlines."""
        if not self._mapping or (
            self._mapping.done() and time.monotonic() - self._mapped_at > _SLOTS_CHECK_SECONDS
        ):
            self._mapping = asyncio.create_task(self._map_slots(failed_node))
        return asyncio.shield(self._mapping)

    async def _first_map(self) -> None:
        async with asyncio.timeout(DEADLINE_SECONDS):
            if error := await self._slots_mapped():
                raise error

    def _node_for(self, key: str) -> tuple[str, _NodeLink]:
        node = self._cluster.get_node_from_key(key)
        assert node
        if node.name not in self._nodes:
            self._nodes[node.name] = _NodeLink(node)
        return node.name, self._nodes[node.name]

    async def send(self, command: Command) -> Any:
        key = command[3] if command[0] in ("EVAL", "EVALSHA") else command[1]
        try:
            if not self._mapped:
                await self._first_map()
            name, node = self._node_for(key)
            if not node.answers:
                # A replica may have taken its place.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._slots_mapped(name), _SLOTS_WAIT_SECONDS)
                name, node = self._node_for(key)
            try:
                return await node.commands.submit(command)
            except (*REDIRECTIONS, exceptions.ReadOnlyError):
                async with asyncio.timeout(DEADLINE_SECONDS), self._redirected:
                    return await self._cluster.execute_command(*command)
        except FAILURES as error:
            raise self._failures.explain(error) from None

    async def probe_keys(self) -> list[str]:
        """One on each primary."""
        try:
            if not self._mapped:
                await self._first_map()
            keys, primaries = dict[str, str](), len(self._cluster.get_primaries())
            for key in _PROBE_KEYS:
                keys.setdefault(self._node_for(key)[0], key)
                if len(keys) == primaries:
                    break
        except FAILURES as error:
            raise self._failures.explain(error) from None
        return list(keys.values())

    async def close(self) -> None:
        if self._mapping:
            self._mapping.cancel()
        for node in self._nodes.values():
            await node.connection.disconnect(nowait=True)
        await self._cluster.aclose()


def open_link(url: str) -> Link:
    client = client_for(url)
    return ClusterLink(client) if isinstance(client, RedisCluster) else PrimaryLink(client)
