"""`Mixture`: a ledger in your own program, given a round or a table at a time."""

import math
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from hedgerow.errors import InputError
from hedgerow.ledger.admission import with_labels
from hedgerow.ledger.batch import CLOSE, SILENT, VOID
from hedgerow.ledger.controlling import apply_change
from hedgerow.ledger.encode.choices import Choices
from hedgerow.ledger.encode.single import Address, SingleEvents
from hedgerow.ledger.latest_forecasts import latest_forecasts
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.round_id import text_of
from hedgerow.ledger.statuses import CONFLICT, LATE, UNMATCHED, describe
from hedgerow.mixture.saving import Saved, decode
from hedgerow.rules.custom_loss import LossOption, split_loss
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE
from hedgerow.schema.changes import Add, Change, Changed, Rebuild, checked_change
from hedgerow.schema.choice import Choice
from hedgerow.schema.context_columns import listed_names
from hedgerow.schema.control import ChangeCalls
from hedgerow.schema.events import key_text
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.groups import By, Groups
from hedgerow.schema.labels import NewLabels, kind_of
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.schema.summary import Summary
from hedgerow.storage.whole_files import replacing
from hedgerow.views.curves import Curves, Points, curves_of

if TYPE_CHECKING:
    from hedgerow.tables.dataframes import TableFrame

ByExpert: TypeAlias = Mapping[Any, Any] | Collection[Any]

_Pickled: TypeAlias = tuple[bytes, LossOption, dict[str, Any] | None, dict[str, Any]]

_FORECAST = PREDICT | CLOSE | SILENT
_UNNAMED = ("", "", "")


