import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from hedgerow import InputError, Mixture, solve_game
from hedgerow.games import UnsolvedWarning
from hedgerow.games.hedge import Hedge
from support.classic_games import PENNIES, ROCK_PAPER_SCISSORS, blotto, highs_value


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


PLACES = np.linspace(0, 1, 150)
GAMES = {
    "rock-paper-scissors": ROCK_PAPER_SCISSORS,
    "pennies": PENNIES,
    "blotto": blotto(6, 5, 3),
    "large blotto": blotto(9, 8, 4),
    "one row": random(1, 7),
    "one column": random(7, 1),
    "constant": np.full((3, 4), 2.5),
    "small": random(8, 13),
    "square": random(160, 160),
    "tall": random(3000, 12),
    "wide": random(12, 3000),
    "low rank": random(170, 3) @ random(3, 150, seed=1),
    "ties": np.sign(random(150, 170).round()),
    "copies": np.tile(random(80, 80).round(), (2, 2)),
    "scaled": random(150, 150) * 10 ** random(150, 1, seed=1) * 10 ** random(150, seed=2),
    "smooth": np.exp(-200 * (PLACES[:, None] - PLACES) ** 2),
    "mostly zero": random(220, 220) * (random(220, 220, seed=1) > 1.7),
}


def check_certificate(matrix, found):
    for strategy in (found.row, found.column):
        assert strategy.min() >= 0
        assert strategy.sum() == pytest.approx(1, abs=1e-12)
    gap = (matrix @ found.column).max() - (found.row @ matrix).min()
    assert found.gap == pytest.approx(gap, rel=1e-9, abs=1e-14 * abs(matrix).max())
    assert found.lower <= found.value <= found.upper
    assert found.trace[-1] == (found.iterations, found.gap)
    assert found.solved == (found.gap <= found.tolerance)


@pytest.mark.parametrize("name", GAMES)
def test_every_method_agrees_with_highs_on_dense_and_sparse_matrices(name):
    matrix = GAMES[name]
    value, before = highs_value(matrix), matrix.copy()
    for given, method, tolerance in [
        (matrix, "auto", 1e-9),
        (sparse.coo_matrix(matrix), "auto", 1e-6),
        (matrix, "lp", 1e-9),
        (matrix, "regret", 1e-2),
    ]:
        found = solve_game(given, tolerance, method=method)
        check_certificate(matrix, found)
        assert found.solved
        assert found.gap <= tolerance
        assert found.value == pytest.approx(value, abs=tolerance + 1e-8)
    assert (matrix == before).all()


def test_the_row_player_maximises():
    assert solve_game([[1, 0.5], [0, -1]]).value == 0.5
    assert solve_game(ROCK_PAPER_SCISSORS).row == pytest.approx([1 / 3] * 3, abs=1e-12)


def test_a_large_game_needs_few_iterations_and_only_small_programs(monkeypatch):
    monkeypatch.delattr("hedgerow.games.zero_sum.lp.solve_whole")
    found = solve_game(random(500, 500), 1e-10)
    assert (found.solved, found.method) == (True, "regret+lp")
    assert found.iterations < 500


def test_float32_products_set_no_floor_under_the_learners():
    assert solve_game(random(30, 30), 1e-12, method="regret").gap <= 1e-12


@pytest.mark.parametrize("size", [6, 150])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-200, 0), (1e-9, 1), (1e12, 0), (1e250, 0), (1, 2.0**50)]
)
def test_strategies_do_not_depend_on_the_units(size, scale, shift):
    matrix = (4 * random(size, size)).round()
    found = solve_game(matrix * scale + shift)
    assert found.solved
    assert (matrix @ found.column).max() - (found.row @ matrix).min() < 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_huge_penalties_do_not_blur_the_other_payoffs(seed):
    matrix = np.where(random(40, 50, seed=seed + 9) > 2.2, -1e9, random(40, 50, seed=seed))
    assert solve_game(matrix).gap <= 1e-6


