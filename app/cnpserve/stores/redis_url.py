"""Turn the URL of a Redis store into a redis-py client, or say what is wrong with it."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster, SSLConnection
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from cnpserve.errors import InvalidError
from cnpserve.stores.redis_sentinels import Sentinels

_PROMPT_SECONDS = 1
"""For connecting, and for asking a Sentinel or a cluster node where the data is."""
_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_FORMS = {
    "": "redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]",
    "unix": "unix://[[USER]:PASSWORD@]/PATH",
    "cluster": "redis+cluster://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT]",
    "sentinel": "redis+sentinel://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT]/NAME[/DB]",
}


class Primary(NamedTuple):
    pool: ConnectionPool
    """Makes connections. With Sentinels, they have no address yet."""
    sentinels: Sentinels | None = None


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


def _pool(options: dict[str, Any]) -> ConnectionPool:
    pool = ConnectionPool(**options)
    # A connection checks its arguments when it is made, which the pool leaves until first use.
    pool.make_connection()
    return pool


def _server(url: str) -> Primary:
    options = _options(url)
    if url.startswith("unix") and "path" not in options:
        raise ValueError("no path")
    return Primary(_pool(options))


def _behind_sentinels(url: str) -> Primary:
    hosts, options = _several_hosts(url, 26379)
    name, _, database = urlsplit(url).path.strip("/").partition("/")
    if not name:
        raise ValueError("no name of a primary")
    if database:
        options["db"] = int(database)
    for_sentinels = {key: value for key, value in options.items() if key.startswith("ssl")}
    for_sentinels |= {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": _PROMPT_SECONDS,
        "socket_connect_timeout": _PROMPT_SECONDS,
        "socket_keepalive": True,
        "protocol": 2,
        "decode_responses": True,
        "retry": Retry(NoBackoff(), 0),
    }
    clients = [Redis(host=host, port=port, **for_sentinels) for host, port in hosts]
    if options.pop("ssl", False):
        options["connection_class"] = SSLConnection
    return Primary(_pool(options), Sentinels(clients, unquote(name)))


def _cluster(url: str) -> RedisCluster:
    hosts, options = _several_hosts(url, 6379)
    if urlsplit(url).path.strip("/") not in ("", "0"):
        raise ValueError("a cluster has only database 0")
    # Without a timeout, redis-py would wait for ever for a hung node's list of slots.
    options["socket_timeout"] = options["socket_timeout"] or _PROMPT_SECONDS
    # Otherwise a worker could not use a cluster that has lost a primary's slots.
    options["require_full_coverage"] = False
    nodes = [ClusterNode(*host) for host in hosts]
    return RedisCluster(startup_nodes=nodes, retry=Retry(NoBackoff(), 1), **options)


def client_for(url: str) -> Primary | RedisCluster:
    """Nothing is sent yet. No error repeats the URL, which may hold a password."""
    scheme, _, rest = url.partition("://")
    transport, _, kind = scheme.partition("+")
    plain = f"{transport.replace('valkey', 'redis')}://{rest}"
    try:
        if kind == "cluster":
            return _cluster(plain)
        return _behind_sentinels(plain) if kind == "sentinel" else _server(plain)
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
