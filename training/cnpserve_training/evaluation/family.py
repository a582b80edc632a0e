"""A model of a family of curves, beside what its owner could do without it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.core.model import Model
from cnpserve.core.values import lattice
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import SEED, Report, Served, covered

if TYPE_CHECKING:
    from cnpserve_training.recipes.family import Curve

Method = Callable[[Floats, Floats, Floats], Floats]
"""From x [n, axes], y [n, outputs] and targets [m, axes] to a mean [m, outputs]."""


class LinearGaussian:
    """The curves' mean and covariance on common nodes, with a ridge chosen by cross-validation."""

    def __init__(self, curves: list["Curve"]) -> None:
        places = [np.unique(axis) for axis in np.concatenate([curve.x for curve in curves]).T]
        most = 100 if len(places) == 1 else 12
        self.axes = [p if len(p) <= most else np.linspace(p[0], p[-1], most) for p in places]
        fill = baselines.interpolation if len(places) == 1 else baselines.inverse_distance
        nodes = lattice(self.axes)
        self.values = np.array([[fill(c.x, y, nodes) for y in c.y.T] for c in curves[:500]])
        self.mean, self.scale = self.values.mean(0), self.values.std((0, 2))[:, None] + 1e-300
        self.ridge = min(10.0 ** np.arange(-4, 0.5, 0.5), key=lambda r: self._left_out(curves, r))

    def _left_out(self, curves: list["Curve"], ridge: float) -> float:
        total = 0.0
        for index, curve in enumerate(curves[:40]):
            others, cut = np.delete(self.values, index, 0), max(1, len(curve.x) // 3)
            mean = self._conditioned(others, ridge, curve.x[:cut], curve.y[:cut], curve.x)
            total += float(np.sum(((mean - curve.y)[cut:] / self.scale.T) ** 2))
        return total

    def _weights(self, x: Floats) -> Floats:
        """[points, nodes], for linear interpolation."""
        weights = np.ones((len(x), 1))
        for nodes, axis in zip(self.axes, x.T, strict=True):
            along = np.stack([np.interp(axis, nodes, unit) for unit in np.eye(len(nodes))], 1)
            weights = (weights[:, :, None] * along[:, None]).reshape(len(x), -1)
        return weights

    def _conditioned(
        self, values: Floats, ridge: float, x: Floats, y: Floats, at: Floats
    ) -> Floats:
        mean, seen = values.mean(0), self._weights(x).T
        spread = (values - mean) / len(values) ** 0.5
        design = (spread @ seen / self.scale).reshape(len(values), -1)
        residual = ((y.T - mean @ seen) / self.scale).ravel()
        shares = np.linalg.solve(design @ design.T + ridge * np.eye(len(values)), design @ residual)
        found: Floats = self._weights(at) @ (mean + np.tensordot(shares, spread, 1)).T
        return found

    def __call__(self, x: Floats, y: Floats, targets: Floats) -> Floats:
        return self._conditioned(self.values, self.ridge, x, y, targets)

    def mean_curve(self, x: Floats, y: Floats, targets: Floats) -> Floats:
        found: Floats = self._weights(targets) @ self.mean.T
        return found


def compare(model: Model, training: list["Curve"], test: list["Curve"]) -> Report:
    ours, linear, name = Served(model), LinearGaussian(training), model.manifest.name
    general = Catalog().find("curve" if model.manifest.inputs.size == 1 else "field")
    methods: dict[str, Method] = {
        name: lambda x, y, at: ours(x, y, at)[0],
        general.manifest.name: lambda x, y, at: np.stack(
            [Served(general)(x, c, at)[0] for c in y.T], 1
        ),
        "mean curve": linear.mean_curve,
        "linear Gaussian": linear,
    }
    rng, names = np.random.default_rng(SEED), model.manifest.outputs.names or []
    rows, verdicts, quality = [], [], {}
    for task, arranged in (("first third", np.arange), ("random third", rng.permutation)):
        cases = []
        for curve in test[:200]:
            seen, asked = np.split(arranged(len(curve.x)), [max(1, round(len(curve.x) / 3))])
            cases.append(((curve.x[seen], curve.y[seen], curve.x[asked]), curve.y[asked]))
        truth = np.concatenate([y for _, y in cases])
        errors = {
            label: np.sqrt(np.mean((np.concatenate([m(*c) for c, _ in cases]) - truth) ** 2, 0))
            for label, m in methods.items()
        }
        mean, sd = map(np.concatenate, zip(*(ours(*given) for given, _ in cases), strict=True))
        for column, output in enumerate(names):
            coverage = covered(mean[:, column], sd[:, column], truth[:, column])
            found = {label: float(error[column]) for label, error in errors.items()}
            rows.append([task, output, *(f"{e:.4g}" for e in found.values()), f"{coverage:.0%}"])
            quality[f"rmse_{output}_from_{task.replace(' ', '_')}"] = found[name]
            if better := [label for label, e in found.items() if found[name] > 1.05 * e]:
                verdicts.append(
                    f"From the {task}, {name} loses to {' and '.join(better)} on {output}."
                )
    title = f"RMSE on the rest of each of {len(test[:200])} held-out curves:"
    verdict = "\n".join(verdicts) or f"{name} is the best of these, or within 5% of it."
    return Report([title, table(["given", "y", *methods, "90% coverage"], rows), verdict], quality)
