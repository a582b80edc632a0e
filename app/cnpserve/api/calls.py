"""Read a request within its limits."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from typing import Any, cast

from fastapi import Request, Response

from cnpserve.api.auth import Keys
from cnpserve.api.bodies import ARRIVED, Pacer, Room, arrived, arriving, inflated
from cnpserve.api.decoding import decoded, parsed_size
from cnpserve.api.queries import defaults, from_query, with_plus_signs
from cnpserve.api.replies import encoded, json_reply
from cnpserve.core.options import ID_PATTERN, Schema
from cnpserve.errors import InvalidError, TooLargeError, error_for
from cnpserve.sessions.loader import missing
from cnpserve.sessions.service import Sessions
from cnpserve.settings import Settings
from cnpserve.stores.base import Address

LONGEST_KEY = 255
_SMALL_BYTES = 64 * 1024
"""A body up to this size needs no room, and is parsed without being looked over first."""
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
"""A string as RFC 8941 writes it, which the IETF's draft asks of an Idempotency-Key."""
_ESCAPED = re.compile(r"\\(.)")
_is_id = re.compile(ID_PATTERN).fullmatch


class Service:
    """What the requests to one worker share."""

    def __init__(self, settings: Settings, sessions: Sessions) -> None:
        self.settings, self.sessions = settings, sessions
        self.keys = Keys(settings.api_keys.get_secret_value())
        # Two of the largest uploads leave room for ordinary ones beside them.
        self.room_for_bytes = Room(settings.max_body_bytes * 5 // 2)
        self.room_for_values = Room(settings.max_body_bytes * 5)
        self.parsing = Pacer()


class Call:
    """One request from an owner who has been recognised."""

    def __init__(self, request: Request) -> None:
        self._state: dict[str, Any] = request.scope["state"]
        self._service: Service = self._state["service"]
        self.request = request
        self.settings: Settings = self._service.settings
        self.sessions: Sessions = self._service.sessions
        self._headers: dict[bytes, bytes] = dict(request.scope["headers"])
        self.owner = self._service.keys.owner(self._header(b"authorization"))
        self.held = ExitStack()
        """Closed when the request has been answered."""

    def _header(self, name: bytes) -> str:
        return self._headers.get(name, b"").decode("latin-1")

    def address(self, creating: bool = False) -> Address:
        at = Address(self.owner, self.request.path_params["id"])
        if _is_id(at.id):
            return at
        if not creating:
            raise missing(at)
        raise InvalidError(
            "A session's id is 1 to 128 of A-Za-z0-9._:-, and starts with a letter or a digit."
        )

    def key(self) -> str | None:
        if b"idempotency-key" not in self._headers:
            return None
        key = self._header(b"idempotency-key").strip(" \t")
        if quoted := _QUOTED.fullmatch(key):
            key = _ESCAPED.sub(r"\1", quoted[1])
        if not 0 < len(key) <= LONGEST_KEY:
            raise InvalidError(f"Idempotency-Key must have 1 to {LONGEST_KEY} characters.")
        return key

    def query(self, schema: type[Schema], plus_is_space: bool = False) -> Schema:
        """A plus is a space, but unless `plus_is_space` it is kept in `1e+3` and `10:00+01:00`."""
        if not (text := self.request.scope["query_string"].decode("latin-1")):
            return cast(Schema, defaults(schema))
        return from_query(schema, text if plus_is_space else with_plus_signs(text))

    async def content(self, most_bytes: int | None = None) -> bytes:
        """The body, without its Content-Encoding. `most_bytes` is a route's own, lower limit."""
        most = min(most_bytes or self.settings.max_body_bytes, self.settings.max_body_bytes)
        expected = most
        if (declared := self._header(b"content-length")).isdecimal():
            expected = int(declared)
            self._require_short(expected, most, "bytes")
        encoding = self._header(b"content-encoding").strip().lower()
        if declared and expected <= _SMALL_BYTES and not encoding and self._state.get(ARRIVED):
            return await arrived(self.request.receive)
        chunks = arriving(self.request.receive, self.settings.stall_seconds)
        if encoding in ("gzip", "x-gzip"):
            chunks, expected = inflated(self._limited(chunks, most)), most
        elif encoding not in ("", "identity"):
            detail = "Content-Encoding must be gzip, or be left out."
            raise error_for(415, detail, "unsupported_media_type")
        kept, size = [], 0
        async for chunk in chunks:
            if size <= _SMALL_BYTES < size + len(chunk):
                await self._service.room_for_bytes.take(self.owner, expected, self.held)
            self._require_short(size := size + len(chunk), most, "bytes or more")
            kept.append(chunk)
        return b"".join(kept)

    async def _limited(self, chunks: AsyncIterator[bytes], most: int) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks:
            self._require_short(size := size + len(chunk), most, "bytes or more")
            yield chunk

    def _require_short(self, size: int, most: int, what: str) -> None:
        if size > most:
            self.settings.require_at_most("max_body_bytes", size, what)
            raise TooLargeError(f"The request has {size:,} {what}, and this route takes {most:,}.")

    async def body(self, schema: type[Schema]) -> Schema:
        body = await self.content()
        media = self._header(b"content-type").partition(";")[0].strip().lower()
        if body and media != "application/json":
            detail = "The body must be JSON. Send the header `Content-Type: application/json`."
            raise error_for(415, detail, "unsupported_media_type")
        if len(body) <= _SMALL_BYTES:
            return decoded(schema, body)
        size = await self._service.parsing.run(parsed_size, schema, body, self.settings)
        # Once parsed, the body counts against the other room.
        with self.held.pop_all():
            await self._service.room_for_values.take(self.owner, size, self.held)
            return await self._service.parsing.run(decoded, schema, body)

    async def answer(self, cost_ms: float, reply: Callable[[], Any]) -> Response:
        """Work out a reply and encode it, in this owner's turn."""
        return json_reply(await self.sessions.work.run(cost_ms, lambda: encoded(reply())))

    async def until_gone(self) -> None:
        """Returns when the client has gone, or has been answered. The body must have been read."""
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
