"""How long one owner waits for a 300-point grid, beside eight of another's costliest requests."""

import asyncio
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson
import typer

from benchmarks.load import Call, cpu_seconds
from benchmarks.processes import Service
from benchmarks.speed import stream
from cnpserve import Client
from cnpserve.markdown import table

AT_ONCE = 8
GRID = "/v1/sessions/small/predictions?grid=0,30,300"


def _costliest(client: Client) -> dict[str, Call]:
    """Requests at the default limits, and the sessions that they need."""
    rng = np.random.default_rng(0)
    places, pixels = rng.uniform(0, 31, (200_000, 2)).round(3), rng.integers(0, 32, (400, 2))
    client.session("field", id="field").observe(places[:3000], np.sin(places[:3000].sum(1) / 3))
    client.session("faces", id="faces").observe(pixels[:50], rng.random((50, 3)))
    client.session(id="curve").observe(**stream(5000))
    drawings = (rng.random((2000, 28, 28)) < 0.1).astype(int)
    client.session("characters", id="characters").observe(drawings[:2], ["a", "b"])
    operations = [{"session": "curve", "x": stream(20)["x"]}] * 10_000
    bodies: dict[str, tuple[str, dict[str, Any]]] = {
        "`faces`, 500 draws of 400": ("faces/samples", {"x": pixels, "count": 500}),
        "`field`, 500 draws of 400": ("field/samples", {"x": places[:400], "count": 500}),
        "`curve`, 500 draws of 400": ("curve/samples", {"x": stream(400)["x"], "count": 500}),
        "`field`, 200,000 targets": ("field/predictions", {"x": places}),
        "256 of 200,000 candidates": ("field/suggestions", {"count": 256, "candidates": places}),
        "2,000 drawings": ("characters/predictions", {"x": drawings}),
        "a write of 200,000 points": ("curve/context", stream(200_000)),
    }
    calls = {name: Call(f"/v1/sessions/{path}", body) for name, (path, body) in bodies.items()}
    return calls | {"a batch of 10,000 predictions": Call("/v1/batch", {"operations": operations})}


async def _grid_seconds(http: httpx.AsyncClient, count: int) -> list[float]:
    found = []
    for _ in range(count):
        await asyncio.sleep(0.03)
        started = time.perf_counter()
        (await http.get(GRID, headers={"Authorization": "Bearer light"})).raise_for_status()
        found.append(time.perf_counter() - started)
    return found


async def _repeat(http: httpx.AsyncClient, path: str, body: bytes) -> None:
    headers = {"Authorization": "Bearer heavy", "Content-Type": "application/json"}
    while True:
        reply = await http.post(path, content=body, headers=headers)
        if reply.status_code != httpx.codes.SERVICE_UNAVAILABLE:
            reply.raise_for_status()


async def _row(service: Service, call: Call, count: int) -> list[str]:
    body = orjson.dumps(call.body, option=orjson.OPT_SERIALIZE_NUMPY)
    async with httpx.AsyncClient(base_url=service.url, timeout=None, trust_env=False) as http:
        idle = float(np.median(await _grid_seconds(http, count)))
        async with asyncio.TaskGroup() as group:
            heavy = [group.create_task(_repeat(http, call.path, body)) for _ in range(AT_ONCE)]
            await asyncio.sleep(1)
            ratios = np.array(await _grid_seconds(http, count)) / idle
            for task in heavy:
                task.cancel()
    before = cpu_seconds([service])
    await asyncio.sleep(2)
    median, slow = np.percentile(ratios, [50, 90])
    wasted = cpu_seconds([service]) - before
    return [f"{1e3 * idle:.1f}", f"{median:.1f}", f"{slow:.1f}", f"{wasted:.2f}"]


def main(count: int = 30) -> None:
    """Times are by the clock, so run this on a quiet machine."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), api_keys="ann:heavy,bo:light") as service,
    ):
        Client(service.url, api_key="light").session(id="small").observe(**stream(1000))
        calls = _costliest(Client(service.url, api_key="heavy"))
        rows = [[name, *asyncio.run(_row(service, call, count))] for name, call in calls.items()]
    ratios = ["median / idle", "90th percentile / idle"]
    print(table(["beside eight of", "idle, ms", *ratios, "CPU after they leave, s"], rows))


if __name__ == "__main__":
    typer.run(main)
