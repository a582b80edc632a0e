"""Forecast from the files of `curve` version 3, with NumPy and ONNX Runtime alone.

    python forecast.py MODEL_FOLDER SERIES.csv [STEPS]

The CSV file has a header and rows of `time,y`, in order, with ISO times that lie whole steps apart.
Rows or values may be missing. It prints the 10%, 50% and 90% quantiles for each step ahead.
docs/curve-graphs.md describes the graphs, and what else the service does around them.
"""

import os
import sys
from pathlib import Path
from statistics import NormalDist

import numpy as np

HISTORY = 3072
DAY = 86400
UPPER = [0.42, 0.84, 1.28, 1.65, 2.1, 2.6, 3.1]
SCORES = [*(-score for score in reversed(UPPER)), 0, *UPPER]
LEVELS = [0.1, 0.5, 0.9]
DRAWS = 20_000


def run(graph: Path, **inputs: object) -> list[np.ndarray]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    feed = {name: np.array([array], np.float32) for name, array in inputs.items()}
    return [out[0].astype(float) for out in onnxruntime.InferenceSession(graph).run(None, feed)]


def newest_first(values: np.ndarray) -> np.ndarray:
    return np.pad(values[::-1], (0, HISTORY - len(values)))


def forecast(folder: Path, x: np.ndarray, y: np.ndarray, step: float, steps: int) -> np.ndarray:
    """Quantiles [steps, levels], for x in seconds and a step from a minute to a week."""
    # Number the readings so that the latest is step 0, and keep those that the graphs can see.
    position = np.rint((x - x[-1]) / step).astype(int)
    y, position = y[position > -HISTORY], position[position > -HISTORY]
    day, none = DAY / step, np.zeros(HISTORY)
    periods = [day, 7 * day] if day > 1 else [7, 364] if day == 1 else [365.25 * day, 0]
    calendar = {"periods": periods, "clock": [x[-1] // DAY, x[-1] % DAY / DAY, step / DAY]}
    # The graphs take any units. Measuring from the latest value keeps float32's precision.
    last, y = y[-1], y - y[-1]

    readings = {"values": newest_first(y), "steps": newest_first(position), "count": [len(y)]}
    chances, _, firmness = run(folder / "screen.onnx", **readings, effect=none, **calendar)
    doubt = np.clip((chances[: len(y)][::-1] - 0.5) / 0.35, 0, 1)
    aside = doubt * (y - np.interp(position, position[doubt == 0], y[doubt == 0]))

    every, observed, set_aside = np.arange(1 - HISTORY, 1), none.copy(), none.copy()
    observed[position - 1], set_aside[position - 1] = 1, aside
    past = {"values": np.interp(every, position, y - aside), "observed": observed}
    past |= {"aside": set_aside, "effect": none}
    targets = {"ahead": np.arange(1, steps + 1), "effect_ahead": np.zeros(steps)}
    knots, piles, masses, *_ = run(folder / "decoder.onnx", **past, **calendar, **targets)
    masses[:, -1] *= doubt[-1] == 0
    knots = knots.clip(
        *np.where(firmness == 1, [min(y - aside), max(y - aside)], [-np.inf, np.inf])
    )

    # y lands on each pile with its mass. Otherwise, it is linear in a normal score between knots.
    scores = [NormalDist().inv_cdf((index + 0.5) / DRAWS) for index in range(DRAWS)]
    found = []
    for row, mass in zip(np.maximum.accumulate(knots, 1), masses, strict=True):
        values = np.append(np.interp(scores, SCORES, row), piles)
        weights = np.append(np.full(DRAWS, (1 - mass.sum()) / DRAWS), mass)
        found.append(np.quantile(values, LEVELS, weights=weights, method="inverted_cdf"))
    return np.asarray(last + np.array(found))


def main(folder: str, series: str, steps: str = "48") -> None:
    times, values = np.loadtxt(series, str, delimiter=",", skiprows=1, unpack=True)
    x = times[values != ""].astype("datetime64[s]").astype(float)
    step, y = float(np.median(np.diff(x))), values[values != ""].astype(float)
    print("time,q10,q50,q90")
    for ahead, row in enumerate(forecast(Path(folder), x, y, step, int(steps))):
        print(np.datetime64(round(x[-1] + (ahead + 1) * step), "s"), *row, sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
