"""Placements say which cell a point's code is added to. These are the ones with fixed cells."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.summary import EMPTY, Summary, sorted_runs
from cnpserve.errors import ConflictError, TooLargeError

Metadata = dict[str, Any]
"""The little that must be known of a state to accept most writes without reading it."""

_QUANTUM = 2.0**-24


def never_sent() -> ConflictError:
    return ConflictError(
        "The session does not hold all of these points, so nothing was retracted. Retract each "
        "point once, with the x and y that it was sent with.",
        "invalid_retraction",
    )


class Placement(ABC):
    @abstractmethod
    def summarise(self, points: Context, codes: Floats) -> Summary:
        """The summary of these points alone. codes is [points, channels]."""

    @abstractmethod
    def _merge(self, parts: list[Summary]) -> Summary: ...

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
        """`summary` after a new retraction, which is refused if it is seen to be wrong."""
        return self.merge([summary, retraction])

    def metadata(self, summary: Summary) -> Metadata:
        return {}

    def admits(self, metadata: Metadata, points: Context) -> bool:
        """Whether `check` is sure to pass, for any state that has only grown since `outline`."""
        return True

    def check(self, summary: Summary, points: Context) -> None:  # noqa: B027
        """Refuse points that this state should not take."""


class FixedCells(Placement):
    """Codes are rounded to a power of two, which makes their sums exact in any order."""

    @abstractmethod
    def _keys(self, points: Context) -> Ints:
        """[points]"""

    def summarise(self, points: Context, codes: Floats) -> Summary:
        rows = np.ones((len(codes), 1 + codes.shape[1]))
        rows[:, 1:] = np.round(codes / _QUANTUM) * _QUANTUM
        return self._added(self._keys(points)[:, None], rows, len(rows))

    def _merge(self, parts: list[Summary]) -> Summary:
        keys = np.concatenate([part.keys for part in parts])
        rows = np.concatenate([part.sums for part in parts])
        return self._added(keys, rows, sum(part.count for part in parts))

    def _added(self, keys: Ints, rows: Floats, count: int) -> Summary:
        if len(keys) == 1:
            return Summary(keys, rows, count)
        order, starts = sorted_runs(keys)
        sums = np.add.reduceat(rows[order], starts)
        held = sums[:, 0] != 0
        return Summary(keys[order[starts[held]]], sums[held], count)


class Pooled(FixedCells):
    """One cell: the paper's mean."""

    def _keys(self, points: Context) -> Ints:
        return np.zeros(len(points.x), np.int64)


class ByPixel(FixedCells):
    def __init__(self, side: int) -> None:
        self.side = side

    def _keys(self, points: Context) -> Ints:
        pixels = np.floor(points.x + 0.5).clip(0, self.side - 1).astype(np.int64)
        found: Ints = pixels[:, 0] * self.side + pixels[:, 1]
        return found


def _label_key(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


class ByLabel(FixedCells):
    """A cell for each label. The frame lists the labels in the order of the cells."""

    def __init__(self, most: int) -> None:
        self.most = most

    def _keys(self, points: Context) -> Ints:
        return np.array([_label_key(label) for label in points.labels], np.int64)

    def summarise(self, points: Context, codes: Floats) -> Summary:
        return self._named(super().summarise(points, codes), points.labels)

    def _merge(self, parts: list[Summary]) -> Summary:
        labels = [label for part in parts for label in part.frame["labels"]]
        return self._named(super()._merge(parts), labels)

    def _named(self, summary: Summary, labels: Sequence[str]) -> Summary:
        names = {_label_key(label): label for label in set(labels)}
        return replace(summary, frame={"labels": [names[k] for k in summary.keys[:, 0].tolist()]})

    def metadata(self, summary: Summary) -> Metadata:
        return summary.frame

    def admits(self, metadata: Metadata, points: Context) -> bool:
        return set(points.labels) <= set(metadata.get("labels", ()))

    def check(self, summary: Summary, points: Context) -> None:
        known = set(summary.frame.get("labels", ()))
        for index, label in enumerate(points.labels):
            known.add(label)
            if len(known) > self.most:
                raise TooLargeError(
                    f"y[{index}] would be label number {len(known)}, and this model holds at most "
                    f"{self.most}. Retract a label's examples, or use another session.",
                    "too_many_labels",
                )
