"""Combines forecasts inside your own program, a round at a time."""

import math
import os
import threading
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

import msgspec

from hedgerow.arrays import Floats
from hedgerow.blocks import REVISE, SETTLE
from hedgerow.errors import InputError, StateError
from hedgerow.events import key_text
from hedgerow.ledger import saving
from hedgerow.ledger.batch import CONFLICT, LATE, UNMATCHED, VOID
from hedgerow.ledger.core import REASONS
from hedgerow.ledger.single import SingleEvents, as_number
from hedgerow.settings import Settings, make_settings
from hedgerow.summary import Summary


class _Saved(msgspec.Struct):
    format: int
    settings: dict[str, Any]
    parts: dict[str, bytes]
    checksum: int


class Mixture:
    """Learns whom to trust. The options are the settings of a task: `rule`, `loss`, `eta`, ...

    >>> mix = Mixture(rule="ewa", loss="square", eta=0.5)
    >>> mix.predict({"a": 1.0, "b": 3.0})
    2.0
    >>> mix.update(1.0)
    >>> round(mix.weights["a"], 3), mix.regret
    (0.881, 1.0)

    Name the rounds when outcomes come late or out of order. For `ewa` (Cesa-Bianchi and Lugosi,
    2006), `summary().regret_bound` holds while every expert answers every round and each outcome
    comes before the next forecast.
    """

    def __init__(self, rule: str | None = None, loss: str | None = None, **options: Any) -> None:
        self._open(make_settings(rule=rule, loss=loss, **options), {})

    def predict(
        self,
        predictions: Mapping[str, float | None] | Sequence[float | None] | Floats,
        *,
        round: object = None,
        series: object = None,
        horizon: object = None,
    ) -> float:
        """Issue the forecast. An expert who is absent, None or not finite sits the round out.

        A named round keeps its first forecast. Without a name, a new forecast replaces the one
        that is waiting for its outcome. If no expert takes part, the forecast is NaN.
        """
        if type(predictions) is not dict:
            predictions = self._by_name(predictions)
        keyed = series is not None or horizon is not None
        key = (key_text(series), key_text(horizon)) if keyed else ("", "")
        name = "" if round is None else key_text(round)
        with self._lock:
            verdict, forecast = self._events.predict(
                key, name, tuple(predictions), predictions.values()
            )
        if verdict == LATE and math.isnan(forecast):
            raise InputError(
                f"round {name!r} already has its outcome; set backfill to learn from it"
            )
        return forecast

    def update(
        self, outcome: float, *, round: object = None, series: object = None, revise: bool = False
    ) -> None:
        """Learn the outcome of a round, for all its horizons. `revise` corrects an earlier one."""
        if type(outcome) is not float:
            outcome = as_number(outcome, "the outcome")
        self._settle(SETTLE | REVISE if revise else SETTLE, series, round, outcome)

    def void(self, round: object, *, series: object = None) -> None:
        """Take a round's outcome out of the scores. The weights keep what they learnt from it."""
        self._settle(VOID, series, round, 0.0)

    @property
    def weights(self) -> dict[str, float]:
        """The weights now, averaged over series and horizons if there are several."""
        with self._lock:
            return self._store.learners.weights(self._store.names.experts)

    def weights_of(self, series: object = None, horizon: object = None) -> dict[str, float]:
        """The weights of one series and horizon."""
        key = (key_text(series), key_text(horizon))
        if key not in self._store.names.numbers:
            raise InputError(f"nothing was forecast for series {key[0]!r} and horizon {key[1]!r}")
        learner = None if self.settings.pool else self._store.names.numbers[key][1]
        with self._lock:
            return self._store.learners.weights(self._store.names.experts, learner)

    @property
    def loss(self) -> float:
        """The summed loss of the forecasts."""
        return self.summary().loss

    @property
    def regret(self) -> float:
        """The most by which our loss exceeds an expert's, on the rounds that it took part in."""
        return self.summary().regret

    def summary(self) -> Summary:
        """Every score and count."""
        with self._lock:
            return self._ledger.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, open rounds included. The file is replaced whole or not at all."""
        target = Path(path)
        with NamedTemporaryFile(dir=target.parent, prefix=target.name, delete=False) as file:
            try:
                file.write(self.__getstate__())
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(target)
            finally:
                Path(file.name).unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Continue from what `save` wrote."""
        mixture = cls.__new__(cls)
        mixture.__setstate__(Path(path).read_bytes())
        return mixture

    # These two also serve `copy` and `multiprocessing`, which must not copy the kernels' addresses.
    def __getstate__(self) -> bytes:
        with self._lock:
            saving.merge(self._parts, saving.changes(self._ledger))
            parts = dict(self._parts)
        settings = msgspec.structs.asdict(self.settings)
        return msgspec.msgpack.encode(_Saved(saving.FORMAT, settings, parts, _checksum(parts)))

    def __setstate__(self, document: bytes) -> None:
        try:
            saving.check_format(document)
            saved = msgspec.msgpack.decode(document, type=_Saved)
        except ValueError as error:
            raise StateError(f"not a saved Mixture: {error}") from None
        if saved.checksum != _checksum(saved.parts):
            raise StateError("the saved Mixture is damaged")
        self._open(make_settings(**saved.settings), saved.parts)

    def _open(self, settings: Settings, parts: dict[str, bytes]) -> None:
        self.settings = settings
        self._lock = threading.Lock()  # The kernels run without the GIL, on shared buffers.
        self._parts = parts
        self._ledger = saving.restore(settings, parts)
        self._store = self._ledger.store
        self._events = SingleEvents(self._store)

    def _by_name(self, predictions: Any) -> dict[str, float | None]:
        if hasattr(predictions, "keys"):
            return dict(predictions)
        if not isinstance(predictions, Collection):
            raise InputError(f"predictions must be a dict or a sequence, not {predictions!r}")
        known = self._store.names.experts
        if len(predictions) != len(known) and known:
            raise InputError(f"got {len(predictions)} predictions for {len(known)} experts")
        return dict(zip(known or map(str, range(len(predictions))), predictions, strict=True))

    def _settle(self, step: int, series: object, round: object, outcome: float) -> None:
        key = "" if series is None else key_text(series)
        name = "" if round is None else key_text(round)
        with self._lock:
            verdict = self._events.settle(step, key, name, outcome)
        if verdict >= CONFLICT:
            raise InputError(REASONS[verdict])
        if verdict == UNMATCHED and not name:
            raise InputError(
                "no forecast is waiting for this outcome; call predict first,"
                " and give both calls the same round and series"
            )


def _checksum(parts: dict[str, bytes]) -> int:
    return sum(zlib.crc32(part, zlib.crc32(name.encode())) for name, part in parts.items())
