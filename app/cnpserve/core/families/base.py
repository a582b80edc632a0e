"""What a family of models provides. Everything here is in the model's terms, after transforms."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.context import Context
from cnpserve.core.distributions import Categorical
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.inputs import Inputs
from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Model
from cnpserve.core.options import DataOptions
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.core.times import zone_named
from cnpserve.core.transforms import Transforms
from cnpserve.errors import ConflictError

Metadata = dict[str, Any]
"""The little that must be known of a state to accept most writes without reading it."""

SAME_Y = 1e-6
"""A retracted y may differ by this share from the one that was sent, as it does in float32."""

_MERGED = 64

WRITING = ["context", "retractions", "predictions", "tags"]
REGRESSION = [*WRITING, "grid", "interval", "score", "samples", "suggestions", "quantiles", "above"]
"""The capabilities of every regression model."""
VALUES = [*REGRESSION, "bounds", "y_min", "y_max"]
"""And those of one whose y is not a pixel's value."""
TIMELINE = ["ahead", "open_only", "stretches", "status", "watch", "accepted_until"]
"""What a family with one axis gains by giving `curve_cells` and `without`."""


class CurveCells(NamedTuple):
    """What a curve holds, in order of x. Each is [cells]."""

    x: Floats
    y: Floats
    """The means of each cell's points."""
    counts: Floats
    low: Floats
    high: Floats
    """The bounds of each cell's x, as closely as they are known."""


def never_sent(fields: str = "x and y") -> ConflictError:
    return ConflictError(
        "The session does not hold all of these points, so nothing was retracted. Retract each "
        f"point once, with the {fields} that it was sent with.",
        "invalid_retraction",
    )


def outside_window(old: Mask) -> Notice:
    """`old` marks the points of a write that were too old to keep."""
    message = (
        f"{old.sum():,} of {len(old):,} points are too old for the window, the first at index "
        f"{old.argmax()}. They are counted, but not kept."
    )
    return notice("outside_window", message)


