"""A model of a family of curves, beside what its owner could do without it."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.catalog import Catalog
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.core.values import lattice
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import SEED, Report, Served

if TYPE_CHECKING:
    from cnpserve_training.own.curves import Curve

_TASKS = ("first third", "random third")
_LOSS = 1.05
"""A model loses to a method if its error is more than this many times that method's."""
_FAIR_COVERAGE = (0.85, 0.95)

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


class Answer(NamedTuple):
    """How the rest of one curve was predicted from a third of it."""

    task: str
    errors: Mapping[str, Floats]
    """By method, [points, outputs]."""
    covered: Mask
    """[points, outputs]: which are in the model's 90% intervals."""


def answers_on(model: Model, training: list["Curve"], test: list["Curve"]) -> list[Answer]:
    """The baselines learn from `training`, as the model did."""
    engine, linear = Engine(model, Options()), LinearGaussian(training)
    general = Catalog().find("curve" if model.manifest.inputs.size == 1 else "field")
    untrained = Served(general)
    methods: dict[str, Method] = {
        general.manifest.name: lambda x, y, at: np.stack([untrained(x, c, at)[0] for c in y.T], 1),
        "mean curve": linear.mean_curve,
        "linear Gaussian": linear,
    }
    rng, answers = np.random.default_rng(SEED), []
    orders: list[Callable[[int], Ints]] = [np.arange, rng.permutation]
    for task, arranged in zip(_TASKS, orders, strict=True):
        for curve in test:
            seen, asked = np.split(arranged(len(curve.x)), [max(1, round(len(curve.x) / 3))])
            x, y, targets, truth = curve.x[seen], curve.y[seen], curve.x[asked], curve.y[asked]
            context = engine.transforms.forward(Context(x, y), "y")
            posterior = State(engine, engine.family.encode(context)).posterior
            predicted = engine.transforms.backward(posterior.predict(targets).distribution)
            means = {model.manifest.name: predicted.moments()[0]}
            means |= {label: method(x, y, targets) for label, method in methods.items()}
            lower, upper = predicted.interval(0.9)
            errors = {label: mean - truth for label, mean in means.items()}
            answers.append(Answer(task, errors, (lower <= truth) & (truth <= upper)))
    return answers


def _coverage(answers: list[Answer], column: int) -> tuple[float, float]:
    """The share covered, and its 95% margin. A curve's points miss together, so curves count."""
    hits, counts = np.array([(a.covered[:, column].sum(), len(a.covered)) for a in answers]).T
    share = hits.sum() / counts.sum()
    return share, 1.96 * np.linalg.norm(hits - share * counts) / counts.sum()


def report_on(answers: list[Answer], name: str, outputs: list[str]) -> Report:
    rows, losses, faults = [], [], []
    quality: dict[str, float] = {}
    methods, (low, high) = list(answers[0].errors), _FAIR_COVERAGE
    for task, (column, output) in product(_TASKS, enumerate(outputs)):
        of_task = [answer for answer in answers if answer.task == task]
        errors = {
            label: float(
                np.sqrt(np.mean(np.concatenate([a.errors[label][:, column] for a in of_task]) ** 2))
            )
            for label in methods
        }
        share, margin = _coverage(of_task, column)
        coverage = f"{share:.0%} ± {100 * margin:.0f}"
        rows.append([task, output, *(f"{error:.4g}" for error in errors.values()), coverage])
        key = f"{output}_from_{task.replace(' ', '_')}"
        quality |= {f"rmse_{key}": errors[name], f"coverage_{key}": float(share)}
        if better := [label for label, error in errors.items() if errors[name] > _LOSS * error]:
            losses.append(f"From the {task}, {name} loses to {' and '.join(better)} on {output}.")
        if not low <= round(share, 2) <= high:
            fault = "narrow" if share < low else "wide"
            faults.append(
                f"From the {task}, its 90% intervals are too {fault}: "
                f"they cover {share:.0%} of {output}."
            )
    verdict = [
        *(losses or [f"{name} is the best of these, or within {_LOSS - 1:.0%} of it."]),
        *(
            faults
            or [f"Its 90% intervals are about right: no row is outside {low:.0%} to {high:.0%}."]
        ),
    ]
    title = f"RMSE on each of {len(of_task)} held-out curves, given a third of its points:"
    heads = ["given", "y", *methods, "90% coverage"]
    return Report([title, table(heads, rows), "\n".join(verdict)], quality)
