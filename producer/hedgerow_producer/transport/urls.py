"""What a Redis URL says: one server, a Sentinel set or a cluster, and how to speak to it."""

import re
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from hedgerow.errors import InputError

Node: TypeAlias = tuple[str, int]

# Recent versions of `urlsplit` refuse a list of hosts that has an IPv6 address in it.
_URL = r"(?i:(rediss?)(?:\+(cluster|sentinel))?|unix):(?://([^/?#]*))?([^?#]*)\??([^#]*)"
# No message may quote the URL, which can hold a password.
BAD_URL = (
    "the Redis URL must look like redis://host:6379, rediss://host:6379, unix:///path,"
    " redis+cluster://host:6379,host:6379 or redis+sentinel://host:26379,host:26379/service,"
    " with only known options, and with any / ? # @ in a password percent-encoded"
)

_OPTIONS = (
    "path|db|username|password|client_name|lib_name|lib_version|health_check_interval"
    "|socket_(timeout|connect_timeout|keepalive|read_size)"
    "|ssl_(ca_(certs|data|path)|cert_reqs|certfile|keyfile|password|check_hostname|ciphers"
    "|min_version|(in|ex)clude_verify_flags|validate_ocsp(_stapled)?|ocsp_expected_cert)"
)
# A URL that is shared with another program may have these. They would change the form of replies,
# resend writes, or leave a thread with no connection.
_IGNORED = (
    "connection_class|decode_responses|encoding|encoding_errors|legacy_responses|protocol"
    "|retry_on_timeout|retry_on_error|max_connections"
)


class Target(NamedTuple):
    """`options` and `sentinel_options` are redis-py's, for a connection."""

    topology: str  # "server", "sentinel" or "cluster".
    address: str  # Safe to show.
    seeds: list[Node]
    service: str
    tls: bool
    replicas: int | None  # How many must have a write to acknowledge it. None if not given.
    options: dict[str, Any]
    sentinel_options: dict[str, Any]


def read_url(url: str) -> Target:
    try:
        return _read(url.strip())
    except ValueError:
        raise InputError(BAD_URL) from None


def _read(url: str) -> Target:
    if not (parts := re.fullmatch(_URL, url)):
        raise ValueError
    plain, topology = (parts[1] or "unix").lower(), (parts[2] or "server").lower()
    login, at, hosts = (parts[3] or "").rpartition("@")
    path, query, service = parts[4], parts[5], ""
    if topology == "sentinel":
        service, _, database = path[1:].partition("/")
        path = f"/{database}"
    # A stray @ means that a password has been cut short, and its start taken for the host.
    if plain != "unix" and ("@" in parts[4] + query or not re.fullmatch(r"/?\d*", path)):
        raise ValueError
    seeds = [_node(host, 26379 if service else 6379) for host in hosts.split(",")]
    options = parse_url(f"{plain}://{login}{at}{path}?{query}")  # type: ignore[no-untyped-call]
    options = {name: value for name, value in options.items() if not re.fullmatch(_IGNORED, name)}
    replicas = int(options.pop("replicas")) if "replicas" in options else None
    if (replicas or 0) < 0 or not {
        "server": len(seeds) == 1 and (plain != "unix" or "path" in options),
        "sentinel": service,
        "cluster": not options.get("db"),
    }.get(topology):
        raise ValueError
    of_sentinels = {name: value for name, value in options.items() if name.startswith("ssl_")}
    for name in ("username", "password"):
        of_sentinels[name] = options.pop(f"sentinel_{name}", None)
    if not all(_is_usable(*option) for option in options.items()):
        raise ValueError
    address = options.get("path") or ",".join(f"{host}:{port}" for host, port in seeds)
    address += f"/{service}" if service else ""
    tls = plain == "rediss"
    return Target(topology, address, seeds, unquote(service), tls, replicas, options, of_sentinels)


def _is_usable(name: str, value: Any) -> bool:
    is_amount = name in ("socket_timeout", "socket_connect_timeout", "socket_read_size")
    return bool(re.fullmatch(_OPTIONS, name)) and (not is_amount or 0 < value < 2**30)


def _node(text: str, default_port: int) -> Node:
    parts = urlsplit(f"//{text}")
    return parts.hostname or "localhost", parts.port or default_port
