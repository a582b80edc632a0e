"""`field` beside the version before it, on maps that simulated physics makes.

No training prior has these mechanisms, so they stand in for maps that the model has not seen. The
tasks are those of `benchmarks.accuracy`, whose score takes each answer as normal.
"""

from collections.abc import Callable

import numpy as np
import pandas
import typer
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from benchmarks import worth
from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.markdown import table
from cnpserve_training.evaluation import held_out

_RATIOS = ["crps", "as_normal"]
_SIDE = 48
_PLACES = np.mgrid[:_SIDE, :_SIDE].reshape(2, -1).T
_CELLS = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
_FROM = np.concatenate([_CELLS[:-1].ravel(), _CELLS[:, :-1].ravel()])
_TO = np.concatenate([_CELLS[1:].ravel(), _CELLS[:, 1:].ravel()])


def _blurred(rng: np.random.Generator, width: float) -> Floats:
    found: Floats = ndimage.gaussian_filter(rng.standard_normal(_CELLS.shape), width).ravel()
    return np.asarray((found - found.mean()) / found.std())


def _links(values: Floats) -> sparse.csr_array:
    """Between neighbouring cells, the mean of their values."""
    one_way = sparse.csr_array(((values[_FROM] + values[_TO]) / 2, (_FROM, _TO)), (_SIDE**2,) * 2)
    return one_way + one_way.T


def terrain(rng: np.random.Generator) -> Floats:
    """Slopes that rise from a few outlets, more steeply where the rock is hard."""
    hardness = _links(np.exp(_blurred(rng, 2) + _blurred(rng, 6)))
    return np.asarray(dijkstra(hardness, indices=rng.choice(_SIDE**2, 6), min_only=True))


def groundwater(rng: np.random.Generator) -> Floats:
    """The head under rain and wells, in uneven ground that drains to a stream."""
    flow = _links(np.exp(1.2 * _blurred(rng, 3)))
    stream = np.abs((_PLACES - _SIDE / 2) @ rng.normal(size=2) + 6 * _blurred(rng, 8)) < 1
    sources = np.ones(_SIDE**2)
    sources[rng.choice(_SIDE**2, 4)] = -100
    return np.asarray(spsolve(sparse.diags_array(flow.sum(1) + stream + 1e-4) - flow, sources))


def fallout(rng: np.random.Generator) -> Floats:
    """Dust that a shifting wind carries from a few stacks, over a background."""
    stacks = rng.uniform(0, _SIDE, (4, 2))[rng.integers(4, size=400)]
    winds = rng.normal(0, 0.4, 2) + rng.normal(0, 0.3, (400, 2))
    paths = stacks + (winds + rng.normal(0, 0.7, (60, 400, 2))).cumsum(0)
    counts = np.histogramdd(paths.reshape(-1, 2), _SIDE, [(0, _SIDE)] * 2)[0].ravel()
    return np.asarray((counts + 5) * rng.lognormal(0, 0.2, _SIDE**2))


def rainfall(rng: np.random.Generator) -> Floats:
    """Air that rains as it climbs, and dries on its way."""
    height = terrain(rng).reshape(_CELLS.shape)
    rate = 0.01 + 0.3 * np.gradient(height / np.ptp(height), axis=0).clip(0)
    rain = ndimage.gaussian_filter(rate * np.exp(-2 * rate.cumsum(0)), 1)
    turned = np.rot90(rain, int(rng.integers(4)))
    return np.asarray(turned.ravel() * rng.lognormal(0, 0.08, _SIDE**2))


def gravity(rng: np.random.Generator) -> Floats:
    """The pull of buried masses, of which the deep ones are large."""
    places, depths = rng.uniform(-20, _SIDE + 20, (80, 2)), np.exp(rng.uniform(0.7, 3.2, 80))
    squares = ((_PLACES[:, None] - places) ** 2).sum(2) + depths**2
    pull: Floats = depths**3.3 / squares**1.5 @ rng.standard_normal(80)
    return pull + rng.normal(0, 0.02 * pull.std(), len(pull))


def trees(rng: np.random.Generator) -> Floats:
    """Counts, after generations of seeding near the parent and surviving by the soil."""
    soil, counts = np.exp(0.15 * _blurred(rng, 5)), rng.poisson(1, _SIDE**2).astype(float)
    for _ in range(15):
        seeds = ndimage.gaussian_filter(counts.reshape(_CELLS.shape), 1).ravel()
        counts = rng.poisson(1.3 * soil * seeds / (1 + seeds / 60)).astype(float)
    return counts


MAPS: list[Callable[[np.random.Generator], Floats]] = [
    terrain,
    groundwater,
    fallout,
    rainfall,
    gravity,
    trees,
]


def tasks(maps: int, seed: int) -> list[held_out.Problem]:
    """One excerpt of each of `maps` maps of each kind."""
    found: dict[tuple[str, str], held_out.Problem] = {}
    for index, make in enumerate(MAPS):
        for number in range(maps):
            y = make(np.random.default_rng([seed, index, number]))
            tables = {f"{make.__name__} {seed}.{number}": np.column_stack([_PLACES, y])}
            found |= {(task.source, task.kind): task for task in held_out.problems(tables)}
    return list(found.values())


def _scored(name: str, problems: list[held_out.Problem]) -> pandas.DataFrame:
    model = Catalog().find(name)
    return pandas.DataFrame([worth.scores(model, task) for task in problems])


def main(model: str = "field", before: str = "field@2", maps: int = 10, seed: int = 0) -> None:
    problems = tasks(maps, seed)
    ours, theirs = _scored(model, problems), _scored(before, problems)
    found = np.log(ours[_RATIOS] / theirs[_RATIOS])
    found = found.assign(ours=ours["coverage"], theirs=theirs["coverage"])
    by_map = found.groupby(np.array([task.source.split()[0] for task in problems]))
    by_kind = found.groupby(np.array([task.kind for task in problems]))
    rows = [
        [
            name,
            *(f"{np.exp(part[each].mean()):.3f} ± {part[each].sem():.3f}" for each in _RATIOS),
            *(f"{part[each].mean():.3f}" for each in ("ours", "theirs")),
        ]
        for name, part in [*by_map, *by_kind, ("all", found)]
    ]
    header = ["", f"CRPS over {before}'s", "Taken as normal", "90% covers", f"that of {before}"]
    print(table(header, rows))


if __name__ == "__main__":
    typer.run(main)
