"""Carry commands to a cluster. A node that hangs or dies holds up only its own."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

from redis import exceptions
from redis.asyncio import RedisCluster
from redis.asyncio.cluster import ClusterNode

from cnpserve.stores.redis_errors import FAILURES, REDIRECTIONS, Failures, is_demoted
from cnpserve.stores.redis_lane import DEADLINE_SECONDS, PROBE_KEYS, Command, Lane, key_of

_SLOTS_CHECK_SECONDS = 0.25
"""The least time between two requests for a cluster's map of slots."""
_INQUIRY_WAIT_SECONDS = 0.5
_REDIRECTED_AT_ONCE = 32
_REDIRECTED_PAUSE_SECONDS = 0.02
_SCANNED_AT_ONCE = 10_000
_LEAST_SLOTS_TRIED = 64


class _NodeLane(Lane):
    def __init__(self, node: ClusterNode, replicas: int) -> None:
        options: dict[str, Any] = node.connection_kwargs | {"socket_timeout": None}
        super().__init__(node.connection_class(**options), replicas)
        self.name, self.answers = node.name, True
        self.inquiry: asyncio.Task[None] | None = None
        self.inquired_at = 0.0

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                replies = await self._exchange(commands)
        except FAILURES:
            self.answers = False
            raise
        self.answers = True
        return replies


def _is_elsewhere(error: Exception) -> bool:
    return isinstance(error, REDIRECTIONS) or is_demoted(error)


class ClusterLink:
    """redis-py keeps the map of slots, and follows a key that has moved or is moving."""

    def __init__(self, cluster: RedisCluster, replicas: int) -> None:
        self._cluster, self._replicas, self._failures = cluster, replicas, Failures(clustered=True)
        self._lanes: dict[tuple[str, int], _NodeLane] = {}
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

    async def _await_map(self) -> None:
        async with asyncio.timeout(DEADLINE_SECONDS):
            if error := await self._slots_mapped():
                raise error

    def _node_for(self, key: str) -> ClusterNode:
        node = self._cluster.get_node_from_key(key)
        assert node
        return node

    def _lane(self, node: ClusterNode, replicas: int) -> _NodeLane:
        if (node.name, replicas) not in self._lanes:
            self._lanes[node.name, replicas] = _NodeLane(node, replicas)
        return self._lanes[node.name, replicas]

    async def _inquire(self, lane: _NodeLane, key: str) -> None:
        """Find out whether a node that failed has been replaced, or is back."""
        await self._slots_mapped(lane.name)
        with contextlib.suppress(*FAILURES):
            if self._node_for(key).name == lane.name:
                await lane.send(("EXISTS", key))

    async def _live_lane(self, key: str, replicas: int) -> _NodeLane:
        """Callers do not queue for a node that has failed: a listing would, for every page."""
        try:
            lane = self._lane(self._node_for(key), replicas)
        except exceptions.SlotNotCoveredError:
            await self._await_map()
            lane = self._lane(self._node_for(key), replicas)
        if lane.answers:
            return lane
        if not lane.inquiry or lane.inquiry.done():
            lane.inquiry = asyncio.create_task(self._inquire(lane, key))
            lane.inquired_at = time.monotonic()
        patience = lane.inquired_at + _INQUIRY_WAIT_SECONDS - time.monotonic()
        await asyncio.wait([lane.inquiry], timeout=max(patience, 0))
        if not (lane := self._lane(self._node_for(key), replicas)).answers:
            raise exceptions.ConnectionError(f"the primary {lane.name} does not answer")
        return lane

    async def send(self, command: Command, confirmed: bool = False) -> Any:
        replicas = self._replicas if confirmed else 0
        try:
            if not self._mapped:
                await self._await_map()
            lane = await self._live_lane(key_of(command), replicas)
            try:
                return await lane.send(command)
            except exceptions.ResponseError as error:
                if not _is_elsewhere(error):
                    raise
            async with asyncio.timeout(DEADLINE_SECONDS), self._redirected:
                if replicas:
                    return await self._send_once_settled(command, replicas)
                return await self._cluster.execute_command(*command)
        except FAILURES as error:
            raise self._failures.explain(error) from None

    async def _send_once_settled(self, command: Command, replicas: int) -> Any:
        """redis-py would follow the key at once, but on a connection that waits for no replica."""
        while True:
            await self._slots_mapped()
            try:
                return await (await self._live_lane(key_of(command), replicas)).send(command)
            except exceptions.ResponseError as error:
                if not _is_elsewhere(error):
                    raise
            await asyncio.sleep(_REDIRECTED_PAUSE_SECONDS)

    async def probe_keys(self) -> list[str]:
        """One on each primary, and one for the slots that have none."""
        try:
            if not self._mapped:
                await self._await_map()
        except FAILURES as error:
            raise self._failures.explain(error) from None
        keys, primaries = dict[str | None, str](), len(self._cluster.get_primaries())
        for tried, key in enumerate(PROBE_KEYS):
            try:
                keys.setdefault(self._node_for(key).name, key)
            except exceptions.SlotNotCoveredError:
                keys.setdefault(None, key)
            if len(keys.keys() - {None}) == primaries and tried >= _LEAST_SLOTS_TRIED:
                break
        return list(keys.values())

    async def scan(self, beside: str, pattern: str) -> list[bytes]:
        """The keys that match, on the primary that holds the key `beside`."""
        keys, cursor = [], b"0"
        try:
            lane = await self._live_lane(beside, 0)
            while True:
                step = ("SCAN", cursor, "MATCH", pattern, "COUNT", _SCANNED_AT_ONCE)
                cursor, found = await lane.send(step)
                keys += found
                if cursor == b"0":
                    return keys
        except FAILURES as error:
            raise self._failures.explain(error) from None

    async def close(self) -> None:
        for task in (self._mapping, *(lane.inquiry for lane in self._lanes.values())):
            if task:
                task.cancel()
        for lane in self._lanes.values():
            await lane.close()
        await self._cluster.aclose()
