"""Every number that `auto` keeps, by name, and the constants that its parts share."""

from typing import Final, NamedTuple

from hedgerow.jit import expanded, inlined, larger, named_fields, named_rows, smaller
from hedgerow.rules import mlpol
from hedgerow.rules.interface import MOST_BINS, Pooled, Round, Setup, State, state_at
from hedgerow.schema.arrays import LANES, Floats, Record, float_fields, size_of

TINY = 1e-300

# What the evidence is about. First come the weightings, and the forecast's own errors.
MEAN, SKILL, LEADER, RECENT, POLY = range(5)
WEIGHTINGS: Final = 5
ERRORS: Final = LANES - 1
# Then come the regressions: the task's, the series', and one for each of the round's bins.
OF_TASK, OF_SERIES, OF_BINS = range(3)
FIRST_REGRESSION: Final = LANES
_CLAIMS = FIRST_REGRESSION + OF_BINS + MOST_BINS

# The inputs of a regression, beside each expert's distance from the mean.
UNIT, FAST_BIAS, SLOW_BIAS, TO_LATEST, TO_LEVEL, SPREAD, TO_MEAN, STRETCH = range(LANES)

# A state that has a regression begins with these, and with `RegressionRows`.
_REGRESSION = ("coefficients", LANES), ("known", LANES)
REGRESSION = float_fields(*_REGRESSION)

KEY = float_fields(
    "count",  # Rounds learnt since the last restart.
    "learnt_at",  # `TASK.count` after the last of them.
    "last",  # Outcome, as it came.
    *("latest", "level"),  # The last outcome that was learnt, and recent ones, each within reason.
    *("fast_bias", "slow_bias"),  # In typical errors.
    "recent_error",
    *("error", "slope", "spread", "size"),  # Typical ones. Size is the largest prediction's.
    *("changes", "grain"),  # How often the outcome has changed, and its smallest change.
    "alarms",  # Recent times that the outcome went far from every prediction,
    "run",  # and for how many rounds it has been so now.
    "suspect",  # Whether the last outcome was set aside.
    "offset",  # A shift in the outcomes that no expert has followed.
    *("smallest", "odd"),  # The least size seen, and rounds in a row that seem of other units.
)
SERIES = float_fields(
    *_REGRESSION,
    *("keys", "count"),
    *("scale", "expert_scale"),  # The typical loss of the blend, and of the average expert.
    "reach",  # The largest recent distance of an outcome from the experts.
    "negative",  # Whether an outcome has been.
    *("scatter", "squares", "drift", "over_mean", "over_own"),  # See `guard`.
)
TASK = float_fields(
    *_REGRESSION,
    *("count", "keys"),
    "breadth",  # The rounds in a step: about how many keys are in use.
    "peak",  # MLpol's largest squared regret.
    *((name, _CLAIMS) for name in ("gains", "squares", "overlaps", "totals")),
)

# The memo has these, then COMPONENT for each component, then a run for each regression.
MEMO = float_fields(
    *("centre", "margin", "scatter"),  # See `outliers`.
    *("offset", "spread", "size"),  # As in KEY.
    "floor",  # The one that the data suggests.
    "guarded",  # Whether `guard` changed the forecast.
    ("inputs", LANES),
    ("totals", LANES),  # `TASK.totals` when the round was forecast.
)
COMPONENT = float_fields(("forecasts", WEIGHTINGS), "blend", "shift", "issued", "unguarded")
# A regression's share of the shift, and its claim's total. After these, the run has
# the regression's shift of each component.
OPINION = float_fields("total", "share")
_MEMO_SIZE, COMPONENT_SIZE, OPINION_SIZE = map(size_of, (MEMO, COMPONENT, OPINION))


class RegressionRows(NamedTuple):
    coefficients: Floats
    known: Floats  # The share of each one's prior variance that the data has removed.


