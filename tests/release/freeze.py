"""Record what a released model answers: `python -m release.freeze NAME@VERSION ...`.

Run it with tests/ on the path. Each model gets a file in tests/release/frozen, which is never
written again: a session that pins the model must give these answers in every later release.
"""

import json
import sys
from pathlib import Path

import numpy as np

from cnpserve import Session
from cnpserve.core.catalog import Catalog

FROZEN = Path(__file__).with_name("frozen")
HOUR = 3600.0


def series_cases(rng):
    def seasonal(count):
        hours = np.arange(float(count))
        y = 20 + 4 * np.sin(hours * np.pi / 12) + 2 * (hours // 24 % 7 > 4) + 0.002 * hours
        return 1.7e9 + HOUR * hours, y + rng.normal(0, 0.4, count)

    def ends_and_middle(x):
        shares = [-0.3, 0.001, 0.25, 0.5, 0.503, 0.8, 0.999, 1.001, 1.02, 1.2, 2.5, 9]
        return x.min() + np.ptp(x) * np.array(shares)

    uneven = np.sort(rng.uniform(0, 10, 60))
    repeated = np.repeat(np.arange(12.0), 3)
    x, y = seasonal(500)
    outside_gap = np.abs(np.arange(500) - 250) > 15
    cases = {
        "one place": ({}, np.full(3, 2.0), np.array([4.0, 5, 7])),
        "constant": ({}, uneven, np.full(60, 7.5)),
        "line": ({}, uneven, 3 - 2 * uneven),
        "small": ({}, uneven[::6], np.sin(uneven[::6]) + rng.normal(0, 0.1, 10)),
        "uneven": ({}, uneven, np.sin(uneven**2 / 6) + (uneven > 6) + rng.normal(0, 0.1, 60)),
        "repeated": ({}, repeated, np.sqrt(repeated) + rng.normal(0, 0.2, 36)),
        "gap": ({}, x[outside_gap], y[outside_gap]),
        "full": ({}, *seasonal(9000)),
        "windowed": ({"window": 700 * HOUR}, *seasonal(5000)),
        "log": ({"transform": "log"}, x, np.exp(y / 4)),
    }
    for name, (options, x, y) in cases.items():
        yield name, options, x, y, ends_and_middle(x)


def map_cases(rng):
    def surface(count, noise=0.1):
        share = rng.random_sample((count, 2))
        y = np.sin(5 * share[:, 0]) * np.cos(3 * share[:, 1]) + share[:, 1]
        return share, y + rng.normal(0, noise, count)

    targets = np.vstack([rng.random_sample((9, 2)), [[1.1, 0.5], [-0.5, 2], [7, 7]]])
    share, y = surface(120)
    cases = {
        "plane": ({}, [0, 0], [1, 1], share, share @ [2.0, -1]),
        "small": ({}, [0, 0], [10, 10], *surface(12)),
        "unrelated units": ({}, [280, 1e5], [40, 9e5], share, y),
        "repeated": ({}, [0, 0], [3, 1], np.tile(share[:40], (3, 1)), y[:40].repeat(3)),
        "full": ({}, [0, 0], [100, 60], *surface(9000, 0.3)),
        "log": ({"transform": "log"}, [0, 0], [1, 1], share, np.exp(2 * y)),
        "lonlat": ({"coordinates": "lonlat"}, [177, 55], [6, 3], share, y),
    }
    for name, (options, origin, size, share, y) in cases.items():
        yield name, options, origin + share * size, y, origin + targets * size


def experiment_cases(rng):
    for inputs, count in [(1, 15), (5, 40), (8, 300)]:
        x = rng.random_sample((count + 8, inputs)) * 10.0 ** np.arange(inputs)
        y = np.sin(4 * x[:, 0]) + x[:, -1] / x[:, -1].max() + rng.normal(0, 0.05, len(x))
        yield f"{inputs} inputs", {}, x[:count], y[:count], x[count:]


def trained_range_cases(manifest, rng):
    low, high = np.array(manifest.inputs.range).T
    targets = low + (high - low) * np.vstack([rng.random_sample((10, len(low))), [1.5] * len(low)])
    for name, count in [("empty", 0), ("small", 8), ("medium", 45), ("full", 5000)]:
        share = rng.random_sample((count, len(low)))
        y = 0.5 + 0.3 * np.sin(7 * share.sum(1, keepdims=True))
        y = y + rng.normal(0, 0.02, (count, manifest.outputs.size))
        yield name, {}, low + share * (high - low), y, targets


def drawing_cases(rng):
    rows, columns = np.mgrid[:28, :28] - 13.5

    def petals(count):
        radius = 8 + 3 * np.cos(count * np.arctan2(rows, columns) + rng.normal(0, 0.4))
        return (1.5 - np.abs(np.hypot(rows, columns) - radius)).clip(0, 1)

    for name, labels, shots in [("small", 3, 1), ("full", 8, 4)]:
        kinds = np.repeat(np.arange(labels), shots)
        x, targets = np.array([petals(k) for k in kinds]), np.array([petals(k) for k in (1, 2, 9)])
        yield name, {}, x, kinds.astype(str), targets


def cases(manifest):
    # NumPy promises that RandomState's streams never change, and makes no such promise elsewhere.
    rng = np.random.RandomState(0)
    if manifest.inputs.kind == "drawings":
        return drawing_cases(rng)
    if manifest.inputs.range:
        return trained_range_cases(manifest, rng)
    if manifest.inputs.size > 2:
        return experiment_cases(rng)
    return series_cases(rng) if manifest.inputs.size == 1 else map_cases(rng)


def answers(reference):
    """The answers of the model `name@version`, by case."""
    found = {}
    for name, options, x, y, targets in cases(Catalog().find(reference).manifest):
        session = Session(reference, **options)
        if len(x):
            session.observe(x, y)
        prediction = session.predict(targets)
        fields = ["probabilities"] if prediction.labels else ["mean", "variance"]
        found[name] = {field: getattr(prediction, field).tolist() for field in fields}
    return found


if __name__ == "__main__":
    FROZEN.mkdir(exist_ok=True)
    for reference in sys.argv[1:]:
        with (FROZEN / f"{reference}.json").open("x") as file:
            json.dump(answers(reference), file)
