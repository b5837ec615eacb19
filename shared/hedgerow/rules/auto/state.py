"""Every number that `auto` keeps, by name, and the constants that its parts share."""

from typing import NamedTuple

from hedgerow.jit import expanded, inlined, named_fields, named_rows
from hedgerow.rules import mlpol
from hedgerow.rules.interface import Round, Setup, State
from hedgerow.schema.arrays import Floats, Record, float_fields, size_of

SHORT, MEDIUM, LONG = 0.1, 0.01, 0.001  # How much is forgotten in each round of a series.
CLIP = 25.0  # The most that one round adds to a regret, in typical losses.
OUTLYING = 20.0  # An outlier is this many times further out than the largest recent error.
TINY = 1e-300

# The members that the gates choose among: five weightings, then three corrections.
MEAN, CENTRAL, POLY, LEADER, RECENT = 0, 1, 2, 3, 4
NONE, DEBIASED, FITTED = 5, 6, 7
WEIGHTINGS, MEMBERS = 5, 8
BLEND = WEIGHTINGS  # For `forecast_index`.

SERIES = float_fields(
    "reach",  # The largest recent error of any trusted expert.
    "suspect",  # The last round's, if that was an outlier.
    "last",  # The last outcome.
    "started",
    "shifted",  # Whether the level has ever shifted.
    "count",
    "odd",  # Errors in a row that were of the wrong order of size.
    "scale",  # The mean's typical loss.
    "error",  # The blend's typical absolute error,
    "slope",  # and the typical size of the loss's slope there.
    "slow_bias",
    "fast_bias",
    "level",  # Of the outcomes.
    ("short_losses", MEMBERS),
    ("medium_losses", MEMBERS),
)
POOLED = float_fields(
    "series",  # How many have started.
    "count",
    *("poly_peak", "leader_peak", "debiased_peak"),  # The largest squared regret of each MLpol.
    *("uu", "uv", "vv", "uz", "vz"),  # The sums of products of FITTED's ridge regression.
    ("losses", MEMBERS),
    ("regrets", MEMBERS),
    ("squares", MEMBERS),
    ("overlaps", MEMBERS),  # The covariance of regrets among rounds that were open together.
    ("totals", MEMBERS),  # The regrets, with nothing forgotten.
)
MEMO = float_fields(
    *("centre", "spread"),  # Of the predictions.
    "blend",  # The forecast before any correction,
    "issued",  # and after.
    *("u", "v", "fit"),  # The inputs and output of FITTED's ridge regression.
    *("no_shift", "debiased_shift", "fitted_shift"),  # What each correction adds to the blend.
    ("issued_totals", MEMBERS),  # `POOLED.totals` when the round was forecast.
)
_MEMO_SIZE = size_of(MEMO)


class SeriesRows(NamedTuple):
    recent_regrets: Floats
    biases: Floats


class ExpertMemo(NamedTuple):
    outliers: Floats
    biases: Floats  # As they were when the round was forecast.


class Scratch(NamedTuple):
    """After a row for each weighting's weights."""

    shares: Floats  # For each member, as are the next two.
    losses: Floats
    gains: Floats
    work: Floats


class Auto(NamedTuple):
    """The state and the round's memo, as the parts of `auto` see them."""

    series: Record
    rows: SeriesRows
    pooled: Record
    poly: mlpol.Rows  # These three are pooled too.
    leader: mlpol.Rows
    debiased: mlpol.Rows
    memo: Record
    expert_memo: ExpertMemo
    forecasts: Floats  # Each weighting's components in turn, and then their blend's.
    components: int
    weights: Floats  # [weightings, columns]
    trusted: Floats  # The priors of those awake and not outlying, which are MEAN's weights.
    costs: Floats  # Scratch. It is CENTRAL's weights too, so not for use in `weigh`.
    scratch: Scratch


POOLED_ROWS = 3 * len(mlpol.Rows._fields)


@expanded
def by_name(setup: Setup, own: State, pooled: State, round: Round) -> Auto:
    return Auto(
        series=named_fields(SERIES, own.scalars),
        rows=named_rows(SeriesRows, own.rows),
        pooled=named_fields(POOLED, pooled.scalars),
        poly=named_rows(mlpol.Rows, pooled.rows),
        leader=named_rows(mlpol.Rows, pooled.rows[2:]),
        debiased=named_rows(mlpol.Rows, pooled.rows[4:]),
        memo=named_fields(MEMO, round.memo),
        expert_memo=named_rows(ExpertMemo, round.expert_memo),
        forecasts=round.memo[_MEMO_SIZE:],
        components=len(round.forecast),
        weights=setup.scratch[:WEIGHTINGS],
        trusted=setup.scratch[MEAN],
        costs=setup.scratch[CENTRAL],
        scratch=named_rows(Scratch, setup.scratch[WEIGHTINGS:]),
    )


@inlined
def forecast_index(auto: Auto, weighting: int, component: int) -> int:
    return weighting * auto.components + component
