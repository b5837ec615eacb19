"""The way to send a task its predictions and outcomes from Python."""

import os
import time
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from hedgerow.errors import InputError
from hedgerow.events import Outcome, Prediction, Predictions, Void, encode, encode_checked, key_text
from hedgerow.forecasts import Forecast
from hedgerow.limits import NAME_CHARACTERS
from hedgerow_producer.batcher import Batcher
from hedgerow_producer.connection import connect, explaining_outages
from hedgerow_producer.errors import NoForecast
from hedgerow_producer.keys import TaskKeys
from hedgerow_producer.reading import find_forecast, wait_until_committed
from hedgerow_producer.sender import Sender

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from hedgerow.order import Table

_FLOATS = {float}


class Producer:
    """Sends events in order and in batches. Its first send creates the task if there is none.

    When Redis is down or the backlog is full, a call waits up to `timeout` seconds and then raises.
    The events of earlier calls are kept, and go out with the next call or `flush`.
    """

    def __init__(self, task: str, url: str | None = None, *, timeout: float = 30.0) -> None:
        self.task = task
        self._keys = TaskKeys.of(task)
        self._client = connect(url)
        self._batcher = Batcher(Sender(self._client, task), timeout)
        _producers.add(self)

    def predict(
        self,
        round: object,
        expert: str,
        value: float | None,
        *,
        series: object = None,
        horizon: object = None,
    ) -> None:
        """One expert's prediction. It replaces that expert's earlier one until the round closes."""
        event = Prediction(key_text(round), expert, value, _key(series), _key(horizon))
        self._batcher.add(encode_checked(event))

    def predictions(
        self,
        round: object,
        values: Mapping[str, float | None],
        *,
        series: object = None,
        horizon: object = None,
    ) -> None:
        """Every expert's prediction, which makes the forecast final."""
        given = values if type(values) is dict else _as_dict(values)
        name = key_text(round)
        if series is None and horizon is None:
            event, longest = Predictions(name, given), len(name)
        else:
            keys = key_text(series), key_text(horizon)
            event, longest = Predictions(name, given, *keys), max(map(len, (name, *keys)))
        # Reading every number back to check it would add half to the cost of this call.
        plain = name and longest <= NAME_CHARACTERS and set(map(type, given.values())) == _FLOATS
        self._batcher.add(encode(event) if plain else encode_checked(event))

    def outcome(
        self, round: object, value: float, *, series: object = None, revise: bool = False
    ) -> None:
        """What happened. A different second outcome is rejected unless `revise` is set."""
        event = Outcome(key_text(round), value, _key(series), revise)
        self._batcher.add(encode_checked(event))

    def void(self, round: object, *, series: object = None) -> None:
        """Withdraw an outcome."""
        self._batcher.add(encode_checked(Void(key_text(round), _key(series))))

    def send_block(
        self,
        rounds: Iterable[object],
        experts: Iterable[object],
        predictions: "ArrayLike",
        outcomes: "ArrayLike | None" = None,
        *,
        series: object = None,
        horizon: object = None,
    ) -> None:
        """Many rounds as arrays, with NaN for asleep or not known. Returns once Redis has them.

        Each round's outcome is learnt before the next round is forecast. `series` and `horizon`
        are one value, or one for each row. If this raises, calling it again is safe.
        """
        from hedgerow_producer.packing import as_table, packed_blocks  # Loads numpy.

        table = as_table(rounds, experts, predictions, outcomes, series, horizon)
        for payload in packed_blocks(table):
            self._batcher.send_block(payload)

    def send_table(self, table: "Table") -> None:
        """A table from `read_table`. Sending it again does nothing, however long it is."""
        from hedgerow_producer.packing import packed_blocks

        for payload in packed_blocks(table):
            self._batcher.send_block(payload, blake2b(payload, digest_size=16).hexdigest())

    def flush(self) -> None:
        """Return once Redis has every event, or raise."""
        self._batcher.flush()

    def wait(self, timeout: float) -> bool:
        """Flush, then say whether a worker commits all of it within `timeout` seconds."""
        self.flush()
        last = self._batcher.sender.last_id
        with explaining_outages(self._client):
            return last is None or wait_until_committed(self._client, self._keys, last, timeout)

    def forecast(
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
        self._batcher.flush(timeout)
        if not self.wait(give_up - time.monotonic()):
            raise NoForecast(
                f"task {self.task!r} has not caught up in {timeout:g} s; is a worker running?"
            )
        with explaining_outages(self._client):
            found = find_forecast(self._client, self._keys, wanted, final, give_up)
        if found is None:
            raise NoForecast(
                f"no {'final ' * final}forecast for round {wanted[0]!r}, series {wanted[1]!r} and"
                f" horizon {wanted[2]!r} came in {timeout:g} s; see `hedgerow status {self.task}`"
            )
        return found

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


def _as_dict(values: Mapping[str, float | None]) -> dict[str, float | None]:
    if not hasattr(values, "keys"):
        raise InputError("predictions must be given by name, as in {'gam': 41.2}")
    return dict(values)


def _key(key: object) -> str | None:
    return None if key is None else key_text(key)


def _start_afresh_after_fork() -> None:
    """A child that kept its parent's id would have its entries taken for repeats."""
    for producer in _producers:
        producer._batcher = Batcher(
            Sender(producer._client, producer.task), producer._batcher.timeout
        )


_producers: WeakSet[Producer] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_after_fork)
