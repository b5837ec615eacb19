"""Signing a browser in and out."""

from starlette.requests import Request
from starlette.responses import Response

from hedgerow_console.api.auth import SESSION_SECONDS, cookie_name, new_session
from hedgerow_console.api.routing import Operation, Parameters, Service


async def open_session(service: Service, request: Request, _given: Parameters) -> Response:
    """Exchange the token for a cookie that lasts 12 hours.

    It is for this server's own pages: a browser cannot put a header on an `EventSource`.
    """
    # A cookie must not be able to renew itself.
    if service.token and request.headers.get("authorization", "").lower().startswith("bearer "):
        return _with_cookie(request, service.token, new_session(service.token), SESSION_SECONDS)
    return Response(None, 204)


async def close_session(service: Service, request: Request, _given: Parameters) -> Response:
    """Take the cookie back from this browser."""
    return _with_cookie(request, service.token, "", 0) if service.token else Response(None, 204)


def _with_cookie(request: Request, token: str, value: str, seconds: int) -> Response:
    response = Response(None, 204)
    response.set_cookie(
        cookie_name(request, token),
        value,
        seconds,
        path=None,  # The browser then takes this request's folder, with any proxy's prefix.
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return response


ROUTES = [
    Operation("POST", "/session", open_session, {204: None}),
    Operation("DELETE", "/session", close_session, {204: None}),
]
