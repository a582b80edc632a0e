"""The production store. A session is one hash, and each owner has a sorted set of its ids.

That index may be on another node than a session, so no script can change both. It may list
sessions that have gone, and never lacks one that is there.
"""

import asyncio
import bisect
import contextlib
import math
import struct
import time
from collections.abc import Awaitable
from typing import Any

from redis.exceptions import NoScriptError

from cnpserve.core.summary import unreadable
from cnpserve.errors import ConflictError, InvalidError, UnavailableError
from cnpserve.stores import base
from cnpserve.stores import redis_scripts as scripts
from cnpserve.stores.base import Address, Entry, Head, ImpairedError, Log, Position, Receipt, Write
from cnpserve.stores.redis_cluster import ClusterLink
from cnpserve.stores.redis_errors import SetUpError
from cnpserve.stores.redis_link import open_link

_Argument = bytes | str | int

_WRITE_NUMBERS = struct.Struct("<ddddd")
"""Points, and for how many seconds and further writes a batch's receipt is kept."""
_POSITION = struct.Struct(f"<d{base.NONCE_BYTES}s")
_APPLIED = struct.Struct("<dddd")
"""Points, revision, and the entries and bytes of the tail."""
_STATUS_PREFIX = struct.Struct(f"<d{base.NONCE_BYTES}s")
"""The revision and token at which a status record was made."""
_STEPS_IN_GROUP = 64
"""A batch's receipts are stored this many to a field, so a large batch costs no more per write."""
_SAMPLED_ON_CREATE = 3
"""Expired ids leave the index faster than new ones come, even if nobody lists it."""
_SAMPLED_AT_QUOTA = 256
_CLAIM_MILLISECONDS = 10_000
_SCAN_KEPT_SECONDS = 10
"""A scan reads every key of a node, so the pages of a listing share one."""


def session_key(at: Address) -> str:
    return f"cnp:{at.owner}:session:{at.id}"


def _index_key(owner: str) -> str:
    return f"cnp:{owner}:ids"


def _claim_key(at: Address) -> str:
    """Exists while a session is being made under a quota, and keeps its place in the index."""
    return f"cnp:{at.owner}:claim:{at.id}"


def _milliseconds(ttl: float | None) -> int:
    return math.ceil(1000 * (ttl or 0))


def _head(fields: list[Any]) -> Head:
    try:
        config, incarnation, token, metadata = map(bytes, fields[:4])
        return Head(config, incarnation, token, metadata, int(fields[4]), int(fields[5]))
    except (TypeError, ValueError):
        raise unreadable() from None


def _entry(id: str, fields: list[Any] | BaseException) -> Entry | None:
    """From the reply to `RedisStore._listed`."""
    if isinstance(fields, ConflictError):
        return Entry(id, b"")
    if isinstance(fields, base.NodeDownError):
        return Entry(id, b"", reachable=False)
    if isinstance(fields, BaseException):
        raise fields
    if not any(fields):
        return None
    config, token, points, revision, status = fields
    try:
        points, revision = int(points), int(revision)
        current = bool(status) and _STATUS_PREFIX.unpack_from(status) == (revision, token)
    except (TypeError, ValueError, struct.error):
        return Entry(id, b"")
    record = status[_STATUS_PREFIX.size :] if status else b""
    return Entry(id, config or b"", points, revision, record, current)


