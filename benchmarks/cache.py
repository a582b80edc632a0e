"""CPU for a point and a status, as a fleet outgrows a worker's cache. Needs redis-server."""

import tempfile
from pathlib import Path

import numpy as np
import typer

from benchmarks.fleet import YEAR, Fleet
from benchmarks.load import cpu_seconds
from benchmarks.processes import Redis, Service
from benchmarks.sensors import hourly
from cnpserve import Session
from cnpserve.markdown import table
from cnpserve.sessions.loader import _weight

_WARMING_TICKS = 2


def _megabytes_of(sessions: int) -> float:
    session = Session(watch=True)
    session.observe(*hourly(YEAR, np.random.default_rng(0)))
    session.status()
    return sessions * _weight(session._state) / 2**20


def main(sessions: int = 1000, ticks: int = 5) -> None:
    """One fleet in one Redis is served by workers with smaller and smaller caches, in turn.

    The last has 1 MB, which holds next to nothing. CPU time includes Redis's.
    """
    size = _megabytes_of(sessions)
    caches = [round(size * share) for share in (2, 1, 1 / 2, 1 / 4)] + [1]
    with tempfile.TemporaryDirectory() as folder, Redis(Path(folder)) as redis:
        fleet, costs = None, []
        for megabytes in caches:
            with Service(Path(folder), redis.url, cache_megabytes=megabytes) as service:
                every_tick = len(caches) * (_WARMING_TICKS + ticks)
                fleet = fleet or Fleet(service.http, sessions, every_tick)
                fleet.http, spent = service.http, []
                for _ in range(_WARMING_TICKS + ticks):
                    fleet.tick()
                    spent.append(cpu_seconds([service, redis]))
                costs.append(1e3 * np.median(np.diff(spent)[-ticks:]) / sessions)
    rows = [
        [f"{megabytes}", f"{size / megabytes:.1f}", f"{cost:.2f}", f"{cost / costs[-1]:.2f}"]
        for megabytes, cost in zip(caches, costs, strict=True)
    ]
    print(table(["CNP_CACHE_MEGABYTES", "Fleet over cache", "A tick, ms", "Of uncached"], rows))


if __name__ == "__main__":
    typer.run(main)
