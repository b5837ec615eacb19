"""Who may use the API: a token if there is one, and never a page from another site."""

import hmac
import re
import time
from collections.abc import Collection

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hedgerow_console.api.errors import ApiError, error_reply
from hedgerow_console.api.token import is_loopback, signature

COOKIE = "hedgerow_session"
SESSION_SECONDS = 12 * 3600
PUBLIC_FILES = "/assets/"

# A route that sets one of these itself keeps its own.
_HEADERS = {
    b"content-security-policy": b"default-src 'self'; img-src 'self' data:;"
    b" style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-cache, private",
}


class AuthMiddleware:
    """Every path needs the token unless it is listed as public."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self._app, self._token, self._public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                added = [header for header in _HEADERS.items() if header[0] not in own]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        app = self._app
        try:
            self._check(HTTPConnection(scope))
        except ApiError as error:
            app = error_reply(error)
        return await app(scope, receive, send_with_headers)

    def _check(self, request: HTTPConnection) -> None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        public = path in self._public or path.startswith(PUBLIC_FILES)
        # DNS rebinding: another site can point its name at loopback, but cannot learn a token.
        if not (self._token or is_loopback(re.sub(r":\d+$", "", host).strip("[]"))):
            raise ApiError(403, "without a token, the Host must be localhost or a loopback address")

        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site is None:  # Not a browser, or one on plain HTTP away from loopback.
            foreign = origin not in (None, f"http://{host}", f"https://{host}")
        else:
            link = request.scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
            foreign = site not in ("same-origin", "none") and not (link and public)
        if foreign:
            raise ApiError(403, "a page from another site may not use this API")

        if self._token and not public and not _is_authorised(request, self._token):
            raise ApiError(
                401, "send the header Authorization: Bearer, with what `hedgerow token` prints"
            )


def cookie_name(request: HTTPConnection, token: str) -> str:
    """A browser shares cookies among a host's ports, so each token and port has its own name."""
    port = re.search(r"(:\d+)?$", request.headers.get("host", ""))
    return f"{COOKIE}_{signature(token, f'cookie{port and port[0]}')[:8]}"


def new_session(token: str) -> str:
    """A cookie's value. It does not reveal the token, and any server with that token takes it."""
    return _signed(token, str(int(time.time()) + SESSION_SECONDS))


def _signed(token: str, expiry: str) -> str:
    return f"{expiry}.{signature(token, expiry)}"


def _is_authorised(request: HTTPConnection, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hmac.compare_digest(given.strip().encode(), token.encode())
    cookie = request.cookies.get(cookie_name(request, token), "")
    expiry = cookie.partition(".")[0]
    genuine = hmac.compare_digest(cookie.encode(), _signed(token, expiry).encode())
    return genuine and int(expiry) > time.time()
