"""Puts the routes together."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from hedgerow_console.api.auth import AuthMiddleware
from hedgerow_console.api.errors import EXPECTED, error_reply
from hedgerow_console.api.openapi import document
from hedgerow_console.api.routes import (
    changes,
    dashboard,
    events,
    forecasts,
    jobs,
    pages,
    rounds,
    server,
    session,
    tasks,
)
from hedgerow_console.api.routing import Operation, Service

_SUBJECTS = (tasks, changes, events, rounds, forecasts, jobs, server, session, pages, dashboard)


def make_app(service: Service) -> Starlette:
    listed = [route for subject in _SUBJECTS for route in subject.ROUTES]
    operations = [route for route in listed if isinstance(route, Operation)]
    by_path: dict[str, dict[str, Operation]] = defaultdict(dict)
    for operation in operations:
        by_path[operation.path][operation.method] = operation
    public = {path for path, same in by_path.items() if all(o.public for o in same.values())}

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        yield
        await service.client.aclose()
        service.blocking_client.close()

    app = Starlette(
        routes=[_route(service, path, by_method) for path, by_method in by_path.items()]
        + [route for route in listed if isinstance(route, BaseRoute)],
        middleware=[Middleware(AuthMiddleware, service.token, public | pages.PUBLIC)],
        exception_handlers=dict.fromkeys(EXPECTED, _on_error),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    documented = [operation for operation in operations if operation.documented]
    app.state.openapi = cache(partial(document, documented, needs_token=service.token is not None))
    return app


def _route(service: Service, path: str, by_method: dict[str, Operation]) -> Route:
    async def respond(request: Request) -> Response:
        method = "GET" if request.method == "HEAD" else request.method
        return await by_method[method].respond(service, request)

    return Route(path, respond, methods=list(by_method))


async def _on_error(_request: Request, error: Exception) -> Response:
    return error_reply(error)