def _append_arguments(write: Write) -> list[bytes]:
    """In the order in which the script APPEND names them."""
    group, keep_writes = b"", 0
    if batch := write.batch:
        group = b"g%b%d" % (batch.id, batch.step // _STEPS_IN_GROUP)
        keep_writes = batch.later_writes()
    names = write.operation + write.fingerprint + write.token + write.nonce
    low, high = write.rising or (math.inf, -math.inf)
    numbers = _WRITE_NUMBERS.pack(write.points, base.BATCH_SECONDS, keep_writes, low, high)
    arguments = [
        names + numbers + write.summary,
        write.seen_metadata,
        group,
        _POSITION.pack(*write.after) if write.after else b"",
        write.status,
        write.new_metadata,
        write.new_token,
        b"replace" if write.replaces else b"",
    ]
    while not arguments[-1]:
        arguments.pop()
    return arguments


class RedisStore:
    def __init__(self, url: str, wait_replicas: int = 0) -> None:
        self._link = open_link(url, wait_replicas)
        self._searches: dict[str, asyncio.Task[None]] = {}
        self._scans: dict[str, tuple[list[str], float]] = {}

    async def check(self) -> None:
        try:
            await self.ping()
        except SetUpError as error:
            raise InvalidError(f"The store cannot be used. {error.cause}") from None
        except UnavailableError:
            pass

    async def ping(self) -> None:
        async def probe(key: str) -> None:
            # An ACL can forbid either of the two.
            await self._link.send(("EVAL", scripts.PROBE.source, 1, key))
            await self._write(scripts.PROBE, key)

        keys = await self._link.probe_keys()
        outcomes = await asyncio.gather(*map(probe, keys), return_exceptions=True)
        errors = [outcome for outcome in outcomes if outcome]
        failed = [error for error in errors if not isinstance(error, ImpairedError)]
        for error in failed:
            if isinstance(error, SetUpError) or not isinstance(error, UnavailableError):
                raise error
        if isinstance(self._link, ClusterLink) and 0 < len(failed) < len(keys):
            raise ImpairedError(
                f"{len(failed)} of the cluster's {len(keys)} primaries cannot be used. Sessions "
                "on the others are served."
            )
        if errors:
            raise (failed or errors)[0]

    async def close(self) -> None:
        await self._link.close()

    async def _run(
        self, script: scripts.Script, key: str, *arguments: _Argument, confirmed: bool = False
    ) -> Any:
        try:
            return await self._link.send(("EVALSHA", script.sha, 1, key, *arguments), confirmed)
        except NoScriptError:
            return await self._link.send(("EVAL", script.source, 1, key, *arguments), confirmed)

    def _write(self, script: scripts.Script, key: str, *arguments: _Argument) -> Awaitable[Any]:
        """Run a script whose effect a caller is told of. Tidying that is lost is done again."""
        return self._run(script, key, *arguments, confirmed=True)

    async def create(
        self,
        at: Address,
        head: Head,
        summary: bytes,
        ttl: float | None,
        quota: int | None = None,
        expires_in: float = math.inf,
    ) -> Head:
        # Listed first, a session is never hidden by a crash; listed again afterwards, it is not
        # lost to a pruning in between.
        listing = ("ZADD", _index_key(at.owner), 0, at.id)
        if quota is None:
            await self._link.send(listing, confirmed=True)
        else:
            await self._admit(at, quota)
        arguments = (*head, summary, _milliseconds(ttl), _milliseconds(min(ttl or 0, expires_in)))
        found = await self._write(scripts.CREATE, session_key(at), *arguments)
        with contextlib.suppress(UnavailableError):
            await self._link.send(listing)
            if quota is not None:
                await self._link.send(("DEL", _claim_key(at)))
            await self._prune_sample(at.owner, _SAMPLED_ON_CREATE)
        return _head(found)

    async def _admit(self, at: Address, quota: int) -> None:
        """List the session in its owner's index, if that leaves at most `quota` there."""
        index = _index_key(at.owner)
        await self._link.send(("SET", _claim_key(at), 1, "PX", _CLAIM_MILLISECONDS))
        if await self._write(scripts.ADMIT, index, at.id, quota):
            return
        # Expired sessions may still be listed. Refusals that come together share one search.
        if at.owner not in self._searches:
            search = asyncio.create_task(self._prune_sample(at.owner, _SAMPLED_AT_QUOTA))
            search.add_done_callback(lambda _: self._searches.pop(at.owner))
            self._searches[at.owner] = search
        await asyncio.shield(self._searches[at.owner])
        if not await self._write(scripts.ADMIT, index, at.id, quota):
            await self._link.send(("DEL", _claim_key(at)))
            raise base.quota_exceeded(quota)

    async def head(self, at: Address, confirmed: bool = False) -> Head | None:
        found = await self._run(scripts.HEAD, session_key(at), confirmed=confirmed)
        return _head(found) if found else None

    async def read(self, at: Address, after: Position) -> Log | None:
        if not (found := await self._run(scripts.READ, session_key(at), *after)):
            return None
        head = _head(found)
        return Log(head, Position(head.revision, found[6]), bool(found[7]), found[8:])

    async def append(self, at: Address, write: Write) -> Receipt:
        reply = await self._write(scripts.APPEND, session_key(at), *_append_arguments(write))
        if isinstance(reply, list):
            fingerprint, points, revision = reply
            return Receipt("repeat", points, revision, fingerprint)
        if len(reply) != _APPLIED.size:
            return Receipt("stale" if reply == b"stale" else "missing")
        points, revision, entries, size = map(int, _APPLIED.unpack(reply))
        return Receipt("applied", points, revision, b"", entries, size)

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        key = session_key(at)
        await self._run(scripts.COMPACT, key, *upto.end, summary, upto.head.token, metadata)

    async def reconfigure(
        self, at: Address, seen: Head, config: bytes, ttl: float | None, new_token: bytes
    ) -> Head | None:
        arguments = (seen.config, seen.incarnation, config, _milliseconds(ttl), new_token)
        found = await self._write(scripts.RECONFIGURE, session_key(at), *arguments)
        return _head(found) if found else None

    async def set_status(self, at: Address, seen: Head, status: bytes) -> None:
        await self._run(scripts.SET_STATUS, session_key(at), seen.token, seen.revision, status)

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        await self._write(scripts.DELETE, session_key(at), incarnation or b"")
        with contextlib.suppress(UnavailableError):
            await self._prune(at.owner, [at.id])

    async def expires_in(self, at: Address) -> float:
        milliseconds = int(await self._link.send(("PTTL", session_key(at))))
        return math.inf if milliseconds == -1 else max(milliseconds / 1000, 0)

    async def owners(self) -> list[str]:
        keys = await self._link.scan(_index_key("*"), everywhere=True)
        # An owner has no colon, but the id of a session may end as an index's key does.
        parts = (key.decode().split(":") for key in keys)
        return sorted({each[1] for each in parts if len(each) == 3})

    async def _listed(self, owner: str, ids: list[str]) -> list[Entry]:
        """The entries of those sessions that exist."""
        fields = ("config", "token", "points", "revision", "status")
        sent = (self._link.send(("HMGET", session_key(Address(owner, id)), *fields)) for id in ids)
        replies = await asyncio.gather(*sent, return_exceptions=True)
        return [entry for entry in map(_entry, ids, replies) if entry]

    async def entry(self, at: Address) -> Entry | None:
        found = await self._listed(at.owner, [at.id])
        if found and not found[0].reachable:
            raise base.node_down()
        return found[0] if found else None

    async def entries(self, owner: str, after: str, limit: int) -> base.Listing:
        found: list[Entry] = []
        has_every_id = True
        while len(found) < limit:
            count = max(limit - len(found), 100)
            page = ("ZRANGEBYLEX", _index_key(owner), f"({after}", "+", "LIMIT", 0, count)
            try:
                ids = [member.decode() for member in await self._link.send(page)]
            except base.NodeDownError:
                scanned, has_every_id = await self._scanned_ids(owner), False
                start = bisect.bisect_right(scanned, after)
                ids = scanned[start : start + count]
            found += (live := await self._listed(owner, ids))
            # A Redis that refuses writes can still be listed.
            with contextlib.suppress(UnavailableError):
                await self._prune(owner, list(set(ids).difference(entry.id for entry in live)))
            if len(ids) < count:
                break
            after = ids[-1]
        return base.Listing(found[:limit], has_every_id)

    async def _scanned_ids(self, owner: str) -> list[str]:
        """For when the index is down: the owner's ids on the primaries that answer, in order."""
        assert isinstance(self._link, ClusterLink)
        ids, scanned_at = self._scans.get(owner, ([], -math.inf))
        if time.monotonic() - scanned_at > _SCAN_KEPT_SECONDS:
            prefix = session_key(Address(owner, ""))
            keys = await self._link.scan(f"{prefix}*")
            ids = sorted({key.decode().removeprefix(prefix) for key in keys})
            self._scans[owner] = ids, time.monotonic()
        return ids

    async def _absent(self, owner: str, ids: list[str]) -> list[str]:
        """Those that are neither being made nor there. A session passes from one to the other."""
        for key_of in (_claim_key, session_key):
            sent = (self._link.send(("EXISTS", key_of(Address(owner, id)))) for id in ids)
            found = await asyncio.gather(*sent)
            ids = [id for id, exists in zip(ids, found, strict=True) if not exists]
        return ids

    async def _prune(self, owner: str, ids: list[str]) -> None:
        """Take out of the index those of `ids` whose sessions have gone."""
        if gone := await self._absent(owner, ids):
            await self._link.send(("ZREM", _index_key(owner), *gone))
            for made_meanwhile in set(gone).difference(await self._absent(owner, gone)):
                await self._link.send(("ZADD", _index_key(owner), 0, made_meanwhile))

    async def _prune_sample(self, owner: str, count: int) -> None:
        members = await self._link.send(("ZRANDMEMBER", _index_key(owner), count))
        await self._prune(owner, [member.decode() for member in members])
