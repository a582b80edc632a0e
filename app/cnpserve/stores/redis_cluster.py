"""Carry commands to a cluster. A node that hangs or dies holds up only its own."""

import asyncio
import contextlib
import itertools
import time
from typing import Any

from redis import exceptions
from redis.asyncio import RedisCluster
from redis.asyncio.cluster import ClusterNode

from cnpserve.errors import UnavailableError
from cnpserve.stores.base import NodeDownError, node_down
from cnpserve.stores.redis_errors import FAILURES, REDIRECTIONS, Failures, is_demoted
from cnpserve.stores.redis_lane import DEADLINE_SECONDS, PROBE_KEYS, Command, Lane, key_of

_SLOTS_CHECK_SECONDS = 0.25
"""The least time between two requests for a cluster's map of slots."""
_INQUIRY_WAIT_SECONDS = 0.5
_REDIRECTED_PAUSE_SECONDS = 0.02
_LEAST_SLOTS_TRIED = 64


class _NodeLane(Lane):
    def __init__(self, node: ClusterNode, replicas: int) -> None:
        options: dict[str, Any] = node.connection_kwargs | {"socket_timeout": None}
        super().__init__(node.connection_class(**options), replicas)
        self.name, self.host, self.answers = node.name, node.host, True
        self.inquiry: asyncio.Task[None] | None = None
        self.inquired_at = 0.0

    async def _pipelined(self, commands: list[Command]) -> list[Any]:
        try:
            async with self._deadline():
                replies = await self._exchange(commands)
        except FAILURES:
            self.answers = False
            raise
        self.answers = True
        return replies


class ClusterLink:
    """redis-py keeps the map of slots, and does nothing else."""

    def __init__(self, cluster: RedisCluster, replicas: int) -> None:
        self._cluster, self._replicas, self._failures = cluster, replicas, Failures(clustered=True)
        self._lanes: dict[tuple[str, int], _NodeLane] = {}
        self._mapping: asyncio.Task[Exception | None] | None = None
        self._mapped, self._mapped_at = False, 0.0

    async def _map_slots(self, failed_node: str | None) -> Exception | None:
        try:
            # The client's own `initialize` fails for as long as slot 0's primary is down.
            await self._cluster.nodes_manager.initialize(last_failed_node_name=failed_node)
            self._mapped = True
        except FAILURES as error:
            return error
        finally:
            self._mapped_at = time.monotonic()
        return None

    def _slots_mapped(self, failed_node: str | None = None) -> asyncio.Future[Exception | None]:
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
                return await self._follow(error, lane, command, replicas)
        except FAILURES as error:
            raise self._explained(error) from None

    async def _follow(
        self, refusal: exceptions.ResponseError, lane: _NodeLane, command: Command, replicas: int
    ) -> Any:
        """Send a command after its key, if it was refused because that has moved or is moving."""
        give_up_at = time.monotonic() + DEADLINE_SECONDS
        for attempt in itertools.count():
            if not (isinstance(refusal, REDIRECTIONS) or is_demoted(refusal)):
                break
            self._slots_mapped()
            if isinstance(refusal, exceptions.ClusterDownError) or time.monotonic() > give_up_at:
                break
            await asyncio.sleep(_REDIRECTED_PAUSE_SECONDS if attempt else 0)
            is_moving = type(refusal) is exceptions.AskError
            # Replicas cannot be asked about a slot that is moving, so such a write waits it out.
            if isinstance(refusal, exceptions.AskError) and not (is_moving and replicas):
                options = self._cluster.connection_kwargs
                node = ClusterNode(refusal.host or lane.host, refusal.port, **options)
                lane = self._lane(node, replicas)
            else:
                lane = await self._live_lane(key_of(command), replicas)
            sent = [("ASKING",), command] if is_moving and not replicas else [command]
            try:
                return (await asyncio.gather(*map(lane.send, sent)))[-1]
            except exceptions.ResponseError as error:
                refusal = error
        raise refusal

    def _explained(self, error: Exception) -> Exception:
        explained = self._failures.explain(error)
        refused = isinstance(error, exceptions.ResponseError | exceptions.AuthenticationError)
        if self._mapped and not refused and type(explained) is UnavailableError:
            return node_down()
        return explained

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

    async def scan(self, pattern: str, everywhere: bool = False) -> list[bytes]:
        async def on_node_of(probe_key: str) -> list[bytes]:
            return await (await self._live_lane(probe_key, 0)).scan(pattern)

        scans = map(on_node_of, await self.probe_keys())
        outcomes = await asyncio.gather(*scans, return_exceptions=True)
        errors = [self._explained(each) for each in outcomes if isinstance(each, Exception)]
        for error in errors:
            if everywhere or len(errors) == len(outcomes) or not isinstance(error, NodeDownError):
                raise error
        return [key for keys in outcomes if isinstance(keys, list) for key in keys]

    async def close(self) -> None:
        for task in (self._mapping, *(lane.inquiry for lane in self._lanes.values())):
            if task:
                task.cancel()
        for lane in self._lanes.values():
            await lane.close()
        await self._cluster.nodes_manager.aclose("startup_nodes")
        await self._cluster.nodes_manager.aclose()
