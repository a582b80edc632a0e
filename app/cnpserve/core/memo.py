"""Costly results that the next revision of a session is likely to need again."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from cnpserve.core.arrays import Floats

Result = TypeVar("Result")


def fingerprint(*arrays: Floats) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


class Memo:
    """One result for each name, with a key of all that it was made from. So it saves work, and
    never changes an answer."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Hashable, Any]] = {}

    def __len__(self) -> int:
        return len(self._kept)

    def get(self, name: Hashable, key: Hashable, make: Callable[[], Result]) -> Result:
        kept = self._kept.get(name)
        if kept is None or kept[0] != key:
            kept = self._kept[name] = key, make()
        found: Result = kept[1]
        return found
