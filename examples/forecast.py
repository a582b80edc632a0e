"""Forecast from the files of `curve` version 2, with NumPy and ONNX Runtime alone.

    python forecast.py MODEL_FOLDER SERIES.csv [STEPS]

The CSV file has a header and rows of `time,y`, in order, with ISO times that lie whole steps apart.
A few steps may be missing. It prints the 10%, 50% and 90% quantiles for each step ahead.
docs/curve-graphs.md describes the graph, and what else the service does around it.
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


def forecast(folder: Path, x: np.ndarray, y: np.ndarray, step: float, steps: int) -> np.ndarray:
    """Quantiles [steps, levels], for x in seconds and a step from a minute to a day."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    # Number the readings so that the latest is step 0, and keep those that the graph can see.
    position = np.rint((x - x[-1]) / step).astype(int)
    y, position = y[position > -HISTORY], position[position > -HISTORY]
    observed = np.zeros(HISTORY)
    observed[position - 1] = 1
    # The graph takes any units. These keep the precision of float32 where it is needed.
    last, unit = y[-1], np.ptp(y)
    inputs = {
        "values": np.interp(np.arange(1 - HISTORY, 1), position, (y - last) / unit),
        "observed": observed,
        "periods": [7, 364] if step == DAY else [DAY / step, 7 * DAY / step],
        "ahead": np.arange(1, steps + 1),
    }
    graph = onnxruntime.InferenceSession(folder / "decoder.onnx")
    feed = {name: np.array([array], np.float32) for name, array in inputs.items()}
    knots = last + unit * graph.run(["quantiles"], feed)[0][0].astype(float)
    # Between its knots, a quantile is linear in the standard normal score of its level.
    wanted = [NormalDist().inv_cdf(level) for level in LEVELS]
    return np.array([np.interp(wanted, SCORES, row) for row in knots])


def main(folder: str, series: str, steps: str = "48") -> None:
    times, values = np.loadtxt(series, str, delimiter=",", skiprows=1, unpack=True)
    x = times.astype("datetime64[s]").astype(float)
    step = float(np.median(np.diff(x)))
    print("time,q10,q50,q90")
    for ahead, row in enumerate(forecast(Path(folder), x, values.astype(float), step, int(steps))):
        print(np.datetime64(round(x[-1] + (ahead + 1) * step), "s"), *row, sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