class Mixture(ChangeCalls[None]):
    """Learns whom to trust. The options are the settings of a task: `rule`, `loss`, `eta`, ...

    >>> mix = Mixture(rule="ewa", loss="square", eta=0.5)
    >>> mix.predict({"a": 1.0, "b": 3.0})
    2.0
    >>> mix.update(1.0)
    >>> round(mix.weights["a"], 3), mix.regret
    (0.881, 1.0)

    Name the rounds when outcomes come late or out of order.
    """

    _undecided: dict[str, Any] | None  # The options, until the first call shows the kind.
    reading: dict[str, Any]  # The options that each data frame is read with, unless it has others.

    def __init__(self, rule: str | None = None, loss: LossOption = None, **options: Any) -> None:
        options["loss"], custom_loss = split_loss(loss)
        classes = listed_names(options.get("classes"))
        saved = Saved(classes=[name.item() if hasattr(name, "item") else name for name in classes])
        self._begin(saved.ledger(make_settings(rule=rule, **options), custom_loss), saved)
        if self.settings.kind == "point" and not options.get("kind"):
            self._undecided = options | {"rule": rule}

    @classmethod
    def of(cls, ledger: Ledger) -> Self:
        """Go on from a ledger that is drained, and has never been saved."""
        mixture = cls.__new__(cls)
        mixture._begin(ledger, Saved())
        return mixture

    def predict(
        self,
        predictions: Any,
        *,
        round: object = None,
        series: object = None,
        horizon: object = None,
        context: Any = None,
        **reading: Any,
    ) -> Any:
        """Issue the forecast: a number, or a dict by class or level.

        An expert who is absent, None or unusable sits the round out; if all do, the forecast is
        NaN. A named round keeps its first forecast. Without a name, a new forecast replaces the
        one that is waiting for its outcome. `context` has numbers or categories that describe the
        round, as in `{"temp": 21.5, "sky": "clear"}`.

        A data frame, or a path, has a round on each row and gives a data frame, with each row's
        weights if `weights=True`. It is read as `replay` reads one, and no outcome is learnt.
        """
        address = (
            _UNNAMED if round is series is horizon is None else _address(round, series, horizon)
        )
        self._lock.acquire()  # `with` takes twice as long.
        try:
            named: Any = predictions
            if type(named) is not self._ready_predictions or reading:
                if _is_table(_as_path(predictions), address, reading):
                    return self._predict_table(predictions, context, reading)
                named = self._prepared(predictions)
            events = self._forecasting
            if context is None:
                events.with_values(address, named)
            else:
                events.with_context(address, named, context)
            if events.statuses[0] == LATE and math.isnan(events.forecast[0]):
                raise InputError(
                    f"round {round!r} already has its outcome; set backfill to learn from it"
                )
            return self._by_label(named) if self._labels.names else events.forecast[0]
        finally:
            self._lock.release()

    def forecast(
        self,
        predictions: ByExpert,
        *,
        round: object = None,
        series: object = None,
        horizon: object = None,
        context: Mapping[str, Any] | None = None,
    ) -> Forecast:
        """`predict`, giving all that the service would: weights, interval and correction."""
        if _is_table(predictions, _UNNAMED, {}):
            raise InputError("forecast takes one round; give a table to predict")
        with self._lock:
            self.predict(predictions, round=round, series=series, horizon=horizon, context=context)
            return self._issued(
                text_of(self._store.state.round_id), (key_text(series), key_text(horizon))
            )

    def update(
        self,
        outcome: Any,
        *,
        round: object = None,
        series: object = None,
        revise: bool = False,
        **reading: Any,
    ) -> None:
        """Learn a round's outcome, for all its horizons. `revise` corrects an earlier one.

        The outcome is a number, a class, or for actions the loss of each: under bandit feedback,
        of the one drawn. A data frame, or a path, holds many: alone, or with their predictions.
        """
        address = _UNNAMED if round is series is None else _address(round, series)
        self._lock.acquire()
        try:
            events = self._revising if revise else self._settling
            if type(outcome) is dict and self._bandit and address == self._choosing.last[0]:
                loss = outcome.get(self._choosing.last[1])  # Which saves laying out the names.
                outcome = loss if type(loss) is float else outcome
            if type(outcome) is self._ready_outcome and not reading:
                events.with_outcome(address, outcome)
            elif _is_table(_as_path(outcome) if self._ready_outcome else outcome, address, reading):
                self._update_table(outcome, revise, reading)
                return
            elif self._actions and (type(outcome) is dict or not isinstance(outcome, Real)):
                events = self._giving[bool(revise)]
                events.with_values(address, self._by_name(outcome))
            else:
                events.with_outcome(address, self._outcome(outcome))
            if events.statuses[1] >= UNMATCHED or self._custom_loss:
                self._check_settled(address[0], events.statuses[1])
        finally:
            self._lock.release()

    def choose(
        self,
        actions: Iterable[object] | None = None,
        *,
        round: object = None,
        series: object = None,
    ) -> Choice:
        """Draw from the actions given, or else from all that are known. Then `update`."""
        address = _UNNAMED if round is series is None else _address(round, series)
        self._lock.acquire()
        try:
            if not self._actions:
                self._decide("actions")
                if not self._actions:
                    raise InputError(f"choose is for kind actions, not {self.settings.kind}")
            return self._choosing.choose(address, actions)
        finally:
            self._lock.release()

    def void(self, round: object, *, series: object = None) -> None:
        """Take a round's outcome out of the scores. The weights keep what they learnt from it."""
        with self._lock:
            self._voiding.with_outcome(_address(round, series), 0.0)
            self._check_settled(key_text(round), self._voiding.statuses[1])

    def add_experts(self, backtest: Any) -> Add:
        """Bring in new experts with their predictions for past rounds, and relearn the weights.

        `backtest` is a data frame, a file's path or a `Table`. Its rounds must be named as they
        were here. The forecasts that were issued, and their scores, stand.
        """
        from hedgerow.ledger.rebuild.adding import add_and_relearn  # These load polars.
        from hedgerow.tables import read_backtest

        with self._lock:
            return add_and_relearn(
                self._ledger, read_backtest(backtest, self.settings, self._labels.shown)
            )

    def latest(self, series: object = None) -> list[Forecast]:
        """The series' latest forecast for each horizon, among the rounds that have names."""
        with self._lock:
            return latest_forecasts(self._store, key_text(series))

    def changes(self) -> list[Changed]:
        """Every change of experts or settings that has been made, oldest first."""
        with self._lock:
            return self._store.change_log.last()

    @property
    def settings(self) -> Settings:
        return self._store.settings

    @property
    def weights(self) -> dict[str, float]:
        """The weights now, averaged over series and horizons if there are several."""
        with self._lock:
            return self._store.learners.weights()

    def weights_of(self, series: object = None, horizon: object = None) -> dict[str, float]:
        """The weights of one series and horizon."""
        key = (key_text(series), key_text(horizon))
        with self._lock:
            if number := self._store.symbols.key_of(*key):
                return self._store.learners.weights(number)
        raise InputError(f"nothing was forecast for series {key[0]!r} and horizon {key[1]!r}")

    @property
    def loss(self) -> float:
        """The summed loss of the forecasts; for actions, the expected loss."""
        return self.summary().loss

    @property
    def regret(self) -> float:
        """The most by which our loss exceeds an expert's, on the rounds that it took part in."""
        return self.summary().regret

    def summary(self) -> Summary:
        """Every score and count."""
        with self._lock:
            return self._ledger.summary()

    def by(self, by: By, limit: int | None = None) -> Groups:
        """Loss against the mean, bias and coverage by "series" or "horizon", the worst first."""
        with self._lock:
            return self._store.key_sums().by(by, limit)

    def curves(self) -> Curves:
        """Gains, regret and weights over time, in at most 256 points."""
        with self._lock:
            summary = self._ledger.summary()
            return curves_of(Points.of(self._store.learners), summary)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, open rounds included. The file is replaced whole or not at all.

        `hedgerow task import` makes a task of it.
        """
        with replacing(Path(path), 0o600) as file:
            file.write(self.__getstate__()[0])

    @classmethod
    def load(cls, path: str | os.PathLike[str], loss: LossOption = None) -> Self:
        """Continue from `save`, or `hedgerow task export`. Give a loss of your own again."""
        mixture = cls.__new__(cls)
        mixture.__setstate__((Path(path).read_bytes(), loss, None, {}))
        return mixture

    # These two also serve `copy` and `multiprocessing`, which must not copy the kernels' addresses.
    def __getstate__(self) -> _Pickled:
        with self._lock:
            document = self._saved.encode(self._ledger)
        return (
            document,
            self._custom_loss.functions if self._custom_loss else None,
            self._undecided,
            self.reading,
        )

    def __setstate__(self, state: _Pickled) -> None:
        (settings, saved), (loss, custom_loss) = decode(state[0]), split_loss(state[1])
        if loss not in (None, settings.loss):
            raise InputError(f"the saved Mixture has the {settings.loss} loss")
        self._begin(saved.ledger(settings, custom_loss), saved)
        self._undecided, self.reading = state[2:]

    def _begin(self, ledger: Ledger, saved: Saved) -> None:
        self._lock = threading.RLock()  # The kernels run without the GIL, on shared buffers.
        self.reading = {}
        self._open(ledger, saved)

    def _open(self, ledger: Ledger, saved: Saved) -> None:
        self._ledger, self._saved, self._store = ledger, saved, ledger.store
        settings, self._custom_loss = ledger.store.settings, ledger.store.custom_loss
        self._labels, self._actions = self._store.symbols.labels, settings.kind == "actions"
        self._settling, self._revising, self._voiding = (
            SingleEvents(self._store, step) for step in (SETTLE, SETTLE | REVISE, VOID)
        )
        if self._actions:
            self._choosing = Choices(self._store, _FORECAST)
            # Apart from `_settling`, whose events have no values.
            self._giving = [SingleEvents(self._store, step) for step in (SETTLE, SETTLE | REVISE)]
        else:
            self._forecasting = SingleEvents(self._store, _FORECAST)
        self._undecided, self._bandit = None, settings.is_bandit
        # The types that need no preparing. `_prepared` sets the first once the kind is certain.
        self._ready_predictions: type | None = None
        is_number = settings.kind in ("point", "quantiles") or self._bandit
        self._ready_outcome = float if is_number else None

    def _decide(self, kind: str) -> None:
        if self._undecided and kind != "point" and not self._store.counts["turn"]:
            made = [changed.change for changed in self.changes()]
            settings, saved = make_settings(**self._undecided | {"kind": kind}), Saved()
            self._open(saved.ledger(settings, self._custom_loss), saved)
            for change in made:
                if not isinstance(change, Add | Rebuild):
                    self._change(change)
        self._undecided = None

    def _change(self, change: Change) -> None:
        with self._lock:
            apply_change(self._ledger, checked_change(change), 0)

    def _predict_table(self, given: Any, context: Any, reading: dict[str, Any]) -> Any:
        from hedgerow.mixture import frames  # Loads polars.

        if self._actions:
            raise InputError("kind actions has no predictions; call choose")
        weights = reading.pop("weights", False)
        read = self._read(given, context, reading, of_predictions=True)
        return frames.forecast(self._ledger, read, weights=weights)

    def _update_table(self, given: Any, revise: bool, reading: dict[str, Any]) -> None:
        from hedgerow.mixture import frames

        table = self._read(given, reading.pop("context", None), reading).source.table
        frames.learn(self._ledger, table, revise=revise)
        if self._custom_loss:
            self._custom_loss.check()

    def _read(self, given: Any, context: Any, reading: dict[str, Any], **how: Any) -> "TableFrame":
        from hedgerow.mixture import frames
        from hedgerow.tables.inputs import read_options

        options = replace(read_options(reading, self.reading), **how)
        read = frames.read(self._ledger, given, options, context, has_kind=not self._undecided)
        self._decide(read.source.table.kind)
        return read

    def _outcome(self, outcome: Any) -> float:
        try:
            return self._labels.outcome(outcome)
        except NewLabels:  # Only now is it worth the time of a wrapper.
            return with_labels(self._store, partial(self._labels.outcome, outcome))

    def _prepared(self, predictions: ByExpert) -> dict[Any, Any]:
        if self._actions:
            raise InputError("kind actions has no predictions; call choose")
        named = self._by_name(predictions)
        if self._undecided:
            self._decide(kind_of(next((each for each in named.values() if each is not None), None)))
        self._ready_predictions = dict
        return named

    def _by_name(self, values: Any) -> dict[Any, Any]:
        if hasattr(values, "keys"):
            return dict(values)
        if not isinstance(values, Collection):
            raise InputError(f"give a dict or a sequence, with a value for each expert: {values!r}")
        known = self._store.symbols.experts
        if len(values) != len(known) and known:
            raise InputError(f"got {len(values)} values for {len(known)} experts")
        return dict(zip(known or map(str, range(len(values))), values, strict=True))

    def _by_label(self, predictions: dict[Any, Any]) -> dict[Any, float]:
        """The forecast under the caller's own keys, so that class 1 does not come back as "1"."""
        names: Iterable[Any] = self._labels.shown
        if self.settings.kind == "quantiles":
            names = map(float, names)
        else:
            keys = set().union(*(each for each in predictions.values() if isinstance(each, dict)))
            spelling = {key_text(key): key for key in (*self._saved.classes, *keys)}
            names = (spelling.get(name, name) for name in names)
        return dict(zip(names, self._forecasting.forecast, strict=False))

    def _issued(self, round: str, key: tuple[str, str]) -> Forecast:
        learners = self._store.learners
        return as_forecasts(learners, self._forecasting.outputs, [round], [key], final=True)[0]

    def _check_settled(self, round: str, status: int) -> None:
        if self._custom_loss:
            self._custom_loss.check()
        if status >= CONFLICT:
            raise InputError(describe(status, self.settings.kind)[1])
        if status == UNMATCHED and not round:
            first = "choose" if self._actions else "predict"
            raise InputError(
                f"nothing is waiting for this outcome; call {first} first,"
                " and give both calls the same round and series"
            )


def _as_path(given: object) -> object:
    """Text with a file's ending. Where an outcome may be a class, it is not taken so."""
    return (
        PurePath(given) if type(given) is str and PurePath(given).suffix[1:2].isalpha() else given
    )


def _is_table(given: object, address: Address, reading: Mapping[str, Any]) -> bool:
    is_table = hasattr(given, "columns") or isinstance(given, PurePath)
    if reading and not is_table:
        raise TypeError(f"unexpected keyword argument {next(iter(reading))!r} for a single round")
    if is_table and address is not _UNNAMED:
        raise InputError("a table has its rounds, series and horizons in its own columns")
    return is_table


def _address(round: object, series: object, horizon: object = None) -> Address:
    return (
        key_text(round),
        "" if series is None else key_text(series),
        "" if horizon is None else key_text(horizon),
    )
