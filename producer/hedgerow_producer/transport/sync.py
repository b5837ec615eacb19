"""Lets one coroutine serve both kinds of Redis client.

With a blocking client nothing here ever suspends, so `run` finishes the coroutine in one step,
with no event loop.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from inspect import isawaitable
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_LONGEST_BLOCK_SECONDS = 1.0


async def reply(sent: Any) -> Any:
    """The reply to a command of either kind of client."""
    return await sent if isawaitable(sent) else sent


async def pause(client: object, seconds: float) -> None:
    if hasattr(client, "aclose"):
        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)


def block_ms(give_up: float) -> int | None:
    """How long the next blocking command may take; None once the time is up."""
    wait = min(give_up - time.monotonic(), _LONGEST_BLOCK_SECONDS)
    return max(1, round(1000 * wait)) if wait > 0 else None


def shortest_timeout() -> float:
    """A socket must wait for longer than a command may block."""
    return 2 * _LONGEST_BLOCK_SECONDS


def run(steps: Coroutine[Any, Any, _Result]) -> _Result:
    """The result of a coroutine that was given a blocking client."""
    try:
        steps.send(None)
    except StopIteration as finished:
        result: _Result = finished.value
        return result
    raise TypeError("an asyncio client needs the coroutine to be awaited")


def blocking(
    function: Callable[_Arguments, Coroutine[Any, Any, _Result]],
) -> Callable[_Arguments, _Result]:
    """A coroutine function's form for a blocking client."""

    @wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        return run(function(*arguments, **keywords))

    return call
