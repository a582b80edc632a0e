"""Where a windowed grid's window lies, which a few wrong clocks must not be able to move.

Its frame holds `marks`, the least and greatest x ever sent; `newest`, the largest few x; and
`aged_out`, the latest x that were retracted after they had left the window.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.summary import Summary

STRAYS = 8
"""Fewer points than this, more than a window after all the rest, are taken for wrong clocks."""
REMEMBERED = 256
"""How many retractions of aged-out points are remembered, so that a repeat can be refused."""

Frame = dict[str, Any]


def frame_of(x: Floats) -> Frame:
    return {"marks": [float(x.min()), float(x.max())], "newest": np.sort(x)[-STRAYS:].tolist()}


def end(frame: Frame, window: float) -> float:
    """The greatest x that is not a stray. It never falls as points are added."""
    newest: list[float] = frame["newest"]
    return next((low for low, high in pairwise(newest) if high - low > window), newest[-1])


def cutoff(frame: Frame, window: float) -> float:
    """What lies before this is dropped. With only a few points, any of them may be the stray."""
    return end(frame, window) - window if len(frame["newest"]) == STRAYS else -math.inf


def merged(parts: list[Summary], window: float) -> Frame:
    """The window's part of the frame of a sum of parts, whose last may be a retraction."""
    added = [part.frame for part in parts if part.count > 0]
    frame: Frame = {
        "marks": [min(f["marks"][0] for f in added), max(f["marks"][1] for f in added)],
        "newest": sorted(x for f in added for x in f["newest"])[-STRAYS:],
    }
    aged_out = [x for f in added for x in f.get("aged_out", ())]
    if parts[-1].count < 0:
        taken = parts[-1].frame
        aged_out += [x for x in taken.get("taken", ()) if x < cutoff(frame, window)]
        frame = without(frame, taken["newest"])
    return frame | {"aged_out": aged_out[-REMEMBERED:]} if aged_out else frame


def without(frame: Frame, gone: list[float]) -> Frame:
    """The least of the newest stands in for those that go, since nothing before it is listed."""
    newest = list(frame["newest"])
    least = newest[0]
    for x in gone:
        if x in newest:
            newest.remove(x)
            newest.insert(0, least)
    return frame | {"newest": newest}
