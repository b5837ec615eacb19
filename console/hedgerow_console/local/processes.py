"""The child processes of `up` and `demo`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeAlias

from hedgerow.errors import HedgerowError
from hedgerow_console.api.token import TOKEN_VARIABLE, metrics_token
from hedgerow_producer.transport.connection import URL_VARIABLE
from hedgerow_worker.metrics.server import METRICS_TOKEN_VARIABLE

Child: TypeAlias = subprocess.Popen[bytes]

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_GRACE_SECONDS = 10
# Stops a child once its own standard input closes, as it does however this process ends.
_WATCHDOG = 'read -r _; kill -s TERM "$0" && kill -s CONT "$0"'


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Leave the block quietly, through its clean-up, on Ctrl-C, SIGTERM or a closed terminal."""
    numbers = [getattr(signal, name) for name in _STOP_SIGNALS]
    caught = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]

    def stop(*_: object) -> None:
        for number in caught:  # A second Ctrl-C must not cut the clean-up short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in caught:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def child(command: Sequence[str], **options: Any) -> Iterator[Child]:
    """A process that stops when the block ends. It gets no Ctrl-C, so parts stop in order.

    A shell stands by to stop it if this process is killed.
    """
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    watchdog = None
    try:
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        yield process
    finally:
        process.terminate()
        if watchdog:
            with watchdog:
                watchdog.kill()
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if process.stdout:
            process.stdout.close()


def worker_process(
    url: str, metrics_port: int | None, token: str | None
) -> AbstractContextManager[Child]:
    variables = {URL_VARIABLE: url, METRICS_TOKEN_VARIABLE: metrics_token(token) if token else ""}
    return _part(["worker", *_option("metrics-port", metrics_port)], variables)


def jobs_process(url: str) -> AbstractContextManager[Child]:
    return _part(["jobs"], {URL_VARIABLE: url})


def http_process(
    url: str, host: str, port: int | None, token: str | None
) -> AbstractContextManager[Child]:
    words = ["serve", f"--host={host}", *_option("port", port), *([] if token else ["--no-token"])]
    return _part(words, {URL_VARIABLE: url, TOKEN_VARIABLE: token or ""}, stdout=subprocess.PIPE)


def dashboard_address(server: Child) -> str:
    """Wait until an `http_process` is listening. It ends its first line with the address."""
    if not (server.stdout and (line := server.stdout.readline())):
        raise HedgerowError(f"the HTTP API stopped by itself, with exit code {server.wait()}")
    return line.decode().split()[-1]


def _part(
    words: list[str], variables: dict[str, str], **pipes: int
) -> AbstractContextManager[Child]:
    """Other users can read a command line, so the URL and the tokens go in `variables`."""
    command = [sys.executable, "-P", "-m", "hedgerow_console", *words]
    return child(command, env=os.environ | variables, **pipes)


def _option(name: str, value: int | None) -> list[str]:
    return [] if value is None else [f"--{name}={value}"]


def check_running(name: str, process: Child) -> None:
    if process.poll() is not None:
        raise HedgerowError(f"{name} stopped by itself, with exit code {process.returncode}")
