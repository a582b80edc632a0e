"""How a file's points lie, for whoever draws them or chooses targets among them."""

from contextlib import suppress
from datetime import UTC
from typing import Any

import numpy as np

from cnpserve.analysis.targets import gaps_and_future
from cnpserve.core.arrays import Floats
from cnpserve.core.families.surface.screening import stray_places
from cnpserve.core.sphere import Projection
from cnpserve.core.timeline.horizon import LATEST, rhythm_of
from cnpserve.core.timeline.strays import without_strays
from cnpserve.errors import CnpError
from cnpserve.parsing.clock import Clock


def of_series(x: Floats, clock: Clock) -> dict[str, Any]:
    """`strays`, and any `step` and `gaps`, of x [points]."""
    known = np.unique(x)
    known = known[without_strays(known)]
    found: dict[str, Any] = {"strays": np.flatnonzero((x < known[0]) | (x > known[-1]))}
    # One x has no step, and millions of gaps are too many to list.
    with suppress(CnpError):
        rhythm = rhythm_of(known[-LATEST:], None, clock.zone or UTC, clock.unit)
        found["step"] = float(rhythm.step)
        if rhythm.closed:
            measured = np.ones((len(known), 1), bool)
            gaps = gaps_and_future(known[:, None], measured, clock, True, None, None)
            found["gaps"] = gaps.x.ravel()
    return found


def of_map(x: Floats, lonlat: bool) -> dict[str, Any]:
    """`strays` of x [points, 2]."""
    places, rows = np.unique(x, axis=0, return_inverse=True)
    stray = stray_places(Projection(places)(places) if lonlat else places)
    return {"strays": np.flatnonzero(stray[rows.ravel()])}
