"""The posterior of `surface` and `field`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.context import Context
from cnpserve.core.distributions import Distribution, Limited, Narrowed, Shaped
from cnpserve.core.families.posterior import FAR, NARROWEST, Origin, Posterior, Predicted
from cnpserve.core.families.surface import (
    failures,
    importance,
    measurements,
    searching,
    short_lengths,
)
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.choices import Choices
from cnpserve.core.families.surface.kernel import squared_distances
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.screening import reconciled, screened, spelled
from cnpserve.core.families.surface.skewing import SCORES
from cnpserve.core.families.surface.solving import DecoderInputs, within_training
from cnpserve.core.families.surface.stations import ByStation, Stations
from cnpserve.core.families.surface.surfaces import Kriged, Level
from cnpserve.core.inputs import Inputs
from cnpserve.core.replies import notice
from cnpserve.core.sphere import WIDEST_DEGREES, Projection, wrapped
from cnpserve.core.suggesting import Search
from cnpserve.core.summary import Summary

REACH = 3.0
"""Beyond this many extents the mean stays as it is, and only the spread grows."""
CROWDED = 8
"""Points to a merged cell, on average, at which the resolution is reported as coarse."""
_FAR_SPACINGS = 2.5
_LOG_REACH, _LOG_SPREADS = 1.0, 2.0
"""The reach of log y, and its widest spread in those of the data. More would give absurd means."""
_SAME_X = 1e-7
"""A target may differ by this share from an input that never varied, as it does in float32."""
_SAME_UNITS = 10
"""A map whose extents differ by more than this factor is taken to have unrelated units."""
_ANCHORS = 1024
"""Draws are exactly joint at this many targets. Any others follow those, each with its own rest."""
_AT_ONCE = 1024
_LEAST_FREEDOM = 10
_SPACING_PLACES = 64


class Moments(NamedTuple):
    """Before any floor or ceiling. The first three are [targets]."""

    mean: Floats
    latent_variance: Floats
    noise_variance: Floats
    shape: Floats
    """[scores, targets]: the quantiles at `SCORES`, less the mean and over the sd."""


class SurfacePosterior(Posterior):
    backend = NUMPY

    def __init__(self, family: Origin, summary: Summary, is_map: bool, inputs: Inputs) -> None:
        """`inputs` are the state's axes. A map's own two come first, and any others are drivers."""
        super().__init__(family, summary)
        self.is_map, self.same_units, self.inputs = is_map, False, inputs
        self._measured = cells = self._cells()
        self.projection: Projection | None = None
        self._project_around(cells)
        usable, warnings = screened(cells, self._flat(cells.centroid), inputs, self._outliers)
        if warnings:
            cells = cells[usable]
            self._project_around(cells)
        self.cells, conflicts = reconciled(cells, self.inputs)
        self.places = self._flat(cells.sample)
        self._measure_extent()
        self.warnings += warnings + conflicts
        self._warn()
        self.limits = self._limits()
        self.surface = self._surface(bool(self.same_units and self.varies[:2].all()))
        self.bytes_held = self.surface.bytes_held

    def _cells(self) -> Cells:
        return measurements.spread_out_first(Cells.of(self.summary))

    def _decoder(self, *inputs: Floats) -> list[Floats]:
        return within_training(DecoderInputs(*inputs), *self.model.decoder(*inputs))

    def _outliers(self, x: Floats, cells: Cells) -> tuple[Mask, Mask]:
        """As `screened` takes them. Here, all that are reported are also left out."""
        data, choices = measurements.as_repeats(cells, x), Choices.among(self.inputs.sizes)

        def evidence(rows: Ints) -> float:
            some = measurements.rows_of(data, rows)
            return measurements.log_evidence(self.model, some, self.inputs.sizes)

        chance = failures.IN_SURVEYS if self.is_map else failures.IN_EXPERIMENTS
        found = failures.failed(choices.columns(x, x) if choices else x, cells, evidence, chance)
        return found, found

    def _limits(self) -> Floats:
        """The floor and the ceiling. Zero is a floor unasked if it is the least and commonest y."""
        limits, y = np.array(self.family.transforms.model_limits()), self.cells.mean
        if y.min() == 0 and not self.family.transforms.log and np.isinf(limits[0]):
            counts = np.unique(y, return_counts=True)[1]
            if len(counts) > 1 and counts[0] > 1 and counts[0] >= counts[1:-1].max(initial=0):
                limits[0] = 0
        return limits

    def _project_around(self, cells: Cells) -> None:
        if self.family.transforms.lonlat:
            self.projection = Projection(cells.sample[: measurements.spread_out(len(cells)), :2])

    def _flat(self, x: Floats) -> Floats:
        if self.projection:
            return np.hstack([self.projection(x[:, :2]), x[:, 2:]])
        return self.inputs.to_scale(x)

    def _measure_extent(self) -> None:
        self.low, self.high = self.places.min(0), self.places.max(0)
        extent = self.high - self.low
        size = np.abs([self.low, self.high]).max(0)
        rounding = np.maximum(4 * np.spacing(size), NARROWEST)
        if self.projection:
            rounding[:2] = 1e-12
        self.varies: Mask = extent > rounding
        widest = extent[:2].max()
        if self.is_map and self.varies[:2].any():
            narrowest = extent[:2][self.varies[:2]].min()
            self.same_units = bool(self.projection) or widest < _SAME_UNITS * narrowest
        self.extent = np.where(self.varies, extent, np.maximum(1, 1e-6 * size))
        self.unscaled: Mask = ~self.varies | self.inputs.is_choice
        """The inputs along which the data gives no idea of what a long way is."""
        if self.same_units:
            self.extent[:2], self.unscaled[:2] = widest, False

    def _warn(self) -> None:
        cells = self.cells
        if self.projection and (radius := np.hypot(*self.places.T[:2]).max()) > WIDEST_DEGREES:
            message = (
                f"The data reaches {radius:.0f} degrees from its centre, and distances are "
                f"true only within {WIDEST_DEGREES:.0f}. Use a session for each region."
            )
            self.warnings.append(notice("wide_extent", message))
        whole = cells.sample_count == cells.count
        if (crowd := np.where(whole, 1, cells.count).mean()) >= CROWDED:
            message = (
                f"About {crowd:,.0f} points share each of {len(cells):,} cells, and any finer "
                "detail is lost. A session for each part would keep more of it."
            )
            self.warnings.append(notice("coarse_resolution", message))

    def _surface(self, is_map: bool) -> Kriged | ByStation | Level:
        cells, x = self.cells, self.places[:, self.varies]
        data = measurements.as_samples(cells, x)
        # Each point's own variance, from that of the mean of its repeats.
        self.stated = (data.stated * cells.sample_count.clip(1))[~cells.unstated]
        spread = max(np.ptp(data.y), np.sqrt(data.stated.max()), np.sqrt(data.scatter.max()))
        if spread <= 1e-14 * abs(data.y[0]) + 1e-140:
            if self.varies.any():
                message = (
                    "Every y is the same, so nothing says how much it could differ elsewhere. The "
                    "spread may be far too narrow, and suggestions only fill the gaps."
                )
                self.warnings.append(notice("constant_y", message))
            return Level(data._replace(y=0 * data.y + data.y[0], scatter=0 * data.scatter))
        if not self.varies.any():
            return Level(data)
        short = None if is_map else self._short_length(x, data.y)
        rows, data = measurements.rows_to_fit(x, short), self._with_doubt(data)
        choices = Choices.among(sizes := self.inputs.sizes[self.varies])
        fitted = partial(measurements.fitted, self.model, short=short, backend=self.backend)
        units, fit = fitted(data, rows, is_map, choices)
        if stations := self._stations(x):
            labelled = data._replace(x=stations.labelled(x))
            with_station = Choices.among(np.append(sizes, len(stations.places) + 1))
            own_units, own_fit = fitted(labelled, rows, is_map, with_station)
            if own_fit.evidence.max() > fit.evidence.max():
                kriged = Kriged(self._decoder, labelled, own_units, own_fit, self.limits)
                return ByStation(kriged, stations)
        # Choices have no centroid.
        if not choices and (cells.sample_count < cells.count).any():
            centroids = self._flat(cells.centroid)[:, self.varies]
            if means := measurements.as_means(cells, data, centroids, units, fit):
                data = self._with_doubt(means)
                units, fit = fitted(data, rows, is_map)
        return Kriged(self._decoder, data, units, fit, self.limits)

    def _short_length(self, x: Floats, y: Floats) -> short_lengths.Short | None:
        return short_lengths.shortest(x, y, ~self.inputs.is_choice[self.varies])

    def _stations(self, x: Floats) -> Stations | None:
        return None if self.is_map else Stations.among(x, ~self.inputs.is_choice[self.varies])

    def _with_doubt(self, data: Observed) -> Observed:
        """With any error that comes of not knowing quite where the cells lie."""
        return data

    @cached_property
    def _stated_noise(self) -> float:
        """The mean stated variance, in which a few very poor points count as merely poor."""
        if not len(self.stated):
            return 0.0
        return float(np.minimum(self.stated, 9 * np.quantile(self.stated, 0.75)).mean())

    def _beyond(self, flat: Floats) -> Floats:
        """[targets]: how far outside the data's box, in extents."""
        outside = np.maximum(self.low - flat, flat - self.high).clip(0, 1e6 * self.extent)
        found: Floats = (outside / self.extent * ~self.unscaled).max(1)
        return found

    def _unseen(self, flat: Floats) -> Floats:
        """[targets, axes]: from 0 to 1, how far each has left an input that never varied."""
        moved = np.abs(flat - self.low)
        by_distance = moved.clip(0, self.extent) / self.extent
        at_all = moved > _SAME_X * np.abs(self.low) + NARROWEST
        return np.where(self.varies, 0.0, np.where(self.unscaled, at_all, by_distance))

    def _within_reach(self, flat: Floats) -> Floats:
        reach = (_LOG_REACH if self.family.transforms.log else REACH) * self.extent
        reach = np.where(self.inputs.is_choice, np.inf, reach)
        return flat.clip(self.low - reach, self.high + reach)[:, self.varies]

    def moments(self, x: Floats) -> Moments:
        flat, scale = self._flat(x), self.surface.scale
        found = self.surface.at(self._within_reach(flat))
        mean, latent, fitted_noise = found[:3]
        # However sure a kernel is, the pattern may end with the data. And nothing at all is known
        # of an input that never varied.
        past = (self._beyond(flat) - FAR).clip(0)
        doubt = (past**2 / (1 + past) / 2) ** 2 + self._unseen(flat).max(1)
        latent = latent + scale**2 * doubt
        if self.family.transforms.log:
            latent = np.minimum(latent, (_LOG_SPREADS * scale) ** 2)
        unstated = 1 - len(self.stated) / len(self.cells)
        noise = unstated * fitted_noise + (1 - unstated) * self._stated_noise
        return Moments(mean, latent.clip(1e-300, 1e300), noise, found[3:])

    def _far(self, x: Floats) -> Mask:
        flat = self._flat(x)
        numbers = ~self.inputs.is_choice
        places, targets = (
            (self.places - self.low) / self.extent * numbers,
            self._in_extents(x) * numbers,
        )
        allowed = max(FAR**2 * len(self.low), _FAR_SPACINGS**2 * self._squared_spacing)
        far: Mask = (self._beyond(flat) > FAR) | (self._unseen(flat).max(1) == 1)
        for axis in np.flatnonzero(self.inputs.is_choice):
            far |= ~np.isin(flat[:, axis], self.places[:, axis])
        for start in range(0, len(x), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            far[part] |= squared_distances(targets[part], places[:_AT_ONCE], NUMPY).min(1) > allowed
        return far

    @cached_property
    def _squared_spacing(self) -> float:
        """From a typical place to the next, in extents."""
        places = (self.places[:_AT_ONCE] - self.low) / self.extent * ~self.inputs.is_choice
        between = squared_distances(places[:_SPACING_PLACES], places, NUMPY)
        return float(np.median(np.where(between > 1e-12, between, between.max()).min(1)))

    def _distribution(self, moments: Moments, noise: Floats | float) -> Distribution:
        """Of observations with this variance of noise. With less than usual, the mean stays."""
        mean, latent, usual, shape = (part[..., None] for part in moments)
        wanted = latent + np.reshape(noise, (-1, 1))
        whole = np.maximum(wanted, latent + usual)
        values = mean + np.sqrt(whole) * shape
        if self.family.transforms.log:
            # A tail that is harmless in log y can be most of y's mean. Past the data, it goes on
            # straight in y itself, as the kernels' own warps do.
            top = np.maximum(self.cells.mean.max(), values[len(SCORES) // 2])
            values = np.minimum(values, top) + np.log1p((values - top).clip(0))
        found: Distribution = Shaped(SCORES, values, mean, whole)
        if np.isfinite(self.limits).any():
            found = Limited(found, *self.limits)
        return (
            Narrowed(found, np.sqrt(wanted) / np.sqrt(whole)) if (wanted < whole).any() else found
        )

    def _predicted(self, x: Floats, noise_variance: Floats | float | None) -> Predicted:
        moments = self.moments(x)
        noise = moments.noise_variance if noise_variance is None else noise_variance
        warnings = []
        if (unseen := self._unseen(self._flat(x)).any(0) & self.unscaled).any():
            axis = int(unseen.argmax())
            held = spelled(self.inputs.written(self.cells.sample[:1])[0][axis])
            message = (
                f"{self.inputs.label(axis)} is {held} in all the "
                "data, so its effect is unknown. Targets that change it have y's whole spread."
            )
            warnings.append(notice("constant_input", message))
        return Predicted(self._distribution(moments, noise), self._far(x), warnings)

    def predict(self, x: Floats) -> Predicted:
        return self._predicted(x, None)

    def predict_latent(self, x: Floats) -> Predicted:
        return self._predicted(x, 0.0)

    def predict_points(self, context: Context) -> Predicted:
        noise = context.columns.get("noise")
        return self._predicted(context.x, None if noise is None else noise**2)

    def correlation_with(self, anchors: Floats) -> Callable[[Floats], Floats]:
        """From x to the correlation [targets, anchors] of the function's errors."""
        against = self.surface.correlation(self._within_reach(self._flat(anchors)))
        return lambda x: against(self._within_reach(self._flat(x)))

    def _scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets]: standard normal draws that go together as the function's errors do."""
        places = self._within_reach(self._flat(x))
        anchors = places[rng.permutation(len(x))[:_ANCHORS]]
        correlation = self.surface.correlation(anchors)
        values, vectors = np.linalg.eigh(correlation(anchors))
        # Negative eigenvalues are rounding, and so are positive ones of their size.
        real = values > max(1e-9, -2 * values[0])
        whitening = vectors[:, real] / np.sqrt(values[real])
        shared, scores = rng.standard_normal((count, real.sum())), []
        for start in range(0, len(x), _AT_ONCE):
            checkpoint()
            loadings = correlation(places[start : start + _AT_ONCE]) @ whitening
            explained = (loadings**2).sum(1)
            rest = np.sqrt((1 - explained).clip(0)) * rng.standard_normal((count, len(loadings)))
            scores.append(shared @ loadings.T / np.sqrt(explained.clip(1)) + rest)
        return np.concatenate(scores, 1)

    def _draws(self, x: Floats, count: int, rng: np.random.Generator, noisy: bool) -> Floats:
        moments, scores = self.moments(x), self._scores(x, count, rng)
        latent, noise = moments.latent_variance, moments.noise_variance * noisy
        if noisy:
            scores = np.sqrt(latent) * scores + np.sqrt(noise) * rng.standard_normal(scores.shape)
            scores /= np.sqrt(latent + noise)
        scores *= self._spreads(count, rng)
        return self._distribution(moments, noise).value_at(scores[..., None])

    def _spreads(self, count: int, rng: np.random.Generator) -> Floats:
        """[count, 1]: a factor on each draw's scores, since their spread is only an estimate.

        It barely shows at one target. But the total of a skewed y rises and falls with it.
        """
        freedom = _LEAST_FREEDOM + self.summary.count / 3
        return np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)

    def feeds_back(self, x: Floats) -> bool:
        return False

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        return self._draws(x, count, rng, noisy=True)

    def sample_latent(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        return self._draws(x, count, rng, noisy=False)

    def sites(self) -> Floats:
        return self.cells.sample[:, : self.family.axes]

    def importance(self) -> Floats:
        return importance.shares(lambda x: self.moments(x).mean, self.sites())

    def settled_sites(self) -> Floats:
        cells = self._measured
        exact: Mask = ~cells.unstated & (cells.stated == 0) & (cells.sample_count > 0)
        return cells.sample[exact, : self.family.axes]

    def bounds(self) -> Floats:
        sites = self.sites().copy()
        if self.projection:
            centre = self.projection.longitude
            sites[:, 0] = centre + wrapped(sites[:, 0] - centre)
        bounds = np.stack([sites.min(0), sites.max(0)], 1)
        if not self.varies[: self.family.axes].any():
            ends = self.inputs.to_scale(bounds.T)
            bounds = self.inputs.from_scale(
                ends + np.maximum(1, 1e-6 * np.abs(ends)) * [[-1], [1]]
            ).T
        if self.projection:
            bounds[1] = bounds[1].clip(-90, 90)
        return bounds

    def _in_extents(self, x: Floats) -> Floats:
        furthest = 1e6 * self.extent
        found: Floats = (self._flat(x) - self.low).clip(-furthest, furthest) / self.extent
        found[:, self.unscaled] = found[:, self.unscaled].clip(-1, 1)
        return found

    def flattened(self, x: Floats) -> Floats:
        """Any two values of a choice are one extent apart."""
        found = self._in_extents(x)
        if choices := Choices.among(self.inputs.sizes):
            found = choices.columns(found, x)
            found[:, choices.is_choice[choices.owners]] /= np.sqrt(2)
        return found

    def _explores(self, search: Search) -> bool:
        """A level surface has no slope to follow, whatever the goal."""
        return search.goal == "explore" or isinstance(self.surface, Level)

    def candidates(self, search: Search) -> Floats:
        region = search.region
        flat = region.is_box and len(region.box) <= 2
        even = super().candidates(search) if flat else region.spread()
        if self._explores(search) or not len(even):
            return even
        return searching.improved(self, even, search)

    def choose(self, candidates: Floats, count: int, search: Search) -> Ints:
        if self._explores(search):
            return super().choose(candidates, count, search._replace(goal="explore"))
        return searching.most_promising(self, candidates, count, search)
