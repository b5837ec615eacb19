"""Which Redis to use, and how to say that it cannot be reached."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.asyncio.sentinel
import redis.retry
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError

from hedgerow.errors import InputError
from hedgerow_producer.errors import Unreachable
from hedgerow_producer.transport.cluster import AsyncCluster, Cluster
from hedgerow_producer.transport.reconnecting import reconnecting
from hedgerow_producer.transport.sync import run, shortest_timeout
from hedgerow_producer.transport.urls import BAD_URL, Node, Target, read_url

# redis-py declares each reply as a union of every shape that any protocol can give it.
Client: TypeAlias = Any
_Result = TypeVar("_Result")

URL_VARIABLE = "HEDGEROW_REDIS_URL"
_MOST_CONNECTIONS = 5000  # Whoever waits for the worker holds one.
_ZERO_COPY_BYTES = 2**15
OUTAGES = (redis.ConnectionError, redis.TimeoutError, ClusterDownError)
FAILOVER_SECONDS = 60.0  # By default Sentinel takes 30 to decide on one.
_RETRY_SECONDS = 0.5
NEEDS_CLUSTER_URL = "it is a cluster, so its URL must begin redis+cluster:// or rediss+cluster://"
_UNKNOWN = read_url("redis://")._replace(address="the client's address")


def home() -> Path:
    """Where `hedgerow up` keeps its socket, and by default its data."""
    return Path(os.environ.get("HEDGEROW_HOME") or "~/.hedgerow").expanduser().absolute()


def home_socket() -> Path:
    return home() / "redis.sock"


def socket_url(path: Path) -> str:
    return f"unix://{quote(str(path))}"


def connect(url: str | None = None) -> Client:
    """A client that connects on first use and never retries a command by itself."""
    return _connect(redis, Cluster, url)


def connect_async(url: str | None = None) -> Client:
    """The same for asyncio."""
    return _connect(redis.asyncio, AsyncCluster, url)


def _connect(library: Any, cluster: type[Cluster], url: str | None) -> Client:
    target = read_url(url or os.environ.get(URL_VARIABLE) or socket_url(home_socket()))
    try:
        client = _server(library, target, target.seeds[0])
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # Raises on an unknown option in the URL.
    except (TypeError, ValueError, redis.RedisError):
        raise InputError(BAD_URL) from None
    if target.topology == "cluster":
        client = cluster(target.seeds, partial(_server, library, target))
    elif target.topology == "sentinel":
        client = _sentinels_primary(library, target)
    client.target = target
    return client


def _sentinels_primary(library: Any, target: Target) -> Client:
    quick = {"socket_timeout": 1, "socket_connect_timeout": 1, "protocol": 2, "ssl": target.tls}
    quick["retry"] = library.retry.Retry(NoBackoff(), 0)  # The next sentinel is the retry.
    sentinels = library.Sentinel(target.seeds, sentinel_kwargs=quick | target.sentinel_options)
    kinds = library.sentinel
    kind = kinds.SentinelManagedSSLConnection if target.tls else kinds.SentinelManagedConnection
    return sentinels.master_for(
        target.service, **_options(target) | reconnecting(kind, target.address)
    )


def _server(library: Any, target: Target, node: Node) -> Client:
    if "path" in target.options:
        kind, where = library.UnixDomainSocketConnection, {}
    else:
        kind = library.SSLConnection if target.tls else library.Connection
        where = {"host": node[0], "port": node[1]}
    options = where | _options(target) | reconnecting(kind, target.options.get("path", node))
    return library.Redis.from_pool(library.ConnectionPool(**options))


def _options(target: Target) -> dict[str, Any]:
    options: dict[str, Any] = {
        "protocol": 2,
        # Where a replica can take over, a silent server is not worth a long wait.
        "socket_timeout": 30 if target.topology == "server" else 10,
        "socket_connect_timeout": 3,
        "socket_read_size": 2**18,
        "max_connections": _MOST_CONNECTIONS,
    } | target.options
    options["socket_timeout"] = max(options["socket_timeout"], shortest_timeout())
    return options


def target_of(client: Client) -> Target:
    """The client's parsed URL. A client not made by `connect` counts as a single server's."""
    return getattr(client, "target", _UNKNOWN)


def address(client: Client) -> str:
    """The server's address, without credentials."""
    return target_of(client).address


def servers(client: Client) -> list[Client]:
    """A blocking client for each server that holds tasks."""
    return run(client.primaries()) if isinstance(client, Cluster) else [client]


def server_of(client: Client, key: str | bytes) -> Client:
    """The blocking client of the one server that holds a key."""
    return run(client.client_for(key)) if isinstance(client, Cluster) else client


def zero_copy(value: bytes) -> bytes | memoryview:
    """A large value as a view. redis-py copies bytes twice, which is quicker only if small."""
    return memoryview(value) if len(value) > _ZERO_COPY_BYTES else value


def reason(error: Exception) -> str:
    """What an error of Redis means to a user."""
    return (
        NEEDS_CLUSTER_URL if isinstance(error, MovedError | ClusterCrossSlotError) else str(error)
    )


def unreachable(client: Client, error: Exception) -> Unreachable:
    if address(client) == str(home_socket()):
        return Unreachable(
            f"Hedgerow is not running: start `hedgerow up`, or give --redis or {URL_VARIABLE}"
        )
    return Unreachable(f"cannot use Redis at {address(client)}: {reason(error)}")


@contextmanager
def explaining_outages(client: Client) -> Iterator[None]:
    """Turn the library's connection errors into Unreachable."""
    try:
        yield
    except OUTAGES as error:
        raise unreachable(client, error) from error


def outlasting_outages(step: Callable[[], _Result]) -> _Result:
    """Take a step again and again, for as long as a failover may take."""
    give_up = None
    while True:
        try:
            return step()
        except OUTAGES:
            give_up = give_up or time.monotonic() + FAILOVER_SECONDS
            if time.monotonic() >= give_up:
                raise
        time.sleep(_RETRY_SECONDS)
