"""Solvers for two-player games: zero-sum, general-sum and convex-concave. See docs/games.md."""

from hedgerow.games.budget import UnsolvedWarning
from hedgerow.games.general_sum.bimatrix import Pair, Profile
from hedgerow.games.general_sum.enumeration import Equilibria
from hedgerow.games.general_sum.game import Game
from hedgerow.games.general_sum.nash import Equilibrium
from hedgerow.games.general_sum.self_play import CoarseCorrelatedEquilibrium
from hedgerow.games.saddle import Ball, Box, Saddle, Simplex, solve_saddle
from hedgerow.games.zero_sum.solve import Solution, solve_game

__all__ = [
    "Ball",
    "Box",
    "CoarseCorrelatedEquilibrium",
    "Equilibria",
    "Equilibrium",
    "Game",
    "Pair",
    "Profile",
    "Saddle",
    "Simplex",
    "Solution",
    "UnsolvedWarning",
    "solve_game",
    "solve_saddle",
]
