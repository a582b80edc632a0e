"""Stores keep each session as a log of bytes, and know nothing about models."""

import re
from pathlib import Path

from cnpserve.errors import InvalidError
from cnpserve.stores.base import Store

_REDIS_SCHEME = re.compile(r"(redis|valkey)s?(\+sentinel|\+cluster)?|unix")


def open_store(url: str, wait_replicas: int = 0) -> Store:
    """`wait_replicas` is how many of a Redis's replicas must have a write before it counts."""
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        from cnpserve.stores.sqlite import SqliteStore

        if wait_replicas:
            raise InvalidError("CNP_WAIT_REPLICAS needs Redis, since SQLite has no replicas.")
        return SqliteStore(Path(rest[1:]).expanduser())
    if _REDIS_SCHEME.fullmatch(scheme):
        from cnpserve.stores.redis import RedisStore

        return RedisStore(url, wait_replicas)
    # The URL may hold a password, so it is not repeated.
    raise InvalidError(
        "The store must be sqlite:///PATH, or start with redis://, redis+sentinel://, "
        "redis+cluster:// or unix://. For redis, you may write rediss (TLS), valkey or valkeys."
    )
