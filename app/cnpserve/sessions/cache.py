"""Caches with a bound on the total weight of what they hold."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_ON_TRIAL = 1 / 32
"""The share of a `SteadyCache` that is for newcomers."""
_IDLE_RATIO = 4
"""A newcomer displaces only what has been idle for this many times its own absence. A small ratio
would let jitter in the order of a fleet's readings displace sessions that are about to be used."""
_REMEMBERED = 4
"""Those that were turned away are remembered until their weights add up to this many caches."""


class Cache(Generic[Key, Value]):
    """What was stored longest ago goes first."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.weight = capacity, 0
        self._items: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def get(self, key: Key) -> Value | None:
        item = self._items.get(key)
        return item[0] if item else None

    def put(self, key: Key, value: Value, weight: int) -> list[tuple[Key, Value, int]]:
        """Gives what had to go, with its weights."""
        self.drop(key)
        self._items[key] = (value, weight)
        self.weight += weight
        gone = []
        while self.weight > self.capacity:
            oldest, item = self._items.popitem(last=False)
            self.weight -= item[1]
            gone.append((oldest, *item))
        return gone

    def drop(self, key: Key) -> None:
        if item := self._items.pop(key, None):
            self.weight -= item[1]

    def oldest(self) -> tuple[Key, Value]:
        key, (value, _) = next(iter(self._items.items()))
        return key, value


class _Resident(NamedTuple, Generic[Value]):
    value: Value
    used_at: int
    absence: float
    """How soon it came back after it was last turned away. Time is counted in uses."""


class SteadyCache(Generic[Key, Value]):
    """Holds on to a part of a fleet that does not fit.

    A fleet's sessions come in turn, so the one that was used longest ago is needed soonest, and a
    plain `Cache` would miss every time. Here a newcomer is on trial in a small cache. When it
    leaves that, it stays if there is room, or if residents are idle for much longer than it is
    (after LIRS: Jiang and Zhang 2002).
    """

    def __init__(self, capacity: int) -> None:
        self._trial: Cache[Key, Value] = Cache(int(capacity * _ON_TRIAL))
        self._residents: Cache[Key, _Resident[Value]] = Cache(capacity - self._trial.capacity)
        self._turned_away_at: Cache[int, int] = Cache(capacity * _REMEMBERED)
        """By the hash of a key, which is smaller than the key."""
        self._uses = 0

    @property
    def weight(self) -> int:
        return self._trial.weight + self._residents.weight

    def get(self, key: Key) -> Value | None:
        resident = self._residents.get(key)
        return resident.value if resident else self._trial.get(key)

    def put(self, key: Key, value: Value, weight: int) -> None:
        """A resident that has grown needs room as a newcomer does, or goes back on trial."""
        self._uses += 1
        if resident := self._residents.get(key):
            self._residents.drop(key)
            if self._admit(key, value, weight, resident.absence):
                return
        if weight > self._trial.capacity:
            self._trial.drop(key)
            self._judge(key, value, weight)
        else:
            for leaving in self._trial.put(key, value, weight):
                self._judge(*leaving)

    def update(self, key: Key, value: Value, weight: int) -> None:
        """As `put`, if the key is held. So the steps of one request do not look like a return."""
        if self.get(key) is not None:
            self.put(key, value, weight)

    def drop(self, key: Key) -> None:
        self._trial.drop(key)
        self._residents.drop(key)

    def _judge(self, key: Key, value: Value, weight: int) -> None:
        last = self._turned_away_at.get(hash(key))
        if self._admit(key, value, weight, math.inf if last is None else self._uses - last):
            self._turned_away_at.drop(hash(key))
        else:
            self._turned_away_at.put(hash(key), self._uses, weight)

    def _admit(self, key: Key, value: Value, weight: int, absence: float) -> bool:
        residents = self._residents
        if weight > residents.capacity:
            return False
        while residents.weight + weight > residents.capacity:
            oldest, resident = residents.oldest()
            if self._uses - resident.used_at < _IDLE_RATIO * absence:
                return False
            residents.drop(oldest)
        residents.put(key, _Resident(value, self._uses, absence), weight)
        return True
