"""A map with drivers, each of which is one more axis of the process.

Where a driver is not known, at a point or at a target, it is read off a map of its own values.
"""

import copy
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.families.posterior import Origin, Posterior, Predicted
from cnpserve.core.families.series.drivers.checking import not_data
from cnpserve.core.families.surface import importance
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.posterior import Moments, SurfacePosterior
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.inputs import Input, Inputs
from cnpserve.core.replies import notice, targets_warning
from cnpserve.core.summary import Summary
from cnpserve.core.values import LARGEST

MOST_DRIVERS = 6
_MISSING = 9 * LARGEST
"""Stands for a missing driver in a state. No cell is wide enough to hold it and a real value."""


def with_driver_axes(context: Context, count: int) -> Context:
    drivers = context.columns.get("drivers", np.full((len(context.x), count), np.nan))
    return replace(context, x=np.hstack([context.x, np.nan_to_num(drivers, nan=_MISSING)]))


def axes_of(drivers: list[str]) -> Inputs:
    return Inputs([Input(name=name) for name in ("x0", "x1", *drivers)], 2 + len(drivers))


class DrivenPosterior(SurfacePosterior):
    """Its methods take places [targets, 2], to which `_flat` adds the drivers."""

    def __init__(self, family: Origin, summary: Summary, plain: Origin) -> None:
        """`plain` is the same model on the same coordinates, with no other option."""
        self.names, self._plain = family.options.drivers or [], plain
        self._maps: dict[int, Posterior] = {}
        self._told: Floats = np.full((1, len(self.names)), np.nan)
        self._last: tuple[Floats, Floats, Floats] | None = None
        super().__init__(family, summary, True, axes_of(self.names))

    def _cells(self) -> Cells:
        cells = super()._cells()
        self._sites, given = np.split(cells.sample, [2], 1)
        self._seen = np.where(given > LARGEST, np.nan, given)
        for name, values in zip(self.names, self._seen.T, strict=True):
            known = np.flatnonzero(~np.isnan(values))
            if not len(known):
                message = f"No point has a value for the driver {name!r}, so it is not used."
                self.warnings.append(notice("drivers_unknown", message))
            elif len(wild := known[not_data(values[known])]):
                message = (
                    f"The driver {name!r} is far from all its other values at {len(wild):,} of "
                    f"the places, such as {values[wild[0]]:.15g}. Those are taken as missing."
                )
                self.warnings.append(notice("driver_outliers", message))
                values[wild] = np.nan
        filled, sds = self._filled(self._sites, self._seen)
        keys, centroid, lacking = cells.keys.copy(), cells.centroid.copy(), np.isnan(self._seen)
        keys[:, 2:-1] = np.where(lacking, filled.view(np.int64), keys[:, 2:-1])
        centroid[:, 2:] = np.where(lacking, filled, centroid[:, 2:])
        self._guessed_sites = np.hstack([self._sites, filled])[lacking.any(1)]
        self._guessed_sds = sds[lacking.any(1)]
        return replace(cells, keys=keys, centroid=centroid)

    def _filled(self, x: Floats, drivers: Floats) -> tuple[Floats, Floats]:
        """Each [places, drivers]: the drivers with a guess for each NaN, and the sd of each."""
        filled, sds = drivers.copy(), np.zeros(drivers.shape)
        for index, seen in enumerate(self._seen.T):
            known, lacking = ~np.isnan(seen), np.isnan(drivers[:, index])
            if not known.any():
                filled[:, index] = 0
            elif not np.ptp(seen[known]):
                filled[lacking, index] = seen[known][0]
            elif lacking.any():
                if index not in self._maps:
                    summary = self._plain.encode(Context(self._sites[known], seen[known, None]))
                    self._maps[index] = self._plain.condition(summary)
                mean, variance = self._maps[index].predict(x[lacking]).distribution.moments()
                filled[lacking, index] = mean[:, 0].clip(seen[known].min(), seen[known].max())
                sds[lacking, index] = np.sqrt(variance[:, 0]).clip(0, np.ptp(seen[known]) / 2)
        return filled, sds

    def _with_doubt(self, data: Observed) -> Observed:
        """A point whose drivers were guessed is less sure, by their linear effect."""
        if not len(self._guessed_sites):
            return data
        sds = dict(zip(map(bytes, self._guessed_sites), self._guessed_sds, strict=True))
        none, drivers = np.zeros(len(self.names)), self.places[:, 2:]
        spread = np.where(self.varies[2:], drivers.std(0), np.inf)
        standard = (drivers - drivers.mean(0)) / spread
        ridged = standard.T @ standard + np.eye(len(self.names))
        slopes = np.linalg.solve(ridged, standard.T @ (data.y - data.y.mean())) / spread
        doubts = np.array([sds.get(bytes(site), none) for site in self.cells.sample])
        return data._replace(stated=data.stated + ((doubts * slopes) ** 2).sum(1))

    def _drivers_at(self, x: Floats) -> tuple[Floats, Floats]:
        """As `_filled`, at targets. One answer asks for them several times."""
        if (last := self._last) is None or last[0] is not x:
            told = np.broadcast_to(self._told, (len(x), len(self.names)))
            self._last = last = (x, *self._filled(x, told))
        return last[1:]

    def with_drivers(self, x: Floats, drivers: Floats) -> Posterior:
        told = copy.copy(self)
        told._told, told._last = drivers, None
        return told

    def _flat(self, x: Floats) -> Floats:
        return super()._flat(x if x.shape[1] > 2 else np.hstack([x, self._drivers_at(x)[0]]))

    def moments(self, x: Floats) -> Moments:
        """Each unknown driver is tried one sd above and below its guess."""
        filled, sds = self._drivers_at(x)
        whole = np.hstack([x, filled])
        centre = super().moments(whole)
        mean, latent = centre.mean.copy(), centre.latent_variance.copy()
        for index in np.flatnonzero(sds.any(0)):
            rows = np.flatnonzero(sds[:, index])
            move = sds[rows, index, None] * np.eye(whole.shape[1])[2 + index]
            above, below = super().moments(whole[rows] + move), super().moments(whole[rows] - move)
            bend = (above.mean + below.mean) / 2 - centre.mean[rows]
            mean[rows] += bend
            latent[rows] += ((above.mean - below.mean) / 2) ** 2 + 2 * bend**2
        return centre._replace(mean=mean, latent_variance=latent)

    def _predicted(self, x: Floats, noise_variance: Floats | float | None) -> Predicted:
        found = super()._predicted(x, noise_variance)
        told = np.broadcast_to(self._told, (len(x), len(self.names)))
        if not (unknown := np.isnan(told) & ~np.isnan(self._seen).all(0)).any():
            return found
        names = ", ".join(np.array(self.names)[unknown.any(0)])
        text = f"lack a value for a driver ({names}). Their answers are as wide as that implies."
        warning = targets_warning("drivers_unknown", np.asarray(unknown.any(1)), text)
        return found._replace(warnings=[*found.warnings, warning])

    def importance(self) -> Floats:
        return importance.shares(
            lambda x: SurfacePosterior.moments(self, x).mean, self.cells.sample
        )
