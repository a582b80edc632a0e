"""Read a request within its limits, and write a reply."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

import orjson
from fastapi import Request, Response
from pydantic import ValidationError

from cnpserve.api.auth import Keys
from cnpserve.core.options import ID_PATTERN, Schema, refusal, validated
from cnpserve.core.values import MOST_DRAWINGS
from cnpserve.errors import CnpError, InvalidError, TooLargeError, error_for
from cnpserve.sessions.loader import missing
from cnpserve.sessions.service import Sessions
from cnpserve.settings import Settings
from cnpserve.stores.base import Address

LONGEST_KEY = 255
_PARSED_INLINE = 100_000
_MOST_PARAMETERS = 20_000
_is_id = re.compile(ID_PATTERN).fullmatch


@dataclass(frozen=True)
class Service:
    settings: Settings
    keys: Keys
    sessions: Sessions


def encoded(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


def problem_reply(error: CnpError) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return Response(encoded(error.problem()), error.status, headers, "application/problem+json")


class Call:
    """One request from an owner who has been recognised."""

    def __init__(self, request: Request) -> None:
        service: Service = request.scope["state"]["service"]
        self.request, self.settings, self.sessions = request, service.settings, service.sessions
        self._headers: dict[bytes, bytes] = dict(request.scope["headers"])
        self.owner = service.keys.owner(self._header(b"authorization"))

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
        if not 0 < len(key := self._header(b"idempotency-key")) <= LONGEST_KEY:
            raise InvalidError(f"Idempotency-Key must have 1 to {LONGEST_KEY} characters.")
        return key

    def require_at_most(self, setting: str, found: int, what: str) -> None:
        if found > (most := getattr(self.settings, setting)):
            raise TooLargeError(
                f"The request has {min(found, 10**18):,} {what}, and the limit is {most:,} "
                f"(CNP_{setting.upper()}). Send it in parts."
            )

    def query(self, schema: type[Schema]) -> Schema:
        # A plus is meant as a plus in `1e+3` and `+01:00`, and does no harm where it meant a space.
        text = self.request.scope["query_string"].decode("latin-1").replace("+", "%2B")
        if text.count("&") >= _MOST_PARAMETERS:
            raise TooLargeError(f"The query has over {_MOST_PARAMETERS:,} parameters. Use POST.")
        given: dict[str, Any] = parse_qs(text, keep_blank_values=True) if text else {}
        for name, values in given.items():
            if name in schema.model_fields and schema.model_fields[name].annotation != list[str]:
                if len(values) > 1:
                    raise InvalidError(
                        f"{name} stands {len(values)} times in the query. Give it once."
                    )
                given[name] = values[0]
        return validated(schema, given)

    async def body(self, schema: type[Schema]) -> Schema:
        if (declared := self._header(b"content-length")).isdecimal():
            self.require_at_most("max_body_bytes", int(declared), "bytes")
        chunks, size = [], 0
        async for chunk in self.request.stream():
            chunks.append(chunk)
            self.require_at_most("max_body_bytes", size := size + len(chunk), "bytes or more")
        media = self._header(b"content-type").partition(";")[0].strip().lower()
        if size and media != "application/json":
            detail = "The body must be JSON. Send the header `Content-Type: application/json`."
            raise error_for(415, detail, "unsupported_media_type")
        return await self.sessions.work.run(size > _PARSED_INLINE, self._parsed, schema, chunks)

    def _parsed(self, schema: type[Schema], chunks: list[bytes]) -> Schema:
        body = b"".join(chunks)
        if len(body) > _PARSED_INLINE:
            # Parsed, a body of small values takes many times its size in memory.
            settings = self.settings
            most = max(6 * settings.max_points + 2 * settings.max_targets, MOST_DRAWINGS * 800)
            if body.count(b",") > most or body.count(b"[") + body.count(b"{") > most:
                raise TooLargeError(
                    f"The body has over {most:,} values, which is more than the limits on points "
                    f"({settings.max_points:,}) and targets allow. Send it in parts."
                )
        try:
            return schema.model_validate_json(body or b"{}")
        except ValidationError as error:
            raise refusal(error) from None
