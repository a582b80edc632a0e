"""CPU for a point and a status in a batch, and for a line of InfluxDB's protocol. Needs wrk.

The sessions are watched, and each has a year of history.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import typer

from benchmarks.load import Call, cpu_seconds, drive
from benchmarks.processes import Process, Redis, Service
from benchmarks.speed import summary
from cnpserve import Client, Written

HOUR, YEAR = 3600, 8760
_START = 1_700_000_000
_DISTINCT = 20
"""The other sessions are copies, which cost the same to keep up."""


def _id(n: int) -> str:
    return f"room.sensor:{n}.site:north.celsius"


def _readings(hours: int) -> np.ndarray:
    """[distinct sessions, hours]: a daily cycle, a level that wanders, and noise."""
    rng, shape = np.random.default_rng(0), (_DISTINCT, hours)
    cycle = 3 * np.sin(2 * np.pi * np.arange(hours) / 24)
    found: np.ndarray = cycle + rng.normal(0, 0.03, shape).cumsum(1) + rng.normal(0, 0.3, shape)
    return found.round(3)


def main(sessions: int = 1000, rounds: int = 5, ticks: int = 6, redis: bool = False) -> None:
    """A round is TICKS batches, as many requests of lines, and a second of `/healthz`."""
    readings = _readings(YEAR + 1 + 2 * rounds * ticks)
    with ExitStack() as stack:
        folder, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), ""
        processes: list[Process] = []
        if redis:
            store = stack.enter_context(Redis(folder / "redis", "--appendonly", "yes"))
            processes, url = [store], store.url
        processes.append(service := stack.enter_context(Service(folder, url)))
        client = Client(service.url, timeout=600)
        for n in range(_DISTINCT):
            history = _START + HOUR * np.arange(YEAR), readings[n, :YEAR]
            client.session(id=_id(n), watch=True).observe(*history)
        copies = range(_DISTINCT, sessions)
        client.batch({"session": _id(n), "create": {"source": _id(n % _DISTINCT)}} for n in copies)

        def tick(hour: int) -> None:
            x, y = _START + HOUR * hour, readings[:, hour]
            points = ({"x": x, "y": y[n % _DISTINCT]} for n in range(sessions))
            results = client.batch(
                {"session": _id(n), "context": point, "status": True, "now": x}
                for n, point in enumerate(points)
            )
            assert all(isinstance(result, Written) and result.status for result in results)

        def lines(hour: int) -> None:
            x, y = _START + HOUR * hour, readings[:, hour]
            body = "\n".join(
                f"room,sensor={n},site=north celsius={y[n % _DISTINCT]} {x * 10**9}"
                for n in range(sessions)
            )
            service.http.post("/api/v2/write", content=body, timeout=600).raise_for_status()

        def cost(send: Callable[[int], None], hour: int) -> float:
            before = cpu_seconds(processes)
            send(hour)
            return 1e3 * (cpu_seconds(processes) - before) / sessions

        tick(YEAR)
        found = []
        for first in range(YEAR + 1, readings.shape[1], 2 * ticks):
            hours = range(first, first + 2 * ticks, 2)
            each, line = np.mean([(cost(tick, hour), cost(lines, hour + 1)) for hour in hours], 0)
            alive = drive(service, [Call("/healthz")], 1)
            unit = 1e3 * alive.cpu_seconds / alive.requests
            found.append({"a point and a status, ms": each, "`/healthz`, ms": unit})
            found[-1]["their ratio"] = each / unit
            found[-1] |= {"a line, ms": line, "a line / a point and a status": line / each}
        assert client.open(_id(sessions - 1)).info().count == readings.shape[1]
        print(summary("CPU", found, ".2f"))
        print(f"\nworker's memory: {service.family()[0].memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
