"""The production store. A session is one hash, and each owner has a sorted set of its ids."""

import asyncio
import contextlib
import math
import struct
from typing import Any

from redis.exceptions import NoScriptError

from cnpserve.core.summary import unreadable
from cnpserve.errors import UnavailableError
from cnpserve.stores import redis_scripts as scripts
from cnpserve.stores.base import Address, Head, Log, Position, Receipt, Write
from cnpserve.stores.redis_link import Link

_APPLIED = struct.Struct("<dddd")


def session_key(at: Address) -> str:
    return f"cnp:{at.owner}:session:{at.id}"


def _index_key(owner: str) -> str:
    return f"cnp:{owner}:ids"


def _head(fields: list[Any]) -> Head:
    config, incarnation, token, metadata, points, revision = fields[:6]
    try:
        return Head(
            bytes(config), bytes(incarnation), bytes(token), metadata, int(points), int(revision)
        )
    except (TypeError, ValueError):
        raise unreadable() from None


class RedisStore:
    def __init__(self, url: str) -> None:
        self._link = Link(url)

    async def ping(self) -> None:
        await self._link.ping()

    async def close(self) -> None:
        await self._link.close()

    async def _run(self, script: scripts.Script, at: Address, *arguments: bytes | int) -> Any:
        key = session_key(at)
        try:
            return await self._link.send(("EVALSHA", script.sha, 1, key, *arguments))
        except NoScriptError:
            return await self._link.send(("EVAL", script.source, 1, key, *arguments))

    async def create(self, at: Address, head: Head, summary: bytes, ttl: float | None) -> Head:
        # The index may be on another node. Listed first, a session is never hidden by a crash;
        # listed again afterwards, it is not lost to a pruning in between.
        index = _index_key(at.owner)
        await self._link.send(("ZADD", index, 0, at.id))
        found = await self._run(scripts.CREATE, at, *head, summary, math.ceil(1000 * (ttl or 0)))
        with contextlib.suppress(UnavailableError):
            await self._link.send(("ZADD", index, 0, at.id))
            # Expired ids leave the index faster than new ones come, even if nobody lists it.
            await self._pruned(at.owner, await self._link.send(("ZRANDMEMBER", index, 3)))
        return _head(found)

    async def head(self, at: Address) -> Head | None:
        found = await self._run(scripts.HEAD, at)
        return _head(found) if found else None

    async def read(self, at: Address, after: Position) -> Log | None:
        if not (found := await self._run(scripts.READ, at, *after)):
            return None
        head = _head(found)
        return Log(head, Position(head.revision, found[6]), bool(found[7]), found[8:])

    async def append(self, at: Address, write: Write) -> Receipt:
        packed = write.operation + write.fingerprint + write.token + write.nonce + write.summary
        rare = (write.new_token, write.new_metadata, int(write.replaces))
        reply = await self._run(scripts.APPEND, at, packed, write.points, *(rare * any(rare)))
        if isinstance(reply, list):
            return Receipt("repeat", reply[1], reply[2], reply[0])
        if len(reply) != _APPLIED.size:
            return Receipt("stale" if reply == b"stale" else "missing")
        points, revision, entries, size = map(int, _APPLIED.unpack(reply))
        return Receipt("applied", points, revision, b"", entries, size)

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        await self._run(scripts.COMPACT, at, *upto.end, summary, upto.head.token, metadata)

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        await self._run(scripts.DELETE, at, incarnation or b"")
        with contextlib.suppress(UnavailableError):
            await self._pruned(at.owner, [at.id.encode()])

    async def _existing(self, owner: str, ids: list[str]) -> list[str]:
        keys = (session_key(Address(owner, id)) for id in ids)
        found = await asyncio.gather(*(self._link.send(("EXISTS", key)) for key in keys))
        return [id for id, exists in zip(ids, found, strict=True) if exists]

    async def _pruned(self, owner: str, members: list[bytes]) -> list[str]:
        """Those of the index's members that are live. The others are taken out of it."""
        ids = [member.decode() for member in members]
        live = await self._existing(owner, ids)
        if gone := list(set(ids).difference(live)):
            await self._link.send(("ZREM", _index_key(owner), *gone))
            for made_meanwhile in await self._existing(owner, gone):
                await self._link.send(("ZADD", _index_key(owner), 0, made_meanwhile))
        return live

    async def ids(self, owner: str, after: str, limit: int) -> list[str]:
        found: list[str] = []
        while len(found) < limit:
            page = ("ZRANGEBYLEX", _index_key(owner), f"({after}", "+", "LIMIT", 0, max(limit, 100))
            if not (members := await self._link.send(page)):
                break
            found += await self._pruned(owner, members)
            after = members[-1].decode()
        return found[:limit]
