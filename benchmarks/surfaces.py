"""`surface` and `field` on exact functions, in a search, at scale and on clusters, beside a GP."""

import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import typer
from sklearn.gaussian_process import GaussianProcessRegressor

from benchmarks import rivals
from benchmarks.functions import FUNCTIONS, Function
from cnpserve import Session
from cnpserve.core.arrays import Floats
from cnpserve.markdown import table
from cnpserve_training.tasks import fields

app = typer.Typer(help=__doc__)

EXACT_SIZES = (20, 50, 100, 200)
SEARCHES = {"Branin": (5, 35), "Hartmann 6": (12, 70)}
"""How many points a search starts from at random, and ends with."""
GROWTH = (1000, 3000, 5000, 20_000, 100_000)


def _remembered(cache: Path | None, key: str, measure: Callable[[], float]) -> float:
    """A rival's result, which takes long and never changes."""
    kept = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in kept:
        kept[key] = measure()
        if cache:
            cache.write_text(json.dumps(kept, indent=1))
    return float(kept[key])


def _rmse(found: Floats, truth: Floats) -> float:
    return float(np.sqrt(np.mean((found - truth) ** 2)))


def _coverage(session: Session, x: Floats, y: Floats, latent: bool = False) -> float:
    found = session.predict(x, interval=0.9, latent=latent)
    return float(np.mean((found.lower <= y) & (y <= found.upper)))


def _session(x: Floats, y: Floats, noise: Floats | float | None = None) -> Session:
    session = Session("surface")
    session.observe(x, y, noise=noise)
    return session


def _exact_trial(name: str, size: int, seed: int, cache: Path | None) -> list[float]:
    """RMSE over the GP's with and without `noise`, the worst miss at the data, and coverage."""
    function, rng = FUNCTIONS[name], np.random.default_rng([seed, size])
    x, at = rng.random((size, function.inputs)), rng.random((300, function.inputs))
    y, truth = function.at(x), function.at(at)
    theirs = _remembered(
        cache, f"{name}/{size}/{seed}", lambda: _rmse(rivals.exact_process(x, y).predict(at), truth)
    )
    told, untold = _session(x, y, noise=0), _session(x, y)
    ratios = [_rmse(session.predict(at).mean, truth) / theirs for session in (told, untold)]
    return [*ratios, np.abs(told.predict(x).mean - y).max() / y.std(), _coverage(told, at, truth)]


@app.command()
def exact(seeds: int = 5, cache: Path | None = None) -> None:
    """RMSE over a Matérn 5/2 GP's, with `noise` 0 / without it. --cache keeps the GP's results."""
    rows, ratios = [], []
    for name in FUNCTIONS:
        trials = np.array(
            [[_exact_trial(name, n, seed, cache) for seed in range(seeds)] for n in EXACT_SIZES]
        )
        ratios.append(np.exp(np.log(trials[..., :2]).mean(1)))
        cells = [f"{told:.2f} / {untold:.2f}" for told, untold in ratios[-1]]
        rows.append([name, *cells, f"{trials[..., 2].max():.0e}", f"{trials[..., 3].mean():.2f}"])
    header = ["Points", *map(str, EXACT_SIZES), "Worst miss at the data, in sd", "90% coverage"]
    print(table(header, rows))
    print("All: {:.2f} / {:.2f}".format(*np.exp(np.log(ratios).mean((0, 1)))))


def _regret(name: str, seed: int, choose: Callable[[Floats, Floats], Floats]) -> float:
    function: Function = FUNCTIONS[name]
    first, last = SEARCHES[name]
    x = np.random.default_rng(seed).random((first, function.inputs))
    while len(x) < last:
        x = np.vstack([x, choose(x, function.at(x))])
    return float(function.at(x).min()) - (function.minimum or 0)


def _suggested(x: Floats, y: Floats, noise: float | None) -> Floats:
    found = _session(x, y, noise).suggest(goal="minimize", bounds=[[0, 1]] * x.shape[1])
    return np.array(found.x)


@app.command()
def search(seeds: int = 10, cache: Path | None = None, untold: bool = False) -> None:
    """Median regret, by `suggestions` and by a GP. --untold leaves out `noise` 0."""
    rows, ours = [], partial(_suggested, noise=None if untold else 0)
    for name, (_, last) in SEARCHES.items():
        found = []
        for seed in range(seeds):
            process = partial(rivals.lowest_by_improvement, rng=np.random.default_rng([1, seed]))
            theirs = _remembered(cache, f"{name}/{seed}", partial(_regret, name, seed, process))
            found.append([_regret(name, seed, ours), theirs])
        spread = np.quantile(found, [0.5, 0, 1], axis=0).T
        rows.append([name, str(last), *("{:.2g} ({:.1g} to {:.2g})".format(*s) for s in spread)])
    print(table(["Function", "Points", "`suggestions`", "GP with expected improvement"], rows))


