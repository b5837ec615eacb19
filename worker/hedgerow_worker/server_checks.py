"""What a worker requires of its Redis."""

import logging

import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.connection import Client

_log = logging.getLogger("hedgerow")


def check_server(client: Client) -> None:
    """Refuse a server that could lose events as it runs; name one that would on a restart."""
    try:
        info = client.info()
    except redis.ResponseError:
        client.ping()  # fakeredis has no INFO, and an access list may forbid it.
        return
    version = str(info.get("redis_version", "7"))
    if int(version.partition(".")[0]) < 7:
        raise HedgerowError(f"Redis {version} is too old; Hedgerow needs 7.0 or later, or Valkey")
    policy = info.get("maxmemory_policy", "noeviction")
    if info.get("maxmemory") and policy != "noeviction":
        raise HedgerowError(
            f"this Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
        )
    if not info.get("aof_enabled", True):
        _log.warning("this Redis has appendonly off, so restarting it loses events")