class SeriesRows(NamedTuple):
    """After `RegressionRows`. Each is summed over the rounds that the expert took part in."""

    lasting: Floats  # Its loss,
    lasting_average: Floats  # and the average expert's.
    recent: Floats
    recent_average: Floats
    distances: Floats  # Summed squares of the distances from the others,
    rounds: Floats  # and how many those are.
    proven: Floats  # The largest distance at which it was right.
    regret: Floats  # Ours, while it was trusted.


class TaskRows(NamedTuple):
    """After `RegressionRows`, and before MLpol's."""

    lasting: Floats
    lasting_average: Floats


class Scratch(NamedTuple):
    """After a row for each weighting's weights."""

    values: Floats  # One number for each expert's prediction: the mean of its components.
    gaps: Floats
    work: Floats
    lanes: Floats  # These two have a number for each claim or input, in their first LANES.
    inputs: Floats
    losses: Floats  # Against an outcome less its offset.


class Auto(NamedTuple):
    """The state and the round's memo, as the parts of `auto` see them."""

    key: Record
    series: Record
    series_rows: SeriesRows
    task: Record
    task_rows: TaskRows
    poly: mlpol.Rows
    memo: Record
    parts: Floats  # The rest of the memo.
    components: int
    outliers: Floats
    weights: Floats  # [weightings, columns]
    trusted: Floats  # The priors of those awake and not outlying, which are MEAN's weights.
    scratch: Scratch


REGRESSION_ROWS: Final = len(RegressionRows._fields)
_POLY_ROW = REGRESSION_ROWS + len(TaskRows._fields)
TASK_ROWS = _POLY_ROW + len(mlpol.Rows._fields)


def memo_size(components: int, bins: int) -> int:
    return _MEMO_SIZE + components * COMPONENT_SIZE + (OF_BINS + bins) * (OPINION_SIZE + components)


@expanded
def by_name(setup: Setup, own: State, pooled: Pooled, round: Round) -> Auto:
    task, series = state_at(pooled.task, 0), state_at(pooled.series, pooled.series_in_hand[0])
    return Auto(
        key=named_fields(KEY, own.scalars),
        series=named_fields(SERIES, series.scalars),
        series_rows=named_rows(SeriesRows, series.rows[REGRESSION_ROWS:]),
        task=named_fields(TASK, task.scalars),
        task_rows=named_rows(TaskRows, task.rows[REGRESSION_ROWS:]),
        poly=named_rows(mlpol.Rows, task.rows[_POLY_ROW:]),
        memo=named_fields(MEMO, round.memo),
        parts=round.memo[_MEMO_SIZE:],
        components=len(round.forecast),
        outliers=round.expert_memo[0],
        weights=setup.scratch[:WEIGHTINGS],
        trusted=setup.scratch[MEAN],
        scratch=named_rows(Scratch, setup.scratch[WEIGHTINGS:]),
    )


@expanded
def part_of(auto: Auto, component: int) -> Record:
    return named_fields(COMPONENT, auto.parts[component * COMPONENT_SIZE :])


@expanded
def opinion_of(auto: Auto, regression: int) -> Record:
    return named_fields(OPINION, auto.parts[shift_at(auto, regression, 0) - OPINION_SIZE :])


@inlined
def shift_at(auto: Auto, regression: int, component: int) -> int:
    """Where in `parts` the regression's shift of this component is."""
    start = auto.components * COMPONENT_SIZE + regression * (OPINION_SIZE + auto.components)
    return start + OPINION_SIZE + component


@inlined
def follow(typical: float, value: float, count: float, rate: float, most: float) -> float:
    """An average of sizes that is plain at first, and then forgets at this rate.

    After a few rounds, no value counts for over `most` times the typical one.
    """
    value = min(value, most * typical) if typical > 0.0 and count > 3.0 else value
    return typical + max(1.0 / count, rate) * (value - typical)


@inlined
def within(value: float, most: float) -> float:
    return smaller(larger(value, -most), most)
