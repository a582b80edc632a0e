"""Routes parse their own requests, which is faster. This gives OpenAPI their shapes."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from cnpserve.api.calls import LONGEST_KEY, Call
from cnpserve.api.schemas import Problem, Query
from cnpserve.core.options import ID_PATTERN
from cnpserve.stores.base import REMEMBERED_WRITES

Handler = Callable[[Call], Awaitable[Response]]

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


def _inlined(schema: type[BaseModel]) -> dict[str, Any]:
    """A JSON schema that stands alone, with any nested model written out in its place."""
    document = schema.model_json_schema()
    nested = document.pop("$defs", {})
    for name, field in document["properties"].items():
        if "$ref" in field:
            document["properties"][name] = nested[field["$ref"].rpartition("/")[2]]
    return document


def route(
    router: APIRouter,
    line: str,
    reply: type[BaseModel] | None,
    *,
    status: int = 200,
    query: type[Query] | None = None,
    body: type[BaseModel] | None = None,
    example: dict[str, Any] | None = None,
    idempotent: bool = False,
) -> Callable[[Handler], Handler]:
    """Add the route `line`, as in "GET /v1/models". The handler's docstring describes it."""
    method, path = line.split()
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, **fields}
        for name, fields in _PATH_PARAMETERS.items()
        if f"{{{name}}}" in path
    ]
    for name, field in _inlined(query or Query)["properties"].items():
        described = {"description": field.pop("description", ""), "schema": field}
        parameters.append({"name": name, "in": "query", **described})
    extra: dict[str, Any] = {
        "parameters": parameters + [_IDEMPOTENCY] * idempotent,
        "security": [{}, {"key": []}],
    }
    if body:
        content = {"application/json": {"schema": _inlined(body), "example": example}}
        extra["requestBody"] = {"required": "required" in _inlined(body), "content": content}
    problem = {
        "description": "A problem",
        "content": {"application/problem+json": {"schema": _inlined(Problem)}},
    }
    responses: dict[int | str, dict[str, Any]] = {"4XX": problem, 503: problem}
    if method == "PUT":
        responses[200] = {"description": "It exists already", "model": reply}

    def add(handler: Handler) -> Handler:
        async def endpoint(request: Request) -> Response:
            call = Call(request)
            if query is None and request.scope["query_string"]:
                call.query(Query)
            return await handler(call)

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
        )
        return handler

    return add
