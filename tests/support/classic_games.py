"""Games that the tests share, and HiGHS called as anyone would call it."""

import itertools

import numpy as np
from scipy.optimize import linprog

ROCK_PAPER_SCISSORS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])
PENNIES = np.array([[1.0, -1], [-1, 1]])
SHAPLEY = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
GENERAL_SUM = {
    "rock-paper-scissors": (ROCK_PAPER_SCISSORS, -ROCK_PAPER_SCISSORS),
    "pennies": (PENNIES, -PENNIES),
    "dilemma": ([[3, 0], [5, 1]], [[3, 5], [0, 1]]),
    "sexes": ([[3, 0], [0, 2]], [[2, 0], [0, 3]]),
    "shapley": (SHAPLEY, SHAPLEY.T),
}


def blotto(ours, theirs, fields):
    def splits(soldiers):
        every = itertools.product(range(soldiers + 1), repeat=fields)
        return np.array([split for split in every if sum(split) == soldiers])

    return np.sign(splits(ours)[:, None] - splits(theirs)).sum(axis=2).astype(float)


def highs_value(matrix):
    rows, columns = matrix.shape
    return -linprog(
        np.append(np.zeros(rows), -1),
        A_ub=np.column_stack([-matrix.T, np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[[1] * rows + [0]],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
    ).fun