def test_a_sparse_game_is_never_made_dense():
    prizes = np.random.default_rng(0).uniform(1, 10, 200_000)
    found = solve_game(sparse.diags_array(prizes), 1e-11)
    assert found.value == pytest.approx(1 / (1 / prizes).sum(), abs=1e-11)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_iterations": 3}, "out of iterations"),
        ({"max_iterations": 3, "method": "regret"}, "out of iterations"),
        ({"max_iterations": 3, "method": "ewa"}, "out of iterations"),
        ({"max_seconds": 1e-9}, "out of time"),
        ({"max_seconds": 1e-9, "method": "lp"}, "out of time"),
        ({"max_seconds": 1e-9, "method": "ewa"}, "out of time"),
        ({"tolerance": 1e-30}, "out of precision"),
    ],
)
def test_falling_short_is_reported(options, status):
    with pytest.warns(UnsolvedWarning, match=status):
        found = solve_game(GAMES["square"], **options)
    assert (found.solved, found.status) == (False, status)
    check_certificate(GAMES["square"], found)


@pytest.mark.filterwarnings("ignore::hedgerow.games.UnsolvedWarning")
@pytest.mark.parametrize("name", ["rock-paper-scissors", "blotto", "small"])
def test_the_textbook_gap_stays_within_its_bound(name):
    matrix = GAMES[name] * 7 + 3
    for rounds in (10, 100, 1000, 10_000):
        found = solve_game(matrix, 1e-12, method="ewa", max_iterations=rounds)
        check_certificate(matrix, found)
        assert found.gap <= found.bound
        if not found.solved:
            theory = np.ptp(matrix) * math.sqrt(math.log(len(matrix)) / (2 * rounds))
            assert found.bound == pytest.approx(theory)


def test_the_textbook_method_reaches_a_loose_tolerance_on_a_sparse_matrix_too():
    matrix = random(60, 70)
    full, thin = (solve_game(one, 0.2, method="ewa") for one in (matrix, sparse.csc_array(matrix)))
    assert full.solved
    assert thin.row == pytest.approx(full.row)


@pytest.mark.parametrize("eta", [0.3, None])
def test_hedge_plays_as_the_librarys_mixture_does(eta):
    hedge, mixture = Hedge(4, eta), Mixture(kind="actions", rule="ewa", eta=eta)
    for losses in np.random.default_rng(0).random((30, 4)):
        expected = list(mixture.choose("abcd").probabilities.values())
        assert hedge.strategy == pytest.approx(expected, abs=1e-12)
        mixture.update(losses)
        hedge.learn(losses)


def test_progress_sees_the_trace_and_results_repeat():
    seen = []
    found = solve_game(GAMES["square"], progress=lambda *point: seen.append(point))
    assert seen == found.trace == solve_game(GAMES["square"]).trace
    assert len(seen) > 20


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[1, 2], [3]], {}, "ragged: row 0 has length 2, but row 1 has 1"),
        ([], {}, "empty"),
        ([[]], {}, "empty"),
        (sparse.csr_array((0, 3)), {}, "empty"),
        ([1, 2], {}, "rows and columns"),
        ([[1, 2], [3, None]], {}, r"nan at \[1, 1\]"),
        (sparse.csr_array(([1, np.inf], ([0, 1], [1, 0])), (99, 99)), {}, r"inf at \[1, 0\]"),
        (np.ma.masked_equal(PENNIES, -1), {}, r"nan at \[0, 1\]"),
        ([["a"]], {}, "must hold numbers"),
        ([[1j]], {}, "real numbers"),
        (PENNIES, {"tolerance": 0}, "tolerance must be"),
        (PENNIES, {"tolerance": math.nan}, "tolerance must be"),
        (PENNIES, {"max_iterations": 1.5}, "max_iterations must be"),
        (PENNIES, {"method": "simplex"}, "method must be one of"),
    ],
)
def test_bad_input_is_named(matrix, options, message):
    with pytest.raises(InputError, match=message):
        solve_game(matrix, **options)


def test_the_default_method_compiles_nothing():
    program = (
        "import sys, hedgerow; hedgerow.solve_game([[1, 2]]); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
