"""Keeps the parts of `up` running, and stops them together."""

import logging
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NoReturn, Self

from hedgerow.errors import HedgerowError
from hedgerow_console.local.processes import Child, check_running

_POLL_SECONDS = 0.2
_SETTLING_SECONDS = 30  # A part that has run this long has shown that it can start.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30
_GRACE_SECONDS = 3.5
_log = logging.getLogger("hedgerow")


class Part:
    """A process that is started again when it dies: at once, then after ever longer pauses."""

    def __init__(self, name: str, start: Callable[[], AbstractContextManager[Child]]) -> None:
        self.name, self.start = name, start
        self._running = ExitStack()
        self._pause = 0.0
        self._restart_at: float | None = None

    def __enter__(self) -> Self:
        self._started_at = time.monotonic()
        self.process = self._running.enter_context(self.start())
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()

    def keep_running(self) -> bool:
        """Schedule or make a restart if it has died. Returns whether it was running."""
        if self.process.poll() is None:
            return True
        if self._restart_at is None:
            self._schedule(self._why_stopped())
        elif time.monotonic() >= self._restart_at:
            try:
                self.__enter__()
                self._restart_at = None
            except (HedgerowError, OSError) as error:
                self._schedule(str(error))
        return False

    def _why_stopped(self) -> str:
        try:
            self._running.close()
        except HedgerowError as error:  # Its own account.
            return str(error)
        code = self.process.returncode
        cause = f"signal {-code}" if code < 0 else f"exit code {code}"
        return f"{self.name} stopped with {cause}"

    def _schedule(self, why: str) -> None:
        if time.monotonic() - self._started_at > _SETTLING_SECONDS:
            self._pause = 0.0
        when = f" in {self._pause:g} s" if self._pause else ""
        _log.warning("%s; starting it again%s", why, when)
        self._restart_at = time.monotonic() + self._pause
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)


@contextmanager
def running(parts: Sequence[Part]) -> Iterator[None]:
    """Start these parts. At the end they stop side by side, within one short time."""
    with ExitStack() as stack:
        started: list[Part] = []
        try:
            started.extend(map(stack.enter_context, parts))
            yield
        finally:
            _stop([part.process for part in started])


def supervise(parts: Sequence[Part]) -> NoReturn:
    """If the first thing to go wrong is that a part refuses to start, trying again is no use."""
    starting_until = time.monotonic() + _SETTLING_SECONDS
    while True:
        time.sleep(_POLL_SECONDS)
        for part in parts:
            if time.monotonic() < starting_until and (part.process.poll() or 0) > 0:
                check_running(part.name, part.process)
            if not part.keep_running():
                starting_until = 0


def _stop(processes: Sequence[Child]) -> None:
    give_up = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(max(0, give_up - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
