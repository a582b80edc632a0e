"""Assemble the service."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from cnpserve.api import fleet, lines, pages, routes, snapshots, tables
from cnpserve.api.calls import Service
from cnpserve.api.paths import Paths, unrouted
from cnpserve.api.replies import encoded, json_reply, problem_reply
from cnpserve.api.schemas import Health
from cnpserve.api.telemetry import Metrics, Telemetry
from cnpserve.core.live_catalog import LiveCatalog
from cnpserve.errors import CnpError
from cnpserve.sessions.service import Sessions
from cnpserve.settings import Settings
from cnpserve.stores import open_store
from cnpserve.stores.base import ImpairedError

_DESCRIPTION = """Stream (x, y) points into a session, and ask for a distribution anywhere.

To try the examples, first `PUT /v1/sessions/example`, then add its context."""
_OK = b'{"status":"ok"}'
_REFRESH_SECONDS = 1


async def _follow(catalog: LiveCatalog) -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        # A folder may vanish while it is listed. The next look sees what is left.
        with suppress(OSError):
            await asyncio.to_thread(catalog.refresh)


async def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, CnpError)
    return problem_reply(error)


def _operations(metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", response_model=Health, operation_id="alive")
    async def alive() -> Response:
        """The process is alive, whatever the state of its store."""
        return json_reply(_OK)

    @router.get("/readyz", response_model=Health, operation_id="ready", responses={503: {}})
    async def ready(request: Request, allow_full: str = "false") -> Response:
        """The store takes writes. With `allow_full=true`, one that serves some calls will do."""
        try:
            await request.state.service.sessions.store.ping()
        except ImpairedError as error:
            if allow_full != "true":
                raise
            return json_reply(encoded({"status": "ok", "detail": error.detail}))
        return json_reply(_OK)

    @router.get("/metrics", response_class=Response, operation_id="metrics")
    def exposition() -> Response:
        """Prometheus metrics, added up over all workers."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    return router


def create_app(settings: Settings | None = None) -> FastAPI:
    """The ASGI application. Without `settings`, they are read from the environment."""
    given = settings or Settings()
    catalog, metrics = LiveCatalog(given.models), Metrics()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        catalog.find("curve").preload()
        store = open_store(given.store.get_secret_value(), given.wait_replicas)
        following = asyncio.create_task(_follow(catalog)) if given.models else None
        yield {"service": Service(given, Sessions(catalog, store, given))}
        if following:
            following.cancel()
        await store.close()

    routers = [routes.router, lines.router, fleet.router, snapshots.router, tables.router]
    routers += [_operations(metrics), pages.router]
    app = FastAPI(
        title="cnpserve",
        version=metadata.version("cnpserve"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        routes=[route for router in routers for route in router.routes],
        exception_handlers={CnpError: _refused, HTTPException: unrouted},
        # `Telemetry` does this job, and FastAPI would look for OpenTelemetry on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Paths, given.root_path)
    if origins := given.cors_origins.replace(",", " ").split():
        everything, exposed = ["*"], ["Location", "Retry-After", "X-Request-ID"]
        app.add_middleware(CORSMiddleware, origins, everything, everything, expose_headers=exposed)
    app.add_middleware(Telemetry, metrics, given.access_log)
    app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return app
