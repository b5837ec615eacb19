import numpy as np
import pytest
from scipy.special import softmax

from hedgerow import InputError, solve_saddle
from hedgerow.games import Ball, Box, Simplex, UnsolvedWarning
from support.classic_games import highs_value

COUPLING = np.random.default_rng(0).normal(size=(5, 5))
DOMAINS = {"simplex": Simplex(5), "box": Box(-1, np.arange(5)), "ball": Ball(np.ones(5), 2)}


def test_a_matrix_game_is_a_special_case():
    found = solve_saddle(
        lambda x, y: y @ COUPLING, lambda x, y: COUPLING @ x, Simplex(5), Simplex(5)
    )
    assert found.solved
    assert found.y @ COUPLING @ found.x == pytest.approx(highs_value(COUPLING), abs=1e-6)


@pytest.mark.filterwarnings("ignore::hedgerow.games.UnsolvedWarning")
@pytest.mark.parametrize("y_name", DOMAINS)
@pytest.mark.parametrize("x_name", DOMAINS)
def test_the_certificate_bounds_the_true_gap(x_name, y_name):
    across, along = DOMAINS[x_name], DOMAINS[y_name]

    def f(x, y):
        return (x - 2) @ (x - 2) / 2 + x @ COUPLING @ y - y @ y / 2

    gradients = lambda x, y: x - 2 + COUPLING @ y, lambda x, y: x @ COUPLING - y
    for most in (2, 10, 10_000):
        found = solve_saddle(*gradients, across, along, max_iterations=most)
        x, y = found.x, found.y
        assert (*across.project(x), *along.project(y)) == pytest.approx((*x, *y))
        true_gap = f(x, along.project(x @ COUPLING)) - f(across.project(2 - COUPLING @ y), y)
        assert -1e-12 <= true_gap <= found.gap + 1e-12
    assert found.solved


@pytest.mark.parametrize("name", DOMAINS)
def test_projections_are_nearest_points_and_falls_are_attained(name):
    domain = DOMAINS[name]
    for point in 3 * np.random.default_rng(1).normal(size=(20, 5)):
        nearest = domain.project(point)
        assert domain.linear_gap(nearest, nearest - point) == pytest.approx(0, abs=1e-9)
        farthest = domain.project(-1e7 * point)
        assert domain.linear_gap(nearest, point) == pytest.approx(
            point @ (nearest - farthest), abs=1e-5
        )


@pytest.mark.parametrize("scale", [1e-12, 1, 1e5])
def test_a_curved_function_is_solved_in_any_units(scale):
    def gradient_x(x, y):
        return scale * (softmax(x) + COUPLING @ y)

    found = solve_saddle(gradient_x, lambda x, y: scale * x @ COUPLING, DOMAINS["ball"], Simplex(5))
    assert found.gap <= 1e-5 * min(scale, 0.1)


def test_running_out_is_reported():
    with pytest.warns(UnsolvedWarning, match="out of iterations"):
        found = solve_saddle(
            lambda x, y: y, lambda x, y: x, Box(-1, 3), Box(-1, 2), max_iterations=2
        )
    assert not found.solved


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda x, y: -x, "not those of a function that is convex in x"),
        (lambda x, y: [1, 2], "gave 2 numbers, for 1 in x"),
        (lambda x, y: np.nan, "must be finite"),
    ],
)
def test_unsuitable_gradients_are_refused(gradient, message):
    with pytest.raises(InputError, match=message):
        solve_saddle(gradient, lambda x, y: 0 * y, Box(-1, 3), Box(0, 1))


@pytest.mark.parametrize(
    "make", [lambda: Simplex(0), lambda: Box(1, 0), lambda: Box(0, np.inf), lambda: Ball([0], -1)]
)
def test_an_empty_or_unbounded_domain_is_refused(make):
    with pytest.raises(InputError, match="must"):
        make()
