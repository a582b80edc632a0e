"""The family of `surface` and `field`."""

from contextlib import suppress

from cnpserve.core import leaps
from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.families.base import VALUES, Family, Metadata, never_sent
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.surface import cells, driven, soundness, upgrading
from cnpserve.core.families.surface.posterior import SurfacePosterior
from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Model
from cnpserve.core.options import DataOptions
from cnpserve.core.summary import Summary
from cnpserve.errors import ConflictError, InvalidError


def _is_map(manifest: Manifest) -> bool:
    """A map has two axes, most often in one unit. Any other model takes up to its size."""
    return manifest.inputs.size == 2


class SurfaceFamily(Family):
    graphs = (*Family.graphs, "proposer")
    target_ms, posterior_ms = 0.05, 30.0

    def __init__(self, model: Model, options: DataOptions) -> None:
        super().__init__(model, options)
        self.is_map = _is_map(self.manifest)
        if len(self.drivers) > driven.MOST_DRIVERS:
            raise InvalidError(
                f"There are {len(self.drivers)} drivers, and a map takes up to "
                f"{driven.MOST_DRIVERS}. Leave out those that matter least."
            )
        self.held = driven.axes_of(self.drivers) if self.drivers else self.inputs
        """The axes of the state: those of x, and then any drivers."""
        self.capacity = cells.capacity(self.manifest.limits.cells or 0, len(self.held.sizes))

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        own = ["coordinates", "drivers"] if _is_map(manifest) else ["inputs"]
        return [
            *VALUES,
            "transform",
            "noise",
            "latent",
            "aggregate",
            "pending",
            "constraints",
            "importance",
            *own,
        ]

    def cost(self, *, points: int = 0, targets: int = 0, draws: int = 0) -> float:
        """All draws share one more solve, and a product for each target."""
        once = super().cost(points=points, targets=targets)
        once *= 1 + len(self.drivers)
        return 3 * once + draws * targets * 1e-4 if draws else once

    def _encode(self, context: Context) -> Summary:
        if self.drivers:
            context = driven.with_driver_axes(context, len(self.drivers))
        return cells.summarised(context, self.model.encoder(context.y)[0], self.capacity)

    def _merge(self, parts: list[Summary]) -> Summary:
        if parts[1].count < 0:
            return cells.reduced(parts[0], upgrading.redirected(*parts))
        return cells.merged(parts, self.capacity)

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Also refuses to leave a cell with sums that no points could have."""
        with suppress(ConflictError):
            left = super().retracted(summary, retraction)
            if cells.could_hold(summary, upgrading.redirected(summary, retraction)):
                return left
        raise never_sent("x, y and drivers") if self.drivers else never_sent()

    def metadata(self, summary: Summary) -> Metadata:
        return {"bounds": self.extent(summary).tolist()} if summary.count else {}

    def admits(self, metadata: Metadata, context: Context) -> bool:
        return bool(metadata) and leaps.surely_near(metadata["bounds"], context.x)

    def check(self, summary: Summary, context: Context, allow_leap: bool) -> None:
        if not allow_leap and summary.count >= leaps.LEAP_POINTS:
            bounds = self.extent(summary).tolist()
            if not leaps.surely_near(bounds, context.x):
                leaps.refuse_leaps(bounds, context.x, None, self.transforms.lonlat)

    def require_sound(self, summary: Summary) -> None:
        soundness.require_sound(summary, len(self.held.sizes), self.capacity)
        soundness.require_possible(summary, self.held)

    def upgraded(self, summary: Summary, earlier: Family) -> Summary:
        return upgrading.upgraded(summary, self.capacity)

    def condition(self, summary: Summary) -> Posterior:
        if not self.drivers:
            return SurfacePosterior(self, summary, self.is_map, self.inputs)
        plain = SurfaceFamily(self.model, DataOptions(coordinates=self.options.coordinates))
        return driven.DrivenPosterior(self, summary, plain)

    def extent(self, summary: Summary) -> Floats:
        return cells.extent(summary)[: self.axes]
