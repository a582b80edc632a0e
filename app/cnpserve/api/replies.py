"""Write a reply."""

from typing import Any

import orjson
from fastapi import Response

from cnpserve.errors import CnpError

_PROBLEM_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def encoded(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


def problem_reply(error: CnpError, **more: str) -> Response:
    headers, body = _PROBLEM_HEADERS.get(error.status), encoded(error.problem() | more)
    return Response(body, error.status, headers, "application/problem+json")
