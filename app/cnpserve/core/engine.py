"""A model with a session's options: from the user's values to summaries, and on to views."""

from typing import Any

import numpy as np

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Model
from cnpserve.core.context import Context
from cnpserve.core.families.kriging.grid import Grid
from cnpserve.core.families.kriging.posterior import GridView
from cnpserve.core.options import DataOptions
from cnpserve.core.placement import ByLabel, ByPixel, Placement, Pooled
from cnpserve.core.sphere import wrapped
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.core.views.base import View
from cnpserve.core.views.fixed import LatentView, PixelView, PooledView, TrainedRange
from cnpserve.errors import ConflictError, InvalidError

_LARGEST_IN_OWN_UNITS = 1e15
_VIEWS = {"pooled": PooledView, "pixels": PixelView, "latent": LatentView}


def empty_session() -> ConflictError:
    return ConflictError(
        "There are no points to predict from, and this model has no units of its own in which to "
        "guess. Add some context first.",
        "empty_session",
    )


class Engine:
    def __init__(self, model: Model, options: DataOptions) -> None:
        self.model, self.options, self.manifest = model, options, model.manifest
        self.capabilities = frozenset(self.manifest.capabilities())
        for option in ("window", "transform", "coordinates"):
            if getattr(options, option):
                self.require(option)
        inputs, limits = self.manifest.inputs, self.manifest.limits
        self.trained = TrainedRange(model) if inputs.range else None
        self.placement: Placement = Pooled()
        if limits.cells:
            lonlat = bool(options.coordinates)
            self.placement = Grid(limits.cells, options.window, lonlat, guarded=not inputs.range)
        elif limits.labels:
            self.placement = ByLabel(limits.labels)
        elif inputs.range and self.manifest.family != "pooled":
            self.placement = ByPixel(int(inputs.range[0][1]) + 1)

    def require(self, capability: str) -> None:
        if capability not in self.capabilities:
            raise InvalidError(
                f"The model {self.manifest.name!r} does not support `{capability}`. It supports: "
                f"{', '.join(self.manifest.capabilities())}.",
                "unsupported",
            )

    def inputs(self, x: Any, name: str = "x") -> Floats:
        """x as it was sent, as an array [points, ...]."""
        space = self.manifest.inputs
        if space.kind == "drawings":
            return values.drawings(x, name)
        found = values.numbers(x, name, space.size, times=space.size == 1)
        self.require_on_earth(found, name)
        return found

    def require_on_earth(self, found: Floats, name: str) -> None:
        if self.options.coordinates:
            rule = "a latitude must lie in -90..90. The order is [longitude, latitude]."
            values.require_within(found * [0, 1], name, -90, 90, rule)
            rule = "a longitude must lie in -360..360 degrees."
            values.require_within(found, name, -360, 360, rule)

    def targets(self, x: Any, name: str = "x") -> Floats:
        if not len(found := self.inputs(x, name)):
            raise InvalidError(f"{name} is empty. Give at least one place.")
        return found

    def points(self, x: Any, y: Any, prefix: str = "") -> Context:
        """Context as it was sent, checked and in the model's terms."""
        x_name, y_name, space = f"{prefix}x", f"{prefix}y", self.manifest.outputs
        at = self.inputs(x, x_name)
        labels = values.labels(y, y_name) if space.kind == "labels" else []
        seen: Floats = np.zeros((len(labels), 0))
        if space.kind != "labels":
            seen = values.numbers(y, y_name, space.size)
        if len(at) != len(seen):
            raise InvalidError(
                f"{x_name} has {len(at)} points and {y_name} has {len(seen)}. Give a y for each x."
            )
        if space.kind == "intensities":
            values.require_intensities(seen, y_name)
            last = self.manifest.inputs.range[0][1] if self.manifest.inputs.range else 0
            rule = f"rows and columns must lie in 0..{last:g}."
            values.require_within(at, x_name, -0.5, last + 0.5, rule)
        elif self.trained:
            most = _LARGEST_IN_OWN_UNITS
            for name, array in ((x_name, at), (y_name, seen)):
                rule = f"this model takes values within ±{most:g}. `curve` takes any units."
                values.require_within(array, name, -most, most, rule)
        if self.options.transform:
            rule = (
                'with transform "log", y must be above zero. Leave it out, or drop the transform.'
            )
            values.require_within(seen, y_name, 5e-324, np.inf, rule)
            seen = np.log(seen)
        if self.options.coordinates:
            at[:, 0] = wrapped(at[:, 0])
        return Context(at, seen, labels)

    def nonempty_points(self, x: Any, y: Any, prefix: str = "") -> Context:
        if not len((points := self.points(x, y, prefix)).x):
            raise InvalidError(f"{prefix}x and {prefix}y are empty. Send at least one point.")
        return points

    def guards(self, allow_leap: bool) -> bool:
        """Whether the placement is to check a write against the state."""
        return not (allow_leap and isinstance(self.placement, Grid))

    def encode(self, points: Context) -> Summary:
        if not len(points.x):
            return EMPTY
        family, size = self.manifest.family, 256 if points.labels else 16384
        given = {"pooled": (points.x, points.y), "classifier": (points.x,)}.get(family, (points.y,))
        if len(points.x) <= size:
            return self.placement.summarise(points, self.model.encoder(*given)[0])
        parts = (slice(start, start + size) for start in range(0, len(points.x), size))
        return self.placement.merge(
            self.encode(Context(points.x[part], points.y[part], points.labels[part]))
            for part in parts
        )

    def view(self, summary: Summary) -> View:
        if not len(summary.keys) and not self.trained:
            raise empty_session()
        if isinstance(self.placement, Grid):
            return GridView(self.model, summary, self.placement)
        assert self.trained
        return _VIEWS[self.manifest.family](self.model, summary, self.trained)
