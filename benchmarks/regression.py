"""Each kind of request's CPU time, as a multiple of another checkout's. Needs wrk and redis-server.

Both serve version 1 models, so that the ratio is the service's and not a model's.
"""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import typer

from benchmarks.load import Call, drive
from benchmarks.processes import Redis, Service
from benchmarks.speed import stream, summary
from cnpserve import Client

_POINT = {"x": ["$X"], "y": [0.25]}
_FLEET = 200


def _workloads(client: Client) -> dict[str, list[Call]]:
    near_zero, targets = np.linspace(-2, 2, 100).round(4).tolist(), {"x": stream(100)["x"]}
    client.session("gp-fixed@1", id="fixed").observe(near_zero[::5], np.sin(near_zero[::5]))
    for id in ("read", "written", "both", "bulk"):
        client.session("curve@1", id=id).observe(**stream(5000))
    fleet = [client.session("curve@1", id=f"sensor-{n}").id for n in range(_FLEET)]
    client.batch({"session": id, "context": {"x": [0, 30], "y": [0, 1]}} for id in fleet)
    ticks = [{"session": id, "context": _POINT} for id in fleet]
    return {
        "`/healthz`": [Call("/healthz")],
        "add a point": [Call("/v1/sessions/written/context", _POINT)],
        "`gp-fixed`, 1 target by GET": [Call("/v1/sessions/fixed/predictions?x=1")],
        "`gp-fixed`, 100 targets": [Call("/v1/sessions/fixed/predictions", {"x": near_zero})],
        "`curve`, 100 targets": [Call("/v1/sessions/read/predictions", targets)],
        "a write, then 100 targets": [
            Call("/v1/sessions/both/context", _POINT),
            Call("/v1/sessions/both/predictions", targets),
        ],
        "a grid of 300": [Call("/v1/sessions/read/predictions?grid=0,30,300")],
        "describe a session": [Call("/v1/sessions/fixed")],
        "10,000 points in one write": [Call("/v1/sessions/bulk/context", stream(10_000))],
        f"a batch of {_FLEET} points": [Call("/v1/batch", {"operations": ticks})],
    }


def main(checkout: Path, rounds: int = 9, seconds: int = 1, only: str = "") -> None:
    """CHECKOUT is a folder with the other version's source. --only picks rows by a pattern."""
    with ExitStack() as stack:
        folder, servers = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for version in ("this", "other"):
            redis = stack.enter_context(Redis(folder / f"redis-{version}"))
            service = Service(folder / version, redis.url)
            if version == "other":
                sources = (str(checkout.resolve() / part) for part in ("app", "models"))
                service.variables["PYTHONPATH"] = os.pathsep.join(sources)
            servers[version] = (stack.enter_context(service), redis)
            workloads = _workloads(Client(service.url))

        def cost(version: str, calls: list[Call]) -> float:
            service, redis = servers[version]
            found = drive(service, calls, seconds, helpers=[redis])
            if not found.requests:
                raise RuntimeError(f"`{version}` answered no {calls[0].path}. Raise --seconds.")
            return found.cpu_seconds / found.requests

        def ratio(calls: list[Call]) -> float:
            # Both run at once, so that whatever disturbs the machine disturbs both.
            with ThreadPoolExecutor() as pool:
                this, other = pool.map(cost, ["this", "other"], [calls, calls])
            return this / other

        chosen = {name: calls for name, calls in workloads.items() if re.search(only, name)}
        ratios = [{name: ratio(calls) for name, calls in chosen.items()} for _ in range(rounds)]
    print(summary("CPU, this / the other", ratios, ".2f"))


if __name__ == "__main__":
    typer.run(main)
