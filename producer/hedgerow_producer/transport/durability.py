"""What a Redis could lose, from its own account of itself."""

from typing import Any

import redis

from hedgerow_producer.transport.connection import Client


def ask_info(server: Client) -> dict[str, Any]:
    """Empty if the server will not say: fakeredis has no INFO, and an access list may forbid it."""
    try:
        return dict(server.info("server", "memory", "persistence", "cluster"))
    except redis.exceptions.NoPermissionError:
        return {}
    except redis.ResponseError as error:
        if "unknown command" in str(error):
            return {}
        return dict(server.info())  # Before 7.0, INFO takes one section.


def eviction_risk(info: dict[str, Any]) -> str | None:
    policy = info.get("maxmemory_policy", "noeviction")
    if info.get("maxmemory") and policy != "noeviction":
        return f"this Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
    return None


def restart_risk(info: dict[str, Any]) -> str | None:
    if "aof_enabled" not in info:
        return "this Redis does not say that it keeps anything on disk; the embedded one does not"
    if not info["aof_enabled"]:
        return (
            "this Redis has appendonly off, so it keeps nothing on disk but any snapshot:"
            " a restart loses the rest"
        )
    return None
