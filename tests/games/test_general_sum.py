import itertools

import nashpy
import numpy as np
import pytest

from hedgerow import Game, InputError
from hedgerow.games import UnsolvedWarning
from support.classic_games import GENERAL_SUM, blotto, highs_value


def spelt(pairs):
    return {tuple(np.concatenate(pair).round(7) + 0) for pair in pairs}


def listed(game):
    return spelt((one.row, one.column) for one in game.equilibria().profiles)


def check_nash(first, second, found):
    row, column = found.row, found.column
    gains = (
        (first @ column).max() - row @ first @ column,
        (row @ second).max() - row @ second @ column,
    )
    assert found.gains == pytest.approx(gains, abs=1e-12)
    assert found.solved
    assert max(gains) < 1e-8


def rivals(size, seed):
    """Nearly opposed, so that there is seldom a pure equilibrium."""
    first, noise = np.random.default_rng(seed).normal(size=(2, size, size))
    return first, noise / 2 - first


@pytest.mark.parametrize("name", GENERAL_SUM)
def test_classic_games_agree_with_nashpy(name):
    first, second = map(np.array, GENERAL_SUM[name])
    game, expected = Game(first, second), spelt(nashpy.Game(first, second).support_enumeration())
    assert listed(game) == expected
    found = game.nash()
    check_nash(first, second, found)
    assert spelt([(found.row, found.column)]) <= expected


@pytest.mark.parametrize("shape", [(2, 2), (4, 4), (3, 6), (6, 2), (2, 12)])
def test_random_games_agree_with_nashpy(shape):
    for seed in range(1 if max(shape) > 9 else 4):
        first, second = np.random.default_rng(seed).normal(size=(2, *shape))
        game = Game(first, second)
        assert listed(game) == spelt(nashpy.Game(first + 9, second + 9).vertex_enumeration())
        assert not game.equilibria().degenerate


def corners(replies):
    """By trying every set of tight constraints."""
    size = len(replies)
    normals = np.vstack([np.eye(size), (replies - replies.min() + 1).T])
    sides = np.arange(len(normals)) >= size
    for tight in map(list, itertools.combinations(range(len(normals)), size)):
        if abs(np.linalg.det(normals[tight])) > 1e-9 and sides[tight].any():
            point = np.linalg.solve(normals[tight], sides[tight])
            if point.min() > -1e-9 and (normals[size:] @ point).max() < 1 + 1e-9:
                yield point / point.sum()


@pytest.mark.parametrize("low_rank", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_degenerate_games_give_every_extreme_equilibrium(seed, low_rank):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 3, (2, 3, 4))
    if low_rank:
        first, second = rng.integers(-2, 3, (2, 3, 1)) @ rng.integers(-2, 3, (2, 1, 4))
    game, oracle = Game(first, second), nashpy.Game(first, second)
    pairs = itertools.product(corners(second), corners(first.T))
    assert listed(game) == spelt(pair for pair in pairs if game.profile(*pair).gap < 1e-9)
    for one in game.equilibria().profiles:
        assert one.payoffs == pytest.approx(oracle[one.row, one.column])
    assert spelt(nashpy.Game(first + 9, second + 9).vertex_enumeration()) <= listed(game)


def test_degeneracy_is_flagged():
    assert Game([[1, 1], [0, 2]], [[1, 1], [2, 0]]).equilibria().degenerate
    assert len(Game(np.zeros((2, 3)), np.zeros((2, 3))).equilibria().profiles) == 6


@pytest.mark.parametrize("tied", [False, True])
def test_larger_games_get_a_certified_equilibrium(tied):
    methods = set()
    for seed in range(10):
        first, second = (one.round() if tied else one for one in rivals(20, seed))
        found = Game(first, second).nash()
        check_nash(first, second, found)
        methods.add(found.method)
    assert "lemke-howson" in methods


def test_a_constant_sum_game_in_any_units_goes_to_the_zero_sum_solver():
    first = blotto(7, 6, 3)
    found = Game(first, 5 - 3 * first).nash()
    check_nash(first, 5 - 3 * first, found)
    assert (found.method, found.payoffs.row) == ("zero-sum", pytest.approx(highs_value(first)))


def test_running_out_of_pivots_is_reported():
    with pytest.warns(UnsolvedWarning, match="out of iterations"):
        found = Game(*rivals(40, 0)).nash(max_iterations=3)
    assert not found.solved
    assert found.gap > 0.01


def test_payoffs_best_responses_and_pure_equilibria():
    game = Game(*GENERAL_SUM["dilemma"])
    assert game.payoffs(0, 1) == (0, 5)
    assert game.payoffs([0.5, 0.5], 0) == (4, 1.5)
    assert (game.best_rows(0), game.best_columns([0.9, 0.1])) == ([1], [1])
    assert game.pure_equilibria() == [(1, 1)]
    assert game.profile(0, 0).gains == pytest.approx((2, 2))


def test_nashs_map_fixes_equilibria_and_uses_each_players_own_matrix():
    game = Game(*GENERAL_SUM["sexes"])
    for one in game.equilibria().profiles:
        assert spelt([game.nash_map(one.row, one.column)]) == spelt([(one.row, one.column)])
    row, column = game.nash_map(1, 0)
    assert (*row, *column) == pytest.approx((3 / 4, 1 / 4, 1 / 4, 3 / 4))


def test_self_play_reaches_a_coarse_correlated_equilibrium_that_is_not_nash():
    first, second = GENERAL_SUM["shapley"]
    first = first + np.diag([0.1, 0, 0])  # Or play would never leave its uniform start.
    game = Game(first, second)
    found = game.self_play(4000)
    assert found.joint.sum() == pytest.approx(1)
    gains = [
        (first @ found.column).max() - (found.joint * first).sum(),
        (found.row @ second).max() - (found.joint * second).sum(),
    ]
    assert found.gains == pytest.approx(np.maximum(gains, 0))
    assert found.gap < np.sqrt(np.log(3) / 4000) + 1e-3
    assert game.profile(found.row, found.column).gap > 0.05


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: Game(np.eye(2), np.eye(3)), "one shape"),
        (lambda: Game(np.eye(2), [[1, 2], [3]]), "column player's matrix is ragged"),
        (lambda: Game(np.eye(2)).payoffs(2, 0), "from 0 to 1"),
        (lambda: Game(np.eye(2)).payoffs([1], 0), "1 probabilities for 2"),
        (lambda: Game(np.eye(2)).best_rows([0.5, 0.6]), "summing to 1"),
        (lambda: Game(np.eye(15)).equilibria(), "too large"),
    ],
)
def test_bad_input_is_named(ask, message):
    with pytest.raises(InputError, match=message):
        ask()
