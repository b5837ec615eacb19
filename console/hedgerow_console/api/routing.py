"""Routes that describe themselves, so that the OpenAPI document cannot drift from them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

import msgspec
from msgspec import Meta
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow_console.api.errors import ApiError, json_reply, with_choices
from hedgerow_producer.transport.connection import Client

_Result = TypeVar("_Result")

TaskName: TypeAlias = Annotated[
    str,
    Meta(
        max_length=100,
        description="Letters, digits and _ . -",
        examples=["load"],
        # TaskKeys checks it. The OpenAPI page does not know \p, and so needs the \w.
        extra_json_schema={"pattern": r"^[\w\p{L}\p{N}][\w\p{L}\p{N}.-]*$"},
    ),
]
Timeout: TypeAlias = Annotated[
    float, Meta(ge=1, le=60, description="Seconds to wait for the worker.")
]

_RETRY_KEY = "Idempotency-Key"
RETRY_HEADERS = {
    _RETRY_KEY: Annotated[
        str, Meta(description="Any unique text. The same key and body take effect only once.")
    ]
}


@dataclass
class Service:
    """What the requests share."""

    client: Client  # For asyncio.
    blocking_client: Client
    token: str | None
    is_stopping: Callable[[], bool]

    async def call(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Run in a thread a function whose first argument is a blocking client."""
        return await run_in_threadpool(function, self.blocking_client, *arguments)


class Parameters(msgspec.Struct, forbid_unknown_fields=True):
    """An operation's path and query parameters. A misspelt one is an error."""


class OfTask(Parameters):
    task: TaskName


Handler: TypeAlias = Callable[[Service, Request, Any], Awaitable[object]]


@dataclass
class Operation:
    """A handler takes the service, the request and its `Parameters`, and returns a Response or
    what to send as JSON. Its docstring is the operation's summary and description."""

    method: str
    path: str
    handler: Handler
    replies: Mapping[int, Any]  # The type of each success; None for no body.
    errors: tuple[int, ...] = ()  # Beside those that any operation with such input can give.
    body: Any = None
    details: str = ""  # Markdown, to follow the description.
    example: object = None
    headers: Mapping[str, Any] = field(default_factory=dict)
    streams: bool = False  # Whether it can also reply with server-sent events.
    public: bool = False  # Whether it needs no token.
    documented: bool = True

    def __post_init__(self) -> None:
        hints = get_type_hints(self.handler)
        self.parameters: type[Parameters] = [hints[name] for name in hints if name != "return"][2]

    async def respond(self, service: Service, request: Request) -> Response:
        given = dict(request.path_params)
        for name, value in request.query_params.multi_items():
            if name in given:
                raise InputError(f"parameter `{name}` is given twice")
            given[name] = value
        try:
            parameters = msgspec.convert(given, self.parameters, strict=False)
        except msgspec.ValidationError as error:
            problem = with_choices(error, self.parameters).replace("`$.", "`")
            raise InputError(f"bad parameter: {problem}") from None
        result = await self.handler(service, request, parameters)
        if isinstance(result, Response):
            return result
        status = next(iter(self.replies))
        return Response(None, status) if result is None else json_reply(result, status)


async def read_body(request: Request, most: int = limits.ENTRY_BYTES) -> bytes:
    """A JSON body. Another site's page cannot send this content type without asking first."""
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if declared != "application/json":
        raise ApiError(415, "send the header Content-Type: application/json")
    _check_size(int(request.headers.get("content-length", 0)), most)
    chunks, size = [], 0
    async for chunk in request.stream():
        _check_size(size := size + len(chunk), most)
        chunks.append(chunk)
    if not size:
        raise InputError("the body is empty, and must be JSON")
    return b"".join(chunks)


def retry_id(request: Request, body: bytes) -> str | None:
    """With the body in it, a key that is used again by mistake cannot swallow anything new."""
    if key := request.headers.get(_RETRY_KEY):
        return blake2b(key.encode() + b"\0" + body, digest_size=16).hexdigest()
    return None


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise ApiError(413, f"this body may hold at most {most:,} bytes")
