"""Learning from the drawn action's loss alone: how well, and how honestly it is reported."""

import math

import numpy as np
import pytest

from hedgerow import Mixture, replay

ROUNDS = 20_000


def steady(rounds=ROUNDS):
    chances = np.full((rounds, 10), 0.5)
    chances[:, 3] = 0.4
    return chances


def switching():
    chances = steady()
    chances[ROUNDS // 2 :, [3, 7]] = 0.6, 0.4
    return chances


def played(chances, seed, shift=0.0, scale=1.0):
    losses = shift + scale * (np.random.default_rng(seed).random(chances.shape) < chances)
    return replay(losses, feedback="bandit", seed=seed), losses


def shortfall(probabilities, chances):
    """The expected loss, over that of the best action of each round."""
    return (probabilities * chances).sum() - chances.min(axis=1).sum()


@pytest.mark.parametrize(("make", "most"), [(steady, 330), (switching, 620)])
def test_the_mean_regret(make, most):
    chances = make()
    assert np.mean([shortfall(played(chances, s)[0].forecasts, chances) for s in range(10)]) < most


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-40), (0, 1e40), (1000, 1), (-5, 3)])
def test_neither_units_nor_level_matter(shift, scale):
    plain, other = (played(steady(600), 1, *how)[0] for how in ((), (shift, scale)))
    assert other.forecasts == pytest.approx(plain.forecasts, abs=1e-6)
    assert other.regret / scale == pytest.approx(plain.regret, abs=1e-5)


def test_only_the_drawn_loss_has_any_effect():
    first, losses = played(steady(500), 2)
    hidden, rows = np.full_like(losses, 9.0), np.arange(500)
    drawn = list(map(int, first.actions))
    hidden[rows, drawn] = losses[rows, drawn]
    second = replay(hidden, feedback="bandit", seed=2)
    assert (second.actions, second.summary) == (first.actions, first.summary)
    assert first.loss == losses[rows, drawn].sum()


def test_the_margins_cover_the_losses_that_were_not_seen():
    covered = []
    for seed in range(20):
        result, losses = played(steady(4000), seed)
        summary = result.summary
        assert (summary.estimated, summary.regret_bound) == (True, None)
        assert summary.regret_margin == summary.experts[summary.best_expert].loss_margin
        assert result.curves.regret[-1] == pytest.approx(summary.regret)
        covered += [
            abs(record.loss - losses[:, int(name)].sum()) <= record.loss_margin
            for name, record in summary.experts.items()
        ]
    assert 0.9 <= np.mean(covered) < 1


def test_an_action_that_is_seldom_drawn_is_known_as_well_as_its_own_noise_allows():
    losses = np.random.default_rng(0).normal([100, 1000], 5, (3000, 2))
    summary = replay(losses, feedback="bandit").summary
    slow = summary.experts["1"]
    assert abs(slow.loss / 3000 - 1000) < slow.loss_margin / 3000 < 5
    assert summary.weights["1"] < 0.01
    assert summary.against_mean.gain == pytest.approx(1 - 100 / 550, abs=0.05)


def punish_the_favourite(number, chances):
    return (chances == chances.max()) * 1.0


def reward_the_neglected(number, chances):
    """The first action is the best whenever it is unlikely to be tried."""
    return np.array([0.0 if chances[0] < 0.1 else 1.0, 0.5, 0.5, 0.5])


def force_restarts(number, chances):
    """The last is always the best, but every loss jumps now and then."""
    return np.array([0.3, 0.3, 0.3, 0.0]) + 0.7 * (number // 150 % 2)


def bait_and_switch(number, chances):
    return np.array([0.0, 1, 1, 1] if number < ROUNDS // 10 else [0.6, 0.4, 0.6, 0.6])


@pytest.mark.parametrize(
    "opponent", [punish_the_favourite, reward_the_neglected, force_restarts, bait_and_switch]
)
def test_an_opponent_who_knows_the_probabilities_gains_little(opponent):
    mix, regrets = Mixture(feedback="bandit", experts=list("0123")), np.zeros(4)
    for number in range(ROUNDS):
        action, probabilities = mix.choose()
        losses = opponent(number, chances := np.array([*probabilities.values()]))
        mix.update(float(losses[int(action)]))
        regrets += chances @ losses - losses
    assert regrets.max() < 2 * math.sqrt(4 * ROUNDS)


def test_late_losses_are_weighed_by_the_probabilities_of_their_own_draws():
    """The first action is good while the draws are even, and known to be so only afterwards."""
    mix, drawn = Mixture(feedback="bandit", experts="a,b"), []
    for number in range(3000):
        drawn.append(mix.choose(round=number))
        if number >= 500:
            mix.update(float(drawn[number - 500].action == "b"), round=number - 500)
    for number in np.random.default_rng(0).permutation(range(2500, 3000)).tolist():
        mix.update(2.0 * (drawn[number].action == "b"), round=number)
    weights = np.array([1 / one.probabilities["b"] * (one.action == "b") for one in drawn])
    losses = np.repeat([1.0, 2.0], [2500, 500])
    assert drawn[0].probabilities["b"] == 0.5 > 0.02 > drawn[-1].probabilities["b"]
    assert mix.summary().experts["b"].loss == pytest.approx(
        3000 * np.average(losses, weights=weights)
    )


def test_losses_that_come_300_rounds_late_cost_little_more():
    def regret(seed):
        mix, means = Mixture(feedback="bandit", experts=list("0123456789"), seed=seed), steady()[0]
        luck, drawn = np.random.default_rng(seed).random(ROUNDS), []
        for number in range(ROUNDS):
            drawn.append(means[int(mix.choose(round=number).action)])
            if (late := number - 300) >= 0:
                mix.update(float(luck[late] < drawn[late]), round=late)
        return sum(drawn) - 0.4 * ROUNDS

    assert np.mean(list(map(regret, range(5)))) < 400


def test_each_series_finds_its_own_best_among_those_on_offer():
    mix, rng = Mixture(feedback="bandit"), np.random.default_rng(0)
    means = {"eu": {"a": 1, "b": 2, "c": 2}, "us": {"b": 200, "c": 100}}
    for _ in range(1500):
        for series, offered in means.items():
            action = mix.choose(offered, series=series).action
            mix.update({action: rng.exponential(offered[action])}, series=series)
    assert mix.weights_of("eu")["a"] > 0.9 < mix.weights_of("us")["c"]
    assert mix.weights_of("us")["a"] == 0
    assert [record.rounds for record in mix.summary().experts.values()] == [1500, 3000, 3000]


def test_a_newcomer_is_tried_and_one_wild_loss_is_got_over():
    mix, rng = Mixture(feedback="bandit"), np.random.default_rng(0)
    means = {"a": 2.0, "b": 3.0}
    for number in range(4000):
        means |= {"c": 1.0} if number == 2000 else {}
        action = mix.choose(means).action
        mix.update(1e12 if number == 1000 else rng.normal(means[action]))
        assert number != 1999 or mix.weights["a"] > 0.9
    assert mix.weights["c"] > 0.9


def test_forgetting_keeps_it_exploring():
    losses = np.random.default_rng(0).normal([0, 1], 1, (3000, 2))
    kept, forgetful = (replay(losses, feedback="bandit", forget=f).weights for f in (1, 0.98))
    assert 0.5 > forgetful["1"] > 5 * kept["1"]
