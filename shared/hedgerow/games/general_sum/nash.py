"""Finds one Nash equilibrium of a game of any size, trying the cheapest methods first."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.games.budget import Budget, Status, UnsolvedWarning
from hedgerow.games.general_sum.bimatrix import TIE, Bimatrix, Profile
from hedgerow.games.general_sum.enumeration import enumerate_equilibria
from hedgerow.games.payoffs import as_strategy
from hedgerow.games.zero_sum.solve import solve_game

FEW_ACTIONS = 16  # In all. Listing every equilibrium then takes less time than loading QuantEcon.
_FIRST_PIVOTS = 32
_CELLS_A_SECOND = 4e9


@dataclass(frozen=True, slots=True)
class Equilibrium(Profile):
    """If it is not `solved`, this is only the profile with the smallest gap that was found."""

    status: Status
    method: str  # pure, zero-sum, enumeration or lemke-howson.
    iterations: int
    trace: list[tuple[int, float]] = field(repr=False)

    @property
    def solved(self) -> bool:
        return self.status == "solved"


def default_pivots(game: Bimatrix) -> int:
    """Half a minute's worth or so. No method is known that is quick on every game."""
    return int(min(max(4e11 / sum(game.shape) ** 2, 1e3), 1e7))


def find_equilibrium(
    game: Bimatrix, tolerance: float | None, budget: Budget
) -> tuple[Profile, str]:
    """The first candidate within the tolerance, or else the best, and its method."""
    best = None
    for profile, method in _candidates(game, budget):
        certified = game.is_equilibrium(profile, tolerance)
        if best is None or certified or profile.gap < best[0].gap:
            best = profile, method
        budget.record(best[0].gap, always=certified)
        # One that is exact but for rounding will not be bettered.
        if certified or budget.exhausted or game.is_equilibrium(profile):
            break
    assert best is not None
    return best


def _candidates(game: Bimatrix, budget: Budget) -> Iterator[tuple[Profile, str]]:
    by_row, by_column = game.scaled
    gains = np.maximum(
        by_row.max(axis=0) - by_row, by_column.max(axis=1, keepdims=True) - by_column
    )
    yield game.profile(*divmod(int(gains.argmin()), game.shape[1])), "pure"
    if np.ptp(by_row + by_column) <= TIE / 4:
        with warnings.catch_warnings(action="ignore", category=UnsolvedWarning):
            seconds = budget.seconds_left
            found = solve_game(by_row, TIE / 2, max_seconds=seconds if 0 < seconds < 1e9 else None)
        yield game.profile(found.row, found.column), "zero-sum"
    if sum(game.shape) <= FEW_ACTIONS:
        with suppress(HedgerowError):
            yield enumerate_equilibria(game).profiles[0], "enumeration"
    for profile in _path_ends(game, budget):
        yield profile, "lemke-howson"


def _path_ends(game: Bimatrix, budget: Budget) -> Iterator[Profile]:
    """Follow the Lemke-Howson path of each action in turn, a little further each time round.

    The paths' lengths differ hugely, so the shortest is found long before a typical one ends.
    """
    from quantecon.game_theory import NormalFormGame, Player, lemke_howson

    players = [Player(np.ascontiguousarray(1 + one)) for one in (game.scaled[0], game.scaled[1].T)]
    form, pivots = NormalFormGame(players), _FIRST_PIVOTS
    unfinished = list(range(sum(game.shape)))
    while unfinished:
        for action in list(unfinished):
            # A path cannot be interrupted, so none may run far past the time limit.
            affordable = 2 + budget.seconds_left * _CELLS_A_SECOND / sum(game.shape) ** 2
            allowed = int(min(pivots, affordable, budget.iterations_left))
            found, path = lemke_howson(form, action, max_iter=allowed, full_output=True)
            budget.iterations += path.num_iter
            if path.converged:
                unfinished.remove(action)
            yield game.profile(*map(as_strategy, found))
        pivots *= 4
