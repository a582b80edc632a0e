"""How far a worker's memory goes past its cache, under batches that miss the cache.

    python -m benchmarks.headroom

Needs Linux and redis-server.
"""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fleet import BATCH, YEAR
from benchmarks.processes import Redis, Service
from benchmarks.sensors import hourly
from cnpserve.markdown import table


def _peak_megabytes(service: Service) -> str:
    status = Path(f"/proc/{service.running.pid}/status").read_text()
    return str(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) // 1024)


def measure(service: Service, at_once: int) -> list[list[str]]:
    def send(operations: list[dict[str, Any]]) -> None:
        reply = service.http.post("/v1/batch", json={"operations": operations}, timeout=600)
        if problems := [result for result in reply.json()["results"] if "code" in result]:
            raise RuntimeError(problems[0])

    def for_each(**operation: object) -> list[dict[str, Any]]:
        return [{"session": f"s{n}", **operation} for n in range(BATCH)]

    rows = [["Just started", _peak_megabytes(service)]]
    x, y = (values.tolist() for values in hourly(YEAR + 1, np.random.default_rng(0)))
    send([{"session": "source", "create": {}, "context": {"x": x[:-1], "y": y[:-1]}}])
    send(for_each(create={"source": "source", "watch": True}))
    send(for_each(context={"x": x[-1:], "y": y[-1:]}, status=True))
    rows.append([f"A point and a status for each of {BATCH:,}", _peak_megabytes(service)])
    forecasts = for_each(ahead="200h", quantiles=[level / 10 for level in range(1, 10)])
    send(forecasts)
    rows.append(["Nine quantiles of 200 steps for each", _peak_megabytes(service)])
    starts = range(0, BATCH, BATCH // at_once)
    with ThreadPoolExecutor(at_once) as callers:
        list(callers.map(send, [forecasts[start:] + forecasts[:start] for start in starts]))
    return [*rows, [f"{at_once} such batches at once", _peak_megabytes(service)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache-megabytes", type=int, default=64)
    parser.add_argument("--at-once", type=int, default=4)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(Path(folder) / "redis") as redis,
        Service(Path(folder), redis.url, cache_megabytes=args.cache_megabytes) as service,
    ):
        rows = measure(service, args.at_once)
    print(table([f"With a cache of {args.cache_megabytes} MB", "Peak memory, MB"], rows))


if __name__ == "__main__":
    main()
