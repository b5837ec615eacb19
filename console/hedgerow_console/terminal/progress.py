"""A progress bar on standard error, for work that someone is watching."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount done. Quick work shows nothing."""
    if not sys.stderr.isatty():
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(what, total=total)
    showing = threading.Timer(_QUIET_SECONDS, bar.start)
    showing.start()
    try:
        yield lambda amount: bar.advance(task, amount)
    finally:
        showing.cancel()
        showing.join()
        if bar.live.is_started:
            bar.stop()
