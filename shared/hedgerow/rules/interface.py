"""What a rule is: two kernels over plain arrays, and the sizes of those arrays."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from hedgerow.jit import Struct, expanded, inlined, named_fields, unsigned
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, float_fields
from hedgerow.schema.context import FIRST_NAMED, MOST_NAMES
from hedgerow.schema.settings import Settings

# What a round carries beside its forecast. A rule may write all but the last.
EXTRAS = float_fields(
    "correction",  # What `predict` added to the weighted mean.
    "outlying_outcome",  # 1 if `update` set the outcome aside.
    "restarted",  # 1 if `update` found that the series' past no longer holds.
    *("lower", "upper"),  # The ends of the interval, or NaN. `predict` may put bounds here.
    "step",  # When the round was scored, or NaN.
)

# If a rule `finds_outliers`, this row of `Round.expert_memo` has 1 for each outlying prediction.
OUTLIERS: Final = 0

# A round is in one bin, or NO_BIN, for each part of the calendar and each name of the context.
PART_OF_DAY, WEEKEND, WEEKDAY, MONTH = range(4)
CALENDAR_BINS: Final = 4
MOST_BINS: Final = CALENDAR_BINS + MOST_NAMES
NO_BIN: Final = -1

# What a rule with a regret bound sums over its learners. docs/rules.md derives each term.
BOUND = float_fields(
    *("scale", "factor"),  # Their product is the allowance.
    *("learning", "drift"),
    "over_mean",  # The regret to the plain mean, if `Rule.rivals_mean`.
)

_NO_FIELDS = float_fields()


class Setup(Struct):
    """The task's settings and experts. A number that was not given is NaN."""

    eta: float
    alpha: float
    penalty: float
    forget: float
    convex: bool
    floor: float  # NaN leaves it to the rule.
    ceiling: float
    experts: int  # Awake or not. They have the first columns; the rest are spare.
    log_odds: float  # Of all who have ever joined against the least likely one, by their priors.
    prior: Floats  # [columns]; 1 on average, and 0 where spare
    lower: Floats
    upper: Floats
    loss: Loss
    scratch: Floats  # [Rule.scratch, columns], and a row for each column if `Rule.pairs`


class State(NamedTuple):
    """What a learner knows. It starts as zeros.

    The last column is always spare, and so asleep. A new expert starts as a copy of it.
    """

    scalars: Floats  # For `named_fields(Rule.scalars, ...)`.
    rows: Floats  # [Rule.rows, columns], for `named_rows`
    pairs: Floats  # [columns, columns] if `Rule.pairs`


class States(Struct):
    """A `State` for each of some learners."""

    scalars: Floats
    rows: Floats
    pairs: Floats
    changed: Flags


class Pooled(Struct):
    """What the keys learn together. A rule may change only the states of the round in hand."""

    task: States  # It has one.
    bound: States  # One too: BOUND, and a row of the regrets that it bounds. See `bound_of`.
    series: States
    bins: States
    series_in_hand: Ints  # Its one number.
    bins_in_hand: Ints
    scratch: Floats  # [3, 2 + MOST_BINS]


class Shape(NamedTuple):
    """The size of a pooled `State`."""

    scalars: np.dtype[Any] = _NO_FIELDS
    rows: int = 0


class Round(NamedTuple):
    """One forecast. What `predict` writes here is kept for `update`, however late that comes."""

    predictions: Floats  # [components, columns]; not finite where asleep
    presence: Floats  # [columns]; the prior of each expert who is awake, else 0. Never all 0.
    context: Floats  # See `schema.context`.
    weights: Floats  # [columns]
    forecast: Floats  # [components]
    extras: Record
    memo: Floats  # It may grow, with zeros, when the context does.
    expert_memo: Floats  # [Rule.expert_memo, columns]
    control: Floats  # These two are not for rules. See `learning.roles`.
    own_forecast: Floats


class Feedback(NamedTuple):
    """What an outcome says about a round."""

    costs: Floats  # [columns]; 0 where asleep. `regret_of` compares one with `own_cost`.
    own_cost: float  # Of the forecast that was issued.
    losses: Floats  # The experts' losses, which are their costs unless `gradient` is on.
    own_loss: float
    mean_loss: float  # Of the plain mean.
    outcome: float
    prompt: bool  # Whether the learner has learnt nothing since the forecast.
    backfill: bool  # Whether the round was learnt before, and now has only its late experts.


Predict: TypeAlias = Callable[[Setup, State, Pooled, Round], None]
Update: TypeAlias = Callable[[Setup, State, Pooled, Round, Feedback], None]


def _no_bound(settings: Settings) -> str | None:
    return f"rule {settings.rule} does not compute one"


class Rule(NamedTuple):
    """A rule's module exports one of these as RULE.

    Both kernels get the state of the round's own series and horizon, and then those that
    it shares with others. `predict` fills in the round, and leaves the states alone.
    """

    predict: Predict
    update: Update
    scalars: np.dtype[Any] = _NO_FIELDS
    rows: int = 0
    pairs: bool = False
    of_task: Shape = Shape()
    of_series: Shape = Shape()
    of_bin: Shape = Shape()
    memo: Callable[[int, int], int] = lambda _components, _bins: 0  # Its size.
    expert_memo: int = 0
    scratch: int = 0
    light: bool = False  # Whether it is short enough to be compiled into the array loop.
    finds_outliers: bool = False
    corrects: bool = False
    why_no_bound: Callable[[Settings], str | None] = _no_bound  # If None, it keeps `Pooled.bound`.
    rivals_mean: bool = False  # Whether the bound is also on its regret to the plain mean.

    def memo_size(self, components: int, context_size: int) -> int:
        return self.memo(components, bins_for(context_size))


def bins_for(context_size: int) -> int:
    return CALENDAR_BINS + context_size - FIRST_NAMED


@inlined
def state_at(states: States, index: int) -> State:
    index = unsigned(index)
    return State(states.scalars[index], states.rows[index], states.pairs[index])


@expanded
def bound_of(pooled: Pooled) -> tuple[Record, Floats]:
    """The bound's terms, and each expert's regret as it was learnt, which stays under their sum."""
    state = state_at(pooled.bound, 0)
    return named_fields(BOUND, state.scalars), state.rows[0]
