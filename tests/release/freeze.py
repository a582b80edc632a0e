"""Record what a released model answers: `python -m release.freeze NAME@VERSION ...`.

Run it with tests/ on the path. Each model gets a file in tests/release/frozen, and a second if it
has cases in rule_cases.py. A recorded case is never written again: a session that pins the model
must give these answers in every later release. To correct a wrong answer, take its case out of the
file first.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np

from cnpserve import Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.state import State
from release.rule_cases import RULE_CASES

FROZEN = Path(__file__).with_name("frozen")
HOUR = 3600.0
LEVELS = [0.05, 0.5, 0.95, 0.9999]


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


def map_cases(rng, ripple):
    def surface(count, noise=0.1):
        share = rng.random_sample((count, 2))
        y = np.sin(5 * share[:, 0]) * np.cos(3 * share[:, 1]) + share[:, 1]
        return share, y + rng.normal(0, noise, count)

    targets = np.vstack([rng.random_sample((9, 2)), [[1.1, 0.5], [-0.5, 2], [7, 7]]])
    share, y = surface(120)
    cases = {
        "plane": (
            {},
            [0, 0],
            [1, 1],
            share,
            share @ [2.0, -1] + ripple * np.sin(1e3 * share[:, 0]),
        ),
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
    if manifest.inputs.size == 1:
        return series_cases(rng)
    # On an exact plane the errors are mere rounding, which this family's decoder reads as a skew.
    return map_cases(rng, ripple=1e-3 * (manifest.family == "surface-2"))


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


def _drivers(case, rows):
    return {name: values[rows] for name, values in case.drivers.items()} or None


def _session_of(reference, case):
    session = Session(case.made_by or reference, **case.options)
    session.observe(case.x, case.y, noise=case.noise, drivers=_drivers(case, slice(len(case.x))))
    if case.made_by:
        old = session._state
        engine = Engine(Catalog().find(reference), old.engine.options, old.engine.model)
        session._state = State(engine, engine.fold([old.summary]))
    return session


def rule_answers(reference, name):
    """The answers of one of the model's cases in rule_cases.py. Targets are the last axis."""
    case = RULE_CASES[reference][name](np.random.RandomState(zlib.crc32(name.encode())))
    session = _session_of(reference, case)
    drivers = _drivers(case, slice(len(case.x), None))
    prediction = session.predict(case.targets, quantiles=LEVELS, drivers=drivers)
    found = {
        "mean": prediction.mean,
        "variance": prediction.variance,
        "quantiles": prediction.quantiles.T,
    }
    if "latent" in case.extras:
        found["latent"] = np.sqrt(session.predict(case.targets, latent=True).variance)
    if "samples" in case.extras:
        found["samples"] = session.sample(case.targets, 2, seed=0).samples
    if "suggestion" in case.extras:
        found["suggestion"] = session.suggest(3, candidates=case.targets, goal="maximize").x
    if "z" in case.extras:
        y = case.y.mean() + 9 * case.y.std() * (-1) ** np.arange(len(case.targets))
        found["z"] = session.observe(case.targets, y, score=True).z
    found = {field: np.asarray(values).tolist() for field, values in found.items()}
    return found | {"warnings": sorted(warning.code for warning in prediction.warnings)}


def record_rules(reference):
    """Add the cases that are not recorded yet, one to a line, to ten digits."""
    path = FROZEN / f"{reference}.rules.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    lines = []
    for name in RULE_CASES[reference]:
        text = json.dumps(recorded.get(name) or rule_answers(reference, name))
        rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.10g}"))
        lines.append(f'"{name}": {json.dumps(rounded)}')
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for reference in sys.argv[1:]:
        if not (path := FROZEN / f"{reference}.json").exists():
            path.write_text(json.dumps(answers(reference)))
        if reference in RULE_CASES:
            record_rules(reference)
