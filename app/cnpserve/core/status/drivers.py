"""The part of each reading that its drivers account for, such as the weather that neighbours share.

The forecaster's regression follows the latest readings, and so would follow a fault. This one
learns from settled readings alone, and from their changes over a day, in which levels, trends and
daily cycles cancel.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.memo import Memo, fingerprint
from cnpserve.core.status.assessment import FEWEST_READINGS
from cnpserve.core.status.baseline import HISTORY, history_end, settled, within_reason
from cnpserve.core.status.filters import quantile
from cnpserve.core.status.stream import Stream, excusable
from cnpserve.core.timeline.spacing import median_gap
from cnpserve.core.times import DAY, WEEK

_LATEST = 4
"""A driver that is missing from this many last readings is done without."""
_LATELY = 256
"""So is one that leaves under half of this many settled readings complete."""
_WILD = 3.5
"""A driver this many of its usual ranges from their middle counts as missing."""
_BENDS = (-1 / 6, 1 / 6)
"""Where in a driver's usual range, from -1/2 to 1/2, its effect may bend."""
_BEND_SIZE = 0.2
"""How large a bend is expected to be, beside a slope."""
_REWEIGHTINGS = 6


class _Fit(NamedTuple):
    weights: Floats
    """[terms, accounts], as in `Stream.effects`."""
    means: Floats
    """[accounts]"""


def with_drivers(stream: Stream, columns: Floats, memo: Memo) -> Stream:
    """The stream with the effects of its drivers [n, drivers], which are NaN where unknown."""
    rows = np.arange(stream.whole, len(stream.x))
    if stream.holiday is not None:
        rows = rows[~stream.holiday[rows]]
    if len(rows) < FEWEST_READINGS:
        return stream
    history = rows[: history_end(stream.x[rows])][-HISTORY:]
    history = history[: settled(len(history))]
    columns = np.array([_standard(column, history) for column in columns.T])
    columns = columns[_usable(~np.isnan(columns), history, rows[-_LATEST:])]
    history = history[~np.isnan(columns[:, history]).any(0)]
    if not len(columns) or len(history) < FEWEST_READINGS // 2:
        return stream
    terms = np.concatenate([columns, *(np.maximum(columns - bend, 0) for bend in _BENDS)])
    seen = stream.x[history], stream.y[history], terms[:, history]
    fit = memo.get("status drivers", fingerprint(*seen), partial(_fitted, *seen))
    # A matrix product would round a reading by its place, and its baseline would be learned again.
    effects = np.zeros((len(fit.means), len(stream.x)))
    for term, weights in zip(terms, fit.weights, strict=True):
        effects += weights[:, None] * term
    effects -= fit.means[:, None]
    effects[:, : stream.whole] = 0
    unknown = np.isnan(effects[0])
    effects[:, unknown & ~excusable(stream.y, unknown)] = 0
    return stream._replace(effects=effects.T)


def _standard(column: Floats, history: Ints) -> Floats:
    """A driver [n] in its usual range over the history. It is all NaN if it did not vary there."""
    seen = column[history]
    if len(seen := seen[~np.isnan(seen)]):
        for share in (0.02, 0):
            low, high = quantile(seen, share), quantile(seen, 1 - share)
            if low < high:
                column = (column - (low + high) / 2) / (high - low)
                return np.where(np.abs(column) <= _WILD, column, np.nan)
    return np.full(len(column), np.nan)


def _usable(known: Mask, history: Ints, latest: Ints) -> Mask:
    """Which drivers to use, from where each is known [drivers, n]. The scarcest go first."""
    lately, latest_known = known[:, history[-_LATELY:]], known[:, latest]
    used = np.asarray(latest_known.any(1))
    for driver in lately.sum(1).argsort(kind="stable"):
        if lately[used].all(0).mean() >= 0.5 and latest_known[used].all(0).any():
            break
        used[driver] = False
    return used


def _fitted(x: Floats, y: Floats, terms: Floats) -> _Fit:
    """Ridge regression, reweighted against faults. `terms` [terms, n] has the slopes' first."""
    step, span, drivers = median_gap(x), x[-1] - x[0], len(terms) // (1 + len(_BENDS))
    lag = next((period for period in (DAY, WEEK) if 3 * step <= period <= span / 4), span / 8)
    later = (x >= x[0] + lag).nonzero()[0]
    earlier, y = x.searchsorted(x[later] - lag - step / 2), within_reason(y)
    changes, causes = y[later] - y[earlier], terms[:, later] - terms[:, earlier]
    unit = quantile(np.abs(changes), 0.98) or np.abs(changes).max() or 1.0
    changes /= unit
    prior = np.diag(np.where(np.arange(len(terms)) < drivers, 1, _BEND_SIZE**-2))
    errors = np.abs(changes)
    for _ in range(_REWEIGHTINGS):
        scale = max(2 * quantile(errors, 0.5), 1e-3)
        weighted = causes / np.maximum(errors / scale, 1)
        gram, moments = weighted @ causes.T + scale**2 * prior, weighted @ changes
        best = np.linalg.solve(gram, moments)
        errors = np.abs(changes - best @ causes)
    accounts = [best]
    for driver in range(drivers if drivers > 1 else 0):
        kept, without = np.arange(len(terms)) % drivers != driver, np.zeros(len(terms))
        without[kept] = np.linalg.solve(gram[kept][:, kept], moments[kept])
        if ((best - without) @ causes).std() < scale:
            accounts.append(without)
    weights = unit * np.array(accounts).T
    return _Fit(weights, terms.mean(1) @ weights)
