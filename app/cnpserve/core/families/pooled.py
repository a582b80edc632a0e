"""The paper's family: every point's code goes into one sum, whose mean is the representation r."""

import numpy as np

from cnpserve.core import soundness
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.context import Context
from cnpserve.core.families.base import REGRESSION, VALUES, Metadata
from cnpserve.core.families.fixed import FixedCells
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.trained_range import RangedPosterior, TrainedRange
from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Model
from cnpserve.core.options import DataOptions
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary

_UNLIKE = 0.8
"""A y this many trained ranges from the middle of that range is unlike any in training."""


class Pooled(FixedCells):
    point_ms = 0.02

    def __init__(self, model: Model, options: DataOptions) -> None:
        super().__init__(model, options)
        self.trained = TrainedRange(self.manifest)
        self.counts_outside = self.manifest.training.get("recipe") == "simulator"
        """Whether a last channel, which the graphs never see, counts the points out of range."""
        if self.counts_outside:
            # Its encoder runs in float32.
            self.code_tolerance = 1e-4

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return [*(VALUES if manifest.outputs.kind == "values" else REGRESSION), "representation"]

    def _keys(self, context: Context) -> Ints:
        return np.zeros(len(context.x), np.int64)

    def _codes(self, context: Context) -> Floats:
        codes = self.model.encoder(context.x, context.y)[0]
        return np.column_stack([codes, self._outside(context)]) if self.counts_outside else codes

    def _outside(self, context: Context) -> Mask:
        outside: Mask = (self.trained.inside(context.x) != context.x).any(1)
        if y_range := self.manifest.outputs.range:
            low, high = np.array(y_range).T
            outside |= (np.abs(context.y - (low + high) / 2) > _UNLIKE * (high - low)).any(1)
        return outside

    def admits(self, metadata: Metadata, context: Context) -> bool:
        return not self._outside(context).any()

    def write_warnings(self, after: Summary, context: Context) -> list[Notice]:
        if not (outside := self._outside(context)).any():
            return []
        message = (
            f"{outside.sum():,} of {len(outside):,} points lie outside the trained range of x or "
            f"y, the first at index {outside.argmax()}. It cannot read them rightly. Check their "
            "units, or retract them."
        )
        return [notice("extrapolation", message)]

    def code_width(self) -> int:
        x, y = np.zeros((1, self.axes)), np.zeros((1, self.manifest.outputs.size))
        return int(self.model.encoder(x, y)[0].shape[1])

    def require_sound(self, summary: Summary) -> None:
        self._require_cells(summary, self.code_width() + self.counts_outside, most=1)
        soundness.require(summary.keys[0, 0] == 0 and summary.frame == {}, "its cell is not pooled")

    def condition(self, summary: Summary) -> Posterior:
        return PooledPosterior(self, summary)

    def decoded_sums(self, summary: Summary) -> Floats:
        """[1, 1 + width]: the count, and the sum of the encoder's codes."""
        if not summary.count:
            return np.zeros((1, 1 + self.code_width()))
        return summary.sums[:, :-1] if self.counts_outside else summary.sums

    def representation(self, summary: Summary) -> Floats:
        return self.decoded_sums(summary)[0, 1:] / summary.count


class PooledPosterior(RangedPosterior):
    def __init__(self, family: Pooled, summary: Summary) -> None:
        super().__init__(family, summary)
        if summary.count and family.manifest.training.get("recipe") in ("family", "simulator"):
            # A user's own model is trained and calibrated on just a few points of each curve.
            self.warnings = [each for each in self.warnings if each["code"] != "few_points"]
        if summary.count and family.counts_outside and (outside := int(summary.sums[0, -1])):
            message = (
                f"{outside:,} of the {summary.count:,} points lie outside the trained range of x "
                "or y, so any answer may be wrong. Check their units, or retract them."
            )
            self.warnings.append(notice("extrapolation", message))
        self.sums = family.decoded_sums(summary)

    def _decode(self, x: Floats) -> list[Floats]:
        return self.model.decoder(self.sums, x)
