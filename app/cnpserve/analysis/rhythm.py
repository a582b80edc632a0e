"""When a series takes its readings, so that gaps and forecasts fall where the file's rows would."""

from abc import ABC, abstractmethod

from cnpserve.core.arrays import Floats
from cnpserve.errors import TooLargeError
from cnpserve.parsing.clock import Clock

MOST_TARGETS = 1_000_000
ALIKE = 0.05
"""Lengths that differ by less than this share are the same."""


def require_few(count: float) -> None:
    if count > MOST_TARGETS:
        raise TooLargeError(
            f"That makes {count:,.0f} targets, and the limit is {MOST_TARGETS:,}. Ask for fewer, "
            "or give a longer --step."
        )


class Rhythm(ABC):
    def __init__(self, known: Floats, clock: Clock) -> None:
        """`known` are the distinct x of the file's rows, rising."""
        self.known, self.clock = known, clock
        self.notes: list[str] = []

    @abstractmethod
    def absent(self) -> Floats:
        """The places between the first row and the last for which the file has no row."""

    @abstractmethod
    def ahead(self, last: float, stretch: float) -> Floats:
        """The places up to `stretch` after `last`, and at least one."""
