"""Assemble the service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata, resources
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from cnpserve.api import routes
from cnpserve.api.auth import Keys
from cnpserve.api.calls import Service, json_reply, problem_reply
from cnpserve.api.schemas import Health
from cnpserve.api.shortcut import Shortcut
from cnpserve.api.telemetry import Metrics, Telemetry
from cnpserve.core.catalog import Catalog
from cnpserve.errors import CnpError, error_for
from cnpserve.sessions.service import Sessions
from cnpserve.settings import Settings
from cnpserve.stores import open_store

_DESCRIPTION = """Stream (x, y) points into a session, and ask for a mean and a variance anywhere.

To try the examples, first `PUT /v1/sessions/example`, then add its context."""
_PLAYGROUND = str(resources.files("cnpserve") / "playground")
_OWN_FILES_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:"}
_OK = b'{"status":"ok"}'


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, CnpError):
        return problem_reply(error)
    assert isinstance(error, HTTPException)
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    reply = problem_reply(
        error_for(error.status_code, f"{error.detail}. /docs lists the routes.", code)
    )
    reply.headers.update(error.headers or {})
    return reply


def _operations(metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", response_model=Health, operation_id="alive")
    async def alive() -> Response:
        """The process is alive, whatever the state of its store."""
        return json_reply(_OK)

    @router.get("/readyz", response_model=Health, operation_id="ready", responses={503: {}})
    async def ready(request: Request) -> Response:
        """The service can serve: its store answers."""
        await request.state.service.sessions.store.ping()
        return json_reply(_OK)

    @router.get("/metrics", response_class=Response, operation_id="metrics")
    def exposition() -> Response:
        """Prometheus metrics, added up over all workers."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @router.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(f"{_PLAYGROUND}/index.html", headers=_OWN_FILES_ONLY)

    return router


def create_app(settings: Settings | None = None) -> FastAPI:
    """The ASGI application. Without `settings`, they are read from the environment."""
    given = settings or Settings()
    catalog, metrics = Catalog(given.models), Metrics()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        catalog.find("curve").preload()
        store = open_store(given.store.get_secret_value())
        sessions = Sessions(catalog, store, given.cache_megabytes * 2**20)
        yield {"service": Service(given, Keys(given.api_keys.get_secret_value()), sessions)}
        await store.close()

    app = FastAPI(
        title="cnpserve",
        version=metadata.version("cnpserve"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        routes=[*routes.router.routes, *_operations(metrics).routes],
        exception_handlers={CnpError: _problem, HTTPException: _problem},
        redoc_url=None,
    )
    app.mount("/playground", StaticFiles(directory=_PLAYGROUND))
    app.add_middleware(Shortcut, routes.router.routes)
    if origins := given.cors_origins.replace(",", " ").split():
        everything, exposed = ["*"], ["Location", "Retry-After", "X-Request-ID"]
        app.add_middleware(CORSMiddleware, origins, everything, everything, expose_headers=exposed)
    app.add_middleware(Telemetry, metrics, given.access_log)
    app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return app
