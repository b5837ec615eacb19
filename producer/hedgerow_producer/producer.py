"""The way to send a task its predictions and outcomes from Python."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakSet

from hedgerow.errors import HedgerowError
from hedgerow.schema.changes import Add, Change, Changed
from hedgerow.schema.control import ChangeCalls
from hedgerow.schema.events import key_text
from hedgerow.schema.forecast_filter import ForecastFilter
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.groups import GROUPS_SHOWN, By, Groups
from hedgerow.schema.partitions import partition_of
from hedgerow.schema.queries import LatestForecasts, Question, RoundReceipt, ScoresBy, TaskChanges
from hedgerow.schema.receipts import Receipt
from hedgerow_producer.batcher import Batcher, TaskBatcher, ThreadBatcher
from hedgerow_producer.consumer import OLDEST, ForecastCursor, PositionedForecast
from hedgerow_producer.control import change_task
from hedgerow_producer.errors import BacklogFull, EventsRejected, NoAnswer, NoForecast
from hedgerow_producer.events import EventCalls
from hedgerow_producer.queries import ask
from hedgerow_producer.sender import Sender
from hedgerow_producer.streams import are_committed, find_forecast, newest_once_committed
from hedgerow_producer.tallies import Tally, read_tally
from hedgerow_producer.transport.connection import connect, connect_async, explaining_outages
from hedgerow_producer.transport.sync import blocking, run

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from hedgerow.schema.table import Table

_Queued = TypeVar("_Queued")
_Answer = TypeVar("_Answer")


class _BaseProducer(EventCalls[_Queued]):
    """The calls that wait for Redis, written once as coroutines (see `transport.sync`).

    `Producer` publishes them as blocking methods, and `AsyncProducer` as they are.
    """

    def __init__(self, task: str, url: str | None, batcher: Batcher) -> None:
        self.task, self._url = task, url
        self._batcher, self._client = batcher, batcher.sender.client

    async def _send_block(
        self,
        rounds: Iterable[object],
        experts: Iterable[object],
        predictions: "ArrayLike",
        outcomes: "ArrayLike | None" = None,
        *,
        series: object = None,
        horizon: object = None,
        context: "Mapping[str, ArrayLike] | None" = None,
        kind: str | None = None,
        classes: Iterable[object] | None = None,
        levels: Iterable[float] | None = None,
    ) -> None:
        """Many rounds as arrays, with NaN for asleep or not known. Returns once Redis has them.

        Each round's outcome is learnt before the next round is forecast. `series` and `horizon`
        are one value, or one for each row. `classes` or `levels` name a third axis of the
        predictions; with `kind="actions"` they are losses. `context` has a column of numbers or
        categories for each name. If this raises, call it again.
        """
        from hedgerow_producer.blocks import as_table, packed_blocks  # Loads numpy.

        options = {"kind": kind, "classes": classes, "levels": levels}
        table = as_table(rounds, experts, predictions, outcomes, series, horizon, options, context)
        self._suggest_kind(table.kind)
        for payload in packed_blocks(table):
            await self._batcher.send_entry("block", payload)

    async def _send_table(self, table: "Table") -> None:
        """A table from `read_table`. Sending it again does nothing, however long it is."""
        from hedgerow_producer.blocks import content_id, packed_blocks

        self._suggest_kind(table.kind)
        for payload in packed_blocks(table):
            await self._batcher.send_entry("block", payload, (content_id(payload), 1))

    async def _send_entry(self, field: str, payload: bytes, producer: str, seq: int) -> None:
        """An encoded entry. The caller numbers it, so that a resend after a restart is skipped."""
        await self._batcher.send_entry(field, payload, (producer, seq))

    async def _flush(self) -> None:
        """Return once Redis has every event, or raise."""
        await self._batcher.flush()

    async def _wait(self, timeout: float) -> bool:
        """Flush, then say whether a worker commits all of it within `timeout` seconds.

        Raises EventsRejected if the worker rejected any of it, once for each rejection.
        """
        batcher, client, rejected, done = self._batcher, self._client, Tally(), True
        await batcher.flush()
        give_up = time.monotonic() + timeout
        try:
            with explaining_outages(client):
                for _ in range(2):  # What an earlier call left waiting, then what came since.
                    if not (done and (sent := await batcher.seal())):
                        break
                    if done := await are_committed(client, self.task, sent.last_ids, give_up):
                        tally = await read_tally(client, self.task, sent.mark, sent.last_ids)
                        with suppress(ValueError):  # Another caller was first.
                            batcher.sender.sealed.remove(sent)
                            rejected.add(tally)
        finally:  # No later call would tell of these, so they matter more than any other error.
            if rejected.count:
                raise EventsRejected(self.task, rejected.count, rejected.reasons)
        return done

    async def _make_change(self, change: Change) -> bool:
        """After all that this producer has sent, unless that is held up by a full backlog."""
        batcher = self._batcher
        with suppress(BacklogFull):  # More room may be just what this call is for.
            await batcher.flush(0)
        with explaining_outages(self._client):
            return await change_task(self._client, self.task, change, batcher.timeout)

    async def _changes(self, *, timeout: float = 5.0) -> list[Changed]:
        """Every change of experts or settings that has taken effect, oldest first."""
        return await self._ask(TaskChanges(), timeout)

    async def _latest(self, series: object = None, *, timeout: float = 5.0) -> list[Forecast]:
        """The series' latest forecast for each horizon, reflecting all that this producer sent."""
        return await self._ask(LatestForecasts(key_text(series)), timeout)

    def _add_experts(self, backtest: Any) -> Add:
        if not find_spec("hedgerow_producer.jobs"):
            raise HedgerowError("add_experts needs the full hedgerow, and not hedgerow-client")
        from hedgerow_producer.jobs.backtests import add_experts

        with connect(self._url) as client, explaining_outages(client):
            return add_experts(client, self.task, backtest)

    async def _forecast(
        self,
        round: object,
        *,
        series: object = None,
        horizon: object = None,
        timeout: float = 5.0,
        final: bool = False,
    ) -> Forecast:
        """The round's forecast, reflecting all that this producer has sent.

        It may be provisional unless `final` is set. Raises NoForecast after `timeout` seconds.
        """
        wanted = key_text(round), key_text(series), key_text(horizon)
        give_up = time.monotonic() + timeout
        await self._batcher.flush(timeout)
        client, sender = self._client, self._batcher.sender
        with explaining_outages(client):
            number = partition_of(wanted[1], await sender.partitions())
            keys, last = sender.keys_of(number), sender.last_ids.get(number)
            if (newest := await newest_once_committed(client, keys, last, give_up)) is None:
                raise NoForecast(
                    f"task {self.task!r} has not caught up in {timeout:g} s; is a worker running?"
                )
            look_up = partial(self._from_receipt, *wanted, give_up)
            found = await find_forecast(client, keys, newest, wanted, final, give_up, look_up)
        if found is None:
            raise NoForecast(
                f"no {'final ' * final}forecast for round {wanted[0]!r}, series {wanted[1]!r} and"
                f" horizon {wanted[2]!r} came in {timeout:g} s; see `hedgerow status {self.task}`"
            )
        return found

    async def _from_receipt(
        self, round: str, series: str, horizon: str, give_up: float
    ) -> Forecast | None:
        with suppress(NoAnswer):
            receipt = await self._ask(RoundReceipt(round, series), give_up - time.monotonic())
            for blend in receipt.horizons if receipt else ():
                if blend.forecast.horizon == horizon:
                    return blend.forecast
        return None

    async def _receipt(
        self, round: object, *, series: object = None, timeout: float = 5.0
    ) -> Receipt | None:
        """What went into the round's forecasts and what did not, or None if it is unknown.

        It reflects all that this producer has sent. Raises NoAnswer after `timeout` seconds.
        """
        return await self._ask(RoundReceipt(key_text(round), key_text(series)), timeout)

    async def _by(self, by: By, limit: int = GROUPS_SHOWN, *, timeout: float = 5.0) -> Groups:
        """Loss against the mean, bias and coverage by "series" or "horizon", the worst first."""
        return await self._ask(ScoresBy(by, limit), timeout)

    async def _ask(self, question: Question[_Answer], timeout: float) -> _Answer:
        await self._batcher.flush(timeout)
        sender = self._batcher.sender
        with explaining_outages(self._client):
            after, partitions = dict(sender.last_ids), await sender.partitions()
            return await ask(self._client, self.task, question, timeout, after, partitions)


