"""Combines forecasts inside your own program, a round at a time."""

import math
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from hedgerow.errors import InputError
from hedgerow.learning.outputs import split_outputs
from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger import checkpoint
from hedgerow.ledger.admission import with_labels
from hedgerow.ledger.batch import CLOSE, SILENT, VOID
from hedgerow.ledger.controlling import apply_change
from hedgerow.ledger.encode.events import available
from hedgerow.ledger.encode.single import Address, SingleEvents
from hedgerow.ledger.latest_forecasts import latest_forecasts
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.statuses import APPLIED, CONFLICT, LATE, UNMATCHED, describe
from hedgerow.rules.custom_loss import CustomLoss, LossOption, split_loss
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE
from hedgerow.schema.changes import Add, Change, Changed, Rebuild, checked_change
from hedgerow.schema.control import ChangeCalls
from hedgerow.schema.events import key_text
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.groups import By, Groups
from hedgerow.schema.labels import NewLabels, kind_of
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.schema.summary import Summary
from hedgerow.storage import saved_mixture
from hedgerow.views.curves import Curves, Points, curves_of

ByExpert: TypeAlias = Mapping[Any, Any] | Collection[Any]

_FORECAST = PREDICT | CLOSE | SILENT
_UNNAMED = ("", "", "")


class Choice(NamedTuple):
    """The action that was drawn, and the distribution that it was drawn from."""

    action: str
    probabilities: dict[str, float]


class Mixture(ChangeCalls[None]):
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

    _undecided: dict[str, Any] | None  # The options, until the first call shows the kind.

    def __init__(self, rule: str | None = None, loss: LossOption = None, **options: Any) -> None:
        options["loss"], custom_loss = split_loss(loss)
        self._lock = threading.RLock()  # The kernels run without the GIL, on shared buffers.
        self._open(make_settings(rule=rule, **options), {}, custom_loss)
        if self.settings.kind == "point" and not options.get("kind"):
            self._undecided = options | {"rule": rule}

    def predict(
        self,
        predictions: ByExpert,
        *,
        round: object = None,
        series: object = None,
        horizon: object = None,
        context: Mapping[str, Any] | None = None,
    ) -> Any:
        """Issue the forecast: a number, or a dict by class or level.

        An expert who is absent, None or unusable sits the round out; if all do, the forecast is
        NaN. A named round keeps its first forecast. Without a name, a new forecast replaces the
        one that is waiting for its outcome. `context` has numbers or categories that describe the
        round, as in `{"temp": 21.5, "sky": "clear"}`.
        """
        address = (
            _UNNAMED if round is series is horizon is None else _address(round, series, horizon)
        )
        self._lock.acquire()  # `with` takes twice as long.
        try:
            named: Any = predictions
            if type(named) is not self._ready_predictions:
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
        with self._lock:
            self.predict(predictions, round=round, series=series, horizon=horizon, context=context)
            return self._issued(key_text(round), (key_text(series), key_text(horizon)))

    def update(
        self, outcome: Any, *, round: object = None, series: object = None, revise: bool = False
    ) -> None:
        """Learn a round's outcome, for all its horizons. `revise` corrects an earlier one.

        The outcome is a number, a class, or for actions the loss of each.
        """
        address = _UNNAMED if round is series is None else _address(round, series)
        self._lock.acquire()
        try:
            events = self._revising if revise else self._settling
            if type(outcome) is self._ready_outcome:
                events.with_outcome(address, outcome)
            elif self._actions:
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
        address = name, series_name, _ = _address(round, series)
        with self._lock:
            self._decide("actions")
            if not self._actions:
                raise InputError(f"choose is for kind actions, not {self.settings.kind}")
            names, events = self._store.symbols, self._forecasting
            offered = None if actions is None else map(key_text, actions)
            events.with_values(address, available(offered, names))
            chances = split_outputs(events.outputs, 1).weights
            drawn = series_name, name or str(self._store.learners.totals["learnt"])
            action = draw_actions(
                self.settings.seed or 0,
                [drawn],
                names.experts[: chances.shape[1]],
                chances,
                self._store.sealed.renames,
            )[0]
            listed = zip(names.experts, chances[0].tolist(), strict=False)
            if action is None and events.statuses[0] == APPLIED:
                raise InputError("every action on offer is paused or retired")
            if action is None:
                raise InputError(f"round {name!r} already has its losses")
            return Choice(action, {each: chance for each, chance in listed if chance == chance})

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
        """Write everything, open rounds included. The file is replaced whole or not at all."""
        saved_mixture.write(Path(path), self.__getstate__()[0])

    @classmethod
    def load(cls, path: str | os.PathLike[str], loss: LossOption = None) -> Self:
        """Continue from what `save` wrote. A loss of your own is not saved, so give it again."""
        mixture = cls.__new__(cls)
        mixture.__setstate__((Path(path).read_bytes(), loss, None))
        return mixture

    # These two also serve `copy` and `multiprocessing`, which must not copy the kernels' addresses.
    def __getstate__(self) -> tuple[bytes, LossOption, dict[str, Any] | None]:
        with self._lock:
            checkpoint.merge(self._parts, checkpoint.changes(self._ledger))
            document = saved_mixture.encode(self.settings, self._parts)
        return document, self._custom_loss.functions if self._custom_loss else None, self._undecided

    def __setstate__(self, state: tuple[bytes, LossOption, dict[str, Any] | None]) -> None:
        (settings, parts), (loss, custom_loss) = (
            saved_mixture.decode(state[0]),
            split_loss(state[1]),
        )
        if loss not in (None, settings.loss):
            raise InputError(f"the saved Mixture has the {settings.loss} loss")
        self._lock = threading.RLock()
        self._open(settings, parts, custom_loss)
        self._undecided = state[2]

    def _open(
        self, settings: Settings, parts: dict[str, bytes], custom_loss: CustomLoss | None
    ) -> None:
        self._ledger = checkpoint.restore(settings, parts, custom_loss, remembers=False)
        self._parts, self._custom_loss = parts, custom_loss
        self._store = self._ledger.store
        self._labels, self._actions = self._store.symbols.labels, settings.kind == "actions"
        self._forecasting, self._settling, self._revising, self._voiding = (
            SingleEvents(self._store, step) for step in (_FORECAST, SETTLE, SETTLE | REVISE, VOID)
        )
        self._undecided = None
        # The types that need no preparing. `_prepared` sets the first once the kind is certain.
        self._ready_predictions: type | None = None
        self._ready_outcome = float if settings.kind in ("point", "quantiles") else None

    def _decide(self, kind: str) -> None:
        if self._undecided and kind != "point" and not self._store.counts["turn"]:
            made = [changed.change for changed in self.changes()]
            self._open(make_settings(**self._undecided | {"kind": kind}), {}, self._custom_loss)
            for change in made:
                if not isinstance(change, Add | Rebuild):
                    self._change(change)
        self._undecided = None

    def _change(self, change: Change) -> None:
        with self._lock:
            apply_change(self._ledger, checked_change(change), 0)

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
            spelling = {key_text(key): key for key in keys}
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


def _address(round: object, series: object, horizon: object = None) -> Address:
    return (
        key_text(round),
        "" if series is None else key_text(series),
        "" if horizon is None else key_text(horizon),
    )
