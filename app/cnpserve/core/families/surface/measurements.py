"""From cells to the measurements that are solved for, and to kernels fitted to some of them."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.surface import partition
from cnpserve.core.families.surface.backend import NUMPY, Backend
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.choices import Choices
from cnpserve.core.families.surface.fitting import Fit, fit
from cnpserve.core.families.surface.kernel import Kernel, squared_distances
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.short_lengths import Short, clumps
from cnpserve.core.model import Model

MOST_FITTED = 256
"""Kernels are fitted to this many cells: some spread evenly, some at random, and neighbours."""
_SPREAD_OUT, _AT_RANDOM = 64, 96
_GROUPS, _GROUP_SIZE = 16, 6
_LARGE = 1200
_ALL_KERNELS_UP_TO = 400
"""With more cells than this, only the likeliest kernel is kept."""
_UNDERSTATED = 3
"""Repeats may scatter by this multiple of their stated variance before it is raised."""
_SMALL_CELLS = 0.05
"""Means can stand for their cells if under this share of the signal's variance lies within them."""
_BLUR = 0.1
"""The share of the signal's variance within a cell by which its mean may miss its centroid's."""
_NEGLIGIBLE = 1e12
"""A stated variance above this multiple of y's own gives a point no weight anyway."""


def _generosity(cells: int) -> int:
    """A large session, whose solves cost more than a fit anyway, fits to twice as many cells."""
    return 2 if cells > _LARGE else 1


def spread_out(cells: int) -> int:
    """How many of a session's cells are put first, as the ones that are spread evenly."""
    return cells if cells <= MOST_FITTED else _SPREAD_OUT * _generosity(cells)


def spread_out_first(cells: Cells) -> Cells:
    """The same cells, starting with one from each of `spread_out` regions of about one size."""
    if (count := spread_out(len(cells))) == len(cells):
        return cells
    coarse = partition.finest_within(cells.keys, count, partition.Partition())
    first = np.zeros(len(cells), bool)
    first[np.unique(partition.cell_of(cells.keys, coarse), return_index=True)[1]] = True
    return cells[np.argsort(~first, kind="stable")]


def rows_to_fit(x: Floats, short: Short | None) -> Ints:
    """Rows of x [cells, axes], which is in the order of `spread_out_first`.

    Most new points leave the choice as it is, so the fit need not be made again.
    """
    if len(x) <= MOST_FITTED:
        return np.arange(len(x))
    if short:
        return clumps(x, short, MOST_FITTED * _generosity(len(x)))
    chosen, groups = (_generosity(len(x)) * size for size in (_SPREAD_OUT + _AT_RANDOM, _GROUPS))
    spread = x[:chosen].std(0)
    scaled = (x - x[:chosen].mean(0)) / np.where(spread > 0, spread, np.inf)
    distances = squared_distances(scaled[chosen - groups : chosen], scaled[chosen:], NUMPY)
    # Rounding must not settle ties, such as those on a lattice.
    nearest = np.argsort(distances.astype(np.float32), axis=1, kind="stable")[:, :_GROUP_SIZE]
    rows = np.concatenate([np.arange(chosen), chosen + np.unique(nearest)])
    # The first steps of a fit see only the first rows, which should be of all three kinds.
    return np.random.default_rng(0).permutation(rows)


def as_repeats(cells: Cells, x: Floats) -> Observed:
    """Each cell's mean, as if all its points were measured at x [cells, axes]."""
    freedom, unstated = cells.count - 1, cells.unstated
    excess = cells.scatter / freedom.clip(1) - _UNDERSTATED * cells.stated
    stated = np.maximum(cells.stated, excess) * ~unstated
    share = unstated / cells.count
    return Observed(
        x, cells.mean, stated / cells.count, share, cells.scatter * unstated, freedom * unstated
    )


def as_samples(cells: Cells, x: Floats) -> Observed:
    """Each cell's sample, at x [cells, axes]. A cell without one gives its mean, with a margin."""
    repeats, whole = as_repeats(cells, x), cells.sample_count == cells.count
    if whole.all() or np.mean(cells.sample_count > 0) < 0.5:
        return repeats
    sampled, count = cells.sample_count > 0, cells.sample_count.clip(1)
    margin = ~sampled * cells.scatter / cells.count
    return Observed(
        x,
        np.where(sampled, cells.sample_mean, cells.mean),
        np.where(whole, repeats.stated, cells.stated / count + margin),
        cells.unstated / count,
        repeats.scatter * whole,
        repeats.freedom * whole,
    )


def rows_of(data: Observed, rows: Ints | Mask | slice) -> Observed:
    return Observed(*(column[rows] for column in data))


