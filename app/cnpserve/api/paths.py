"""What HTTP asks of every path: HEAD, `Allow`, a trailing slash, and a prefix behind a proxy."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from cnpserve.api.replies import problem_reply
from cnpserve.errors import error_for


class Paths:
    """Answer HEAD as GET, and put every path under the prefix, whether a proxy strips it or not."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app, self.prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self.prefix:
                scope["root_path"] = self.prefix
                if not f"{scope['path']}/".startswith(f"{self.prefix}/"):
                    scope["path"] = self.prefix + scope["path"]
            if scope["method"] == "HEAD":
                await self._as_get(scope, receive, send)
                return
        await self.app(scope, receive, send)

    async def _as_get(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The server leaves the body out if its own scope says HEAD, so that one must not change.
        as_get = {**scope, "method": "GET"}
        await self.app(as_get, receive, send)
        scope.update(as_get, method="HEAD")


def _methods(request: Request, path: str) -> list[str]:
    routes = (route for route in request.app.routes if isinstance(route, Route))
    found = {m for route in routes if route.path_regex.match(path) for m in route.methods or ()}
    return sorted(found | {"HEAD"} if "GET" in found else found)


async def unrouted(request: Request, error: Exception) -> Response:
    """The reply to a request that no route takes."""
    assert isinstance(error, HTTPException)
    prefix = request.scope.get("root_path", "")
    path = request.scope["path"].removeprefix(prefix)
    if error.status_code == 405:
        allowed = ", ".join(_methods(request, path) or ["GET", "HEAD"])
        detail = f"This path takes {allowed}. {prefix}/docs lists the routes."
        reply = problem_reply(error_for(405, detail, "method_not_allowed"))
        reply.headers["Allow"] = allowed
        return reply
    meant = path.rstrip("/") or "/"
    if meant != path and _methods(request, meant):
        # With no scheme or host, the address is right behind any proxy.
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(quote(prefix + meant) + (f"?{query}" if query else ""))
    detail = f"{error.detail}. {prefix}/docs lists the routes."
    return problem_reply(error_for(error.status_code, detail, "route_not_found"))
