"""The state of a session: a row of sums for each occupied cell, and one of its points kept whole.

That point is the cell's *sample*: the place in it with the lowest priority, which is the row's key.
Means suit noisy data in small cells. Samples stay true however large the cells are, so exact data
and data with many inputs are not blurred. Until a session is full, each place has its own cell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cnpserve.core import exact
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.context import Context
from cnpserve.core.families.base import SAME_Y
from cnpserve.core.families.surface import partition as partitions
from cnpserve.core.families.surface.partition import Partition, keys_of, places_of
from cnpserve.core.summary import Summary

FORMAT = 2
COUNT, SAMPLE_COUNT, STATED, Y, Y_SQUARED, SAMPLE_Y = range(6)
"""The columns of the sums. STATED adds up stated variances."""
HIGH, LOW = slice(3, 6), slice(6, 9)
"""The last three are pairs of floats, as in `exact`."""
OFFSETS = slice(9, None)
"""The sum of x less the sample's x, for each axis."""
SAMPLE_COLUMNS = [SAMPLE_COUNT, SAMPLE_Y, SAMPLE_Y + 3]
_MOST_BYTES = 500_000


def capacity(limit: int, axes: int) -> int:
    """How many cells a session may have. More inputs make each row longer."""
    return min(limit, _MOST_BYTES // (8 * (2 * axes + 1 + OFFSETS.start)))


def scatter(sums: Floats) -> Floats:
    """[cells]: the sum of squared deviations of y. Only a wrong retraction makes it negative."""
    return exact.scatter(sums[:, COUNT], sums[:, HIGH], sums[:, LOW])


def partition_of(summary: Summary) -> Partition:
    return Partition(*summary.frame.get("partition", ()))


def is_pooled(summary: Summary) -> bool:
    """Whether different places may share a cell."""
    return "extent" in summary.frame


def centroids(keys: Ints, sums: Floats) -> Floats:
    found: Floats = places_of(keys) + sums[:, OFFSETS] / sums[:, :1]
    return found


def _box(x: Floats) -> Floats:
    return np.stack([x.min(0), x.max(0)], 1)


def extent(summary: Summary) -> Floats:
    """[axes, (least, greatest)]"""
    if is_pooled(summary):
        return np.array(summary.frame["extent"])
    return _box(places_of(summary.keys))


def added(keys: Ints, sums: Floats, partition: Partition) -> tuple[Ints, Floats]:
    """Add up the rows of each cell. Cells that come to nothing are kept."""
    order, starts = partitions.grouped(keys, partition)
    kept_keys, kept = keys[order[starts]], sums[order[starts]]
    lengths = np.diff(starts, append=len(order))
    if not (shared := lengths > 1).any():
        return kept_keys, kept
    members, lengths = order[shared.repeat(lengths)], lengths[shared]
    rows, own, samples = sums[members], keys[members], kept_keys[shared].repeat(lengths, 0)
    rows[:, OFFSETS] += rows[:, :1] * (places_of(own) - places_of(samples))
    rows[np.ix_((own != samples).any(1), SAMPLE_COLUMNS)] = 0
    starts = lengths.cumsum() - lengths
    totals = np.add.reduceat(rows, starts)
    totals[:, HIGH], totals[:, LOW] = exact.sum_runs(rows[:, HIGH], rows[:, LOW], starts)
    kept[shared] = totals
    return kept_keys, kept


def settled(
    keys: Ints, sums: Floats, most: int, partition: Partition, frame: dict[str, Any]
) -> Summary:
    """The summary of rows in any order, in at most `most` cells."""
    partition = partitions.finest_within(keys, most, partition)
    if partition != Partition():
        frame = {"extent": _box(places_of(keys)).tolist(), **frame, "partition": list(partition)}
    if len(keys) > 1:
        keys, sums = added(keys, sums, partition)
    held = sums[:, COUNT] != 0
    return Summary(keys[held], sums[held], int(sums[:, COUNT].sum()), frame, FORMAT)


def summarised(context: Context, codes: Floats, most: int) -> Summary:
    """codes [points, 3] are the encoder's: y, and its square as a pair of floats."""
    sums = np.zeros((len(codes), OFFSETS.start + context.x.shape[1]))
    sums[:, [COUNT, SAMPLE_COUNT]] = 1
    sums[:, [Y, SAMPLE_Y, Y_SQUARED, Y_SQUARED + 3]] = codes[:, [0, 0, 1, 2]]
    if (noise := context.columns.get("noise")) is not None:
        sums[:, STATED] = noise**2
    return settled(keys_of(context.x, noise), sums, most, Partition(), {})


def _joined(parts: list[Summary]) -> tuple[Ints, Floats, Partition]:
    coarsest = max(map(partition_of, parts), key=lambda partition: partition.coarseness)
    return np.vstack([p.keys for p in parts]), np.vstack([p.sums for p in parts]), coarsest


def merged(parts: list[Summary], most: int) -> Summary:
    """The sum of summaries that all add points."""
    keys, sums, partition = _joined(parts)
    frame = {name: value for part in parts for name, value in part.frame.items()}
    if frame:
        frame["extent"] = _box(np.vstack([extent(part).T for part in parts])).tolist()
    return settled(keys, sums, most, partition, frame)


def reduced(held: Summary, retraction: Summary) -> Summary:
    """`held` after a retraction. Cells that it never had come out with negative counts."""
    keys, sums, partition = _joined([held, retraction])
    keys, sums = added(keys, sums, partition)
    kept = sums[:, COUNT] != 0
    keys, sums, frame = keys[kept], sums[kept], dict(held.frame)
    if is_pooled(held) and len(keys):
        # An end that was retracted falls back to the furthest place that is still known.
        samples = places_of(keys)[sums[:, SAMPLE_COUNT] > 0]
        known = _box(np.vstack([samples, centroids(keys, sums)]))
        gone = extent(held) == extent(retraction)
        frame["extent"] = np.where(gone, known, extent(held)).tolist()
    return Summary(keys, sums, held.count + retraction.count, frame, FORMAT)


def could_hold(held: Summary, retraction: Summary) -> bool:
    """Whether the retraction leaves only sums that some points could have."""
    keys, sums, partition = _joined([held, retraction])
    after = added(keys, sums, partition)[1]
    only_held = np.arange(len(keys))[:, None] < len(held.keys)
    before = added(keys, sums * only_held, partition)[1]
    changed = after[:, COUNT] != before[:, COUNT]
    before, after = before[changed], after[changed]
    count, samples = after[:, COUNT], after[:, SAMPLE_COUNT]
    if (samples < 0).any() or (samples > count).any():
        return False
    size = np.sqrt(np.abs(before[:, Y_SQUARED] * before[:, COUNT]))
    for emptied, column in ((count == 0, Y), (samples == 0, SAMPLE_Y)):
        if (np.abs(after[emptied, column]) > SAME_Y * size[emptied] + 1e-300).any():
            return False
    if (np.abs(after[:, STATED]) > SAME_Y * before[:, STATED])[count == 0].any():
        return False
    # What stays cannot have a negative scatter, nor any at all if it is a single point.
    allowed = 1e-12 * size**2 + SAME_Y * size * np.sqrt(np.abs(scatter(before)))
    left = scatter(after[count > 0])
    left = np.where(count[count > 0] == 1, -np.abs(left), left)
    return not (left < -allowed[count > 0]).any()


@dataclass(frozen=True)
class Cells:
    """A summary in plain terms, in order of priority. Each is [cells] or [cells, axes]."""

    keys: Ints
    count: Floats
    centroid: Floats
    mean: Floats
    scatter: Floats
    stated: Floats
    """The mean stated variance of a point's error."""
    sample_count: Floats
    """0 where the sample was retracted, or was lost before an upgrade."""
    sample_mean: Floats

    @classmethod
    def of(cls, summary: Summary) -> "Cells":
        order = partitions.priorities(summary.keys).argsort(kind="stable")
        keys, sums = summary.keys[order], summary.sums[order]
        count, samples = sums[:, COUNT], sums[:, SAMPLE_COUNT].clip(0)
        within = np.zeros(len(count))
        within[count > 1] = scatter(sums[count > 1]).clip(0)
        return cls(
            keys,
            count,
            np.where((samples == count)[:, None], places_of(keys), centroids(keys, sums)),
            sums[:, Y] / count,
            within,
            sums[:, STATED].clip(0) / count,
            samples,
            sums[:, SAMPLE_Y] / samples.clip(1),
        )

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, rows: Ints | Mask) -> "Cells":
        return Cells(*(column[rows] for column in vars(self).values()))

    @property
    def unstated(self) -> Mask:
        found: Mask = self.keys[:, -1] == partitions.UNSTATED
        return found

    @property
    def sample(self) -> Floats:
        """Where each cell's sample lies, or its centroid if it has none."""
        return np.where((self.sample_count > 0)[:, None], places_of(self.keys), self.centroid)
