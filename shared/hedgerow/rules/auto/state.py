"""Where `auto` keeps each number, and the constants that its parts share."""

from hedgerow.jit.decorators import inlined
from hedgerow.rules.interface import Round

SHORT, MEDIUM, LONG = 0.1, 0.01, 0.001  # How much is forgotten in each round of a series.
CLIP = 25.0  # The most that one round adds to a regret, in typical losses.
WILD = 20.0  # A wild value is this many times further out than the largest recent error.
TINY = 1e-300

# The members. Together they fill one vector.
MEAN, CENTRAL, POLY, LEADER, RECENT, WEIGHTINGS = range(6)
NONE, DEBIASED, FITTED, MEMBERS = range(WEIGHTINGS, WEIGHTINGS + 4)

# A series' own rows, and then its numbers.
RECENT_REGRETS, BIASES, OWN_ROWS = range(3)
(
    REACH,  # The largest recent error of any trusted expert.
    SUSPECT,  # The last round's, if it was wild.
    LAST,  # The last outcome.
    STARTED,
    SHIFTED,  # Whether the level has ever shifted. That clears all that follows.
    COUNT,
    ODD,  # Errors in a row that were of the wrong order of size.
    SCALE,  # The mean's typical loss.
    ERROR,  # The blend's typical absolute error,
    SLOPE,  # and the typical size of the loss's slope there.
    SLOW_BIAS,
    FAST_BIAS,
    LEVEL,  # Of the outcomes.
    SHORT_LOSSES,  # For each member.
) = range(14)
MEDIUM_LOSSES = SHORT_LOSSES + MEMBERS
OWN_SIZE = MEDIUM_LOSSES + MEMBERS

# The pooled numbers. UU to VZ are the sums of products of the ridge.
SERIES, LESSONS, POLY_PEAK, LEADER_PEAK, DEBIASED_PEAK, UU, UV, VV, UZ, VZ, _GATES = range(11)
POOLED_LOSSES, REGRETS, SQUARES, OVERLAPS, TOTALS, POOLED_SIZE = range(
    _GATES, _GATES + 6 * MEMBERS, MEMBERS
)
POLY_ROWS, LEADER_ROWS, DEBIASED_ROWS, POOLED_ROWS = range(0, 8, 2)

# The marks, after that of the wild predictions, and the memo.
ISSUED_BIASES, MARKS = 1, 2
CENTRE, SPREAD, BLEND, ISSUED, U, V, FIT, _SHIFTS = range(8)
SHIFTS = _SHIFTS - NONE  # Add a correction's number.
ISSUED_TOTALS = SHIFTS + MEMBERS
VALUES = ISSUED_TOTALS + MEMBERS

# The scratch rows. The first few hold each weighting's weights.
TRUSTED = MEAN
SHARES, LOSSES, GAINS, WORK, SCRATCH_ROWS = range(WEIGHTINGS, WEIGHTINGS + 5)


@inlined
def value(round: Round, weighting: int, component: int) -> int:
    """The place in the memo of a weighting's forecast. That of their blend follows the last."""
    return VALUES + weighting * len(round.forecast) + component
