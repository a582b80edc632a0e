"""The state of every model: a table of sums with a row for each occupied cell."""

import struct
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import orjson

from cnpserve.core.arrays import Floats, Ints
from cnpserve.errors import ConflictError

FORMAT = 3
"""The newest. Formats share one layout, and differ in what the keys and sums mean."""
_HEADER = struct.Struct("<BIBHIqI")
"""Format, CRC-32 of all that follows it, axes, channels, cells, count, length of the frame.

The CRC starts from the format less one, so that it covers the format too."""
_CHECKED_FROM = 5
_NO_EXTRA = np.zeros(0)


def unreadable(found_format: Any = FORMAT) -> ConflictError:
    if isinstance(found_format, int) and found_format > FORMAT:
        return ConflictError(
            f"The session is stored in format {found_format}, and this version of cnpserve reads "
            f"up to {FORMAT}. Upgrade cnpserve; the session has not been touched.",
            "state_too_new",
        )
    return ConflictError(
        "The session's stored state is damaged, and has not been touched. Restore it from a "
        "backup, or delete the session and send its points again.",
        "state_corrupt",
    )


@dataclass(frozen=True, slots=True)
class Summary:
    keys: Ints
    """[cells, axes], sorted and distinct."""
    sums: Floats
    """[cells, channels] in float64. Channel 0 counts points."""
    count: int
    """Points added less points retracted, including any that a window has dropped."""
    frame: dict[str, Any] = field(default_factory=dict)
    """What the family needs to know to make sense of the keys."""
    format: int = 1
    """Families that release 0.1.0 lacks write 2, so that it refuses their sums. Cells with drivers
    are 3, which 0.2.0 refuses too."""
    extra: Floats = field(default_factory=lambda: _NO_EXTRA)
    """[values]: further sums that only some cells have. They are stored last."""

    def negated(self) -> "Summary":
        """The summary that retracts these points."""
        return replace(self, sums=-self.sums, count=-self.count, extra=-self.extra)

    @property
    def size(self) -> int:
        """The length of `to_bytes`."""
        numbers = self.keys.size + self.sums.size + self.extra.size
        return _HEADER.size + len(orjson.dumps(self.frame)) + 8 * numbers

    def to_bytes(self) -> bytes:
        frame = orjson.dumps(self.frame)
        cells, axes = self.keys.shape
        header = _HEADER.pack(0, 0, axes, self.sums.shape[1], cells, self.count, len(frame))
        keys, sums = self.keys.astype("<i8", copy=False), self.sums.astype("<f8", copy=False)
        tables = keys.tobytes(), sums.tobytes(), self.extra.astype("<f8", copy=False).tobytes()
        checked = b"".join([header[_CHECKED_FROM:], frame, *tables])
        return struct.pack("<BI", self.format, zlib.crc32(checked, self.format - 1)) + checked

    @classmethod
    def from_bytes(cls, data: bytes) -> "Summary":
        if len(data) < _HEADER.size:
            raise unreadable()
        version, crc, axes, channels, cells, count, length = _HEADER.unpack_from(data)
        checked = memoryview(data)[_CHECKED_FROM:]
        if not 1 <= version <= FORMAT or crc != zlib.crc32(checked, version - 1):
            raise unreadable(version)
        start, extra = _HEADER.size + length, _NO_EXTRA
        try:
            keys = np.frombuffer(data, "<i8", cells * axes, start).reshape(cells, axes)
            sums = np.frombuffer(data, "<f8", cells * channels, start + keys.nbytes)
            frame = orjson.loads(data[_HEADER.size : start])
            if (end := start + keys.nbytes + sums.nbytes) < len(data):
                extra = np.frombuffer(data, "<f8", offset=end).copy()
        except ValueError:
            raise unreadable() from None
        return cls(keys.copy(), sums.reshape(cells, channels).copy(), count, frame, version, extra)


EMPTY = Summary(np.zeros((0, 0), np.int64), np.zeros((0, 0)), 0)


def sorted_runs(keys: Ints | Floats) -> tuple[Ints, Ints]:
    """The order that sorts keys [rows, axes], and where each run of equal keys starts in it."""
    order = keys[:, 0].argsort(kind="stable") if keys.shape[1] == 1 else np.lexsort(keys.T[::-1])
    ordered = keys.take(order, 0)
    first = np.ones(len(keys), bool)
    first[1:] = (ordered[1:] != ordered[:-1]).any(1)
    return order, first.nonzero()[0]
