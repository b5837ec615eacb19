"""How errors become replies."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import redis
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from hedgerow.errors import HedgerowError, InputError
from hedgerow_producer import errors


class Problem(msgspec.Struct):
    """The body of every error. It names the field at fault, as in `$[3].value`."""

    error: str


class ApiError(HedgerowError):
    """An error that names its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


MEANINGS = {
    401: "The token is missing or wrong.",
    403: "The request came from another site, or to an unknown host name.",
    404: "There is no such task, round or job.",
    409: "It is well formed, but conflicts with the task's settings or state, or with itself.",
    413: "The body is too large.",
    415: "The body is not declared as application/json.",
    422: "A field or parameter is malformed.",
    429: "The task's backlog, the queue of jobs or Redis is full. Nothing was stored.",
    503: "Redis cannot be used. Events may or may not have been stored.",
    504: "No worker answered in time.",
}

# The first that fits.
_STATUSES: dict[type[Exception], int] = {
    errors.NoSuchTask: 404,
    errors.ChangeRefused: 409,
    errors.ForecastsTrimmed: 409,
    errors.BacklogFull: 429,
    redis.OutOfMemoryError: 429,
    errors.NoAnswer: 504,
    InputError: 422,
    ClientDisconnect: 400,
    HedgerowError: 503,
    redis.RedisError: 503,
}
EXPECTED: tuple[type[Exception], ...] = (HTTPException, *_STATUSES)
_LONGEST_MESSAGE = 1000
_BAD_CHOICE = re.compile(r"Invalid (?:enum )?value .* - at `.*\.(\w+)`$|required field `(\w+)`")


def json_reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """It ends its line, so that curl leaves the prompt on the next."""
    return Response(msgspec.json.encode(content) + b"\n", status, headers, "application/json")


def with_choices(error: Exception, shape: Any) -> str:
    """msgspec's message, and what it leaves out: the values that the field may have."""
    if not (found := _BAD_CHOICE.search(str(error))):
        return str(error)
    structs = msgspec.json.schema(shape)["$defs"].values()
    fields = (struct["properties"].get(found[1] or found[2], {}) for struct in structs)
    choices = sorted(choice for field in fields for choice in field.get("enum", ()))
    return f"{error}; choose from {', '.join(choices)}" if choices else str(error)


def error_reply(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        problem = Problem(f"{error.detail.lower()}; /docs lists the calls")
        return json_reply(problem, error.status_code, error.headers)
    if isinstance(error, ApiError):
        status = error.status
    else:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if status in (429, 503):
        headers["Retry-After"] = "1"
    return json_reply(problem_of(error), status, headers)


def problem_of(error: Exception) -> Problem:
    message = f"cannot use Redis: {error}" if isinstance(error, redis.RedisError) else str(error)
    return Problem(message[:_LONGEST_MESSAGE].encode(errors="replace").decode())
