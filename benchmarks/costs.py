"""CPU to add a point to a year of hourly readings and forecast 48 steps, beside Chronos-2.

The jobs take turns, so that each ratio is of one moment's speed. Chronos-2 needs
`pip install chronos-forecasting`.
"""

import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.forecasting import STEPS_AHEAD, chronos
from benchmarks.load import cpu_seconds
from benchmarks.processes import Service
from benchmarks.speed import summary
from cnpserve import Client, Prediction, Session
from cnpserve.core.times import HOUR
from cnpserve_training.evaluation.base import DECILES

HISTORY, SESSIONS, TICKS = 8760, 128, 48
"""Readings at the start; sessions in a batch; and forecasts of a lone session in a round."""

Job = Callable[[], float]
"""Runs one round, and gives the CPU seconds for each forecast."""


class Stream:
    """A daily cycle, the effect of three drivers, and noise."""

    def __init__(self, hours: int) -> None:
        rng, hour = np.random.default_rng(0), np.arange(hours)
        self.drivers = {name: rng.normal(0, 0.1, hours).cumsum() for name in "abc"}
        self.x = 1.7e9 // HOUR * HOUR + HOUR * hour
        self.y = np.sin(2 * np.pi * hour / 24) + self.drivers["a"] + rng.normal(0, 0.1, hours)

    def drivers_at(self, rows: slice) -> dict[str, Any]:
        return {name: values[rows] for name, values in self.drivers.items()}


def _alone(stream: Stream, model: str, driven: bool = False) -> Job:
    def drivers(rows: slice) -> dict[str, Any] | None:
        return stream.drivers_at(rows) if driven else None

    def observe(rows: slice) -> None:
        session.observe(stream.x[rows], stream.y[rows], drivers=drivers(rows))

    session, hours = (
        Session(model, drivers=list(stream.drivers) if driven else None),
        count(HISTORY),
    )
    observe(slice(HISTORY))

    def job() -> float:
        began = time.process_time()
        for _ in range(TICKS):
            hour = next(hours)
            observe(slice(hour, hour + 1))
            later = slice(hour + 1, hour + 1 + STEPS_AHEAD)
            session.predict(stream.x[later], quantiles=DECILES.tolist(), drivers=drivers(later))
        return (time.process_time() - began) / TICKS

    return job


def _batched(stream: Stream, model: str, service: Service) -> Job:
    """The time is the whole service's, with its HTTP, JSON and store."""
    client, hours = Client(service.url, timeout=600), count(HISTORY)
    source = client.session(model)
    source.observe(stream.x[:HISTORY], stream.y[:HISTORY])
    ids = [client.session(source=source.id).id for _ in range(SESSIONS)]

    def job() -> float:
        hour, before = next(hours), cpu_seconds([service])
        operation = {
            "context": {"x": stream.x[hour], "y": stream.y[hour]},
            "ahead": STEPS_AHEAD * HOUR,
            "quantiles": DECILES.tolist(),
        }
        results = client.batch({"session": id, **operation} for id in ids)
        assert all(isinstance(result, Prediction) for result in results)
        return (cpu_seconds([service]) - before) / SESSIONS

    return job


def _peer(stream: Stream, driven: bool) -> Job:
    forecast, past = chronos(), slice(HISTORY + STEPS_AHEAD)

    def job() -> float:
        began = time.process_time()
        forecast(stream.y[:HISTORY], stream.drivers_at(past) if driven else {})
        return time.process_time() - began

    return job


def main(model: str = "curve", earlier: str = "curve@2", rounds: int = 7) -> None:
    stream = Stream(HISTORY + (rounds + 2) * TICKS + STEPS_AHEAD)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        jobs = {
            "Chronos-2": _peer(stream, driven=False),
            "alone": _alone(stream, model),
            f"{earlier} alone": _alone(stream, earlier),
            "in a batch": _batched(stream, model, service),
            f"{earlier} in a batch": _batched(stream, earlier, service),
            "Chronos-2 with drivers": _peer(stream, driven=True),
            "with drivers": _alone(stream, model, driven=True),
        }
        # The first round loads the graphs.
        _, *times = ({name: job() for name, job in jobs.items()} for _ in range(rounds + 1))
    pairs = [("Chronos-2", name) for name in list(jobs)[1:5]]
    pairs += [("Chronos-2 with drivers", "with drivers"), (f"{earlier} in a batch", "in a batch")]
    ratios = [{f"{a} / {b}": each[a] / each[b] for a, b in pairs} for each in times]
    print(summary("CPU for a forecast, ms", times, ",.2f", 1e3), end="\n\n")
    print(summary("ratio within a round", ratios, ".2f"))


if __name__ == "__main__":
    typer.run(main)
