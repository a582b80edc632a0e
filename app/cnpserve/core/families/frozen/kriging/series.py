"""Version 1 of `curve`: the grid on one axis, with or without a window."""

from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Mask
from cnpserve.core.context import Context
from cnpserve.core.families.base import (
    TIMELINE,
    VALUES,
    CurveCells,
    Metadata,
    never_sent,
    outside_window,
)
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging import grid
from cnpserve.core.families.frozen.kriging import window as windows
from cnpserve.core.families.frozen.kriging.family import Kriged
from cnpserve.core.families.frozen.kriging.features.base import FeatureMaker
from cnpserve.core.families.frozen.kriging.features.series import SeriesFeatures
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.manifest import Manifest
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary


class KrigedSeries(Kriged):
    cure_for_coarseness = "A window"

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return [*VALUES, *TIMELINE, "transform", "window", "timezone"]

    def feature_maker(self, cells: Cells) -> FeatureMaker:
        return SeriesFeatures(cells)

    def curve_cells(self, summary: Summary) -> CurveCells:
        x, count = grid.centroids(summary)[:, 0], summary.sums[:, 0]
        merged = (count > 1) & summary.frame["pooled"]
        low = np.where(merged, summary.keys[:, 0] * grid.widths(summary)[0], x)
        high = np.where(merged, np.nextafter(low + grid.widths(summary)[0], -np.inf), x)
        return CurveCells(x, summary.sums[:, grid.Y] / count, count, low, high)

    def without(self, summary: Summary, gone: Mask) -> Summary:
        frame = summary.frame
        if self.options.window:
            frame = {name: value for name, value in frame.items() if name != "newest"}
        count = summary.count - int(summary.sums[gone, 0].sum())
        return Summary(summary.keys[~gone], summary.sums[~gone], count, frame)

    def usable_cells(self, summary: Summary) -> CurveCells:
        return self.curve_cells(self.usable(summary))

    # The rest concerns sessions with a window.

    def _end(self, summary: Summary, window: float) -> float:
        return windows.end(self.grid.with_newest(summary).frame, window)

    def usable(self, summary: Summary) -> Summary:
        """Without strays, and without old points that were kept only because they were few."""
        if not (window := self.options.window) or not len(summary.keys):
            return summary
        x, end = grid.centroids(summary)[:, 0], self._end(summary, window)
        kept = x <= end + window
        if summary.sums[kept, 0].sum() < windows.STRAYS:
            kept = x >= x[-1] - window - grid.widths(summary)[0]
        return summary if kept.all() else self.without(summary, ~kept)

    def _strays(self, summary: Summary, usable: Summary) -> list[Notice]:
        if usable is summary or usable.keys[-1, 0] == summary.keys[-1, 0]:
            return []
        message = (
            f"{summary.count - usable.count} points lie more than a window after all the rest, up "
            f"to x = {grid.centroids(summary)[-1, 0]:.15g}, and are not used. If their clock was "
            f"wrong, retract them. If not, the window moves once there are {windows.STRAYS}."
        )
        return [notice("stray_points", message)]

    def condition(self, summary: Summary) -> Posterior:
        posterior = super().condition(usable := self.usable(summary))
        posterior.warnings += self._strays(summary, usable)
        return posterior

    def metadata(self, summary: Summary) -> Metadata:
        if not (window := self.options.window) or not summary.count:
            return super().metadata(summary)
        return {"bounds": [summary.frame["marks"]], "end": self._end(summary, window)}

    def admits(self, metadata: Metadata, context: Context) -> bool:
        """With a window: while it has moved by less than its length, these are all inside it."""
        if not (window := self.options.window):
            return super().admits(metadata, context)
        end = metadata.get("end", np.inf)
        return bool(end <= context.x.min() and context.x.max() <= end + window)

    def outdates_metadata(self, before: Summary, after: Summary) -> bool:
        return bool(self.options.window)

    def write_warnings(self, after: Summary, context: Context) -> list[Notice]:
        if not self.options.window or not len(after.keys):
            return []
        found = self._strays(after, self.usable(after))
        old = context.x[:, 0] < self._first_kept(after)
        return [*found, outside_window(old)] if old.any() else found

    def _first_kept(self, summary: Summary) -> float:
        cutoff = windows.cutoff(self.grid.with_newest(summary).frame, self.options.window or np.inf)
        width = grid.widths(summary)[0]
        return float(np.floor(cutoff / width) * width)

    def retraction(self, context: Context) -> Summary:
        """With a window, it lists its x, and none of its own points age out."""
        if not self.options.window:
            return super().retraction(context)
        taken, x = self.unwindowed().retraction(context), np.sort(context.x[:, 0])
        frame = windows.frame_of(x) | {"taken": x[: windows.REMEMBERED].tolist()}
        return replace(taken, frame=taken.frame | frame)

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Of points that have aged out, only their number and their bounds can be checked."""
        left = super().retracted(summary, retraction)
        if self.options.window and len(summary.keys):
            old = {x for x in retraction.frame["taken"] if x < self._first_kept(summary)}
            aged = grid.centroids(retraction)[:, 0] < self._first_kept(summary)
            if (
                old & set(summary.frame.get("aged_out", ()))
                or min(old, default=np.inf) < summary.frame["marks"][0]
                or -retraction.sums[aged, 0].sum() > summary.count - summary.sums[:, 0].sum()
            ):
                raise never_sent()
        return left
