"""CPU for a backtest of twenty moments, in single forecasts from the same moments.

The two take turns, so that each ratio is of one moment's speed.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from benchmarks.costs import Stream
from benchmarks.load import cpu_seconds
from benchmarks.processes import Service
from benchmarks.speed import summary
from cnpserve import Client, RemoteSession, Session

MOMENTS, AHEAD, HISTORY = 20, "48h", 8760


def _ratio(session: Session | RemoteSession, clock: Callable[[], float], repeats: int) -> float:
    began = clock()
    for _ in range(repeats):
        rows = session.backtest(AHEAD, count=MOMENTS).rows
    together, moments = clock() - began, sorted({row["as_of"] for row in rows})
    began = clock()
    for moment in moments * repeats:
        session.predict(ahead=AHEAD, as_of=moment, interval=0.9)
    return len(moments) * together / (clock() - began)


def main(rounds: int = 5, repeats: int = 3) -> None:
    stream = Stream(HISTORY)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        client, cases = Client(service.url), dict[str, tuple[Any, Callable[[], float]]]()
        for name, drivers in (("", None), (", three drivers", stream.drivers)):
            names = list(drivers or ()) or None
            local, remote = Session(drivers=names), client.session(drivers=names)
            local.observe(stream.x, stream.y, drivers=drivers)
            remote.observe(stream.x, stream.y, drivers=drivers)
            cases[f"Session{name}"] = local, time.process_time
            cases[f"service{name}"] = remote, lambda: cpu_seconds([service])
        # The first round loads the graphs.
        _, *ratios = (
            {name: _ratio(*case, repeats) for name, case in cases.items()}
            for _ in range(rounds + 1)
        )
    print(summary(f"single forecasts that {MOMENTS} moments cost", ratios, ".1f"))


if __name__ == "__main__":
    typer.run(main)
