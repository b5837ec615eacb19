"""The hindsight oracles, against R opera's values and against brute force."""

import itertools
import json

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.backtest.oracles import OracleData, hindsight, solvers
from hedgerow.backtest.oracles.switching import best_switching, forced_switches
from hedgerow.schema.table import Table
from hedgerow.tables import read_table, settings_for

LEVELS = np.array([0.1, 0.5, 0.9])
POINT_LOSSES = ["square", "absolute", "percentage", "pinball"]
CASES = [*POINT_LOSSES, "quantiles", "brier", "log"]


def make_case(case, rounds=40, asleep=0.0, seed=0):
    """Predictions by round, expert and component; outcomes; options; and the loss, restated."""
    rng = np.random.default_rng(seed)
    outcomes = rng.normal(10, 2, rounds)
    values = outcomes[:, None, None] + rng.normal(
        [[0.5], [-1], [0]], [[1], [1], [2]], (rounds, 3, 1)
    )
    y, options = outcomes[:, None], {"loss": case}
    if case in ("brier", "log"):
        values, outcomes = rng.dirichlet([2, 2, 2], (rounds, 3)), rng.integers(3, size=rounds)
        y, options = np.eye(3)[outcomes], options | {"classes": list("xyz")}
    elif case == "quantiles":
        values, options = values + np.array([-1, 0, 1]), {"levels": LEVELS.tolist()}
    elif case == "pinball":
        options["level"] = 0.9
    loss = {
        "square": lambda p: (p - y) ** 2,
        "absolute": lambda p: abs(p - y),
        "percentage": lambda p: abs(p - y) / abs(y),
        "pinball": lambda p: ((p > y) - 0.9) * (p - y),
        "quantiles": lambda p: ((p > y) - LEVELS) * (p - y) / 3,
        "brier": lambda p: (p - y) ** 2,
        "log": lambda p: -y * np.log(p),
    }[case]
    absent = rng.random((rounds, 3)) < asleep
    values[absent & ~absent.all(axis=1, keepdims=True)] = np.nan
    return values, outcomes.astype(float), options, lambda p: loss(p).sum(axis=-1)


def oracles(values, outcomes, options, switches=None, **keys):
    labels = list(map(str, options.get("classes", options.get("levels", []))))
    kind = "probabilities" if "classes" in options else "quantiles" if labels else "point"
    names, rounds = list("abcde")[: values.shape[1]], list(map(str, range(len(values))))
    values = values if labels else values[:, :, 0]
    table = Table(
        names, rounds, values, outcomes, kind=options.get("kind", kind), labels=labels, **keys
    )
    return hindsight(OracleData(table, settings_for(table, options)), switches)


def blends(values, weights):
    awake = ~np.isnan(values[:, :, 0])
    return np.einsum("wn,tnd->wtd", weights, np.nan_to_num(values)) / (weights @ awake.T)[..., None]


@pytest.mark.parametrize("name", ["electric", "sleeping"])
def test_operas_oracles(shared, name):
    folder = shared / "reference"
    expected = json.loads((folder / "index.json").read_text())[name]["oracles"]
    table = read_table(folder / f"{name}.csv").table
    data, rounds = OracleData(table, settings_for(table, {})), len(table.rounds)
    found = hindsight(data)
    for oracle, reference in expected.items():
        if "mean_loss" in reference:
            assert found[oracle].loss / rounds == pytest.approx(reference["mean_loss"], rel=1e-6)
            weights = [found[oracle].weights.get(expert, 0) for expert in table.experts]
            assert weights == pytest.approx(reference["coefficients"], abs=1e-3)
    by_switches = expected.get("shifting", {}).get("mean_loss_by_max_switches", [])
    for switches, loss in enumerate(by_switches):
        assert best_switching(data.losses, data.keys, switches) / rounds == pytest.approx(loss)


@pytest.mark.parametrize("asleep", [0, 0.3])
@pytest.mark.parametrize("case", CASES)
def test_no_weights_on_a_grid_beat_the_convex_oracle(case, asleep):
    values, outcomes, options, loss = make_case(case, asleep=asleep)
    found = oracles(values, outcomes, options)["convex"]
    weights = np.array([list(found.weights.values())])
    assert (weights.min() >= 0, weights.sum()) == (True, pytest.approx(1))
    assert loss(blends(values, weights)).sum() == pytest.approx(found.loss, rel=1e-9)
    grid = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) + 1e-9
    nearby = weights * np.random.default_rng(0).lognormal(0, 1e-3, (500, 3))
    least = loss(blends(values, np.vstack([grid, nearby]))).sum(axis=1).min()
    assert found.loss <= least * (1 + 1e-7)


