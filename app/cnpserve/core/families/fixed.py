"""What the families with a fixed set of cells share: one cell, or one for each pixel or label."""

from abc import abstractmethod

import numpy as np

from cnpserve.core import soundness
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.families.base import Family, never_sent
from cnpserve.core.summary import Summary, sorted_runs

_QUANTUM = 2.0**-24
_LARGEST_CODE = 1e30
"""The graphs work in float32."""


class FixedCells(Family):
    """Codes are rounded to a power of two, which makes their sums exact in any order."""

    code_tolerance = 1e-6
    """By how much the encoder's codes of one point may differ from one batch to another."""

    @abstractmethod
    def _keys(self, context: Context) -> Ints:
        """[points]"""

    @abstractmethod
    def _codes(self, context: Context) -> Floats:
        """[points, channels]"""

    def _encode(self, context: Context) -> Summary:
        codes = self._codes(context)
        rows = np.ones((len(codes), 1 + codes.shape[1]))
        rows[:, 1:] = np.round(codes / _QUANTUM) * _QUANTUM
        return _added(self._keys(context)[:, None], rows, len(rows))

    def _merge(self, parts: list[Summary]) -> Summary:
        keys = np.concatenate([part.keys for part in parts])
        rows = np.concatenate([part.sums for part in parts])
        return _added(keys, rows, sum(part.count for part in parts))

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Also refuses to empty a cell with other codes than it holds."""
        left = super().retracted(summary, retraction)
        held = summary.sums[summary.keys[:, 0].searchsorted(retraction.keys[:, 0])]
        remainder = held + retraction.sums
        emptied = remainder[:, 0] == 0
        allowed = self.code_tolerance * np.abs(held[emptied]).max(1, keepdims=True)
        if (np.abs(remainder[emptied]) > allowed).any():
            raise never_sent()
        return left

    def _require_cells(self, summary: Summary, width: int, most: int) -> None:
        """At most `most` cells, for codes of this width."""
        soundness.require_cells(summary, (1, 1, 1 + width), most)
        soundness.require_no_extra(summary)
        soundness.require_sizes(summary.sums, summary.sums[:, 0], _LARGEST_CODE)
        keys = summary.keys[:, 0]
        soundness.require(keys[1:] > keys[:-1], "its cells are out of order")


def _added(keys: Ints, rows: Floats, count: int) -> Summary:
    if len(keys) == 1:
        return Summary(keys, rows, count)
    order, starts = sorted_runs(keys)
    sums = np.add.reduceat(rows[order], starts)
    held = sums[:, 0] != 0
    return Summary(keys[order[starts[held]]], sums[held], count)
