"""The default method: learners first, and HiGHS for as much of the game as is then quicker."""

import math

from hedgerow.games.budget import Effort
from hedgerow.games.payoffs import is_sparse, stored
from hedgerow.games.zero_sum import costs
from hedgerow.games.zero_sum.bounds import Bracket
from hedgerow.games.zero_sum.gradient import Learners

_WORTH_LEARNING, _WORTH_LEARNING_SPARSE = 0.022, 0.035  # A game that costs less goes to HiGHS.
_SMALL_TRY = 0.001  # How far a try may overdraw the stake.
_CHEAP_TRY = 0.008  # What finishing may cost before play has cost as much.
_FIRST_SPELL, _SPELL_GROWTH = 50, 1.5
# The shares of HiGHS's two costs that may be staked on doing without it.
_HANDING_STAKE, _PIVOTING_STAKE, _BANDED_STAKE, _PATTERNED_STAKE = 0.35, 0.4, 0.12, 0.05
_OVERTIME = 2.5  # Times the stake, for play that is about to arrive.
_PATTERNED_RANK, _PATTERNED_SHARE = 12, 0.02  # The share is of the shorter side.


def solve_quickest(bracket: Bracket, effort: Effort) -> str:
    """Returns what ran."""
    matrix = bracket.matrix
    simplex = costs.suits_simplex(matrix)
    whole = costs.program_cost(matrix.shape[0], matrix.shape[1], len(stored(matrix)))
    if whole > (_WORTH_LEARNING_SPARSE if is_sparse(matrix) else _WORTH_LEARNING):
        learners = Learners(bracket, effort)
        # A few directions make up most of a patterned game, and the simplex method is quick on it.
        shorter = min(matrix.shape)
        patterned = learners.rank < min(_PATTERNED_RANK + _PATTERNED_SHARE * shorter, shorter / 4)
        simplex = simplex or patterned
        if ran := _learn(bracket, effort, learners, patterned):
            return ran
    from hedgerow.games.zero_sum.lp import solve_whole

    solve_whole(bracket, effort, simplex)
    return "regret+lp" if effort.iterations else "lp"


def _learn(bracket: Bracket, effort: Effort, learners: Learners, patterned: bool) -> str | None:
    """Play in ever longer spells, and try to finish between them. None once the stake is lost."""
    each, stake, finishing = costs.iteration_cost(bracket.matrix), 0.0, 0.0
    gaps = [bracket.gap] * 2
    while True:
        learners.play(
            max(_FIRST_SPELL - effort.iterations, effort.iterations * (_SPELL_GROWTH - 1))
        )
        if bracket.closed or effort.spent:
            return "regret"
        stake = stake or _stake(bracket, patterned)
        learning = effort.iterations * each
        left = learning * _still_to_go(gaps[-2], bracket.gap, bracket.target)
        gaps.append(bracket.gap)
        allowance = min(max(learning, min(stake / 2, _CHEAP_TRY)) - finishing, left)
        allowance = min(allowance, stake - learning - finishing + _SMALL_TRY)
        if allowance > costs.program_cost(0, 0, 0):
            from hedgerow.games.zero_sum.polish import finish

            finishing += finish(bracket, learners, effort, allowance)
        if bracket.closed:
            return "regret+lp"
        spent = learning + finishing
        if spent + learning * (_SPELL_GROWTH - 1) > stake and spent + left > _OVERTIME * stake:
            return None


def _still_to_go(earlier: float, gap: float, target: float) -> float:
    """As a multiple of the iterations so far, if the gap goes on falling by the same power."""
    power = math.log(earlier / gap) / math.log(_SPELL_GROWTH**2)
    return math.expm1(min(math.log(gap / target) / max(power, 1e-9), 50))


def _stake(bracket: Bracket, patterned: bool) -> float:
    matrix = bracket.matrix
    (rows, columns), entries = matrix.shape, len(stored(matrix))
    filled = costs.filled_entries(matrix) if is_sparse(matrix) else entries
    banded = is_sparse(matrix) and filled == entries
    share = _BANDED_STAKE if banded else _PATTERNED_STAKE if patterned else _PIVOTING_STAKE
    handing = _HANDING_STAKE * costs.handing_cost(rows, columns, entries)
    return handing + share * costs.pivoting_cost(rows, columns, filled)
