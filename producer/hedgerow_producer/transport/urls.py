"""What a Redis URL says: one server, a Sentinel set or a cluster, and how to speak to it."""

import re
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from hedgerow.errors import InputError

Node: TypeAlias = tuple[str, int]

_SCHEME = r"(rediss?)(?:\+(cluster|sentinel))?|unix"
# No message may quote the URL, which can hold a password.
BAD_URL = (
    "the Redis URL must look like redis://host:6379, rediss://host:6379, unix:///path,"
    " redis+cluster://host:6379,host:6379 or redis+sentinel://host:26379,host:26379/service,"
    " with only known options, and with any / ? # @ in a password percent-encoded"
)


class Target(NamedTuple):
    """`options` and `sentinel_options` are redis-py's, for a connection."""

    topology: str  # "server", "sentinel" or "cluster".
    address: str  # Safe to show.
    seeds: list[Node]
    service: str
    tls: bool
    replicas: int  # How many must have a write before it is acknowledged.
    options: dict[str, Any]
    sentinel_options: dict[str, Any]


def read_url(url: str) -> Target:
    try:
        return _read(url.strip())
    except ValueError:
        raise InputError(BAD_URL) from None


def _read(url: str) -> Target:
    parts = urlsplit(url)
    scheme = re.fullmatch(_SCHEME, parts.scheme)
    if not scheme or "#" in url:
        raise ValueError
    plain, topology = scheme[1] or "unix", scheme[2] or "server"
    login, at, hosts = parts.netloc.rpartition("@")
    path, service = parts.path, ""
    if topology == "sentinel":
        service, _, database = path[1:].partition("/")
        path = f"/{database}"
    # A stray @ means that a password has been cut short, and its start taken for the host.
    if plain != "unix" and ("@" in parts.path + parts.query or not re.fullmatch(r"/?\d*", path)):
        raise ValueError
    seeds = [_node(host, 26379 if service else 6379) for host in hosts.split(",")]
    options = parse_url(f"{plain}://{login}{at}{path}?{parts.query}")  # type: ignore[no-untyped-call]
    options.pop("connection_class", None)
    replicas = int(options.pop("replicas", 0))
    if replicas < 0 or not {
        "server": len(seeds) == 1 and (plain != "unix" or "path" in options),
        "sentinel": service,
        "cluster": not options.get("db"),
    }.get(topology):
        raise ValueError
    of_sentinels = {name: value for name, value in options.items() if name.startswith("ssl_")}
    for name in ("username", "password"):
        of_sentinels[name] = options.pop(f"sentinel_{name}", None)
    address = options.get("path") or ",".join(f"{host}:{port}" for host, port in seeds)
    address += f"/{service}" if service else ""
    tls = plain == "rediss"
    return Target(topology, address, seeds, unquote(service), tls, replicas, options, of_sentinels)


def _node(text: str, default_port: int) -> Node:
    parts = urlsplit(f"//{text}")
    return parts.hostname or "localhost", parts.port or default_port
