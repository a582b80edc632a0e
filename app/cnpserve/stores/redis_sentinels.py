"""Know at every moment which Redis the Sentinels call the primary.

In a planned failover the old primary goes on taking writes, for ten seconds, that its successor
never sees. So it is not enough to ask when a connection fails. Nor is it enough to follow
`+switch-master`, which comes up to a second after the replica was cut off. The Sentinel that leads
a failover announces each step, and commands are held from the first until the promotion.
"""

import asyncio
import contextlib
import logging
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from cnpserve.stores.outages import OutageLog
from cnpserve.stores.redis_errors import FAILURES, cause_of

HostAndPort = tuple[str, int]

_ASK_SECONDS = 1
"""A Sentinel is asked after each of its announcements, and this often without any."""
_PROMOTING = ("select_slave", "send_slaveof_noone", "wait_promotion")
"""The states of a failover in which a replica may have stopped copying the primary."""
_log = logging.getLogger("cnpserve.store")


class _View(NamedTuple):
    """What one Sentinel says. The greatest is believed: each failover raises the epoch."""

    epoch: int
    promoting: bool
    primary: HostAndPort


class Sentinels:
    def __init__(self, clients: list[Redis], name: str) -> None:
        self._clients, self._name, self._outages = clients, name, OutageLog("A Sentinel")
        self._views: dict[int, _View | None] = {}
        """By each Sentinel's place in the URL. None if it does not answer."""
        self._believed: _View | None = None
        self._heard = asyncio.Event()
        self._watchers: list[asyncio.Task[None]] = []
        self._closed = False

    async def primary(self) -> HostAndPort:
        """Waits for a promotion to end. The caller sets the deadline."""
        if not self._watchers:
            places = range(len(self._clients))
            self._watchers = [asyncio.create_task(self._watch(place)) for place in places]
        while len(self._views) < len(self._clients) or self._is_promoting():
            self._heard.clear()
            await self._heard.wait()
        if not self._believed:
            raise exceptions.ConnectionError(f"no Sentinel names a primary for {self._name!r}")
        return self._believed.primary

    def still_name(self, primary: HostAndPort) -> bool:
        return bool(self._believed and self._believed[1:] == (False, primary))

    async def close(self) -> None:
        # On Python 3.11, redis-py loses a cancellation that comes just as a command has been sent.
        self._closed = True
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        for client in self._clients:
            await client.aclose()

    def _is_promoting(self) -> bool:
        return bool(self._believed and self._believed.promoting)

    async def _watch(self, place: int) -> None:
        client = self._clients[place]
        while not self._closed:
            try:
                async with client.pubsub() as announcements:
                    await announcements.psubscribe("*")
                    while not self._closed:
                        await self._await_news(announcements)
                        self._hear(place, await self._ask(client))
            except FAILURES as error:
                self._outages.note(cause_of(error))
                self._hear(place, None)
                await asyncio.sleep(_ASK_SECONDS)

    async def _await_news(self, announcements: PubSub) -> None:
        try:
            await announcements.get_message(timeout=_ASK_SECONDS)
        except exceptions.NoPermissionError:
            _log.warning(
                "A Sentinel's ACL lacks `+psubscribe allchannels`, so a planned failover can lose "
                "two seconds of writes."
            )

    async def _ask(self, client: Redis) -> _View:
        states: Any = await client.sentinel_masters()
        if not (state := states.get(self._name)):
            raise exceptions.ResponseError(f"it watches no primary called {self._name!r}")
        host, port = state["ip"], state["port"]
        # Unlike the state, this names the new primary while other replicas are still being told.
        with contextlib.suppress(exceptions.NoPermissionError):
            named = await client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)
            host, port = named or (host, port)
        promoting = state.get("failover-state") in _PROMOTING
        return _View(state["config-epoch"], promoting, (host, int(port)))

    def _hear(self, place: int, view: _View | None) -> None:
        self._views[place], before = view, self._believed
        # While no Sentinel answers, what they said last stands.
        self._believed = now = max(filter(None, self._views.values()), default=before)
        self._heard.set()
        if not (before and now):
            return
        if now.primary != before.primary:
            _log.warning("The primary of %r is now %s:%d.", self._name, *now.primary)
        elif now.promoting and not before.promoting:
            _log.warning("Sentinel is failing %r over. Requests wait for it.", self._name)
