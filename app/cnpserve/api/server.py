"""Run the service under uvicorn."""

import asyncio
import gc
import inspect
import ipaddress
import logging
import logging.config
import os
import sys
import tempfile
from contextlib import ExitStack
from typing import Any

import numpy as np
import uvicorn
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from cnpserve.api.protocol import GuardedProtocol
from cnpserve.core.catalog import Catalog
from cnpserve.settings import Settings
from cnpserve.stores import open_store

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "cnpserve.api.telemetry.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "INFO"},
}
_GRACE_SECONDS = 25
_SILENT_SECONDS = 30
_KEPT_BYTES = 8 * 2**20


def worker_app() -> Any:
    from cnpserve.api.app import create_app

    app = create_app()
    # The matrices are small, so more BLAS threads would only spin, on the other workers' cores.
    threadpool_limits(1)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For SciPy's own BLAS, which is loaded later.
    # Log lines show no file, thread or process, so they need not be looked up.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    # Once it has freed a block this large, glibc keeps smaller ones, and does not map and fault
    # in each request's arrays anew.
    np.empty(_KEPT_BYTES, np.uint8)
    # A thread on a large request hands the interpreter back sooner than after the default 5 ms.
    sys.setswitchinterval(0.0003)
    gc.freeze()
    gc.set_threshold(20_000)
    return app


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def exposure_warning(settings: Settings) -> str | None:
    if _is_local(settings.host) or settings.api_keys.get_secret_value():
        return None
    return (
        f"Serving on {settings.host} without API keys: anyone who can reach it can read and delete "
        "every session. Set CNP_API_KEYS=owner:key."
    )


async def _check_store(settings: Settings) -> None:
    store = open_store(settings.store.get_secret_value(), settings.wait_replicas)
    try:
        await store.check()
    finally:
        await store.close()


def _patience_with_workers() -> dict[str, Any]:
    """uvicorn kills a worker that is silent for 5 s, too little to start in on a busy machine.

    Its oldest releases have no setting for this.
    """
    name = "timeout_worker_healthcheck"
    return {name: _SILENT_SECONDS} if name in inspect.signature(uvicorn.run).parameters else {}


def serve(settings: Settings) -> None:
    logging.config.dictConfig(_LOGGING)
    # A wrong folder or URL is reported once, and a new SQLite file is made before workers race.
    Catalog(settings.models)
    asyncio.run(_check_store(settings))
    for name, value in settings:
        if value is not None:
            text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            os.environ[f"CNP_{name.upper()}"] = text
    with ExitStack() as stack:
        if settings.workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cnpserve-metrics-"))
            # prometheus_client looks for this when it is imported, which the workers do afresh.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        if warning := exposure_warning(settings):
            logging.getLogger("cnpserve").warning(warning)
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=_LOGGING,
            access_log=False,
            server_header=False,
            http=GuardedProtocol,
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            **_patience_with_workers(),
        )
