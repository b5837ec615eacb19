"""Health and readiness."""

import asyncio

import msgspec
from redis import RedisError
from starlette.requests import Request

from hedgerow_console.api.errors import ApiError
from hedgerow_console.api.routing import Operation, Parameters, Service
from hedgerow_producer.transport.durability import check_writable

_READY_SECONDS = 2


class Health(msgspec.Struct):
    status: str


async def health(_service: Service, _request: Request, _given: Parameters) -> Health:
    """Say that this process is alive."""
    return Health("ok")


async def ready(service: Service, _request: Request, _given: Parameters) -> Health:
    """Say whether Redis acknowledges writes, so that events can be accepted."""
    # The check runs to its end, since its failure is what leads the client to a new primary.
    check = asyncio.create_task(_is_writable(service))
    done, _ = await asyncio.wait([check], timeout=_READY_SECONDS)
    if not (done and check.result()):
        # Anyone may ask, so no address.
        raise ApiError(503, "Redis does not answer, takes no writes, or lacks its replicas")
    return Health("ready")


async def _is_writable(service: Service) -> bool:
    try:
        await check_writable(service.client)
    except RedisError:
        return False
    return True


ROUTES = [
    Operation("GET", "/health", health, {200: Health}, public=True),
    Operation("GET", "/ready", ready, {200: Health}, errors=(503,), public=True),
]
