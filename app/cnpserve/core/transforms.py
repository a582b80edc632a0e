"""From the user's terms to the model's, on context and targets, and back, on answers."""

import math
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.distributions import (
    Distribution,
    Exponentiated,
    Intensities,
    Limited,
    safe_exp,
)
from cnpserve.core.manifest import Manifest
from cnpserve.core.options import DataOptions
from cnpserve.core.sphere import wrapped
from cnpserve.core.values import require_intensities, require_within


class Transforms:
    def __init__(self, manifest: Manifest, options: DataOptions) -> None:
        self.log, self.log_offset = options.transform == "log", manifest.log_offset
        self.lonlat = options.coordinates == "lonlat"
        self.image = manifest.outputs.kind == "intensities"
        self.low = -math.inf if options.y_min is None else options.y_min
        self.high = math.inf if options.y_max is None else options.y_max
        if self.image:
            self.low, self.high = 0, 1
        self.limited = math.isfinite(self.low) or math.isfinite(self.high)

    def model_limits(self) -> tuple[float, float]:
        """The limits of y in the model's terms, infinite where there are none."""
        if not self.log:
            return self.low, self.high
        low, high = self.low + self.log_offset, self.high + self.log_offset
        return math.log(low) if low > 0 else -math.inf, math.log(high)

    def limited_in_model_terms(self, distribution: Distribution) -> Distribution:
        if self.image or not self.limited:
            return distribution
        return Limited(distribution, *self.model_limits())

    def require_on_earth(self, x: Floats, name: str) -> None:
        if self.lonlat:
            rule = "a latitude must lie in -90..90. The order is [longitude, latitude]."
            require_within(x * [0, 1], name, -90, 90, rule)
            require_within(x, name, -360, 360, "a longitude must lie in -360..360 degrees.")

    def placed(self, x: Floats) -> Floats:
        """x [points, axes] as a state holds it."""
        return np.stack([wrapped(x[:, 0]), x[:, 1]], 1) if self.lonlat else x

    def forward(self, context: Context, y_name: str) -> Context:
        y, columns = context.y, dict(context.columns)
        if self.image:
            require_intensities(y, y_name)
        elif self.limited:
            rule = f"y_min and y_max keep y in {self.low:g}..{self.high:g}. Nothing was changed."
            require_within(y, y_name, self.low, self.high, rule)
        if self.log:
            least = f"{-self.log_offset:g}" if self.log_offset else "zero"
            rule = f'with transform "log", y must be above {least}. Leave it out, or drop the '
            lowest = math.nextafter(-self.log_offset, math.inf)
            require_within(y, y_name, lowest, math.inf, rule + "transform.")
            if (noise := columns.get("noise")) is not None:
                # To first order, the sd of log y is the sd of y over y.
                with np.errstate(over="ignore"):
                    columns["noise"] = np.minimum(noise / (y[:, 0] + self.log_offset), 1e6)
            y = np.log(y + self.log_offset)
        elif not self.lonlat:
            return context
        return replace(context, x=self.placed(context.x), y=y, columns=columns)

    def backward(self, distribution: Distribution) -> Distribution:
        if self.log:
            distribution = Exponentiated(distribution, self.log_offset)
        if self.image:
            return Intensities(distribution, self.low, self.high)
        return Limited(distribution, self.low, self.high) if self.limited else distribution

    def backward_values(self, y: Floats) -> Floats:
        return (safe_exp(y) - self.log_offset if self.log else y).clip(self.low, self.high)
