"""The calls that each make one event."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any, Generic, TypeAlias, TypeVar

from hedgerow.errors import InputError
from hedgerow.schema.bad_values import split_bad_values
from hedgerow.schema.events import (
    Choose,
    Event,
    Losses,
    Outcome,
    Prediction,
    Predictions,
    Void,
    checked_context,
    encode,
    encode_checked,
    key_text,
)
from hedgerow.schema.labels import kind_of
from hedgerow.schema.limits import NAME_CHARACTERS
from hedgerow_producer.batcher import Batcher

# A number, or a number for each class or quantile level.
Predicted: TypeAlias = float | Mapping[Any, float | None] | None

_Queued = TypeVar("_Queued")
_NUMBERS, _DICTS = {float, NoneType}, {dict}
_LABELS = {str, int, float}  # The encoder writes these as text by itself.


class EventCalls(ABC, Generic[_Queued]):
    """Each checks its arguments, and returns what `_queue` does: nothing, or what to await."""

    _batcher: Batcher

    def predict(
        self,
        round: object,
        expert: str,
        value: Predicted,
        *,
        series: object = None,
        horizon: object = None,
        context: Mapping[str, Any] | None = None,
    ) -> _Queued:
        """One expert's prediction. It replaces that expert's earlier one until the round closes.

        So does each value in `context`, which has numbers or categories that describe the round.
        """
        event = Prediction(key_text(round), expert, _plain(value), _key(series), _key(horizon))
        if context is not None:
            event.context = checked_context(context)
        return self._add(event, event.value)

    def predictions(
        self,
        round: object,
        values: Mapping[str, Predicted],
        *,
        series: object = None,
        horizon: object = None,
        context: Mapping[str, Any] | None = None,
    ) -> _Queued:
        """Every expert's prediction, which makes the forecast final."""
        given: dict[str, Any] = values if type(values) is dict else _as_dict(values)
        name = key_text(round)
        if series is None and horizon is None:
            event, longest = Predictions(name, given), len(name)
        else:
            keys = key_text(series), key_text(horizon)
            event, longest = Predictions(name, given, *keys), max(map(len, (name, *keys)))
        if context is not None:
            event.context = checked_context(context)
        # Reading every number back to check it would add half to the cost of this call.
        kinds = set(map(type, given.values()))
        if name and longest <= NAME_CHARACTERS and kinds and kinds <= _NUMBERS:
            return self._queue(encode(event))
        if kinds != _DICTS or not set(map(type, chain.from_iterable(given.values()))) <= _LABELS:
            event.values = {expert: _plain(value) for expert, value in given.items()}
        return self._add(event, next(filter(_is_given, event.values.values()), None))

    def outcome(
        self, round: object, value: float | str, *, series: object = None, revise: bool = False
    ) -> _Queued:
        """A number or a class. A different second outcome is rejected unless `revise` is set."""
        event = Outcome(key_text(round), value, _key(series), revise)
        return self._queue(encode_checked(event))

    def choose(
        self, round: object, actions: Iterable[object] | None = None, *, series: object = None
    ) -> _Queued:
        """Ask for one of these actions, or of all that are known. `forecast` has the answer."""
        offered = None if actions is None else list(map(key_text, actions))
        return self._add(Choose(key_text(round), _key(series), offered), None)

    def losses(
        self,
        round: object,
        values: Mapping[Any, float | None],
        *,
        series: object = None,
        revise: bool = False,
    ) -> _Queued:
        """What each action would have cost."""
        given = {key_text(action): loss for action, loss in _as_dict(values).items()}
        return self._add(Losses(key_text(round), given, _key(series), revise), None)

    def void(self, round: object, *, series: object = None) -> _Queued:
        """Withdraw an outcome."""
        return self._queue(encode_checked(Void(key_text(round), _key(series))))

    @abstractmethod
    def _queue(self, event: bytes) -> _Queued: ...

    def _add(self, event: Event, example: object) -> _Queued:
        try:
            text = encode_checked(event)
        except InputError as error:
            text = _with_failures(event, error)
        if self._batcher.sender.kind == "point":
            self._suggest_kind(
                "actions" if isinstance(event, Choose | Losses) else kind_of(example)
            )
        return self._queue(text)

    def _suggest_kind(self, kind: str) -> None:
        if self._batcher.sender.kind == "point":
            self._batcher.sender.kind = kind


def _with_failures(event: Event, error: InputError) -> bytes:
    """A model's error in place of its value is sent all the same, for the task to report."""
    with suppress(TypeError, ValueError):
        if split_bad_values(text := encode(event)):
            return text
    raise error


def _plain(value: Any) -> Any:
    if not hasattr(value, "keys"):
        return value
    return {key_text(label): number for label, number in value.items()}


def _is_given(value: object) -> bool:
    return bool(value) and not isinstance(value, str)


def _as_dict(values: Mapping[Any, Any]) -> dict[Any, Any]:
    if not hasattr(values, "keys"):
        raise InputError("values must be given by name, as in {'gam': 41.2}")
    return dict(values)


def _key(key: object) -> str | None:
    return None if key is None else key_text(key)
