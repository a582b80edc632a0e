"""The status's `score` on the Numenta Anomaly Benchmark, standard profile.

    python -m benchmarks.nab NAB_CLONE                      # about three minutes
    python -m benchmarks.nab NAB_CLONE --published numenta  # checks the scorer on their results

The method is that of Lavin and Ahmad (2015), arxiv.org/abs/1510.03336. A detection is a row whose
score reaches a threshold, which is chosen once for all files. The earliest detection in a labelled
window earns up to 1, a window without one costs 1, and every detection outside the windows costs up
to 0.11. The total is scaled so that no detections give 0, and perfect ones 100.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas

from cnpserve.core.arrays import Floats
from cnpserve.core.status import assess
from cnpserve.markdown import table

FALSE_ALARM_COST = 0.11
GUIDING_FILES = (
    "realKnownCause/ambient_temperature_system_failure.csv",
    "realKnownCause/cpu_utilization_asg_misconfiguration.csv",
    "realKnownCause/machine_temperature_system_failure.csv",
    "realKnownCause/nyc_taxi.csv",
    "realTweets/Twitter_volume_AMZN.csv",
)
"""These are also among the streams on which the rule's constants were chosen."""


class Scored(NamedTuple):
    scores: Floats
    """[rows]"""
    windows: list[tuple[int, int]]
    """The first and the last row of each."""


def _sigmoid(place: Floats) -> Floats:
    """About 1 a window's width before its end, 0 at the end, and -1 three widths after."""
    return np.where(place > 3, -1.0, -np.tanh(2.5 * place))


def _gains(scores: Floats, windows: list[tuple[int, int]]) -> Iterator[tuple[float, float]]:
    """Scores, each with what the total gains when the threshold comes down to it."""
    rows = np.arange(len(scores))
    costs = np.full(len(scores), -FALSE_ALARM_COST)
    counted = rows >= min(int(0.15 * len(scores)), 750)
    for first, last in windows:
        width = last - first + 1
        costs[last + 1 :] = FALSE_ALARM_COST * _sigmoid((rows[last + 1 :] - last) / (width - 1))
        inside = rows[first : last + 1][counted[first : last + 1]]
        counted[inside] = False
        worth, best = _sigmoid((inside - last - 1) / width) / np.tanh(2.5), -1.0
        for place in np.argsort(-scores[inside], kind="stable"):
            if worth[place] > best:
                yield scores[inside[place]], worth[place] - best
                best = worth[place]
    yield from zip(scores[counted], costs[counted], strict=True)


def nab_score(files: list[Scored], threshold: float | None = None) -> tuple[float, float]:
    """The score and its threshold: the best one, unless it is given."""
    scores, gains = np.array([pair for each in files for pair in _gains(*each)]).T
    levels, place = np.unique(-scores, return_inverse=True)
    totals = np.bincount(place, gains).cumsum()
    chosen = totals.argmax() if threshold is None else levels.searchsorted(-threshold, "right") - 1
    return 100 * totals[chosen] / (2 * sum(len(each.windows) for each in files)), -levels[chosen]


def status_scores(times: Floats, values: Floats) -> Floats:
    """The score after each row. As in a session, rows are sorted by x, and averaged at one x."""
    x, sums, counts = np.zeros((3, 0))
    baseline, found = None, []
    for time, value in zip(times, values, strict=True):
        if (at := x.searchsorted(time)) == len(x) or x[at] != time:
            x, sums, counts = (
                np.insert(x, at, time),
                np.insert(sums, at, 0),
                np.insert(counts, at, 0),
            )
        sums[at] += value
        counts[at] += 1
        status, baseline = assess(x, sums / counts, earlier=baseline)
        found.append(status.score)
    return np.array(found)


def scored(clone: Path, scores_of: Callable[[str, Floats, Floats], Floats]) -> dict[str, Scored]:
    found = {}
    for name, windows in json.loads((clone / "labels/combined_windows.json").read_text()).items():
        rows = pandas.read_csv(clone / "data" / name, parse_dates=["timestamp"])
        times = rows["timestamp"].to_numpy("datetime64[s]")
        ends = [[int((times == np.datetime64(end)).argmax()) for end in pair] for pair in windows]
        scores = scores_of(name, times.astype(float), rows["value"].to_numpy(float))
        found[name] = Scored(scores, [(first, last) for first, last in ends])
    return found


def report(files: dict[str, Scored]) -> None:
    every = list(files.values())
    best, threshold = nab_score(every)
    others = [each for name, each in files.items() if name not in GUIDING_FILES]
    starts = [Scored(np.diff(1.0 * (s > 1), prepend=0), windows) for s, windows in every]
    rows = [
        [f"All {len(every)} files, at the best threshold ({threshold:.2f})", best],
        [
            f"The {len(others)} that did not guide the rule, at the same",
            nab_score(others, threshold)[0],
        ],
        ["All, at a threshold of 2", nab_score(every, 2)[0]],
        ["All, counting the first row of each alarm", nab_score(starts, 1)[0]],
    ]
    print(table(["", "Score"], [[name, f"{score:.1f}"] for name, score in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of github.com/numenta/NAB")
    parser.add_argument("--published", help="a detector under its results/, to score instead")
    args = parser.parse_args()

    def published(name: str, *_: Floats) -> Floats:
        folder, file = name.split("/")
        path = args.clone / "results" / args.published / folder / f"{args.published}_{file}"
        return np.asarray(pandas.read_csv(path)["anomaly_score"], float)

    if args.published:
        print(f"{nab_score(list(scored(args.clone, published).values()))[0]:.2f}")
    else:
        report(scored(args.clone, lambda _, times, values: status_scores(times, values)))


if __name__ == "__main__":
    main()
