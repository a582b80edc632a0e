"""Keep a network with units of its own from being asked about an x unlike any that it has seen."""

from abc import abstractmethod

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.posterior import Gaussians, Origin, Posterior, Predicted, in_chunks
from cnpserve.core.manifest import Manifest
from cnpserve.core.summary import Summary

_MARGIN = 0.03
"""How far past the trained range, as a share of it, a target may lie and still count as inside."""
_FULL_SPREAD_AT = 0.2
"""This far past it, the spread has grown by that of y itself."""


class TrainedRange:
    def __init__(self, manifest: Manifest) -> None:
        low, high = np.array(manifest.inputs.range).T
        self.span = np.where(high > low, high - low, 1)
        self.low, self.high = low - _MARGIN * self.span, high + _MARGIN * self.span
        values = manifest.outputs.range
        self.spread = np.ptp(values, axis=1) / 4 if values else 0.5

    def inside(self, x: Floats) -> Floats:
        found: Floats = np.minimum(np.maximum(x, self.low), self.high)
        return found

    def widened(self, x: Floats, inside: Floats, mean: Floats, sd: Floats) -> Gaussians:
        """The answer at the nearest place inside, with a spread that grows to that of y itself."""
        far = np.zeros(len(x), bool)
        if np.count_nonzero(x != inside):
            beyond = (np.abs(x - inside) / self.span).max(1)
            growth = np.minimum(beyond / _FULL_SPREAD_AT, 1)[:, None] * self.spread
            sd, far = np.hypot(sd, growth), beyond > 0
        return Gaussians(mean.astype(np.float64), sd.astype(np.float64), far)


class RangedPosterior(Posterior):
    """The posterior of a model that has a trained range."""

    targets_at_once = 4096

    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        self.trained = TrainedRange(family.manifest)

    @abstractmethod
    def _decode(self, x: Floats) -> list[Floats]:
        """Mean and sd, each [targets, outputs], at x inside the range."""

    def _predict(self, x: Floats) -> Gaussians:
        inside = self.trained.inside(x)
        return self.trained.widened(x, inside, *self._decode(inside))

    def predict(self, x: Floats) -> Predicted:
        return in_chunks(self._predict, x, self.targets_at_once).predicted()

    def given(self, x: Floats, y: Floats) -> Posterior:
        return super().given(self.trained.inside(x), y)
