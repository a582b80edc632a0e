"""Stores keep each session as a log of bytes, and know nothing about models."""

import re
from pathlib import Path

from cnpserve.errors import InvalidError
from cnpserve.stores.base import Store

_REDIS_SCHEME = re.compile(r"(redis|valkey)s?(\+sentinel|\+cluster)?|unix")


def open_store(url: str, wait_replicas: int = 0, must_exist: bool = False) -> Store:
    """`wait_replicas` is how many of a Redis's replicas must have a write before it counts.

    A SQLite file is made if need be, unless it `must_exist`.
    """
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        from cnpserve.stores.sqlite import SqliteStore

        if wait_replicas:
            raise InvalidError("CNP_WAIT_REPLICAS needs Redis, since SQLite has no replicas.")
        if not (path := Path(rest[1:]).expanduser()).exists() and must_exist:
            raise InvalidError(f"There is no store at {path}. An absolute path makes four slashes.")
        return SqliteStore(path)
    if _REDIS_SCHEME.fullmatch(scheme):
        from cnpserve.stores.redis import RedisStore

        return RedisStore(url, wait_replicas)
    # The URL may hold a password, so it is not repeated.
    raise InvalidError(
        "The store must be sqlite:///PATH, or start with redis://, redis+sentinel://, "
        "redis+cluster:// or unix://. For redis, you may write rediss (TLS), valkey or valkeys."
    )
