"""What version 1's families share, and the one for points scattered over one or two axes."""

from abc import abstractmethod

import numpy as np

from cnpserve.core import leaps
from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.families.base import (
    SAME_Y,
    VALUES,
    Family,
    Metadata,
    never_sent,
)
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging import grid, soundness
from cnpserve.core.families.frozen.kriging.features.base import FeatureMaker
from cnpserve.core.families.frozen.kriging.features.scattered import ScatteredFeatures
from cnpserve.core.families.frozen.kriging.posterior import KrigedPosterior
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Model
from cnpserve.core.options import DataOptions
from cnpserve.core.summary import Summary


class Kriged(Family):
    cure_for_coarseness: str

    def __init__(self, model: Model, options: DataOptions) -> None:
        super().__init__(model, options)
        self.grid = grid.Grid(self.manifest.limits.cells or 0, options.window)
        self.guarded = not self.manifest.inputs.range

    @abstractmethod
    def feature_maker(self, cells: Cells) -> FeatureMaker: ...

    def _encode(self, context: Context) -> Summary:
        return self.grid.summarise(context, self.model.encoder(context.y)[0])

    def _merge(self, parts: list[Summary]) -> Summary:
        return self.grid.merge(parts)

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Also refuses to leave a cell with sums that no points could have."""
        left = super().retracted(summary, retraction)
        keys, taken = self.grid.aligned(summary, retraction)
        rows = {tuple(key): row for row, key in enumerate(summary.keys.tolist())}
        found = np.array([rows.get(tuple(key), -1) for key in keys.tolist()], int)
        held, taken = summary.sums[found[found >= 0]], taken[found >= 0]
        after = held + taken
        size = np.sqrt(np.abs(held[:, grid.Y_SQUARED] * held[:, 0]))
        emptied = after[:, 0] == 0
        wrong_y = np.abs(after[:, grid.Y]) > SAME_Y * size + 1e-12
        # What stays cannot have a negative scatter, nor any at all if it is a single point.
        scatter = grid.scatter(after[~emptied])
        allowed = 1e-12 * size**2 + SAME_Y * size * np.sqrt(np.abs(grid.scatter(held)))
        scatter = np.where(after[~emptied, 0] == 1, -np.abs(scatter), scatter)
        if wrong_y[emptied].any() or (scatter < -allowed[~emptied]).any():
            raise never_sent()
        return left

    def metadata(self, summary: Summary) -> Metadata:
        if not summary.count or not self.guarded:
            return {}
        return {"bounds": self.extent(summary).tolist()}

    def admits(self, metadata: Metadata, context: Context) -> bool:
        if not self.guarded:
            return True
        return bool(metadata) and leaps.surely_near(metadata["bounds"], context.x)

    def check(self, summary: Summary, context: Context, allow_leap: bool) -> None:
        if self.guarded and not allow_leap and summary.count >= leaps.LEAP_POINTS:
            bounds = self.metadata(summary)["bounds"]
            leaps.refuse_leaps(bounds, context.x, self.options.window, self.transforms.lonlat)

    def require_sound(self, summary: Summary) -> None:
        soundness.require_sound(summary, self.axes, self.grid)

    def extent(self, summary: Summary) -> Floats:
        x = grid.centroids(summary)
        return np.stack([x.min(0), x.max(0)], 1)

    def cells(self, summary: Summary) -> Cells:
        """The cells that answers rest on."""
        if not len(summary.keys):
            return Cells(np.zeros((0, self.axes)), *np.zeros((3, 0)))
        return grid.cells_of(summary)

    def unwindowed(self) -> "Kriged":
        if not self.options.window:
            return self
        return type(self)(self.model, self.options.model_copy(update={"window": None}))

    def condition(self, summary: Summary) -> Posterior:
        cells, cure = self.cells(summary), self.cure_for_coarseness
        return KrigedPosterior(self, summary, cells, self.feature_maker, cure, self.unwindowed())


class KrigedScatter(Kriged):
    cure_for_coarseness = "A session for each part"

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return VALUES if manifest.inputs.range else [*VALUES, "transform", "coordinates"]

    def feature_maker(self, cells: Cells) -> FeatureMaker:
        trained = self.manifest.inputs.range
        return ScatteredFeatures(cells, self.transforms.lonlat, trained[0] if trained else None)