class Producer(_BaseProducer[None], ChangeCalls[bool]):
    """Sends events in order and in batches. If there is no such task, its first send creates
    one, of the kind that those events suggest.

    When Redis is down or the backlog is full, a call waits up to `timeout` seconds and then raises.
    The events of earlier calls are kept, and go out with the next call or `flush`.

    A change, such as `pause`, returns whether it took effect within `timeout`. If not, it waits its
    turn in the backlog. One that does not suit the task raises ChangeRefused.
    """

    def __init__(self, task: str, url: str | None = None, *, timeout: float = 30.0) -> None:
        super().__init__(task, url, ThreadBatcher(Sender(connect(url), task), timeout))
        _producers.add(self)

    send_block = blocking(_BaseProducer[None]._send_block)
    send_table = blocking(_BaseProducer[None]._send_table)
    send_entry = blocking(_BaseProducer[None]._send_entry)
    flush = blocking(_BaseProducer[None]._flush)
    wait = blocking(_BaseProducer[None]._wait)
    forecast = blocking(_BaseProducer[None]._forecast)
    receipt = blocking(_BaseProducer[None]._receipt)
    by = blocking(_BaseProducer[None]._by)
    latest = blocking(_BaseProducer[None]._latest)
    changes = blocking(_BaseProducer[None]._changes)

    def add_experts(self, backtest: Any) -> Add:
        """Bring in new experts with their predictions for past rounds, and relearn the weights.

        `backtest` is a data frame, a file's path or a `Table`. A job worker does the work.
        """
        self.flush()
        return self._add_experts(backtest)

    def forecasts(
        self,
        after: str = OLDEST,
        *,
        follow: bool = False,
        final: bool = False,
        series: object = None,
        since: object = None,
        until: object = None,
    ) -> Iterator[PositionedForecast]:
        """Each (position, forecast) after a position, "oldest" or "now", in order.

        Store a position with what you made of its forecast, and resume from it to miss and repeat
        nothing. Raises ForecastsTrimmed rather than skip any. With `follow` it waits for more.
        `series`, and the first and last rounds `since` and `until`, leave out all others.
        """
        cursor = ForecastCursor(self._client, self.task, after, final=final)
        wanted = ForecastFilter(series, since, until)
        self.flush()  # That may be what creates the task.
        while (some := run(cursor.read(follow))) is not None:
            yield from some if wanted.takes_all else (one for one in some if wanted(one.forecast))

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

    def _change(self, change: Change) -> bool:
        return run(self._make_change(change))

    def _queue(self, event: bytes) -> None:
        if not self._batcher.offer(event):
            run(self._batcher.add(event))