@dataclass(frozen=True)
class Units:
    """The centres and spreads by which x and y are standardised."""

    x_centre: Floats
    x_spread: Floats
    y_centre: float
    y_spread: float

    @classmethod
    def of(cls, data: Observed, rows: Ints) -> "Units":
        """Those of the fitted rows, or of all the data where those rows do not vary."""
        x, y = data.x[rows], data.y[rows]
        x_spread = (x - x[0]).std(0)
        if not x_spread.all():
            x_spread = np.where(x_spread > 0, x_spread, (data.x - x[0]).std(0))
        # Means that agree more closely than their errors allow would make the scale too small.
        error = data.stated + data.share * data.scatter / data.freedom.clip(1)
        y_spread = max((y - y[0]).std(), 0.5 * np.sqrt(np.median(error[rows])))
        y_spread = y_spread or max((data.y - y[0]).std(), np.sqrt(error.mean()))
        return cls(x.mean(0), x_spread, float(y.mean()), float(y_spread))

    def places(self, x: Floats) -> Floats:
        """[1, places, axes]"""
        return ((x - self.x_centre) / self.x_spread)[None]

    def __call__(self, data: Observed) -> Observed:
        """The data in these units, as one task."""
        unit = self.y_spread**2
        stated, scatter = (
            np.minimum(squares, _NEGLIGIBLE * unit) / unit
            for squares in (data.stated, data.scatter)
        )
        y = (data.y - self.y_centre) / self.y_spread
        rest = (column[None] for column in (y, stated, data.share, scatter, data.freedom))
        return Observed(self.places(data.x), *rest)


@lru_cache(maxsize=64)
def _remembered_fit(
    model: Model,
    table: bytes,
    aspect: tuple[float, ...],
    is_map: bool,
    only_likeliest: bool,
    choices: Choices | None,
    short: Short | None,
    backend: Backend,
) -> Fit:
    columns = np.frombuffer(table).reshape(1, -1, len(aspect) + 5)
    data = Observed(columns[..., :-5], *np.moveaxis(columns[..., -5:], 2, 0))

    def proposer(*inputs: Floats) -> list[Floats]:
        return [output.astype(np.float64) for output in model.graph("proposer")(*inputs)]

    same_units = np.array([float(is_map)])
    aspects = np.array([aspect])
    return fit(proposer, data, aspects, same_units, backend, only_likeliest, choices, short)


def fitted(
    model: Model,
    data: Observed,
    rows: Ints,
    is_map: bool,
    choices: Choices | None = None,
    short: Short | None = None,
    backend: Backend = NUMPY,
) -> tuple[Units, Fit]:
    """Kernels for the chosen rows of data [cells, ...], in the user's units."""
    units = Units.of(data, rows)
    if choices:
        kept = choices.is_choice
        centre, spread = np.where(kept, 0, units.x_centre), np.where(kept, 1, units.x_spread)
        units = replace(units, x_centre=centre, x_spread=spread)
    table = np.column_stack([column[0] for column in units(rows_of(data, rows))])
    aspect, large = tuple(np.log(units.x_spread)), len(data.y) > _ALL_KERNELS_UP_TO
    if short:
        short = short._replace(length=short.length / units.x_spread[short.axis])
    found = _remembered_fit(model, table.tobytes(), aspect, is_map, large, choices, short, backend)
    return units, found


def log_evidence(model: Model, data: Observed, sizes: Ints) -> float:
    """The log density of y in the user's units, by the likeliest kernel."""
    varies = np.ptp(data.x, axis=0) > 0
    if not varies.any():
        return -math.inf
    data, rows = data._replace(x=data.x[:, varies]), np.arange(len(data.y))
    units, found = fitted(model, data, rows, False, Choices.among(sizes[varies]))
    per_value = math.log(units.y_spread * math.sqrt(2 * math.pi))
    return float(found.evidence.max() - (1 + data.freedom).sum() * per_value)


def as_means(cells: Cells, samples: Observed, x: Floats, units: Units, of: Fit) -> Observed | None:
    """Each cell's mean at its centroid x, if that says more than its sample does.

    It does where the signal varies less within a cell than the noise, by the kernel that was
    fitted to the samples.
    """
    merged = (cells.sample_count > 0) & (cells.sample_count < cells.count)
    if not merged.any():
        return None
    best = of.likeliest()
    kernel, rows = Kernel(best.settings, NUMPY), np.flatnonzero(merged)[:MOST_FITTED]
    a, b = (kernel.embedded(*best.warps.places(units.places(at[rows]))) for at in (samples.x, x))
    between = kernel.covariance(a, b, kernel.terms(a, b)).diagonal(0, -2, -1)
    within = float((kernel.variance(a) + kernel.variance(b) - 2 * between).mean().clip(0))
    stated = cells.stated[rows] / units.y_spread**2
    noise = float(np.median(np.where(cells.unstated[rows], kernel.noise.item(), stated)))
    if within >= min(noise, _SMALL_CELLS * max(1 - noise, _SMALL_CELLS)):
        return None
    means = as_repeats(cells, x)
    return means._replace(
        stated=means.stated + merged * _BLUR * within * units.y_spread**2,
        scatter=means.scatter * np.where(merged, noise / (noise + within), 1),
    )
