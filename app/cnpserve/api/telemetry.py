"""Request ids, JSON logs and Prometheus metrics."""

import logging
import os
import re
import time
from functools import cache
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cnpserve.api.replies import problem_reply
from cnpserve.errors import CnpError
from cnpserve.sessions.scheduler import AbandonedError

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_CLIENT_GONE = 499
"""The status that logs give such a request, by nginx's custom."""
_is_request_id = re.compile(rb"[\w.:-]{1,128}").fullmatch
_log = logging.getLogger("cnpserve.request")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


class Metrics:
    """With several workers, each writes to files in one folder, and any of them adds those up."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        labels = ["method", "route"]
        requests = Counter(
            "cnp_requests", "Requests answered.", [*labels, "status"], registry=registry
        )
        seconds = Histogram(
            "cnp_request_seconds", "Time to answer.", labels, registry=registry, buckets=_BUCKETS
        )

        @cache
        def series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
            return requests.labels(method, route, status), seconds.labels(method, route)

        self.series = series

    def exposition(self) -> bytes:
        if METRICS_FOLDER not in os.environ:
            return generate_latest(self._registry)
        multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry)


class Telemetry:
    def __init__(self, app: ASGIApp, metrics: Metrics, access_log: bool) -> None:
        self.app, self.metrics, self.access_log = app, metrics, access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        request_id = dict(scope["headers"]).get(b"x-request-id", b"")
        if not _is_request_id(request_id):
            request_id = os.urandom(8).hex().encode()

        async def labelled(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self.app(scope, receive, labelled)
        except AbandonedError:
            status = _CLIENT_GONE
        except Exception:
            _log.exception("request failed", extra={"fields": {"request_id": request_id.decode()}})
            if not status:
                error = CnpError(
                    f"The service failed. Its log says why, under {request_id.decode()}."
                )
                await problem_reply(error)(scope, receive, labelled)
        elapsed = time.perf_counter() - started
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        requests, seconds = self.metrics.series(method, route, status)
        requests.inc()
        seconds.observe(elapsed)
        if self.access_log:
            # The route's template stands for the path, and no header or query is ever logged.
            fields: dict[str, Any] = {
                "request_id": request_id.decode(),
                "method": method,
                "route": route,
            }
            fields |= {"status": status, "ms": round(1000 * elapsed, 2)}
            if session := scope.get("path_params", {}).get("id"):
                fields["session"] = session[:128]
            _log.info("request", extra={"fields": fields})