class Family(ABC):
    """A model with a session's options: how points become a summary, and that a posterior."""

    graphs: tuple[str, ...] = ("encoder", "decoder")
    """Those that a whole folder has."""
    points_at_once = 16_384
    point_ms, target_ms, posterior_ms = 0.002, 0.02, 0.0
    """Rough CPU times: to encode a point, to answer at a target, and to get ready to answer."""
    shares_calls = False
    """Whether its posteriors have a `preparation`, which is worth running for many together."""

    def __init__(self, model: Model, options: DataOptions) -> None:
        self.model, self.manifest, self.options = model, model.manifest, options
        given = options.inputs or self.manifest.inputs.size
        self.axes = given if isinstance(given, int) else len(given)
        self.inputs = Inputs([] if isinstance(given, int) else given, self.axes)
        self.drivers = options.drivers or []
        self.transforms, self.zone = (
            Transforms(self.manifest, options),
            zone_named(options.timezone),
        )

    @classmethod
    @abstractmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        """The routes, options and fields that the model supports."""

    def cost(self, *, points: int = 0, targets: int = 0, draws: int = 0) -> float:
        """Roughly how many milliseconds of CPU a request takes, for deciding where to run it."""
        answer = self.posterior_ms + targets * self.target_ms if targets else 0
        # A draw is fed back as context about ten times.
        encoding = points * self.point_ms * (1 + len(self.drivers))
        return encoding + answer + draws * (answer + 10 * (1 + self.posterior_ms))

    # Writing

    @abstractmethod
    def _encode(self, context: Context) -> Summary:
        """The summary of one or more points."""

    @abstractmethod
    def _merge(self, parts: list[Summary]) -> Summary:
        """The sum of two or more summaries. A retraction comes second of two."""

    def encode(self, context: Context) -> Summary:
        if 0 < len(context.x) <= self.points_at_once:
            return self._encode(context)
        parts = []
        for start in range(0, len(context.x), self.points_at_once):
            checkpoint()
            parts.append(self._encode(context.part(slice(start, start + self.points_at_once))))
        return self.merge(parts)

    def retraction(self, context: Context) -> Summary:
        """The summary whose merging takes these points out."""
        return self.encode(context).negated()

    def merge(self, parts: Iterable[Summary]) -> Summary:
        """The summary of all the parts' points. The order of additions makes no difference."""
        run: list[Summary] = []
        for part in parts:
            if part.count < 0:
                # Settle first, so that the result is the same wherever a log has been folded.
                held = self.merge(run)
                left = self._merge([held, part]) if held.count else part
                if left.count < 0 or (left.sums[:, :1] < 0).any():
                    raise never_sent()
                run = [left] if left.count else []
            elif part.count:
                run.append(part)
        return self._merge(run) if len(run) > 1 else run[0] if run else EMPTY

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """`summary` after a new retraction, which is refused if it is seen to be wrong.

        Only new retractions come this way, so it may be stricter than `merge`, which must go on
        taking whatever an earlier release has stored.
        """
        return self.merge([summary, retraction])

    def vacated(self, summary: Summary, context: Context) -> Summary:
        """For `replace`: without the points at the x of `context`, which must be added next.

        It is `summary` itself if there are none.
        """
        raise NotImplementedError

    def completed(self, summary: Summary, context: Context) -> Context:
        """For `replace`: `context`, with the stored values of the drivers that it does not name."""
        raise NotImplementedError

    def holds(self, summary: Summary, context: Context) -> bool:
        """Whether these points, and no others, are at their x, as far as that can be seen."""
        raise NotImplementedError

    def check(self, summary: Summary, context: Context, allow_leap: bool) -> None:  # noqa: B027
        """Refuse points that this state should not take."""

    def write_warnings(self, after: Summary, context: Context) -> list[Notice]:
        """What the sender of `context` should know, now that it is part of `after`."""
        return []

    def repeat_warnings(self, before: Summary, context: Context) -> list[Notice]:
        """What the sender should know about points that `before` has at the same x."""
        return []

    def metadata(self, summary: Summary) -> Metadata:
        return {}

    def admits(self, metadata: Metadata, context: Context) -> bool:
        """Whether the points are sure to pass `check` and to need no warning.

        If so, they are stored without reading the state, which may have grown since `metadata`.
        An upgraded session may still have the metadata of its earlier family.
        """
        return True

    def rising(self, metadata: Metadata, context: Context) -> tuple[float, float] | None:
        """The least and greatest x of admitted points, if they must also lie after all those that
        were admitted since `metadata`. The store sees to that."""
        return None

    def outdates_metadata(self, before: Summary, after: Summary) -> bool:
        """Whether an addition that was not admitted makes other writers' metadata unsafe."""
        return False

    @abstractmethod
    def require_sound(self, summary: Summary) -> None:
        """Refuse a summary from outside, with a count above zero, that writes cannot have made."""

    def upgraded(self, summary: Summary, earlier: "Family") -> Summary:
        """The points of a summary that an earlier version of the model made, in this family's."""
        raise NotImplementedError

    # Reading

    @abstractmethod
    def condition(self, summary: Summary) -> Posterior:
        """Get ready to answer. Only a model with units of its own is given an empty summary."""

    def classify(self, summary: Summary, x: Floats) -> Categorical:
        """In place of `condition`, for a model whose y is a label."""
        raise NotImplementedError

    def extent(self, summary: Summary) -> Floats | None:
        """[axes, (least, greatest)] of the x in a summary with points, if it remembers them."""
        return None

    def representation(self, summary: Summary) -> Floats:
        """The mean of the points' codes, for a family with the capability `representation`."""
        raise NotImplementedError

    def curve_cells(self, summary: Summary) -> CurveCells:
        """All that a summary with points holds, strays too."""
        raise NotImplementedError

    def whole_from(self, summary: Summary) -> float:
        """The x from which `curve_cells` are as fine as this family keeps them."""
        return -np.inf

    def cell_drivers(self, summary: Summary) -> Floats:
        """[cells, drivers]: for `curve_cells`, the mean of the known values, or else NaN."""
        raise NotImplementedError

    def without(self, summary: Summary, gone: Mask) -> Summary:
        """The summary without some, but not all, of its `curve_cells`."""
        raise NotImplementedError

    def readings(self, summary: Summary) -> Context:
        """For `as_of`: the cells that each hold a single x, in its order, with their means."""
        raise NotImplementedError

    def until(self, summary: Summary, moment: float) -> tuple[Summary, list[Notice]]:
        """The summary of the points up to an x among its `readings`, and warnings if that is not
        the summary that those points alone would have made."""
        raise NotImplementedError

    def in_sample(self, summary: Summary, x: Floats) -> list[Notice]:
        """With `as_of`: a warning for any targets x [targets] at times that have been read."""
        raise NotImplementedError

    def usable_cells(self, summary: Summary) -> CurveCells:
        """Those that answers rest on: no strays."""
        return self.curve_cells(summary)

    def latest(self, summary: Summary) -> Floats:
        """The distinct x that answers rest on, rising, since the last merged cell."""
        x, _, counts, low, high = self.usable_cells(summary)
        whole = x[(low < high).nonzero()[0].max(initial=-1) + 1 :]
        if len(whole) > 1 or len(x) < 3:
            return whole if len(whole) > 1 else x
        # The points of merged cells are taken to be evenly spaced.
        x, counts = x[-_MERGED:], counts[-_MERGED:]
        step = float(np.median(2 * np.diff(x) / (counts[1:] + counts[:-1])))
        found: Floats = x[-1] + step * ((counts[-1] - 1) / 2 + np.arange(-7, 1))
        return found
