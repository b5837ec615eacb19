"""`Game`, the public class: a bimatrix game with its equilibrium solvers."""

from hedgerow.games.budget import Budget, Progress
from hedgerow.games.general_sum.bimatrix import Bimatrix
from hedgerow.games.general_sum.enumeration import Equilibria, enumerate_equilibria
from hedgerow.games.general_sum.nash import Equilibrium, default_pivots, find_equilibrium
from hedgerow.games.general_sum.self_play import CoarseCorrelatedEquilibrium, run_self_play
from hedgerow.games.payoffs import check_positive
from hedgerow.games.threads import one_thread

DEFAULT_ROUNDS = 10_000


class Game(Bimatrix):
    """Two players, who each maximise their own matrix.

    >>> sexes = Game([[3, 0], [0, 2]], [[2, 0], [0, 3]])
    >>> sexes.pure_equilibria(), sexes.best_rows([0.4, 0.6])
    ([(0, 0), (1, 1)], [0, 1])
    >>> sexes.equilibria().profiles[-1].row.round(3)
    array([0.6, 0.4])
    """

    def nash(
        self,
        tolerance: float | None = None,
        *,
        max_iterations: int | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Equilibrium:
        """One Nash equilibrium: a pure one if there is any, and otherwise a mixed one."""
        check_positive("tolerance", tolerance)
        pivots = default_pivots(self) if max_iterations is None else max_iterations
        budget = Budget(pivots, max_seconds, progress)
        found, method = find_equilibrium(self, tolerance, budget)
        run = budget.finish(self.is_equilibrium(found, tolerance), found.gap)
        return Equilibrium(
            found.row, found.column, found.payoffs, found.gains, method=method, **run
        )

    def equilibria(self) -> Equilibria:
        """Every Nash equilibrium of a small game, or every extreme one if it is degenerate."""
        return enumerate_equilibria(self)

    def self_play(
        self,
        rounds: int = DEFAULT_ROUNDS,
        *,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> CoarseCorrelatedEquilibrium:
        """The average joint play of two Hedge learners. Its gains fall like 1 / sqrt(rounds)."""
        with one_thread():
            return run_self_play(self, Budget(rounds, max_seconds, progress))
