"""The rules of writing to a curve."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cnpserve.core import leaps
from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.context import Context
from cnpserve.core.families.base import (
    TIMELINE,
    VALUES,
    CurveCells,
    Family,
    Metadata,
    outside_window,
)
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.series import recalling, replacing, retracting, soundness, upgrading
from cnpserve.core.families.series.drivers.posterior import DrivenPosterior
from cnpserve.core.families.series.layout import Layout, usable, window_start
from cnpserve.core.families.series.screened import ScreenedPosterior
from cnpserve.core.families.series.table import Table, drivers_of, extra_of, packed, places
from cnpserve.core.manifest import Manifest
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock, strays
from cnpserve.errors import ConflictError

_NO_EXTRA = np.zeros(0)


def _points(context: Context, drivers: int) -> Summary:
    """A row for each point, as it came."""
    sums = np.ones((len(context.x), 2 + drivers))
    sums[:, 1] = context.y[:, 0]
    sums[:, 2:] = context.columns.get("drivers", np.nan)
    # Adding zero makes -0.0 the same place as 0.0.
    return packed(context.x[:, 0] + 0.0, sums, _NO_EXTRA, len(sums), {})


class AgeingSeries(Family):
    """Besides its layout, a summary with a window has `earliest`, the least x ever sent, and
    `aged_out`, the latest x that were retracted after the window had dropped them."""

    graphs: tuple[str, ...] = (*Family.graphs, "interpolator", "screen")
    point_ms, target_ms, posterior_ms = 0.0005, 0.02, 3.0
    shares_calls = True

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        options = ["transform", "window", "timezone", "periods", "drivers", "holidays"]
        return [*VALUES, *TIMELINE, *options, "replace", "aggregate", "as_of", "backtests"]

    # Adding

    def _encode(self, context: Context) -> Summary:
        points = _points(context, len(self.drivers))
        if self.options.window:
            points.frame["earliest"] = float(context.x.min())
        return points if points.count == 1 else self._settled([points])

    def _merge(self, parts: list[Summary]) -> Summary:
        if parts[-1].count < 0:
            return retracting.subtracted(parts[0], parts[1], self.model.encoder)
        return self._appended(parts) or self._settled(parts)

    def _window_frame(self, parts: list[Summary]) -> dict[str, Any]:
        if not self.options.window:
            return {}
        frame: dict[str, Any] = {"earliest": min(part.frame["earliest"] for part in parts)}
        if aged_out := [x for part in parts for x in part.frame.get("aged_out", ())]:
            frame["aged_out"] = aged_out
        return frame

    def _dropping(self, layout: Layout, frame: dict[str, Any]) -> float | None:
        """The window, if it has dropped anything."""
        return self.options.window if frame.get("earliest", math.inf) < layout.cutoff else None

    def _appended(self, parts: list[Summary]) -> Summary | None:
        """What `_settled` gives in the commonest case: single newer points that merge nothing."""
        held, new = parts[0], parts[1:]
        layout, last = (
            Layout.of(held.frame),
            float(places(held)[-1]) if len(held.keys) else math.inf,
        )
        for part in new:
            if part.count != 1 or "layout" in part.frame or not len(part.keys):
                return None
            if (x := float(places(part)[0])) <= last or x < max(layout.whole_from, layout.cutoff):
                return None
            last = x
        keys = np.concatenate([part.keys for part in parts])
        every, frame = keys[:, 0].view(np.float64), self._window_frame(parts)
        moved = layout.moved(every, self.options.window)
        if moved.boundary > max(layout.boundary, moved.cutoff):
            return None
        sums, extra = np.concatenate([part.sums for part in parts]), held.extra
        if moved.cutoff > layout.cutoff:
            if moved.boundary > moved.cutoff:
                return None
            gone = int(every.searchsorted(moved.cutoff))
            extra = extra_of(sums, extra, every >= moved.cutoff)
            every, sums = every[gone:], sums[gone:]
            if dropping := self._dropping(moved, frame):
                moved = moved.widened(every, dropping)
        return packed(every, sums, extra, held.count + len(new), frame | moved.stored())

    def _settled(self, parts: list[Summary]) -> Summary:
        """Apply the layout's rules to the rows of all the parts."""
        layouts = (Layout.of(part.frame) for part in parts if part.frame)
        layout, frame = reduce(Layout.coarsest, layouts, Layout()), self._window_frame(parts)
        count = sum(part.count for part in parts)
        if not any(len(part.keys) for part in parts):
            return replace(parts[0], count=count, frame=frame | layout.stored())
        table = Table.of(parts, self.model.encoder).sorted().in_cells(layout)
        layout = layout.moved(table.x, self.options.window)
        if table.x[0] < layout.cutoff:
            table = table.take(table.x >= layout.cutoff)
        layout = layout.widened(table.x, self._dropping(layout, frame))
        return table.in_cells(layout).summary(count, frame | layout.stored())

    def upgraded(self, summary: Summary, earlier: Family) -> Summary:
        return self._settled([upgrading.converted(summary, earlier)])

    # Taking out

    def retraction(self, context: Context) -> Summary:
        """It keeps every x, since the state's cells are not known yet."""
        points = _points(context, len(self.drivers))
        table = Table.of([points], self.model.encoder).sorted().in_cells(Layout())
        return table.summary(len(context.x), {}).negated()

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        retracting.require_possible(summary, retraction, self.model.encoder)
        return self.merge([summary, retraction])

    def without(self, summary: Summary, gone: Mask) -> Summary:
        counts = summary.sums[:, 0]
        extra = extra_of(summary.sums, summary.extra, ~gone)
        count = summary.count - int(counts[gone].sum())
        x, layout = places(summary)[~gone], Layout.of(summary.frame)
        if x[-1] >= layout.boundary:
            return packed(x, summary.sums[~gone], extra, count, summary.frame)
        # Only old cells are left. The points that come after them are the newest again.
        frame = {name: value for name, value in summary.frame.items() if name != "layout"}
        frame |= layout.ended(float(x[-1])).stored()
        return self._settled([packed(x, summary.sums[~gone], extra, count, frame)])

    def vacated(self, summary: Summary, context: Context) -> Summary:
        if replacing.all_later(summary, x := context.x[:, 0]):
            return summary
        cell, alone, merged = replacing.cells_at(summary, x)
        if merged.any():
            raise ConflictError(
                f"x[{merged.argmax()}] = {self._written(summary, x[merged][0])} lies among old "
                "points that have been merged, so nothing was replaced. Delete that stretch and "
                "write it again.",
                "points_merged",
            )
        return replacing.without(summary, cell[alone]) if alone.any() else summary

    def completed(self, summary: Summary, context: Context) -> Context:
        return replacing.completed(summary, context)

    def holds(self, summary: Summary, context: Context) -> bool:
        return replacing.holds(summary, context)

    # Guards and warnings

    def require_sound(self, summary: Summary) -> None:
        windowed = bool(self.options.window)
        soundness.require_sound(summary, len(self.drivers), windowed, self.model.encoder)

    def _written(self, summary: Summary, x: float) -> str:
        return clock.written(x, places(summary)[-1], self.zone)

    def _is_a_stream(self, summary: Summary) -> bool:
        return getattr(self.options, "watch", False) or replacing.is_regular(summary)

    def repeat_warnings(self, before: Summary, context: Context) -> list[Notice]:
        if replacing.all_later(before, x := context.x[:, 0]) or not self._is_a_stream(before):
            return []
        if not (other := replacing.contradicted(before, context)).any():
            return []
        message = (
            f"{other.sum():,} of {len(other):,} points have an x that was sent before with another "
            f"y, the first at {self._written(before, x[other][0])}. Old and new both count, as "
            "their mean. If these are corrections, send them again with `replace`."
        )
        return [notice("repeated_x", message)]

    def usable(self, summary: Summary) -> tuple[slice, int]:
        """The cells that answers rest on, and the first one inside any window."""
        whole_from = Layout.of(summary.frame).whole_from
        return usable(places(summary), self.options.window, whole_from)

    def check(self, summary: Summary, context: Context, allow_leap: bool) -> None:
        if allow_leap or summary.count < leaps.LEAP_POINTS or not len(summary.keys):
            return
        x, window = places(summary), self.options.window
        bounds = [[float(summary.frame.get("earliest", x[0])), float(x[-1])]]
        ahead = float(context.x[0, 0]) - bounds[0][1]
        if len(context.x) > 1 or not 0 <= ahead <= min(x[-1] - x[0], window or math.inf):
            leaps.refuse_leaps(bounds, context.x, window, lonlat=False)

    def metadata(self, summary: Summary) -> Metadata:
        """The range of x in which a write is neither a leap nor a stray, nor too old, and whether
        a write that repeats an x needs a warning."""
        if len(summary.keys) < strays.FEWEST_OTHERS:
            return {}
        x = places(summary)[self.usable(summary)[0]]
        if len(x) < strays.FEWEST_OTHERS:
            return {}
        first, last, window = float(x[0]), float(x[-1]), self.options.window
        reach = min(strays.reach(x), window or math.inf)
        if stream := self._is_a_stream(summary):
            first = math.nextafter(last, math.inf)
        quiet = [max(first, last) if window else first, last + reach]
        return {"quiet": quiet, "stream": stream}

    def admits(self, metadata: Metadata, context: Context) -> bool:
        """While a window has moved by less than its length, its old end is still inside it."""
        low, high = metadata.get("quiet", (math.inf, -math.inf))
        return "stream" in metadata and bool(low <= context.x.min() and context.x.max() <= high)

    def rising(self, metadata: Metadata, context: Context) -> tuple[float, float] | None:
        return (float(context.x.min()), float(context.x.max())) if metadata["stream"] else None

    def outdates_metadata(self, before: Summary, after: Summary) -> bool:
        return bool(self.options.window)

    def write_warnings(self, after: Summary, context: Context) -> list[Notice]:
        if not len(after.keys):
            return [outside_window(np.ones(len(context.x), bool))]
        x, (kept, first), sent = places(after), self.usable(after), context.x[:, 0]
        found, start = [], -math.inf
        if window := self.options.window:
            start = max(window_start(x[kept.stop - 1], window), Layout.of(after.frame).cutoff)
        if kept.start > first or kept.stop < len(x):
            low = (x[kept.start - 1] + x[kept.start]) / 2 if kept.start > first else -math.inf
            if (apart := (sent > x[kept.stop - 1]) | ((sent < low) & (sent >= start))).any():
                place = clock.written(sent[apart][0], x[kept.start], self.zone)
                found.append(strays.stray_points(place, apart.sum()))
        if window and (old := sent < start).any():
            found.append(outside_window(old))
        return found

    # Reading

    def condition(self, summary: Summary) -> Posterior:
        driven = self.options.drivers or self.options.holidays
        return (DrivenPosterior if driven else ScreenedPosterior)(self, summary)

    def curve_cells(self, summary: Summary) -> CurveCells:
        x, (counts, total) = places(summary), summary.sums.T[:2]
        layout, low, high = Layout.of(summary.frame), x, x
        if old := int(x.searchsorted(layout.whole_from)):
            low, high, shared = x.copy(), x.copy(), counts[:old] > 1
            for ends, bounds in zip((low, high), layout.bounds(x[:old]), strict=True):
                np.copyto(ends[:old], bounds, where=shared)
        return CurveCells(x, total / counts, counts, low, high)

    def whole_from(self, summary: Summary) -> float:
        return Layout.of(summary.frame).whole_from

    def cell_drivers(self, summary: Summary) -> Floats:
        return drivers_of(summary)

    def readings(self, summary: Summary) -> Context:
        return recalling.whole_readings(summary)

    def until(self, summary: Summary, moment: float) -> tuple[Summary, list[Notice]]:
        return recalling.until(summary, moment, self.options.window)

    def in_sample(self, summary: Summary, x: Floats) -> list[Notice]:
        return recalling.in_sample(summary, x, self.zone)

    def usable_cells(self, summary: Summary) -> CurveCells:
        kept = self.usable(summary)[0]
        return CurveCells(*(column[kept] for column in self.curve_cells(summary)))

    def latest(self, summary: Summary) -> Floats:
        """The newest cells are nearly always whole, which spares working out the older ones."""
        x = places(summary)[self.usable(summary)[0]]
        whole = x[x.searchsorted(Layout.of(summary.frame).whole_from) :]
        return whole if len(whole) > 1 else super().latest(summary)

    def extent(self, summary: Summary) -> Floats:
        """The points of a merged cell at either end are taken to be evenly spaced."""
        x, counts = places(summary), summary.sums[:, 0]
        ends = x[[0, -1]]
        if len(x) > 1:
            low, high = Layout.of(summary.frame).bounds(ends)
            half = np.minimum(ends - low, high - ends) * (counts[[0, -1]] > 1)
            ends += half * [-1, 1]
        return ends[None]
