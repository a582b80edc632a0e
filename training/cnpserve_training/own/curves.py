"""A user's long table as curves, and those as padded tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints
from cnpserve_training.tasks.synthetic import log_uniform

FEWEST_CURVES = 8
MOST_OUTPUTS = 8
LONGEST = 400
"""Longer curves are thinned to this many points."""
CURVES_AT_ONCE = 32
"""More are conditioned in parts, to bound the memory."""


@dataclass(frozen=True)
class Curve:
    x: Floats
    """[points, axes], sorted along the first."""
    y: Floats
    """[points, outputs]"""

    def thinned(self, rng: np.random.Generator) -> "Curve":
        kept = np.sort(rng.permutation(len(self.x))[:LONGEST])
        return Curve(self.x[kept], self.y[kept])


def spaces_of(
    curves: list[Curve], x_names: list[str] | None = None, y_names: list[str] | None = None
) -> dict[str, Any]:
    """The `inputs` and `outputs` of the card of a model that was trained on these curves."""

    def space(kind: str, names: list[str] | None, parts: list[Floats]) -> dict[str, Any]:
        values = np.concatenate(parts)
        extent = np.stack([values.min(0), values.max(0)], 1).tolist()
        return {"kind": kind, "size": len(extent), "names": names, "range": extent}

    return {
        "inputs": space("coordinates", x_names, [curve.x for curve in curves]),
        "outputs": space("values", y_names, [curve.y for curve in curves]),
    }


def curves_of(points: FilePoints) -> list[Curve]:
    """In order of id, so that the order of rows makes no difference."""
    if len(points.x_names) > 2 or len(points.y_names) > MOST_OUTPUTS:
        raise InvalidError(f"A model takes one or two --x, and up to {MOST_OUTPUTS} --y.")
    _, index = np.unique(points.ids, return_inverse=True)
    order = np.lexsort([*points.y.T, *points.x.T[::-1], index])
    parts = np.split(order, np.flatnonzero(np.diff(index[order])) + 1)
    curves = [Curve(points.x[part], points.y[part]) for part in parts if len(part) > 1]
    if len(curves) < FEWEST_CURVES:
        raise InvalidError(
            f"--id gives {len(curves)} curves of two points or more, and training needs "
            f"{FEWEST_CURVES}. For a single curve, use `cnp predict`."
        )
    if np.median([np.ptp(curve.x[:, 0]) for curve in curves]) < np.ptp(points.x[:, 0]) / 6:
        raise InvalidError(
            f"Each curve covers its own stretch of {points.x_names[0]!r}, so they have nothing in "
            "common to learn. Measure x from each curve's start, such as the hour of the day."
        )
    return curves


def _context(rng: np.random.Generator, count: int) -> Mask:
    """Which of a curve's points are context: a start, an end, all but a gap, or a scatter."""
    kind, index = rng.random(), np.arange(count)
    if kind < 0.4:
        return index < rng.integers(0, count)
    if kind < 0.47:
        return index > rng.integers(0, count)
    if kind < 0.6:
        found: Mask = np.abs(index - rng.integers(count)) > count * rng.uniform(0, 0.3)
        return found
    return rng.permutation(count) < int(log_uniform(rng, 1, count))


@dataclass(frozen=True)
class Padded:
    """Curves made equally long by repeating their last points."""

    x: Tensor
    """[curves, longest, axes]"""
    y: Tensor
    """[curves, longest, outputs]"""
    real: Tensor
    """[curves, longest]: false at the repeats."""

    @classmethod
    def of(cls, curves: list[Curve]) -> "Padded":
        lengths = np.array([len(curve.x) for curve in curves])
        index = np.arange(lengths.max())
        x = np.stack([curve.x.take(index, 0, mode="clip") for curve in curves])
        y = np.stack([curve.y.take(index, 0, mode="clip") for curve in curves])
        return cls(torch.tensor(x), torch.tensor(y), torch.tensor(index < lengths[:, None]))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: Ints | slice) -> "Padded":
        return Padded(self.x[chosen], self.y[chosen], self.real[chosen])

    def contexts(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Random contexts, and weights that sum to 1 on the rest. Both [curves, longest]."""
        seen = np.zeros(self.real.shape, bool)
        for row, count in zip(seen, self.real.sum(1).tolist(), strict=True):
            row[:count] = _context(rng, count)
        asked = (self.real & ~torch.tensor(seen)).double()
        return torch.tensor(seen), asked / asked.sum(1, keepdim=True)
