"""What a rule is: two kernels over plain arrays, and the sizes of those arrays."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from hedgerow.jit import Struct
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Floats, Record, float_fields, size_of
from hedgerow.schema.settings import Settings

# What a round carries beside its forecast. A rule may write the first three, which start at 0.
EXTRAS = float_fields(
    "correction",  # What `predict` added to the weighted mean.
    "outlying_outcome",  # 1 if `update` set the outcome aside.
    "restarted",  # 1 if `update` found that the series' past no longer holds.
    *("lower", "upper"),  # The ends of the interval, or NaN.
    "step",  # When the round was scored, or NaN.
)

# If a rule `finds_outliers`, this row of `Round.expert_memo` has 1 for each outlying prediction.
OUTLIERS: Final = 0

_NO_FIELDS = float_fields()


class Setup(Struct):
    """The task's settings and experts. A number that was not given is NaN."""

    eta: float
    alpha: float
    penalty: float
    forget: float
    convex: bool
    experts: int  # Awake or not. They have the first columns; the rest are spare.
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


class Round(NamedTuple):
    """One forecast. What `predict` writes here is kept for `update`, however late that comes."""

    predictions: Floats  # [components, columns]; not finite where asleep
    presence: Floats  # [columns]; the prior of each expert who is awake, else 0. Never all 0.
    context: Floats  # See `schema.context`.
    weights: Floats  # [columns]
    forecast: Floats  # [components]
    extras: Record
    memo: Floats  # `Rule.memo`, and then `Rule.memo_by_component` numbers for each component
    expert_memo: Floats  # [Rule.expert_memo, columns]


class Feedback(NamedTuple):
    """What an outcome says about a round."""

    costs: Floats  # [columns]; 0 where asleep. `regret_of` compares one with `own_cost`.
    own_cost: float  # Of the forecast that was issued.
    losses: Floats  # The experts' losses, which are their costs unless `gradient` is on.
    outcome: float
    backfill: bool  # Whether the round was learnt before, and now has only its late experts.


Predict: TypeAlias = Callable[[Setup, State, State, Round], None]
Update: TypeAlias = Callable[[Setup, State, State, Round, Feedback], float]


class BoundInputs(NamedTuple):
    """The totals from which a regret bound is worked out."""

    best_loss: float
    smallest_loss: float
    largest_loss: float
    experts: int
    learners: int
    slack: float  # The sum of what `update` returned.


class Rule(NamedTuple):
    """A rule's module exports one of these as RULE.

    Both kernels get the state of the round's own series and horizon, and then a pooled state that
    the whole task shares. `predict` fills in the round, and leaves the states alone. `update`
    returns the round's share of `BoundInputs.slack`, or 0.
    """

    predict: Predict
    update: Update
    scalars: np.dtype[Any] = _NO_FIELDS
    rows: int = 0
    pairs: bool = False
    pooled_scalars: np.dtype[Any] = _NO_FIELDS
    pooled_rows: int = 0
    memo: np.dtype[Any] = _NO_FIELDS
    memo_by_component: int = 0
    expert_memo: int = 0
    scratch: int = 0
    light: bool = False  # Whether it is short enough to be compiled into the array loop.
    finds_outliers: bool = False
    corrects: bool = False
    regret_bound: Callable[[Settings, BoundInputs], float | str] | None = None  # Or why none holds.

    def memo_size(self, components: int) -> int:
        return size_of(self.memo) + self.memo_by_component * components
