"""Version 1's answers: features of the cells, a network that kriges, and floors on the spread."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.base import REACH, FeatureMaker
from cnpserve.core.families.frozen.kriging.features.scattered import ScatteredFeatures
from cnpserve.core.families.frozen.kriging.grid import widths
from cnpserve.core.families.frozen.kriging.trivial import Trivial
from cnpserve.core.families.posterior import FAR, Gaussians, Origin, Posterior, Predicted, in_chunks
from cnpserve.core.families.trained_range import TrainedRange
from cnpserve.core.model import Graph
from cnpserve.core.replies import notice
from cnpserve.core.sphere import Projection, wide_extent, wrapped
from cnpserve.core.summary import Summary

CROWDED = 8
"""Points to a cell, on average, at which a coarsened grid is reported as such."""
_TARGETS_AT_ONCE = 256


def _measured_noise(neighbours: Floats, distance: Floats, length: float) -> Floats:
    """[targets, 1]: where nearby cells hold several points, their scatter is a lower bound on the
    predicted sd. It is their pooled variance, weighted by degrees of freedom and by nearness."""
    radius, count, _, _, within = np.moveaxis(neighbours, 2, 0)
    freedom = np.where(radius == 0, np.maximum(count - 1, 0), 0)
    weight = freedom / (1 + (distance / (length + 1e-9)) ** 2)
    found: Floats = np.sqrt((weight * within).sum(1) / (weight.sum(1) + 2))[:, None]
    return found


def kriged(decoder: Graph, maker: FeatureMaker, x: Floats, repeats: bool) -> Gaussians:
    """The network's answer at x [targets, axes]. `repeats` says that some cells hold a scatter."""
    beyond = np.minimum(maker.beyond(x), 1e6)
    # Whole groups of four all take the runtime's vector path, which rounds differently from
    # its scalar one: a target's answer is then the same in any company.
    padded = np.concatenate([x, x[:1].repeat(-len(x) % 4, 0)]) if len(x) % 4 else x
    features = maker.features(padded)
    mean, sd = (out[: len(x)].astype(np.float64) for out in decoder(*features))
    near = features.neighbours[: len(x)]
    distance = np.abs(near[..., : x.shape[1]]).max(2)
    nearest = np.where(near[..., x.shape[1] + 1] > 0, distance, math.inf).min(1)
    far = (beyond > FAR) | (nearest > max(FAR, 2 * float(features.targets[0, 0])))
    if repeats:
        cells = near[..., x.shape[1] : x.shape[1] + 5]
        sd = np.maximum(sd, _measured_noise(cells, distance, features.targets[0, 0]))
    if beyond.max() > REACH / 2:
        # However sure the network is, a far target is no better known than y is overall.
        sd = np.maximum(sd, (2 * beyond / REACH - 1).clip(0, 1)[:, None])
        sd *= np.sqrt(np.maximum(beyond / REACH, 1))[:, None]
    return Gaussians(maker.centre + maker.scale * mean, maker.scale * sd, far)


class KrigedPosterior(Posterior):
    def __init__(
        self,
        family: Origin,
        summary: Summary,
        cells: Cells,
        features: Callable[[Cells], FeatureMaker],
        cure: str,
        unwindowed: Origin,
    ) -> None:
        """`cure` is what keeps more detail, and `unwindowed` the family without any window."""
        super().__init__(family, summary)
        self.places, self.unwindowed = cells.x, unwindowed
        self.projection = Projection(cells.x) if family.transforms.lonlat else None
        if self.projection:
            cells = replace(cells, x=self.projection(cells.x))
            self.warnings += wide_extent(cells.x)
        coarsened = summary.frame.get("pooled") and not family.options.window
        if coarsened and cells.count.mean() >= CROWDED:
            size = " by ".join(f"{width:.3g}" for width in widths(summary))
            message = (
                f"About {cells.count.mean():,.0f} points share each cell of {size}, and any "
                f"finer detail counts as noise. {cure} would keep more of it."
            )
            self.warnings.append(notice("coarse_resolution", message))
        self.repeats = bool(cells.scatter.any())
        self.trained = TrainedRange(family.manifest) if family.manifest.inputs.range else None
        self.maker: FeatureMaker | Trivial
        self.maker = (None if self.trained else Trivial.of(cells)) or features(cells)

    def predict(self, x: Floats) -> Predicted:
        if self.trained:
            inside = self.trained.inside(x)
            mean, sd, _ = in_chunks(self._predict, inside, _TARGETS_AT_ONCE)
            return self.trained.widened(x, inside, mean, sd).predicted()
        flat = self.projection(x) if self.projection else x
        return in_chunks(self._predict, flat, _TARGETS_AT_ONCE).predicted()

    def given(self, x: Floats, y: Floats) -> Posterior:
        if self.family.options.window:
            # Draws far ahead must not push the real data out of the window.
            return self.unwindowed.condition(self.summary).given(x, y)
        return super().given(self.trained.inside(x) if self.trained else x, y)

    def _predict(self, x: Floats) -> Gaussians:
        if isinstance(maker := self.maker, Trivial):
            beyond = np.minimum(maker.beyond(x), 1e6)
            return Gaussians(*maker.predict(x, beyond), beyond > FAR)
        return kriged(self.model.decoder, maker, x, self.repeats)

    def sites(self) -> Floats:
        return self.places

    def bounds(self) -> Floats:
        if self.trained:
            return super().bounds()
        places = self.places.copy()
        if self.projection:
            centre = self.projection.longitude
            places[:, 0] = centre + wrapped(places[:, 0] - centre)
        bounds = np.stack([places.min(0), places.max(0)], 1)
        if len(places) == 1:
            bounds += np.maximum(1, 1e-6 * np.abs(bounds)) * [-1, 1]
        if self.projection:
            bounds[1] = bounds[1].clip(-90, 90)
        return bounds

    def flattened(self, x: Floats) -> Floats:
        if self.projection:
            return self.projection(x) / (np.ptp(self.projection(self.places), axis=0).max() or 1)
        if isinstance(self.maker, ScatteredFeatures):
            found: Floats = (x - self.maker.middle) / self.maker.unit
            return found
        return super().flattened(x)
