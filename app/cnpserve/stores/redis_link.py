"""Carry commands to one Redis, or to the primary that Sentinels name."""

import time
from collections.abc import Awaitable
from typing import Any, Protocol, cast

from redis import exceptions
from redis.asyncio import Connection, RedisCluster

from cnpserve.stores.redis_cluster import ClusterLink
from cnpserve.stores.redis_errors import FAILURES, Failures, is_demoted
from cnpserve.stores.redis_lane import PROBE_KEYS, Command, Lane
from cnpserve.stores.redis_url import Primary, client_for

_ROLE_CHECK_SECONDS = 1


class Link(Protocol):
    def send(self, command: Command, confirmed: bool = False) -> Awaitable[Any]:
        """The reply to a command on one key. Raises a CnpError or NoScriptError.

        A `confirmed` command waits for as many replicas as the link was opened with.
        """

    async def probe_keys(self) -> list[str]:
        """Unused keys: if all of them can be written, any can."""

    async def scan(self, pattern: str, everywhere: bool = False) -> list[bytes]:
        """The keys that match, on the primaries that answer. With `everywhere`, all must."""

    async def close(self) -> None: ...


class _PrimaryLane(Lane):
    def __init__(self, primary: Primary, replicas: int, failures: Failures) -> None:
        super().__init__(primary.pool.make_connection(), replicas)
        self._sentinels, self._failures = primary.sentinels, failures
        self._role_checked = time.monotonic()

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        sent = commands
        if time.monotonic() - self._role_checked > _ROLE_CHECK_SECONDS:
            # A demoted node goes on answering reads, from data that may be old. It refuses this.
            sent, self._role_checked = [*commands, ("DEL", PROBE_KEYS[0])], time.monotonic()
        try:
            async with self._deadline():
                replies = await self._at_primary(sent)
                if any(map(is_demoted, replies)):
                    # After a failover behind one address, a new connection leads to the primary.
                    await self.close()
                    replies = await self._at_primary(sent if self._sentinels else commands)
                if self._sentinels and any(map(is_demoted, replies)):
                    self._role_checked = 0
                    raise exceptions.ConnectionError("the Sentinels still name a demoted primary")
        except FAILURES as error:
            raise self._failures.explain(error) from None
        return [
            self._failures.explain(reply) if isinstance(reply, Exception) else reply
            for reply in replies[: len(commands)]
        ]

    async def _at_primary(self, commands: list[Command]) -> list[Any]:
        if not self._sentinels:
            return await self._exchange(commands)
        connection = cast(Connection, self.connection)
        while True:
            primary = await self._sentinels.primary()
            if primary != (connection.host, connection.port):
                await self.close()
                connection.host, connection.port = primary
            replies = await self._exchange(commands)
            # What was in flight as a failover began may not have been copied, so it goes again.
            if self._sentinels.still_name(primary):
                return replies


class PrimaryLink:
    def __init__(self, primary: Primary, replicas: int) -> None:
        self._sentinels, failures = primary.sentinels, Failures(clustered=False)
        self._plain = _PrimaryLane(primary, 0, failures)
        self._confirmed = _PrimaryLane(primary, replicas, failures) if replicas else self._plain

    def send(self, command: Command, confirmed: bool = False) -> Awaitable[Any]:
        return (self._confirmed if confirmed else self._plain).send(command)

    async def probe_keys(self) -> list[str]:
        # More than one, since a cluster node that was named as a lone server holds some keys.
        return PROBE_KEYS[:4]

    async def scan(self, pattern: str, everywhere: bool = False) -> list[bytes]:
        return await self._plain.scan(pattern)

    async def close(self) -> None:
        await self._plain.close()
        await self._confirmed.close()
        if self._sentinels:
            await self._sentinels.close()


def open_link(url: str, replicas: int) -> Link:
    client = client_for(url)
    if isinstance(client, RedisCluster):
        return ClusterLink(client, replicas)
    return PrimaryLink(client, replicas)
