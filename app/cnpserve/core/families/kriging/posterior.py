"""The view of the grid models."""

import math
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Model
from cnpserve.core.families.kriging.features.base import REACH, Cells, Reading
from cnpserve.core.families.kriging.features.scattered import ScatteredReading
from cnpserve.core.families.kriging.features.series import SeriesReading
from cnpserve.core.families.kriging.grid import Grid
from cnpserve.core.families.kriging.trivial import Trivial
from cnpserve.core.sphere import WIDEST_DEGREES, Projection, wrapped
from cnpserve.core.summary import Summary
from cnpserve.core.views.base import Gaussians, View, in_chunks, notice
from cnpserve.core.views.fixed import TrainedRange

FAR = 0.25
"""A target this many extents from all data, and several typical spacings, is an extrapolation."""
CROWDED = 8
"""Points to a cell, on average, at which a pooled grid is reported as coarse."""


def _measured_noise(neighbours: Floats, distance: Floats, length: float) -> Floats:
    """[targets, 1]: the scatter inside nearby cells, which a new point there cannot undercut."""
    radius, count, _, _, within = np.moveaxis(neighbours, 2, 0)
    freedom = np.where(radius == 0, np.maximum(count - 1, 0), 0)
    weight = freedom / (1 + (distance / (length + 1e-9)) ** 2)
    found: Floats = np.sqrt((weight * within).sum(1) / (weight.sum(1) + 2))[:, None]
    return found


class GridView(View):
    def __init__(self, model: Model, summary: Summary, grid: Grid) -> None:
        super().__init__(model, summary)
        manifest, none = model.manifest, np.zeros(0)
        cells = grid.cells(summary) if summary.count else Cells(none[:, None], none, none, none)
        self.places, self.projection = cells.x, Projection(cells.x) if grid.lonlat else None
        if self.projection:
            cells = replace(cells, x=self.projection(cells.x))
            if (radius := np.hypot(*cells.x.T).max()) > WIDEST_DEGREES:
                message = (
                    f"The data reaches {radius:.0f} degrees from its centre, and distances are "
                    f"true only within {WIDEST_DEGREES:.0f}. Use a session for each region."
                )
                self.warnings.append(notice("wide_extent", message))
        if summary.frame.get("pooled") and not grid.window and cells.count.mean() >= CROWDED:
            widths = " by ".join(f"{2.0**level:.3g}" for level in summary.frame["levels"])
            cure = "A window" if manifest.family == "series" else "A session for each part"
            message = (
                f"About {cells.count.mean():,.0f} points share each cell of {widths}, and any "
                f"finer detail counts as noise. {cure} would keep more of it."
            )
            self.warnings.append(notice("coarse_resolution", message))

        self.repeats = bool(cells.scatter.any())
        self.trained = TrainedRange(model) if manifest.inputs.range else None
        self.reading: Reading | Trivial
        if manifest.inputs.range:
            self.reading = ScatteredReading(cells, bounds=manifest.inputs.range[0])
        elif trivial := Trivial.of(cells):
            self.reading = trivial
        elif manifest.family == "series":
            self.reading = SeriesReading(cells)
        else:
            self.reading = ScatteredReading(cells, same_units=grid.lonlat)

    def predict(self, x: Floats) -> Gaussians:
        if self.trained:
            inside = self.trained.inside(x)
            return self.trained.widened(x, inside, *in_chunks(self._predict, inside, 256)[:2])
        return in_chunks(self._predict, self.projection(x) if self.projection else x, 256)

    def _predict(self, x: Floats) -> Gaussians:
        reading, beyond = self.reading, np.minimum(self.reading.beyond(x), 1e6)
        if isinstance(reading, Trivial):
            return Gaussians(*reading.predict(x, beyond), beyond > FAR)
        # Whole groups of four all take the runtime's vector path, which rounds differently from
        # its scalar one: a target's answer is then the same in any company.
        padded = np.concatenate([x, x[:1].repeat(-len(x) % 4, 0)]) if len(x) % 4 else x
        features = reading.features(padded)
        mean, sd = (out[: len(x)].astype(np.float64) for out in self.model.decoder(*features))
        near = features.neighbours[: len(x)]
        distance = np.abs(near[..., : x.shape[1]]).max(2)
        nearest = np.where(near[..., x.shape[1] + 1] > 0, distance, math.inf).min(1)
        far = (beyond > FAR) | (nearest > max(FAR, 2 * float(features.targets[0, 0])))
        if self.repeats:
            cells = near[..., x.shape[1] : x.shape[1] + 5]
            sd = np.maximum(sd, _measured_noise(cells, distance, features.targets[0, 0]))
        if beyond.max() > REACH / 2:
            # However sure the network is, a far target is no better known than y is overall.
            sd = np.maximum(sd, (2 * beyond / REACH - 1).clip(0, 1)[:, None])
            sd *= np.sqrt(np.maximum(beyond / REACH, 1))[:, None]
        return Gaussians(reading.centre + reading.scale * mean, reading.scale * sd, far)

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

    def candidates(self) -> Floats:
        candidates = super().candidates()
        if self.projection:
            candidates[:, 0] = wrapped(candidates[:, 0])
        return candidates

    def flattened(self, x: Floats) -> Floats:
        if self.projection:
            return self.projection(x) / (np.ptp(self.projection(self.places), axis=0).max() or 1)
        if isinstance(self.reading, ScatteredReading):
            found: Floats = (x - self.reading.middle) / self.reading.unit
            return found
        return super().flattened(x)
