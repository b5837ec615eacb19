"""The way to send a task its predictions and outcomes from Python."""

import os
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Self
from weakref import WeakSet

from hedgerow_producer.batcher import TaskBatcher, ThreadBatcher
from hedgerow_producer.consumer import OLDEST, Cursor, Placed
from hedgerow_producer.requests import Exchanges
from hedgerow_producer.sender import Sender
from hedgerow_producer.transport.connection import connect, connect_async
from hedgerow_producer.transport.sync import blocking, run


class Producer(Exchanges[None]):
    """Sends events in order and in batches. If there is no such task, its first send creates
    one, of the kind that those events suggest.

    When Redis is down or the backlog is full, a call waits up to `timeout` seconds and then raises.
    The events of earlier calls are kept, and go out with the next call or `flush`.
    """

    def __init__(self, task: str, url: str | None = None, *, timeout: float = 30.0) -> None:
        super().__init__(task, ThreadBatcher(Sender(connect(url), task), timeout))
        _producers.add(self)

    send_block = blocking(Exchanges[None]._send_block)
    send_table = blocking(Exchanges[None]._send_table)
    send_entry = blocking(Exchanges[None]._send_entry)
    flush = blocking(Exchanges[None]._flush)
    wait = blocking(Exchanges[None]._wait)
    forecast = blocking(Exchanges[None]._forecast)
    receipt = blocking(Exchanges[None]._receipt)

    def forecasts(
        self, after: str = OLDEST, *, follow: bool = False, final: bool = False
    ) -> Iterator[Placed]:
        """Each (position, forecast) after a position, "oldest" or "now", in order.

        Store a position with what you made of its forecast, and resume from it to miss and repeat
        nothing. Raises ForecastsTrimmed rather than skip any. With `follow` it waits for more.
        """
        cursor = Cursor(self._client, self.task, after, final=final)
        self.flush()  # That may be what creates the task.
        while (some := run(cursor.read(follow))) is not None:
            yield from some

    def close(self) -> None:
        """Flush and disconnect. If this raises, `flush` can still try again."""
        self._batcher.closed = True
        try:
            self.flush()
        finally:
            self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _queue(self, event: bytes) -> None:
        if not self._batcher.offer(event):
            run(self._batcher.add(event))


class AsyncProducer(Exchanges[Awaitable[None]]):
    """`Producer` for asyncio: await each call. The tasks of one event loop may share it."""

    def __init__(self, task: str, url: str | None = None, *, timeout: float = 30.0) -> None:
        super().__init__(task, TaskBatcher(Sender(connect_async(url), task), timeout))

    send_block = Exchanges[Awaitable[None]]._send_block
    send_table = Exchanges[Awaitable[None]]._send_table
    send_entry = Exchanges[Awaitable[None]]._send_entry
    flush = Exchanges[Awaitable[None]]._flush
    wait = Exchanges[Awaitable[None]]._wait
    forecast = Exchanges[Awaitable[None]]._forecast
    receipt = Exchanges[Awaitable[None]]._receipt

    async def forecasts(
        self, after: str = OLDEST, *, follow: bool = False, final: bool = False
    ) -> AsyncIterator[Placed]:
        """As `Producer.forecasts`, for `async for`."""
        cursor = Cursor(self._client, self.task, after, final=final)
        await self.flush()
        while (some := await cursor.read(follow)) is not None:
            for placed in some:
                yield placed

    async def close(self) -> None:
        """Flush and disconnect. If this raises, `flush` can still try again."""
        self._batcher.closed = True
        try:
            await self.flush()
        finally:
            await self._client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    def _queue(self, event: bytes) -> Awaitable[None]:
        return self._batcher.add(event)


def _start_afresh_after_fork() -> None:
    """A child that kept its parent's id would have its entries taken for repeats."""
    for producer in _producers:
        producer._batcher = ThreadBatcher(
            Sender(producer._client, producer.task), producer._batcher.timeout
        )


_producers: WeakSet[Producer] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_after_fork)
