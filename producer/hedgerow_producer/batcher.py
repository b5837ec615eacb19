"""Gathers encoded events into entries, and sends them in the background."""

import asyncio
import logging
import threading
import time
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema import limits
from hedgerow_producer.sender import Sender, StreamEntry
from hedgerow_producer.tallies import Marked
from hedgerow_producer.transport.sync import pause, run

_BATCH_BYTES = 2**19
ENTRY_EVENTS = 4000  # Each may stand for many numbers, of which an entry holds only so many.
_LINGER_SECONDS = 0.005
_RETRY_SECONDS = 0.1
_UNSENT = "the program is ending with events unsent: %s"
_log = logging.getLogger("hedgerow")


class Batcher(ABC):
    """An event that is accepted stays here until Redis has it."""

    def __init__(
        self, sender: Sender, timeout: float, lock: AbstractAsyncContextManager[None]
    ) -> None:
        self.sender = sender
        self.timeout = timeout
        self.closed = False
        self._events: list[bytes] = []
        self._size = 0  # Only decides when to flush, so a race on it does no harm.
        self._unconfirmed: StreamEntry | None = None
        self._sending = lock
        self._flushing = False
        sender.marked = Marked()

    def offer(self, event: bytes) -> bool:
        """Queue an event without blocking. If this returns False, use `add`."""
        size = self._size + len(event)
        if size > _BATCH_BYTES or self.closed:
            return False
        self._events.append(event)
        self._size = size
        if not self._flushing:
            self._ensure_flusher()
        return True

    async def add(self, event: bytes) -> None:
        """Queue an event. If this raises, the event was not queued."""
        if not self.offer(event):
            self._check_accepts(len(event))
            await self.flush()
            self._events.append(event)
            self._size += len(event)
            self._ensure_flusher()

    async def flush(self, timeout: float | None = None) -> None:
        """Return once Redis has everything that was queued before this call."""
        async with self._sending:
            await self._send_queued(self.timeout if timeout is None else timeout)

    async def send_entry(
        self, field: str, payload: bytes, dedup_key: tuple[str, int] | None = None
    ) -> None:
        """Send an entry after what is queued. `dedup_key` replaces this producer's id and seq."""
        self._check_accepts(len(payload))
        async with self._sending:
            await self._send_queued(self.timeout)
            self._unconfirmed = (
                StreamEntry(field, payload, *dedup_key)
                if dedup_key
                else self.sender.entry(field, payload)
            )
            await self._confirm(self.timeout)

    async def seal(self) -> Marked | None:
        """The oldest entries that nobody has waited for. No later one will share their mark."""
        async with self._sending:
            await self._confirm(self.timeout)  # A resend must have the mark that it first had.
            sender = self.sender
            if not sender.sealed and sender.marked and sender.marked.last_ids:
                sender.sealed, sender.marked = [sender.marked], Marked()
            return next(iter(sender.sealed), None)

    @abstractmethod
    def _start_flusher(self) -> None:
        """Run `_keep_flushing` in the background."""

    def _ensure_flusher(self) -> None:
        if not self._flushing:
            self._flushing = True
            self._start_flusher()

    def _check_accepts(self, size: int) -> None:
        if self.closed:
            raise HedgerowError("this Producer is closed")
        if size > limits.ENTRY_BYTES - len(b"[]"):
            raise InputError(f"an entry holds at most {limits.ENTRY_BYTES:,} bytes")

    async def _send_queued(self, timeout: float) -> None:
        await self._confirm(timeout)
        left = len(self._events)
        while left:
            count = min(left, ENTRY_EVENTS)
            while len(payload := b"[%b]" % b",".join(self._events[:count])) > limits.ENTRY_BYTES:
                count //= 2
            self._unconfirmed = self.sender.entry("json", payload)
            del self._events[:count]  # Safe without a lock: other threads only append.
            self._size, left = 0, left - count
            await self._confirm(timeout)

    async def _confirm(self, timeout: float) -> None:
        if self._unconfirmed is not None:
            await self.sender.deliver(self._unconfirmed, timeout)
            self._unconfirmed = None

    async def _keep_flushing(self) -> None:
        """Flush every few milliseconds, until there is nothing to send."""
        client, last_success = self.sender.client, time.monotonic()
        while not self.closed:
            await pause(client, _LINGER_SECONDS)
            if not self._events and self._unconfirmed is None:
                self._flushing = False
                if not self._events:
                    return
                self._flushing = True
            try:
                await self.flush(timeout=0)
                last_success = time.monotonic()
            except HedgerowError as error:
                exiting = not threading.main_thread().is_alive()
                if exiting and time.monotonic() - last_success > self.timeout:
                    _log.error(_UNSENT, error)
                    return
                await pause(client, _RETRY_SECONDS)


class _ThreadLock:
    """A thread lock for `async with`, so that both batchers share their code."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_exception: object) -> None:
        self._lock.release()


class ThreadBatcher(Batcher):
    """For a blocking client. Safe for threads."""

    def __init__(self, sender: Sender, timeout: float) -> None:
        super().__init__(sender, timeout, _ThreadLock())

    def _start_flusher(self) -> None:
        # Not a daemon: a program that ends without closing still gets its events out.
        threading.Thread(
            target=lambda: run(self._keep_flushing()), name="hedgerow-producer"
        ).start()


class TaskBatcher(Batcher):
    """For an asyncio client. Safe for the tasks of one event loop."""

    def __init__(self, sender: Sender, timeout: float) -> None:
        super().__init__(sender, timeout, asyncio.Lock())

    def _start_flusher(self) -> None:
        _flushers.add(flusher := asyncio.create_task(self._flush_until_cancelled()))
        flusher.add_done_callback(_flushers.discard)

    async def _flush_until_cancelled(self) -> None:
        try:
            await self._keep_flushing()
        except asyncio.CancelledError:  # The loop is ending, and waits for this.
            try:
                if not self.closed:
                    await self.flush()
            except HedgerowError as error:
                _log.error(_UNSENT, error)
            raise
        finally:
            self._flushing = False


_flushers: set[asyncio.Task[None]] = set()  # The loop holds its tasks only weakly.
