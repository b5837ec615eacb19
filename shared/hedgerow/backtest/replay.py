"""Runs a rule over past predictions and outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.answers import CORRECTION_AT, RADIUS_AT, VALUES_AT
from hedgerow.learning.array_loop import NARROW, is_plain, narrow_loop, run_rounds
from hedgerow.learning.learners import Learners
from hedgerow.learning.sampling import draw_actions
from hedgerow.learning.summarise import summarise
from hedgerow.ledger import checkpoint
from hedgerow.ledger.ledger import Ledger
from hedgerow.rules.custom_loss import LossOption, OwnLoss, split_loss
from hedgerow.schema.arrays import Floats
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.events import key_text
from hedgerow.schema.matrices import Matrices, read_matrices
from hedgerow.schema.schedule import final_outcomes, in_blocks
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.schema.table import Table
from hedgerow.views.curves import Curves, Points, curves_of
from hedgerow.views.report import Report, report_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Advance: TypeAlias = Callable[[float], None]  # Told each share of the work as it is done.


class _Rows(NamedTuple):
    """What a plot needs to know of the input."""

    outcomes: Callable[[], Floats]
    series: Sequence[str] | None = None
    horizons: Sequence[str] | None = None


@dataclass(frozen=True)
class Replay:
    """What was issued for each row, with NaN where there was nothing, and the scores at the end."""

    forecasts: Floats  # [rows], or [rows, labels]
    labels: tuple[str, ...]  # The classes, levels or actions.
    radii: Floats  # Half the width of each interval.
    corrections: Floats
    summary: Summary
    _points: Points = field(repr=False)
    _rows: _Rows = field(repr=False)
    expected_losses: Floats | None = None
    _draw: Callable[[], list[str | None]] | None = field(default=None, repr=False)
    _as_frame: "Callable[[Replay], Any] | None" = field(default=None, repr=False)

    @cached_property
    def actions(self) -> list[str | None] | None:
        """For kind actions, the one drawn for each row."""
        return self._draw() if self._draw else None

    @property
    def frame(self) -> Any:
        """The columns of `replay --out`, in the library of the data frame that was replayed."""
        if self._as_frame is None:
            raise InputError("only the replay of a data frame has a frame")
        return self._as_frame(self)

    @property
    def lower(self) -> Floats:
        return self.radii if self.labels else self.forecasts - self.radii

    @property
    def upper(self) -> Floats:
        return self.radii if self.labels else self.forecasts + self.radii

    @property
    def rounds(self) -> int:
        return self.summary.rounds

    @property
    def loss(self) -> float:
        return self.summary.loss

    @property
    def regret(self) -> float:
        return self.summary.regret

    @property
    def weights(self) -> dict[str, float]:
        return self.summary.weights

    @property
    def curves(self) -> Curves:
        """Gains, regret and weights over time."""
        return curves_of(self._points, self.summary)

    def plot(self, series: object = None, horizon: object = None, last: int = 200) -> "Figure":
        """Draw the curves, and the last forecasts of one series: by default the first."""
        from hedgerow.views.plots import Shown, plot_replay

        rows, title = np.arange(len(self.forecasts)), "Forecasts"
        for name, keys, wanted in (
            ("series", self._rows.series, series),
            ("horizon", self._rows.horizons, horizon),
        ):
            if keys or wanted is not None:
                texts = np.array(list(keys or [""] * len(self.forecasts)), object)[rows]
                key = texts[0] if wanted is None else key_text(wanted)
                rows = rows[texts == key]
                if not len(rows):
                    raise InputError(f"nothing was forecast for {name} {key!r}")
                title += f", {name} {key}"
        rows = rows[-last:]
        drawn = self.forecasts[rows], self.radii[rows], self._rows.outcomes()[rows]
        shown = Shown(title, self._points.settings.kind, self.labels, rows, *drawn)
        return plot_replay(self.summary, self.curves, shown)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()


def replay(
    predictions: Any,
    outcomes: Any = None,
    *,
    experts: Sequence[str] | None = None,
    loss: LossOption = None,
    **options: Any,
) -> Replay:
    """Forecast each row of `predictions` (rounds by experts), learning each outcome in turn.

    A NaN prediction is asleep, and a NaN outcome is not known. Classes or levels are a third axis.
    With `kind="actions"`, give losses in place of predictions, and no outcomes. Experts are named
    by `experts`, else "0", "1" and so on. The options are those of `Mixture`.

    A pandas or polars frame is read as a file is, with any outcomes in a second frame.

    >>> result = replay([[1.0, 3.0], [1.0, 3.0]], [1.0, 1.0], rule="ewa", eta=0.5)
    >>> result.forecasts.round(3).tolist()
    [2.0, 1.238]
    """
    options["loss"], own_loss = split_loss(loss)
    if hasattr(predictions, "columns"):
        return _replay_frame(predictions, outcomes, experts, options, own_loss)
    return replay_matrices(read_matrices(predictions, outcomes, experts, options), own_loss)


def _replay_frame(
    frame: Any,
    outcomes: Any,
    experts: Sequence[str] | None,
    options: dict[str, Any],
    own_loss: OwnLoss | None,
) -> Replay:
    from hedgerow import tables  # These load polars, which arrays must not pay for.
    from hedgerow.backtest.engine import replay_quickly
    from hedgerow.backtest.output import output_frame
    from hedgerow.tables import dataframes

    if not dataframes.is_frame(frame):
        raise InputError(f"{type(frame).__name__} is not a pandas or polars DataFrame")
    if dataframes.is_table(frame, outcomes):
        source, keys = dataframes.read_frame(frame, outcomes, options)
        settings = tables.settings_for(source.table, options | {"experts": experts})
        result = replay_quickly(source.table, settings, own_loss)
        known = final_outcomes(source.table)
    else:
        given = read_matrices(frame, outcomes, experts, options)
        result, keys = replay_matrices(given, own_loss), dataframes.keys_of(frame)
        settings, known = given.settings, given.outcomes
    return replace(result, _as_frame=partial(output_frame, keys, settings.kind, known))


def replay_matrices(given: Matrices, own_loss: OwnLoss | None = None) -> Replay:
    settings, values, outcomes = given
    learners = Learners(settings, settings.labels, own_loss, for_ledger=False)
    narrow = learners.rule.light and is_plain(learners.learning) and len(settings.experts) < NARROW
    learners.reserve(0, settings.experts, NARROW if narrow else 0)
    run = narrow_loop(learners.rule) if narrow else run_rounds
    answers = np.empty((len(values), learners.answer_size()))
    # Every row is a round of its own, settled at once, so there is nothing for a ledger to join.
    numbers = values.reshape(len(values), len(settings.experts) * learners.components)
    run(learners.pinned, _read_only(numbers), _read_only(outcomes), answers)
    result = _result(learners, answers, summarise(learners), _Rows(outcomes.copy))
    if settings.kind != "actions":
        return result
    return _with_choices(result, answers, settings.experts, settings, range(len(values)))


def replay_table(
    table: Table,
    settings: Settings,
    own_loss: OwnLoss | None = None,
    advance: Advance | None = None,
) -> Replay:
    """What a task with these settings would make of the table. A rejected row is an error."""
    return replay_in(Ledger(settings, own_loss), table, advance)


def replay_in(ledger: Ledger, table: Table, advance: Advance | None = None) -> Replay:
    """`replay_table`, in a new ledger that the caller keeps."""
    answers = np.empty((0, VALUES_AT + 1))
    for block, rows in in_blocks(table):
        answered = ledger.answer_block(block, 0, "")[0]
        if not len(answers):
            answers = np.full((len(table.rounds), answered.shape[1]), np.nan)
        answers[rows] = (
            answered if len(rows) == len(answered) else answered[block.steps & PREDICT != 0]
        )
        if advance:
            advance(len(rows) / len(table.rounds))
        for rejection in ledger.drain().rejections:
            raise InputError(f"{rejection.reason}: {rejection.payload.decode()}")
    summary, settings = ledger.summary(), ledger.store.settings
    given = _Rows(partial(final_outcomes, table), table.series, table.horizons)
    result = _result(ledger.store.learners, answers, summary, given)
    if settings.kind != "actions":
        return result
    return _with_choices(result, answers, table.experts, settings, table.rounds)


def _result(learners: Learners, answers: Floats, summary: Summary, rows: _Rows) -> Replay:
    if learners.own_loss:
        learners.own_loss.check()
    forecasts = answers[:, VALUES_AT:] if learners.labels else answers[:, VALUES_AT]
    radii, corrections = answers[:, RADIUS_AT], answers[:, CORRECTION_AT]
    return Replay(
        forecasts, learners.labels, radii, corrections, summary, Points.of(learners), rows
    )


def _with_choices(
    result: Replay,
    answers: Floats,
    actions: Sequence[str],
    settings: Settings,
    rounds: Sequence[object],
) -> Replay:
    chances = answers[:, VALUES_AT + 1 :]
    if list(actions) != list(result.weights):
        columns = {name: column for column, name in enumerate(result.weights)}
        chances = chances[:, [columns[name] for name in actions]]

    draw = partial(_drawn, settings.seed or 0, result._rows.series, rounds, actions, chances)
    # The losses come with the choice, so the forecast is their blend.
    expected = answers[:, VALUES_AT]
    return replace(
        result, forecasts=chances, labels=tuple(actions), expected_losses=expected, _draw=draw
    )


def _drawn(
    seed: int,
    series: Sequence[str] | None,
    rounds: Sequence[object],
    actions: Sequence[str],
    chances: Floats,
) -> list[str | None]:
    keys = zip(series or repeat(""), map(str, rounds), strict=False)
    return draw_actions(seed, keys, actions, chances)


def _read_only(array: Floats) -> Floats:
    """One kernel then serves writable and read-only input alike."""
    view = array.view()
    view.flags.writeable = False
    return view


def replay_with_report(
    table: Table, settings: Settings, advance: Advance | None = None
) -> tuple[Replay, Report]:
    ledger = checkpoint.restore(settings, {}, explains=True)
    return replay_in(ledger, table, advance), report_of(ledger)
