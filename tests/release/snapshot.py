"""Keep what a release has promised: `python -m release.snapshot NAME`, with tests/ on the path.

It writes tests/release/snapshots/NAME. A snapshot is never changed once it is released.
"""

import gzip
import inspect
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

import typer

import cnpserve
from benchmarks.processes import Redis, Service
from cnpserve import Client, Session
from cnpserve.api.app import create_app
from cnpserve.cli import app
from support import MODELS, ROOT, cnp, points_for

SNAPSHOTS = Path(__file__).with_name("snapshots")
CASES = {model: {"model": model} for model in MODELS} | {
    "windowed": {"model": "curve", "window": 6, "transform": "log"},
    "lonlat": {"model": "field", "coordinates": "lonlat"},
    "surface": {"model": "surface", "inputs": 8},
    "pinned": {"model": "curve@1", "window": 6},
    "driven": {"model": "curve", "drivers": ["heat"], "holidays": "ES-MD"},
    "watched": {
        "model": "curve",
        "watch": True,
        "tags": {"site": "north"},
        "timezone": "Europe/Paris",
        "periods": [3],
        "y_min": -5,
    },
    "accepted": {"model": "curve", "watch": True, "accepted_until": 3},
}


def surface():
    """Every public name, argument and flag."""
    names = set(cnpserve.__all__)
    for name in cnpserve.__all__:
        for member, value in vars(kind := getattr(cnpserve, name)).items():
            if inspect.isroutine(value) and (member == "__init__" or member[0] != "_"):
                parameters = inspect.signature(getattr(kind, member)).parameters.values()
                names |= {
                    f"{name}.{member}({p.name}{'=' if p.kind == p.KEYWORD_ONLY else f' at {n}'})"
                    for n, p in enumerate(parameters)
                }
    for name, command in typer.main.get_command(app).commands.items():
        names |= {
            f"cnp {name} {flag}" for p in command.params for flag in p.opts + p.secondary_opts
        }
    return sorted(names)


def fill(session, model, drivers=()):
    x, y = points_for(model.partition("@")[0], 13)
    session.observe(x[:8], y[:8], drivers=dict.fromkeys(drivers, (1, None, *range(6))) or None)
    session.observe(x[8:], y[8:])
    session.retract(x[12:], y[12:])


def filled(create, options):
    """A session of one of CASES, from `create`, which is Session or a client's `session`."""
    at_first = {name: value for name, value in options.items() if name != "accepted_until"}
    fill(session := create(**at_first), options["model"], options.get("drivers", ()))
    if "accepted_until" in options:
        session.update(accepted_until=options["accepted_until"])
    return session


def write_own_model(folder):
    columns = ["--id", "batch", "--x", "hour", "--y", "sugar", "--y-min", 0, "--minutes", 0.2]
    cnp(
        "train", ROOT / "examples/batches.csv", *columns, "--output", folder / "models/own"
    ).check_returncode()
    for script in folder.glob("models/own/1/*.pt"):
        script.unlink()
    session = Session("own", models=folder / "models")
    session.observe([0, 12, 24], [121, 112, 81])
    session.save(folder / "own.session")
    (folder / "own.json").write_text(json.dumps(session.predict([36, 60]).mean.tolist()))


def write(folder):
    folder.mkdir(parents=True)
    write_own_model(folder)
    (folder / "openapi.json").write_text(json.dumps(create_app().openapi(), indent=1))
    (folder / "surface.txt").write_text("\n".join(surface()) + "\n")
    answers = {}
    for name, options in CASES.items():
        session = filled(Session, options)
        session.save(folder / f"{name}.session")
        found = session.predict(
            targets := points_for(options["model"].partition("@")[0], 12)[0][-3:]
        )
        answers[name] = {
            "x": targets,
            "label": found.label,
            "mean": found.mean.tolist(),
            "variance": found.variance.tolist(),
        }
    (folder / "answers.json").write_text(json.dumps(answers))
    with tempfile.TemporaryDirectory() as scratch, Redis(Path(scratch)) as redis:
        for store in ("", redis.url):
            with Service(Path(scratch), store) as service:
                for name, options in CASES.items():
                    filled(Client(service.url).session, options | {"id": name})
        redis.client.save()
        sqlite3.connect(f"{scratch}/sessions.db").execute("VACUUM INTO ?", [f"{scratch}/whole.db"])
        for source, name in (("dump.rdb", "dump.rdb.gz"), ("whole.db", "sessions.db.gz")):
            (folder / name).write_bytes(gzip.compress(Path(scratch, source).read_bytes()))


if __name__ == "__main__":
    write(SNAPSHOTS / sys.argv[1])