@pytest.mark.parametrize("case", POINT_LOSSES)
def test_the_best_expert_and_linear_blend_give_a_sleeper_the_mean(case):
    values, outcomes, options, loss = make_case(case, rounds=14, asleep=0.1)
    found = oracles(values, outcomes, options)
    filled = np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)[:, :, 0]
    assert found["expert"].loss == pytest.approx(loss(filled.T[..., None]).sum(axis=1).min())
    # A piecewise-linear loss is least where the blend passes through three of the outcomes.
    fits = [*map(list, itertools.combinations(range(14), 3)), slice(None)]
    weights = np.array([np.linalg.lstsq(filled[rows], outcomes[rows])[0] for rows in fits])
    totals = loss((weights @ filled.T)[..., None]).sum(axis=1)
    assert found["linear"].loss == pytest.approx(totals.min(), rel=1e-8)
    assert list(found["linear"].weights.values()) == pytest.approx(weights[totals.argmin()])


@pytest.mark.parametrize("seed", range(4))
def test_switching_against_every_sequence(seed):
    values, outcomes, options, loss = make_case("square", rounds=12, asleep=0.35, seed=seed)
    losses = np.nan_to_num(loss(values.transpose(1, 0, 2)).T, nan=np.inf)
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    for most in range(6):
        allowed = paths[np.count_nonzero(np.diff(paths), axis=1) <= most]
        least = sum(losses[first::2][range(6), allowed].sum(axis=1).min() for first in (0, 1))
        found = oracles(values, outcomes, options, most, series=["x", "y"] * 6)["switching"]
        if least == np.inf:
            assert (found.loss, "absences force" in found.reason) == (None, True)
        else:
            assert found.loss == pytest.approx(least)


@pytest.mark.parametrize("switches", [0, 1, 5, 40])
def test_switching_past_many_absences(switches):
    values, _, _, loss = make_case("square", rounds=300, asleep=0.2)
    losses, keys = loss(values.transpose(1, 0, 2)).T, np.repeat([0, 1], [200, 100])
    switches += forced_switches(losses, keys)
    total = 0
    for of_key in np.split(np.nan_to_num(losses, nan=np.inf), [200]):
        least = np.zeros((switches + 1, 3))
        for row in of_key:
            least = row + np.minimum(least, np.append(np.inf, least[:-1].min(axis=1))[:, None])
        total += least.min()
    assert best_switching(losses, keys, switches) == pytest.approx(total)


@pytest.mark.parametrize("case", ["absolute", "percentage", "pinball", "quantiles"])
def test_merging_a_programs_terms_changes_no_oracle(case, monkeypatch):
    values, outcomes, options, _ = make_case(case, rounds=1000)
    whole = oracles(values, outcomes, options)
    monkeypatch.setattr(solvers, "_FEW_TERMS", 0)
    for name, oracle in oracles(values, outcomes, options).items():
        assert oracle.loss == pytest.approx(whole[name].loss, rel=1e-9)


@pytest.mark.parametrize("asleep", [0, 0.3])
@pytest.mark.parametrize(("case", "power"), [("square", 2), ("absolute", 1), ("percentage", 0)])
def test_units_and_a_wild_expert_cost_no_accuracy(case, power, asleep):
    values, outcomes, options, _ = make_case(case, asleep=asleep)
    plain = oracles(values, outcomes, options)
    for scale in (1e-9, 1e9):
        for name, found in oracles(values * scale, outcomes * scale, options).items():
            assert found.loss / scale**power == pytest.approx(plain[name].loss, rel=1e-6)
    wild = oracles(np.hstack([values, values[:, :1] * 1e12]), outcomes, options)
    assert wild["convex"].loss <= plain["convex"].loss * (1 + 1e-6)


@pytest.mark.parametrize("case", ["square", "absolute"])
def test_twin_perfect_and_absent_experts(case):
    values, outcomes, options, _ = make_case(case)
    plain = oracles(values, outcomes, options)
    padded = np.hstack([values, values[:, :1], values[:, :1] * np.nan])
    for name, found in oracles(padded, outcomes, options).items():
        assert found.loss == pytest.approx(plain[name].loss)
    perfect = oracles(np.hstack([values, outcomes[:, None, None]]), outcomes, options)
    assert [found.loss for found in perfect.values()] == pytest.approx([0] * 4, abs=1e-9)


def test_actions_have_a_best_action_and_a_best_sequence():
    losses = np.array([[-1, 1], [np.nan, 2], [5, 0]])[..., None]
    found = oracles(losses, np.zeros(3), {"kind": "actions"}, 1)
    assert {name: oracle.loss for name, oracle in found.items()} == {"expert": 3, "switching": 1}


@pytest.mark.parametrize("rounds", [0, 2])
def test_nothing_to_score_is_an_error(rounds):
    with pytest.raises(InputError, match="no round has both"):
        oracles(np.ones((rounds, 2, 1)), np.full(rounds, np.nan), {})
