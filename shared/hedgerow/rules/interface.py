"""What a rule is: two kernels over plain arrays, and the sizes of those arrays."""

from collections.abc import Callable
from typing import Final, NamedTuple, TypeAlias

from hedgerow.jit.structs import by_reference
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Floats
from hedgerow.schema.settings import Settings

# Places in `Round.notes`. A rule may write the first three, which are otherwise 0.
CORRECTION: Final = 0  # What `predict` added to the weighted mean.
WILD_OUTCOME: Final = 1  # 1 if `update` set the outcome aside.
RESTARTED: Final = 2  # 1 if `update` found that the series' past no longer holds.
RADIUS: Final = 3  # Half the width of the interval, or NaN.
STEP: Final = 4  # When the round was scored.
NOTES: Final = 5

# For a rule that `guards`, the row of `Round.marks` that has 1 for each wild prediction.
WILD_PREDICTIONS: Final = 0


@by_reference
class Setup(NamedTuple):
    """The task's settings and experts. A number that was not given is NaN."""

    predict: int  # The addresses of the rule's kernels.
    update: int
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
    scratch: Floats  # [Rule.scratch, columns], and a row for each column if `Rule.by_pair`


@by_reference
class State(NamedTuple):
    """What a learner knows. It starts as zeros.

    The last column is always spare, and so asleep. A newcomer starts as a copy of it.
    """

    shared: Floats  # [Rule.shared]
    by_expert: Floats  # [Rule.by_expert, columns]
    by_pair: Floats  # [columns, columns] if `Rule.by_pair`


@by_reference
class Round(NamedTuple):
    """One forecast. What `predict` writes here is kept for `update`, however late that comes."""

    predictions: Floats  # [components, columns]; not finite where asleep
    presence: Floats  # [columns]; the prior of each expert who is awake, else 0. Never all 0.
    weights: Floats  # [columns]
    forecast: Floats  # [components]
    notes: Floats  # [NOTES]
    memo: Floats  # [Rule.memo + Rule.memo_by_component * components]
    marks: Floats  # [Rule.marks, columns]


@by_reference
class Lesson(NamedTuple):
    """What an outcome says about a round."""

    costs: Floats  # [columns]; 0 where asleep. `regret_of` sets one against the next.
    own_cost: float  # Of the forecast that was issued.
    losses: Floats  # The experts' losses, which are their costs unless `gradient` is on.
    outcome: float
    addendum: bool  # Whether the round was learnt before, and now has only those who came late.


Predict: TypeAlias = Callable[[Setup, State, State, Round], float]
Update: TypeAlias = Callable[[Setup, State, State, Round, Lesson], float]


class Evidence(NamedTuple):
    """The totals from which a regret bound is worked out."""

    best_loss: float
    smallest_loss: float
    largest_loss: float
    experts: int
    learners: int
    slack: float  # The sum of what `update` returned.


class Rule(NamedTuple):
    """A rule's module exports one of these as RULE.

    Both kernels get the state of the round's own series and horizon, and then a second state that
    the whole task shares. `predict` fills in the round, leaves the states alone, and returns 0.
    """

    predict: Predict
    update: Update
    shared: int = 0
    by_expert: int = 0
    by_pair: bool = False
    pooled: int = 0  # The sizes of the second state.
    pooled_by_expert: int = 0
    memo: int = 0
    memo_by_component: int = 0
    marks: int = 0
    scratch: int = 0
    light: bool = False  # Whether its steps are short enough to be compiled into `replay`'s loop.
    guards: bool = False
    corrects: bool = False
    regret_bound: Callable[[Settings, Evidence], float | str] | None = None  # Or why none holds.

    def memo_size(self, components: int) -> int:
        return self.memo + self.memo_by_component * components
