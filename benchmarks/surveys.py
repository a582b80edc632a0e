"""Maps as surveys use them: totals, drivers and stations by days. DATA holds surveys/."""

import statistics
import time
from pathlib import Path

import numpy as np
import pandas
import typer
from pykrige.uk import UniversalKriging

from cnpserve import Session
from cnpserve.core.arrays import Floats
from cnpserve.markdown import table
from cnpserve_training.tasks import fields

app = typer.Typer(help=__doc__)

_PLACES = 400
"""A site's mean is taken over so many of its places, at random."""
_GAP_DAYS = 20


def _surveyed(model: str, x: Floats, y: Floats, count: int, log: bool) -> list[float]:
    """The first `count` places are surveyed, and the rest are the site."""
    session, site = Session(model, transform="log" if log else None), y[count:].mean()
    session.observe(x[:count], y[:count].clip(1e-3 * y.mean() if log else 0))
    found = session.predict(x[count:], aggregate="mean", interval=0.9)
    covered = found.lower[0] <= site <= found.upper[0]
    return [found.mean[0], y[:count].mean(), site, covered, bool(found.warnings)]


@app.command()
def totals(data: Path, surveys: int = 60, log: bool = False, model: str = "field") -> None:
    """A site's mean over repeated surveys. With --log, a zero counts as 0.001 of the mean."""
    lake = pandas.read_csv(data / "surveys/walker_lake_truth.csv").to_numpy()

    def walker(rng: np.random.Generator) -> tuple[Floats, Floats, int]:
        rows = lake[rng.choice(len(lake), 120 + _PLACES, replace=False)]
        return rows[:, :2], rows[:, 2], 120

    def lognormal(rng: np.random.Generator) -> tuple[Floats, Floats, int]:
        x = rng.random((100 + _PLACES, 2))
        logs = 0.8 * fields.matern(rng, x, 0.15, 1.5, 200) + rng.normal(0, 0.8, len(x))
        return x, np.exp(logs), 100

    rows = []
    for name, draw in {"Lognormal": lognormal, "Walker Lake": walker}.items():
        drawn = (draw(np.random.default_rng([3, seed])) for seed in range(surveys))
        ours, sample, site, covered, warned = np.mean(
            [_surveyed(model, *each, log) for each in drawn], 0
        )
        figures = ours / sample, ours / site, covered, warned
        rows.append([name, *(f"{value:.3f}" for value in figures)])
    print(table(["", "Mean / the survey's", "/ the site's", "90% covers", "Warned"], rows))


@app.command()
def drivers(data: Path) -> None:
    """Meuse: the leave-one-out RMSE of log zinc, with the distance to the river."""
    frame = pandas.read_csv(data / "surveys/meuse.csv")
    x, y, distance = frame[["x", "y"]].to_numpy(float), np.log(frame["zinc"]), frame["dist"]
    y, distance = y.to_numpy(), distance.to_numpy()
    errors: dict[str, list[float]] = {}
    for index in range(len(y)):
        seen, asked = np.arange(len(y)) != index, [index]
        session = Session("field", drivers=["dist"])
        session.observe(x[seen], y[seen], drivers={"dist": distance[seen]})
        found = {"`field`": session.predict(x[asked], drivers={"dist": distance[asked]}).mean}
        for name, drift in {"dist": distance, "its square root": distance**0.5}.items():
            terms = {"drift_terms": ["specified"], "specified_drift": [drift[seen]]}
            kriging = UniversalKriging(*x[seen].T, y[seen], "spherical", **terms)
            answer = kriging.execute("points", *x[asked].T, specified_drift_arrays=[drift[asked]])
            found[f"Drift kriging on {name}"] = answer[0]
        for name, mean in found.items():
            errors.setdefault(name, []).append(mean[0] - y[index])
    rmse = [f"{np.sqrt(np.mean(np.square(each))):.3f}" for each in errors.values()]
    print(table(list(errors), [rmse]))


@app.command()
def stations(data: Path, model: str = "surface") -> None:
    """Irish wind: the RMSE in a gap at each station, beside least squares on the other stations."""
    frame = pandas.read_csv(data / "surveys/irish_wind.csv")
    frame["day"] = frame["date"].rank(method="dense") - 1
    wide = frame.pivot(index="day", columns="station", values="knots")
    squares = []
    for index, station in enumerate(wide):
        gap = (wide.index >= 20 + 27 * index) & (wide.index < 20 + 27 * index + _GAP_DAYS)
        others, truth = wide.drop(columns=station).assign(one=1).to_numpy(), wide[station]
        found = [others[gap] @ np.linalg.lstsq(others[~gap], truth[~gap])[0]]
        hidden = (frame["station"] == station) & frame["day"].isin(wide.index[gap])
        for time_column in ("day", "date"):
            session, x = Session(model), frame[["lon", "lat", time_column]]
            session.observe(x[~hidden], frame["knots"][~hidden])
            found.append(session.predict(x[hidden]).mean)
        squares.append(np.mean((np.array(found) - truth[gap].to_numpy()) ** 2, 1))
    theirs, *ours = np.sqrt(np.mean(squares, 0))
    row = [f"{theirs:.2f}", *(f"{each:.2f} ({each / theirs:.2f} times)" for each in ours)]
    print(table(["Regression", "With days counted", "With dates"], [row]))


@app.command()
def updates(repeats: int = 15) -> None:
    """Median CPU time to add a point and predict 100, over that of the version before."""
    rows = []
    for models, axes in ((("field", "field@2"), 2), (("surface", "surface@1"), 5)):
        for count in (30, 150, 1000):
            x = (rng := np.random.default_rng(0)).random((count + repeats + 100, axes))
            y = np.sin(4 * x).sum(1) + rng.normal(0, 0.2, len(x))
            sessions, times = [Session(model) for model in models], [list[float]() for _ in models]
            for session in sessions:
                session.observe(x[:count], y[:count])
            for new in range(count, count + repeats):
                for session, spent in zip(sessions, times, strict=True):
                    started = time.process_time()
                    session.observe(x[[new]], y[[new]])
                    session.predict(x[-100:])
                    spent.append(time.process_time() - started)
            now, before = map(statistics.median, times)
            rows.append([models[0], count, f"{1e3 * now:.1f}", f"{now / before:.2f}"])
    print(table(["Model", "Points", "ms", "Over the version before"], rows))


if __name__ == "__main__":
    app()
