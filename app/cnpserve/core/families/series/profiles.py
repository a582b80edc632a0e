"""The usual shape of a day or a week, which the newest cells can lend to merged ones."""

from collections.abc import Sequence

import numpy as np

from cnpserve.core.arrays import Floats

FEWEST_CYCLES, FEWEST_BINS, MOST_BINS = 3, 4, 336


class Profile:
    """The mean of y by phase, less each cycle's own mean, shrunk by as much as is noise."""

    def __init__(self, x: Floats, y: Floats, period: float, step: float) -> None:
        self.period, self.bins = period, min(MOST_BINS, round(period / step))
        self.origin = x[-1] - 0.5 * period / self.bins
        cycle = np.unique((x - x[-1] - step / 2) // period, return_inverse=True)[1]
        y = y - (np.bincount(cycle, y) / np.bincount(cycle))[cycle]
        phase = self._position(x).astype(np.intp) % self.bins
        counts = np.maximum(np.bincount(phase, minlength=self.bins), 1)
        means = np.bincount(phase, y, self.bins) / counts
        means -= means.mean()
        noise = np.var(y - means[phase]) * np.mean(1 / counts)
        self.means = means * max(0, 1 - 1.5 * noise / (means.var() + 1e-300))

    def _position(self, x: Floats) -> Floats:
        found: Floats = (x - self.origin) / self.period % 1 * self.bins
        return found

    def at(self, x: Floats) -> Floats:
        found: Floats = self.means[self._position(x).astype(np.intp) % self.bins]
        return found

    def mean_around(self, x: Floats, width: Floats) -> Floats:
        """Over stretches of these widths. A whole cycle adds up to zero."""
        totals, edges = np.append(0, self.means.cumsum()), np.arange(self.bins + 1)
        low, high = (
            np.interp(self._position(x + side * width), edges, totals) for side in (-0.5, 0.5)
        )
        found: Floats = (high - low) * self.period / self.bins / width
        return found


def profiles(x: Floats, y: Floats, periods: Sequence[float], step: float) -> list[Profile]:
    """For each period that sorted x repeats often enough, of what the shorter ones leave."""
    found = []
    for period in sorted(periods):
        if FEWEST_BINS * step <= period <= (x[-1] - x[0]) / FEWEST_CYCLES:
            found.append(Profile(x, y, period, step))
            y = y - found[-1].at(x)
    return found


def hidden_detail(shapes: list[Profile], places: Floats, x: Floats) -> Floats:
    """[targets]: what the profiles have at x beyond what the means of cells at `places` show."""
    widths = np.minimum(np.diff(places, prepend=-np.inf), np.diff(places, append=np.inf))
    detail = np.zeros(len(x))
    for shape in shapes:
        detail += shape.at(x) - np.interp(x, places, shape.mean_around(places, widths))
    return detail
