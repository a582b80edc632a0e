"""CPU time per request, Redis included, over interleaved rounds. Needs wrk and redis-server."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.load import Call, drive
from benchmarks.peers import peers
from benchmarks.processes import Redis, Service, Web
from cnpserve import Client
from cnpserve.core.catalog import Catalog
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import Served

FLEET = 1000
_POINT = {"x": ["$X"], "y": [0.25]}
_TARGETS = np.linspace(0, 30, 100).round(4).tolist()
_NEAR_ZERO = np.linspace(-2, 2, 100).round(4).tolist()
_SIZES = {"thousand": 1000, "million": 1_000_000}


def stream(count: int) -> dict[str, Any]:
    rng = np.random.default_rng(count)
    x = rng.uniform(0, 30, count)
    return {
        "x": x.round(6).tolist(),
        "y": (np.sin(x) + rng.normal(0, 0.2, count)).round(4).tolist(),
    }


def _workloads(client: Client) -> dict[str, list[Call]]:
    for name, count in _SIZES.items():
        points = stream(count)
        client.session(id=f"source-{name}").observe(points["x"], points["y"])
    client.session("gp-fixed", id="fixed").observe(_NEAR_ZERO[::5], np.sin(_NEAR_ZERO[::5]))
    fleet = [client.session(id=f"sensor-{n}").id for n in range(FLEET)]
    client.batch({"session": id, "context": {"x": [0, 30], "y": [0, 1]}} for id in fleet)
    found = {
        "healthz": [Call("/healthz")],
        "gp-fixed": [Call("/v1/sessions/fixed/predictions", {"x": _NEAR_ZERO})],
        "absorb": [Call("/v1/sessions/bulk/context", stream(10_000))],
        "separate": [Call(f"/v1/sessions/{id}/context", _POINT) for id in fleet],
        "batch": [
            Call("/v1/batch", {"operations": [{"session": i, "context": _POINT} for i in fleet]})
        ],
    }
    client.session(id="bulk")
    for name in _SIZES:
        # Writes are spread over copies, so that a session stays near the size that it starts at.
        copies = [f"/v1/sessions/{name}-{n}" for n in range(8)]
        writes = [Call(f"{copy}/context", _POINT) for copy in copies]
        reads = [Call(f"{copy}/predictions", {"x": _TARGETS}) for copy in copies]
        found[f"add {name}"] = writes
        found[f"both {name}"] = [call for pair in zip(writes, reads, strict=True) for call in pair]
        found[f"read {name}"] = reads
    return found


def _fresh_copies(client: Client, size: str) -> None:
    for id in (f"{size}-{n}" for n in range(8)):
        client.session(id=id, source=f"source-{size}").delete()
        client.session(id=id, source=f"source-{size}").predict([1])


def _stalls(service: Service, small: list[Call], seconds: int) -> str:
    large = {
        "nothing": None,
        "writes of 200,000 points": Call("/v1/sessions/bulk/context", stream(200_000)),
        "predictions of 200,000 targets": Call(
            "/v1/sessions/bulk/predictions", {"x": _TARGETS * 2000}
        ),
    }
    rows = []
    for name, call in large.items():
        with ThreadPoolExecutor(1) as beside:
            running = beside.submit(drive, service, [call], seconds) if call else None
            rows.append([name, f"{1e3 * drive(service, small, seconds).p99_seconds:.1f}"])
            if running:
                running.result()
    return table(["beside a stream of", "p99 of adding a point, ms"], rows)


def _ratios(cost: dict[str, float], rivals: list[str]) -> dict[str, float]:
    """The measures of one round."""
    after = {name: 2 * cost[f"both {name}"] - cost[f"add {name}"] for name in _SIZES}
    unit = cost["healthz"]
    return {
        **{
            f"{name} / `gp-fixed`, 100 predictions": cost[name] / cost["gp-fixed"]
            for name in rivals
        },
        "add a point / `/healthz`": cost["add thousand"] / unit,
        "`curve`, 100 predictions after a write / `/healthz`": after["thousand"] / unit,
        "the same with no write between / `/healthz`": cost["read thousand"] / unit,
        "add a point: at a million / at a thousand": cost["add million"] / cost["add thousand"],
        "predict after a write: at a million / at a thousand": after["million"] / after["thousand"],
        "millions of points absorbed a second": 0.01 / cost["absorb"],
        f"{FLEET:,} separate writes / one batch": FLEET * cost["separate"] / cost["batch"],
    }


def summary(header: str, rounds: list[dict[str, float]], style: str, scale: float = 1) -> str:
    rows = []
    for name in rounds[0]:
        figures = np.percentile([scale * each[name] for each in rounds], [50, 25, 75])
        median, low, high = (format(figure, style) for figure in figures)
        rows.append([name, median, f"{low} to {high}"])
    return table([header, "median", "middle half of rounds"], rows)


def main(
    rounds: int = 11,
    seconds: int = 1,
    connections: int = 1,
    environments: Path | None = None,
    stalls: bool = True,
) -> None:
    """With --environments, MLServer and BentoML are installed in that folder, and measured too."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(Redis(folder / "redis", "--appendonly", "yes"))
        started = time.monotonic()
        service = stack.enter_context(Service(folder / "service", redis.url))
        print(f"start to ready: {time.monotonic() - started:.2f} s")
        client = Client(service.url)
        client.predict([1, 2, 4], [1, 5, 2], _TARGETS)
        print(f"memory with `curve` loaded: {service.family()[0].memory_info().rss / 1e6:.0f} MB\n")
        jobs: dict[str, tuple[Web, list[Call]]] = {
            name: (service, calls) for name, calls in _workloads(client).items()
        }
        model, rivals = Catalog().find("gp-fixed"), []
        if environments:
            # The peers write no access log, so in this comparison neither does cnpserve.
            silent = stack.enter_context(Service(folder / "silent", redis.url, access_log=False))
            # It moves to the end of a round, to run just before them.
            jobs["gp-fixed"] = (silent, jobs.pop("gp-fixed")[1])
            x = np.array(_NEAR_ZERO[::5])[:, None]
            sums = Served(model).state(x, np.sin(x)).summary.sums[0].tolist()
            decoder = Path(str(model.folder)) / "decoder.onnx"
            for name, server, call in peers(environments, folder, decoder, sums, _NEAR_ZERO):
                jobs[name] = (stack.enter_context(server), [call])
                rivals.append(name)
        costs: list[dict[str, float]] = [{} for _ in range(rounds)]
        for cost in costs:
            for name, (server, calls) in jobs.items():
                if (size := name.rpartition(" ")[2]) in _SIZES:
                    _fresh_copies(client, size)
                # Writes and reads must alternate, and a large request must not outlast its round.
                at_once = 1 if name.startswith(("both", "absorb", "batch")) else connections
                lasting = seconds * (4 if name == "batch" else 1)
                found = drive(server, calls, lasting, at_once, [redis] * (name not in rivals))
                cost[name] = found.cpu_seconds / found.requests
        print(summary("CPU per request, µs", costs, ",.0f", 1e6), end="\n\n")
        print(summary("ratio within a round", [_ratios(cost, rivals) for cost in costs], ".2f"))
        if stalls:
            print("\n" + _stalls(service, jobs["add thousand"][1], 10 * seconds))


if __name__ == "__main__":
    typer.run(main)
