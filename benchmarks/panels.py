"""Many series of one kind, scored as GIFT-Eval (SalesforceAIResearch/gift-eval) scores them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import typer

from cnpserve import Session
from cnpserve.core.arrays import Floats
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import DECILES, pinball


class Task(NamedTuple):
    season: int
    held_out: int
    naive_mase: float
    """Seasonal naive's, as GIFT-Eval publishes it. Ours must agree, or the scores mean nothing."""


TASKS = {
    "hospital": Task(12, 12, 0.9205),
    "car_parts": Task(12, 12, 1.2015),
    "m4_hourly": Task(24, 48, 1.1932),
}


class Series(NamedTuple):
    """Evenly spaced values, with NaN for a missing one. `times` covers `past`, then `future`."""

    times: pandas.DatetimeIndex
    past: Floats
    future: Floats
    season: int


class Forecast(NamedTuple):
    mean: Floats
    """[steps]"""
    deciles: Floats
    """[steps, 9]"""


def read(path: Path, task: Task) -> Iterator[Series]:
    """Leaves out a series whose held-out values are all missing, since it adds to no score."""
    for _, rows in pandas.read_csv(path, parse_dates=["time"]).groupby("id", sort=False):
        past, future = np.split(rows["y"].to_numpy(float), [-task.held_out])
        if np.isfinite(future).any():
            yield Series(pandas.DatetimeIndex(rows["time"]), past, future, task.season)


def seasonal_naive(series: Series) -> Forecast:
    """The last season again. It has no spread, so its CRPS is not the published one."""
    last = pandas.Series(series.past).ffill().to_numpy()[-series.season :]
    mean = np.resize(last, len(series.future))
    return Forecast(mean, np.tile(mean[:, None], len(DECILES)))


def from_session(model: str, series: Series) -> Forecast:
    session, known = Session(model), np.flatnonzero(np.isfinite(series.past))
    session.observe(series.times[known], series.past[known])
    found = session.predict(series.times[len(series.past) :], quantiles=DECILES.tolist())
    return Forecast(np.asarray(found.mean), np.asarray(found.quantiles))


def scores(panel: list[Series], forecaster: Callable[[Series], Forecast]) -> dict[str, float]:
    """Each is pooled over all the held-out values of a panel."""
    forecasts = [forecaster(series) for series in panel]
    truth = np.array([series.future for series in panel])
    known = np.isfinite(truth)
    mean = np.array([forecast.mean for forecast in forecasts])
    misses = truth[..., None] - np.array([forecast.deciles for forecast in forecasts])
    losses = pinball(misses, DECILES)

    scale = np.array([np.nanmean(abs(s.past[s.season :] - s.past[: -s.season])) for s in panel])
    # A past that never changes from season to season gives no scale, and so no MASE.
    scaled = abs(misses[scale > 0, :, len(DECILES) // 2]) / scale[scale > 0, None]
    average = np.array([[np.nanmean(series.past[-series.season :])] for series in panel])
    return {
        "MASE": scaled[known[scale > 0]].mean(),
        "CRPS": 2 * losses[known].sum() / abs(truth[known]).sum(),
        "Mean / truth": mean[known].sum() / truth[known].sum(),
        "Squared error / last season's average": (
            np.square(mean - truth)[known].sum() / np.square(average - truth)[known].sum()
        ),
    }


def main(folder: Path, model: str = "curve", most: int | None = None) -> None:
    """FOLDER holds hospital.csv.gz, car_parts.csv.gz and m4_hourly.csv.gz, as id,time,y.

    --most scores only so many series of each, evenly spread. Compare such figures with one
    another, and not with published ones.
    """
    rows = []
    for name, task in TASKS.items():
        panel = list(read(folder / f"{name}.csv.gz", task))
        naive = scores(panel, seasonal_naive)["MASE"]
        if not abs(naive - task.naive_mase) < 5e-4:
            raise SystemExit(
                f"{name} is not GIFT-Eval's: seasonal naive has a MASE of {naive:.4f}, "
                f"where {task.naive_mase} is published."
            )
        if most and most < len(panel):
            panel = [panel[index * len(panel) // most] for index in range(most)]
        found = scores(panel, partial(from_session, model))
        found["Seasonal naive's MASE"] = scores(panel, seasonal_naive)["MASE"]
        rows.append([name, str(len(panel)), *(f"{value:#.4g}" for value in found.values())])
    print(table([model, "Series", *found], rows))


if __name__ == "__main__":
    typer.run(main)