class AsyncProducer(_BaseProducer[Awaitable[None]], ChangeCalls[Awaitable[bool]]):
    """`Producer` for asyncio: await each call. The tasks of one event loop may share it."""

    def __init__(self, task: str, url: str | None = None, *, timeout: float = 30.0) -> None:
        super().__init__(task, url, TaskBatcher(Sender(connect_async(url), task), timeout))

    send_block = _BaseProducer[Awaitable[None]]._send_block
    send_table = _BaseProducer[Awaitable[None]]._send_table
    send_entry = _BaseProducer[Awaitable[None]]._send_entry
    flush = _BaseProducer[Awaitable[None]]._flush
    wait = _BaseProducer[Awaitable[None]]._wait
    forecast = _BaseProducer[Awaitable[None]]._forecast
    receipt = _BaseProducer[Awaitable[None]]._receipt
    by = _BaseProducer[Awaitable[None]]._by
    latest = _BaseProducer[Awaitable[None]]._latest
    changes = _BaseProducer[Awaitable[None]]._changes

    async def add_experts(self, backtest: Any) -> Add:
        """As `Producer.add_experts`."""
        await self.flush()
        return await asyncio.to_thread(self._add_experts, backtest)

    async def forecasts(
        self,
        after: str = OLDEST,
        *,
        follow: bool = False,
        final: bool = False,
        series: object = None,
        since: object = None,
        until: object = None,
    ) -> AsyncIterator[PositionedForecast]:
        """As `Producer.forecasts`, for `async for`."""
        cursor = ForecastCursor(self._client, self.task, after, final=final)
        wanted = ForecastFilter(series, since, until)
        await self.flush()
        while (some := await cursor.read(follow)) is not None:
            for each in some:
                if wanted.takes_all or wanted(each.forecast):
                    yield each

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

    def _change(self, change: Change) -> Awaitable[bool]:
        return self._make_change(change)

    def _queue(self, event: bytes) -> Awaitable[None]:
        return self._batcher.add(event)


def _reset_after_fork() -> None:
    """A child needs a producer id of its own, or the worker would skip its entries as repeats."""
    for producer in _producers:
        producer._batcher = ThreadBatcher(
            Sender(producer._client, producer.task), producer._batcher.timeout
        )


_producers: WeakSet[Producer] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
