"""The cost of watching a fleet whose sensors each have a year of hourly readings.

    python -m benchmarks.fleet                       # 1,000 sessions, at default settings
    python -m benchmarks.fleet --sessions 10000 --cache-megabytes 2048 --ticks 3

One worker, on Redis with its append-only file, or with --sqlite. CPU time includes the store's.
Needs wrk and redis-server.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.load import Call, cpu_seconds, drive
from benchmarks.processes import Process, Redis, Service
from benchmarks.sensors import HOUR, hourly
from cnpserve.markdown import table

YEAR = 8760
SOURCES = 73
"""Sessions are copies of this many, which end an hour apart. A baseline is learned again every 73
hours, so each tick has its fair share of that work."""
BATCH = 1000
BROKEN_ONE_IN = 100


class Fleet:
    def __init__(self, http: httpx.Client, sessions: int, ticks: int) -> None:
        self.http, self.ids, self.ticks_sent = http, [f"s{n:06}" for n in range(sessions)], 0
        self.streams = [hourly(YEAR + n + ticks, np.random.default_rng(n)) for n in range(SOURCES)]
        for n, (x, y) in enumerate(self.streams):
            history = {"x": x[: YEAR + n].tolist(), "y": y[: YEAR + n].round(2).tolist()}
            self._send([{"session": f"source-{n}", "create": {}, "context": history}])
        watched = {"watch": True, "tags": {"site": "north", "kind": "temperature"}}
        self._send(
            [
                {"session": id, "create": watched | {"source": f"source-{n % SOURCES}"}}
                for n, id in enumerate(self.ids)
            ]
        )
        self.now = self.streams[0][0][YEAR] - HOUR

    def _send(self, operations: list[dict[str, Any]]) -> None:
        for start in range(0, len(operations), BATCH):
            body = {"operations": operations[start : start + BATCH]}
            results = self.http.post("/v1/batch", json=body, timeout=600).json()["results"]
            if problems := [result for result in results if "code" in result]:
                raise RuntimeError(problems[0])

    def tick(self) -> None:
        """A point and a status for every session."""
        operations = []
        for n, id in enumerate(self.ids):
            at = YEAR + n % SOURCES + self.ticks_sent
            x, y = (float(values[at]) for values in self.streams[n % SOURCES])
            point = {"x": [x], "y": [round(y, 2) + 15 * (n % BROKEN_ONE_IN == 0)]}
            operations.append({"session": id, "context": point, "status": True, "now": x})
        self._send(operations)
        self.ticks_sent, self.now = self.ticks_sent + 1, self.now + HOUR

    def alarms(self) -> int:
        query = {"state": "alarm", "limit": 1000, "now": self.now}
        return len(self.http.get("/v1/sessions", params=query).json()["sessions"])

    def scrape(self) -> int:
        return len(self.http.get("/v1/metrics", params={"now": self.now}).content)


def _cost(processes: Sequence[Process], work: Callable[[], object]) -> float:
    before = cpu_seconds(processes)
    work()
    return cpu_seconds(processes) - before


def measure(service: Service, redis: Redis | None, sessions: int, ticks: int) -> list[list[str]]:
    stores = [redis] if redis else []
    both, fleet = [service, *stores], Fleet(service.http, sessions, ticks + 1)
    rounds = []
    for _ in range(ticks):
        alone, busy = (drive(service, [Call("/healthz")], 1, n) for n in (1, 16))
        health = [each.cpu_seconds / each.requests for each in (alone, busy)]
        rounds.append([_cost(both, fleet.tick) / sessions, *health])
    tick, health_alone, health_busy = np.array(rounds).T
    memory = sum(each.memory_info().rss for each in service.family())
    rows = [
        ["A point and a status, ms", f"{1e3 * np.median(tick):.2f}"],
        ["/healthz on 1 connection, ms", f"{1e3 * np.median(health_alone):.3f}"],
        ["Their ratio", f"{np.median(tick / health_alone):.1f}"],
        ["The ratio with /healthz on 16 connections", f"{np.median(tick / health_busy):.1f}"],
        ["The worker's memory, MB", f"{memory / 1e6:.0f}"],
    ]
    if redis:
        used = redis.client.info("memory")["used_memory"]
        rows.append(
            ["Redis memory for each session, KB", f"{used / (sessions + SOURCES) / 1e3:.0f}"]
        )
    # A worker that has just started has nothing cached, so it could not hide any decoding.
    service.kill()
    service.start()
    for name, work in {"alarms": fleet.alarms, "bytes of metrics": fleet.scrape}.items():
        started, cold = time.perf_counter(), _cost(both, work)
        waited, warm = time.perf_counter() - started, _cost(both, work)
        figures = f"{1e3 * cold:.0f} ({1e3 * waited:.0f} by the clock), then {1e3 * warm:.0f}"
        rows.append([f"Listing {work():,} {name} after a restart, ms", figures])
    uncached = _cost(both, fleet.tick) / sessions
    return [*rows, ["A point and a status with nothing cached, ms", f"{1e3 * uncached:.2f}"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--ticks", type=int, default=7)
    parser.add_argument("--cache-megabytes", type=int)
    parser.add_argument("--sqlite", action="store_true")
    args = parser.parse_args()
    settings = {"cache_megabytes": args.cache_megabytes} if args.cache_megabytes else {}
    with ExitStack() as stack:
        folder, redis = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if not args.sqlite:
            redis = stack.enter_context(Redis(folder / "redis", "--appendonly", "yes"))
        service = stack.enter_context(Service(folder, redis.url if redis else "", **settings))
        rows = measure(service, redis, args.sessions, args.ticks)
    print(table([f"{args.sessions:,} watched sessions", ""], rows))


if __name__ == "__main__":
    main()
