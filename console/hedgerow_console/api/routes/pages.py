"""The OpenAPI page, whose files all come from this server."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from hedgerow_console.api.auth import PUBLIC_FILES
from hedgerow_console.api.errors import json_reply

_FILES = Path(__file__).parent.parent / "assets"

# These hold no data, so a browser may load them before it has the token.
PUBLIC = {"/", "/docs", "/openapi.json"}


async def _docs(_request: Request) -> Response:
    return FileResponse(_FILES / "docs.html")


async def _openapi(request: Request) -> Response:
    return json_reply(request.app.state.openapi())


ROUTES = [
    Route("/docs", _docs),
    Route("/openapi.json", _openapi),
    Mount(f"{PUBLIC_FILES}swagger", StaticFiles(packages=[("swagger_ui", "static")])),
    Mount(f"{PUBLIC_FILES}api", StaticFiles(directory=_FILES)),
]
