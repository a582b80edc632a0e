"""Turn the URL of a Redis store into a redis-py client, or say what is wrong with it."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from redis.asyncio import ConnectionPool, RedisCluster, SSLConnection
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from cnpserve.errors import InvalidError

_PROMPT_SECONDS = 1
"""For connecting, and for asking a Sentinel or a cluster node where the data is."""
_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_FORMS = {
    "": "redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]",
    "unix": "unix://[[USER]:PASSWORD@]/PATH",
    "cluster": "redis+cluster://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT]",
    "sentinel": "redis+sentinel://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT]/NAME[/DB]",
}


def _options(url: str) -> dict[str, Any]:
    """The arguments of a connection."""
    # One deadline covers a whole batch of commands, which costs less than a timer on every reply.
    defaults = {"socket_timeout": None, "socket_connect_timeout": _PROMPT_SECONDS, "protocol": 2}
    options: dict[str, Any] = {**defaults, **parse_url(url)}
    if "decode_responses" in options:
        raise ValueError("'decode_responses' would turn stored bytes into text")
    for name in _FILES:
        if name in options and not Path(options[name]).exists():
            raise InvalidError(f"The store's {name}, {options[name]}, does not exist.")
    return options


def _several_hosts(url: str, port: int) -> tuple[list[tuple[str, int]], dict[str, Any]]:
    """The hosts of a URL that has commas between them, and its options other than the path."""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    options = _options(f"{parts.scheme}://{login}{at}?{parts.query}")
    if options.pop("connection_class", None) is SSLConnection:
        options["ssl"] = True
    return [(each.hostname or "localhost", each.port or port) for each in addresses], options


def _pool(url: str) -> ConnectionPool:
    options = _options(url)
    if url.startswith("unix") and "path" not in options:
        raise ValueError("no path")
    pool = ConnectionPool(**options)
    # A connection checks its arguments when it is made, which the pool leaves until first use.
    pool.make_connection()
    return pool


def _sentinel_pool(url: str) -> ConnectionPool:
    hosts, options = _several_hosts(url, 26379)
    name, _, database = urlsplit(url).path.strip("/").partition("/")
    if not name:
        raise ValueError("no name of a primary")
    if database:
        options["db"] = int(database)
    for_sentinels = {key: value for key, value in options.items() if key.startswith("ssl")} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": _PROMPT_SECONDS,
        "socket_connect_timeout": _PROMPT_SECONDS,
        "protocol": 2,
    }
    sentinels = Sentinel(hosts, sentinel_kwargs=for_sentinels)
    pool = SentinelConnectionPool(unquote(name), sentinels, **options)
    pool.make_connection()
    return pool


def _cluster(url: str) -> RedisCluster:
    hosts, options = _several_hosts(url, 6379)
    if urlsplit(url).path.strip("/") not in ("", "0"):
        raise ValueError("a cluster has only database 0")
    # Without a timeout, redis-py would wait for ever for a hung node's list of slots.
    options["socket_timeout"] = options["socket_timeout"] or _PROMPT_SECONDS
    nodes = [ClusterNode(*host) for host in hosts]
    return RedisCluster(startup_nodes=nodes, retry=Retry(NoBackoff(), 1), **options)


def client_for(url: str) -> ConnectionPool | RedisCluster:
    """Nothing is sent yet. No error repeats the URL, which may hold a password."""
    scheme, _, rest = url.partition("://")
    transport, _, kind = scheme.partition("+")
    plain = f"{transport}://{rest}"
    try:
        if kind == "cluster":
            return _cluster(plain)
        return _sentinel_pool(plain) if kind == "sentinel" else _pool(plain)
    except InvalidError:
        raise
    except (ValueError, TypeError, AttributeError, RedisError, RedisClusterException) as error:
        quoted = set(re.findall(r"'(\w+)'", str(error)))
        if named := quoted.intersection(parse_qs(rest.partition("?")[2])):
            raise InvalidError(
                f"The store's URL has a parameter, {named.pop()}, that {scheme}:// does not take, "
                "or a wrong value for it. Check its spelling against redis-py's options."
            ) from None
        raise InvalidError(
            f"The store's URL is not valid. Its form is {_FORMS.get(transport, _FORMS[kind])}, "
            "with special characters in the password percent-encoded."
        ) from None
