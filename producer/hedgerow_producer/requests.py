"""The calls that wait for Redis, written once as coroutines. See `waiting`."""

import time
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, TypeVar

from hedgerow.schema.events import key_text
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.queries import RoundReceipt
from hedgerow.schema.receipts import Receipt
from hedgerow_producer.batcher import Batcher
from hedgerow_producer.errors import NoForecast
from hedgerow_producer.events import EventCalls
from hedgerow_producer.queries import ask
from hedgerow_producer.streams import find_forecast, is_committed, newest_once_committed
from hedgerow_producer.transport.connection import explaining_outages
from hedgerow_producer.transport.keys import TaskKeys

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from hedgerow.schema.table import Table

_Queued = TypeVar("_Queued")


class Exchanges(EventCalls[_Queued]):
    """What `Producer` and `AsyncProducer` share. Each gives these their public names."""

    def __init__(self, task: str, batcher: Batcher) -> None:
        self.task, self._keys = task, TaskKeys.of(task)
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
        kind: str | None = None,
        classes: Iterable[object] | None = None,
        levels: Iterable[float] | None = None,
    ) -> None:
        """Many rounds as arrays, with NaN for asleep or not known. Returns once Redis has them.

        Each round's outcome is learnt before the next round is forecast. `series` and `horizon`
        are one value, or one for each row. `classes` or `levels` name a third axis of the
        predictions; with `kind="actions"` they are losses. If this raises, call it again.
        """
        from hedgerow_producer.blocks import as_table, packed_blocks  # Loads numpy.

        options = {"kind": kind, "classes": classes, "levels": levels}
        table = as_table(rounds, experts, predictions, outcomes, series, horizon, options)
        self._suggest(table.kind)
        for payload in packed_blocks(table):
            await self._batcher.send_entry("block", payload)

    async def _send_table(self, table: "Table") -> None:
        """A table from `read_table`. Sending it again does nothing, however long it is."""
        from hedgerow_producer.blocks import packed_blocks

        self._suggest(table.kind)
        for payload in packed_blocks(table):
            stamp = blake2b(payload, digest_size=16).hexdigest(), 1
            await self._batcher.send_entry("block", payload, stamp)

    async def _send_entry(self, field: str, payload: bytes, producer: str, seq: int) -> None:
        """A ready-made entry, numbered by a caller who can make it again after a restart."""
        await self._batcher.send_entry(field, payload, (producer, seq))

    async def _flush(self) -> None:
        """Return once Redis has every event, or raise."""
        await self._batcher.flush()

    async def _wait(self, timeout: float) -> bool:
        """Flush, then say whether a worker commits all of it within `timeout` seconds."""
        await self._batcher.flush()
        last = self._batcher.sender.last_id
        with explaining_outages(self._client):
            return last is None or await is_committed(self._client, self._keys, last, timeout)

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
        client, keys, last = self._client, self._keys, self._batcher.sender.last_id
        with explaining_outages(client):
            if (newest := await newest_once_committed(client, keys, last, give_up)) is None:
                raise NoForecast(
                    f"task {self.task!r} has not caught up in {timeout:g} s; is a worker running?"
                )
            found = await find_forecast(client, keys, newest, wanted, final, give_up)
        if found is None:
            raise NoForecast(
                f"no {'final ' * final}forecast for round {wanted[0]!r}, series {wanted[1]!r} and"
                f" horizon {wanted[2]!r} came in {timeout:g} s; see `hedgerow status {self.task}`"
            )
        return found

    async def _receipt(
        self, round: object, *, series: object = None, timeout: float = 5.0
    ) -> Receipt | None:
        """What went into the round's forecasts and what did not, or None if it is unknown.

        It reflects all that this producer has sent. Raises NoAnswer after `timeout` seconds.
        """
        await self._batcher.flush(timeout)
        question, last = (
            RoundReceipt(key_text(round), key_text(series)),
            self._batcher.sender.last_id,
        )
        with explaining_outages(self._client):
            return await ask(self._client, self.task, question, timeout, after=last)