@app.command()
def speed(points: int = 1000, inputs: int = 5, additions: int = 60) -> None:
    """CPU to add a point and predict 100, beside that of refitting one GP."""
    rng = np.random.default_rng(0)
    x, at = rng.random((points + additions, inputs)), rng.random((100, inputs))
    y = np.sin(4 * x[:, 0]) * np.cos(3 * x[:, -1]) + x.sum(1) + rng.normal(0, 0.1, len(x))
    session, spent = _session(x[:points], y[:points]), []
    session.predict(at)
    for row in range(points, len(x)):
        started = time.process_time()
        session.observe(x[row : row + 1], y[row : row + 1])
        session.predict(at)
        spent.append(1000 * (time.process_time() - started))
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(rivals.matern(inputs, 2.5), normalize_y=True)
        process.fit(x[:points], y[:points]).predict(at, return_std=True)
    theirs, mean = 1000 * (time.process_time() - started), np.mean(spent)
    row_of_text = [f"{value:,.0f}" for value in (mean, np.median(spent), max(spent), theirs)]
    header = ["Mean, ms", "Median", "Slowest", "Refitting the GP", "Ratio"]
    print(table(header, [[*row_of_text, f"1/{theirs / mean:.0f}"]]))


def _track(rng: np.random.Generator, count: int) -> Floats:
    """A vessel going to and fro along twenty lines."""
    along = 20 * rng.random(count)
    return np.stack([np.abs(along % 2 - 1), along / 20 + 0.004 * np.sin(30 * along)], 1)


def _clusters(rng: np.random.Generator, count: int) -> Floats:
    """Twelve tight clusters, and 200 places anywhere, which come first."""
    x = rng.random((12, 2))[rng.integers(12, size=count)] + rng.normal(0, 0.01, (count, 2))
    x[:200] = rng.random((200, 2))
    return x


def _terrain(x: Floats) -> Floats:
    return fields.matern(np.random.default_rng(5), x, 0.2, 1.5, 200)


def _five_inputs(rng: np.random.Generator, count: int) -> Floats:
    return rng.random((count, 5))


def _response(x: Floats) -> Floats:
    found: Floats = np.sin(5 * x[:, 0] * x[:, 1]) + np.cos(4 * x[:, 2] + 2 * x[:, 3]) * x[:, 4]
    return found


@app.command()
def growth() -> None:
    """RMSE of the function / 90% coverage of new observations, as a session grows."""
    cases = {
        "A track": ("field", _track, _terrain, 0.1),
        "Clusters": ("field", _clusters, _terrain, 0.1),
        "Five inputs": ("surface", _five_inputs, _response, 0.1),
        "Five inputs, exact": ("surface", _five_inputs, _response, 0.0),
    }
    rows = []
    for name, (model, places, function, noise) in cases.items():
        rng, session, row = np.random.default_rng(0), Session(model), [name]
        x = places(rng, GROWTH[-1])
        at = rng.random((1000, x.shape[1]))
        y, truth = function(x) + rng.normal(0, noise, len(x)), function(at)
        seen = truth + rng.normal(0, noise, len(at))
        for start, end in zip((0, *GROWTH), GROWTH, strict=False):
            session.observe(x[start:end], y[start:end], noise=None if noise else 0)
            error = _rmse(session.predict(at).mean, truth)
            row.append(f"{error:.2g} / {_coverage(session, at, seen):.2f}")
        rows.append([*row, f"{session.info().state_bytes / 1000:.0f}"])
    print(table(["Points", *(f"{count:,}" for count in GROWTH), "State, KB"], rows))


@app.command()
def coverage(trials: int = 40) -> None:
    """90% coverage all over a square, from 150 points in clusters or from two instruments."""
    found = []
    for seed in range(trials):
        rng = np.random.default_rng([2, seed])
        smoothness, length = rng.choice([0.5, 1.5, 2.5]), rng.uniform(0.1, 0.4)
        clustered = rng.random((8, 2))[rng.integers(8, size=150)] + rng.normal(0, 0.02, (150, 2))
        x = np.vstack([clustered, rng.random((350, 2))])
        truth = fields.matern(rng, x, length, smoothness, 300)
        y, session = truth + rng.normal(0, 0.1, len(x)), Session("field")
        session.observe(x[:150], y[:150])
        row = [_coverage(session, x[300:], y[300:])]
        noise = rng.choice([0.02, 1.0], 150)
        y = truth[150:300] + rng.normal(0, noise)
        told, untold = _session(x[150:300], y, noise), _session(x[150:300], y)
        errors = [_rmse(each.predict(x[300:]).mean, truth[300:]) for each in (told, untold)]
        found.append([*row, _coverage(told, x[300:], truth[300:], True), errors[0] / errors[1]])
    header = ["Eight clusters", "Two instruments, `latent`", "Their RMSE with `noise` / without"]
    print(table(header, [[f"{value:.2f}" for value in np.mean(found, 0)]]))


if __name__ == "__main__":
    app()
