"""Stores keep each session as a log of bytes, and know nothing about models."""

from pathlib import Path

from cnpserve.errors import InvalidError
from cnpserve.stores.base import Store

_REDIS_SCHEMES = (
    "redis",
    "rediss",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
    "unix",
)


def open_store(url: str) -> Store:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        from cnpserve.stores.sqlite import SqliteStore

        return SqliteStore(Path(rest[1:]).expanduser())
    if scheme in _REDIS_SCHEMES:
        from cnpserve.stores.redis import RedisStore

        return RedisStore(url)
    # The URL may hold a password, so it is not repeated.
    others = ", ".join(f"{scheme}://" for scheme in _REDIS_SCHEMES)
    raise InvalidError(f"The store must be sqlite:///PATH, or start with one of {others}.")
