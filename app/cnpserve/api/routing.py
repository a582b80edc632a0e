"""Routes parse their own requests, which is faster. This gives OpenAPI their shapes."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from cnpserve.api.bodies import announces_body, as_announced
from cnpserve.api.calls import LONGEST_KEY, Call
from cnpserve.api.schemas import Problem, Query
from cnpserve.core.options import ID_PATTERN
from cnpserve.core.requests import Targeted
from cnpserve.errors import InvalidError
from cnpserve.sessions.scheduler import CALLER, Caller
from cnpserve.stores.base import REMEMBERED_WRITES

Handler = Callable[[Call], Awaitable[Response]]

BYTES = "application/octet-stream"
_FILE = {BYTES: {"schema": {"type": "string", "format": "binary"}}}
_EMPTY_BODY_BYTES = 2**16
_PATH_PARAMETERS = {
    "id": {"schema": {"type": "string", "pattern": ID_PATTERN}, "example": "example"},
    "name": {"schema": {"type": "string"}, "example": "curve"},
}
_IDEMPOTENCY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": f"A repeat among a session's last {REMEMBERED_WRITES:,} writes is applied once.",
    "schema": {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY},
}


class _PlainRoute(APIRoute):
    """Calls its endpoint with the request alone. FastAPI's injection would double its overhead."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app = self._answer

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self.endpoint(Request(scope, as_announced(scope, receive)))
        await reply(scope, receive, send)


async def _require_nothing_in_body(call: Call, line: str) -> None:
    """Were it ignored, a stretch that is named in the body would clear a whole session."""
    if b"".join((await call.content(_EMPTY_BODY_BYTES)).split()) not in (b"", b"{}", b"null"):
        raise InvalidError(
            f"{line} takes no body, so nothing was done. Put its arguments in the URL's query.",
            "unknown_field",
        )


def _inlined(schema: type[BaseModel]) -> dict[str, Any]:
    """A JSON schema that stands alone, with any nested model written out in its place."""
    document = schema.model_json_schema()
    nested = document.pop("$defs", {})

    def written_out(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(written_out, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return written_out(nested[node["$ref"].rpartition("/")[2]])
        return {name: written_out(value) for name, value in node.items()}

    return dict(written_out(document))


def route(
    router: APIRouter,
    line: str,
    reply: type[BaseModel] | None,
    *,
    status: int = 200,
    query: type[Query] | None = None,
    body: type[BaseModel] | None = None,
    example: dict[str, Any] | None = None,
    upload: bool = False,
    download: bool = False,
    text: bool = False,
    idempotent: bool = False,
) -> Callable[[Handler], Handler]:
    """Add the route `line`, as in "GET /v1/models". The handler's docstring describes it.

    With `upload`, the body is a file's bytes in place of JSON, and with `download` the reply is.
    With `text`, the reply is text.
    """
    method, path = line.split()
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, **fields}
        for name, fields in _PATH_PARAMETERS.items()
        if f"{{{name}}}" in path
    ]
    for name, field in _inlined(query or Query)["properties"].items():
        described = {"description": field.pop("description", ""), "schema": field}
        parameters.append({"name": name, "in": "query", **described})
    if idempotent:
        parameters.append(_IDEMPOTENCY)
    extra: dict[str, Any] = {"parameters": parameters, "security": [{}, {"key": []}]}
    if upload:
        extra["requestBody"] = {"required": True, "content": _FILE}
    if body:
        content = {"application/json": {"schema": _inlined(body), "example": example}}
        # A question needs x or ahead, though neither is required by itself.
        required = "required" in _inlined(body) or issubclass(body, Targeted)
        extra["requestBody"] = {"required": required, "content": content}
    problem = {
        "description": "A problem",
        "content": {"application/problem+json": {"schema": _inlined(Problem)}},
    }
    responses: dict[int | str, dict[str, Any]] = {"4XX": problem, 503: problem}
    if download:
        responses[200] = {"content": _FILE}
    if text:
        responses[200] = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    if method == "PUT":
        responses[200] = {"description": "It exists already", "model": reply}

    def add(handler: Handler) -> Handler:
        async def endpoint(request: Request) -> Response:
            call = Call(request)
            if query is None and request.scope["query_string"]:
                call.query(Query)
            token = call.sessions.work.begin(Caller(call.owner, call.until_gone))
            try:
                if method in ("GET", "DELETE") and announces_body(dict(request.scope["headers"])):
                    await _require_nothing_in_body(call, line)
                return await handler(call)
            finally:
                call.held.close()
                CALLER.reset(token)

        router.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=handler.__name__,
            operation_id=handler.__name__,
            description=handler.__doc__,
            status_code=status,
            response_model=reply,
            responses=responses,
            openapi_extra=extra,
            route_class_override=_PlainRoute,
        )
        return handler

    return add
