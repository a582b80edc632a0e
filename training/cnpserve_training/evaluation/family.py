"""A model of a family of curves, beside what its owner could do without it."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cnpserve.analysis import baselines
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.catalog import Catalog
from cnpserve.core.context import Context
from cnpserve.core.model import Model
from cnpserve.core.options import MOST_INPUTS, general_model
from cnpserve.core.values import lattice
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import SEED, Report, Served

if TYPE_CHECKING:
    from cnpserve_training.own.curves import Curve

FEW = "3 to 10 points"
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
    """How the rest of one curve was predicted from some of it. Arrays are [points, outputs]."""

    task: str
    errors: Mapping[str, Floats]
    """By method."""
    covered: Mapping[str, Mask]
    """Which points are in the 90% intervals, by each method that has them."""


class _Comparison:
    """A model, the general one for so many inputs, and any plain methods, on the same points."""

    def __init__(self, model: Model, plain: Mapping[str, Method]) -> None:
        self.plain, self.own, self.general = plain, Served(model), []
        if (axes := model.manifest.inputs.size) <= MOST_INPUTS:
            self.general = [Served(Catalog().find(general_model(axes)))]

    @staticmethod
    def _predicted(served: Served, x: Floats, y: Floats, targets: Floats) -> Floats:
        """[(mean, lower, upper), targets, outputs]"""
        transforms = served.engine.transforms
        state = served.state(x, transforms.forward(Context(x, y), "y").y)
        found = transforms.backward(state.posterior.predict(targets).distribution)
        return np.stack([found.moments()[0], *found.interval(0.9)])

    def answer(self, task: str, curve: "Curve", order: Ints, count: int) -> Answer:
        """From the first `count` points in this order."""
        seen, asked = np.split(order, [count])
        x, y, targets, truth = curve.x[seen], curve.y[seen], curve.x[asked], curve.y[asked]
        found = {self.own.engine.manifest.name: self._predicted(self.own, x, y, targets)}
        for served in self.general:
            each = [self._predicted(served, x, column[:, None], targets) for column in y.T]
            found[served.engine.manifest.name] = np.concatenate(each, 2)
        errors = {label: mean - truth for label, (mean, _, _) in found.items()}
        errors |= {label: method(x, y, targets) - truth for label, method in self.plain.items()}
        covered = {label: (low <= truth) & (truth <= up) for label, (_, low, up) in found.items()}
        return Answer(task, errors, covered)

    def from_first_third(self, curve: "Curve") -> Answer:
        return self.answer("first third", curve, np.arange(len(curve.x)), _third(curve))


def _third(curve: "Curve") -> int:
    return max(1, round(len(curve.x) / 3))


def answers_on(model: Model, training: list["Curve"], test: list["Curve"]) -> list[Answer]:
    """For a model of a table. The baselines learn from `training`, as the model did."""
    linear, rng = LinearGaussian(training), np.random.default_rng(SEED)
    compared = _Comparison(model, {"mean curve": linear.mean_curve, "linear Gaussian": linear})
    return [compared.from_first_third(curve) for curve in test] + [
        compared.answer("random third", curve, rng.permutation(len(curve.x)), _third(curve))
        for curve in test
    ]


def simulated_answers(model: Model, test: list["Curve"]) -> list[Answer]:
    """For a model of a simulator: from a few points anywhere and, along one axis, from a start."""
    compared, rng, answers = _Comparison(model, {}), np.random.default_rng(SEED), []
    for curve in test:
        count = min(int(rng.integers(3, 11)), len(curve.x) - 1)
        answers.append(compared.answer(FEW, curve, rng.permutation(len(curve.x)), count))
        if model.manifest.inputs.size == 1:
            answers.append(compared.from_first_third(curve))
    return answers


class Score(NamedTuple):
    """Of one method, on one output."""

    rmse: float
    bias: float
    coverage: float | None
    margin: float
    """Of the coverage, at 95%. A curve's points miss together, so it is curves that count."""

    @classmethod
    def of(cls, answers: list[Answer], method: str, column: int) -> "Score":
        errors = np.concatenate([answer.errors[method][:, column] for answer in answers])
        rmse, bias = float(np.sqrt(np.mean(errors**2))), float(errors.mean())
        if method not in answers[0].covered:
            return cls(rmse, bias, None, 0)
        covered = [answer.covered[method][:, column] for answer in answers]
        hits, counts = np.array([(each.sum(), len(each)) for each in covered]).T
        share = float(hits.sum() / counts.sum())
        return cls(rmse, bias, share, 1.96 * np.linalg.norm(hits - share * counts) / counts.sum())

    def cells(self) -> list[str]:
        coverage = "" if self.coverage is None else f"{self.coverage:.0%} ± {100 * self.margin:.0f}"
        return [f"{self.rmse:.4g}", f"{self.bias:+.2g}", coverage]


def report_on(answers: list[Answer], name: str, outputs: list[str]) -> Report:
    rows, losses, faults = [], [], []
    quality: dict[str, float] = {}
    tasks, (low, high) = dict.fromkeys(answer.task for answer in answers), _FAIR_COVERAGE
    for task, (column, output) in product(tasks, enumerate(outputs)):
        of_task = [answer for answer in answers if answer.task == task]
        scores = {method: Score.of(of_task, method, column) for method in answers[0].errors}
        rows += [[task, output, method, *score.cells()] for method, score in scores.items()]
        error, bias, share, _ = scores[name]
        assert share is not None
        key = f"{output}_from_{task.replace(' ', '_')}"
        quality |= {f"rmse_{key}": error, f"bias_{key}": bias, f"coverage_{key}": share}
        if better := [method for method, score in scores.items() if error > _LOSS * score.rmse]:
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
    title = f"The rest of each of {len(of_task)} held-out curves, given some of its points:"
    heads = ["given", "y", "method", "RMSE", "bias", "90% coverage"]
    return Report([title, table(heads, rows), "\n".join(verdict)], quality)
