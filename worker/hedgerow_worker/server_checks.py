"""What a worker requires of its Redis."""

import logging

from hedgerow.errors import HedgerowError
from hedgerow_producer.transport.connection import (
    NEEDS_CLUSTER_URL,
    Client,
    address,
    servers,
    target_of,
)
from hedgerow_producer.transport.durability import eviction_risk, read_info, restart_risk

_log = logging.getLogger("hedgerow")


def check_server(client: Client) -> None:
    """Refuse a server that could lose events as it runs; name one that could later."""
    target, infos = target_of(client), [read_info(server) for server in servers(client)]
    for info in infos:
        version = str(info.get("redis_version", "7"))
        if int(version.partition(".")[0]) < 7:
            raise HedgerowError(
                f"Redis {version} is too old; Hedgerow needs 7.0 or later, or Valkey"
            )
        if info.get("cluster_enabled") and target.topology != "cluster":
            raise HedgerowError(f"cannot use Redis at {address(client)}: {NEEDS_CLUSTER_URL}")
        if risk := eviction_risk(info):
            raise HedgerowError(risk)
    for risk in set(filter(None, map(restart_risk, infos))):
        _log.warning(risk)
    if target.topology == "server" and target.replicas is None and infos[0].get("connected_slaves"):
        _log.warning(
            "this Redis has replicas, and writes do not wait for them; if one may take over,"
            " put ?replicas=N in every URL, where N is how many there are"
        )
