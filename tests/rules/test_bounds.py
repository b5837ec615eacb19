"""EWA's regret bounds, on random sequences and on sequences chosen against it."""

import math

import numpy as np
import pytest

from hedgerow import Mixture, replay

LOSSES = ["square", "absolute", "pinball"]  # Each is in [0, 1] for values in [0, 1].


def random_sequence(rng, rounds, experts):
    outcomes = rng.random(rounds)
    noise = rng.normal(size=(rounds, experts)) * rng.uniform(0.02, 0.6, experts)
    return np.clip(outcomes[:, None] + noise, 0, 1), outcomes


def coin_flips(rng, rounds, experts):
    """The lower bound's sequence: no one knows anything, but someone is lucky."""
    return rng.integers(2, size=(rounds, experts)) * 1.0, rng.integers(2, size=rounds) * 1.0


def alternating(rng, rounds, experts):
    """Whoever leads is wrong next, which ruins following the leader."""
    values = np.tile(np.arange(experts) % 2 * 1.0, (rounds, 1))
    return values, np.concatenate([[0.25], np.arange(1, rounds) % 2])


def late_switch(rng, rounds, experts):
    values = np.tile(np.arange(experts) == 0, (rounds, 1)) * 1.0
    return values, (np.arange(rounds) > 0.45 * rounds) * 1.0


def adaptive(rng, rounds, experts, **options):
    """Sees each forecast, and picks the outcome that is further from it."""
    mix, values, outcomes = (
        Mixture(rule="ewa", **options),
        rng.integers(2, size=(rounds, experts)) * 1.0,
        [],
    )
    for row in values:
        outcomes.append(float(mix.predict(row) < 0.5))
        mix.update(outcomes[-1])
    return values, np.array(outcomes)


def one_nearly_perfect(rng, rounds, experts, **options):
    """Adaptive too, and tight for a small best loss: the leading half is always wrong."""
    mix, values, outcomes = (
        Mixture(rule="ewa", experts=list(map(str, range(experts))), **options),
        [],
        [],
    )
    for step in range(min(rounds, 40)):
        ranks = np.argsort(np.argsort(list(mix.weights.values()), kind="stable"))
        values.append(ranks % 2 * 1.0)
        mix.predict(values[-1])
        outcomes.append(1 - values[-1][0] if step == 0 else values[-1][0])
        mix.update(outcomes[-1])
    return np.array(values), np.array(outcomes)


SEQUENCES = [random_sequence, coin_flips, alternating, late_switch, adaptive, one_nearly_perfect]


def sequences(make, loss, eta_for):
    """Seeded cases of one kind, with the rate that an adaptive adversary played against."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rounds, experts = int(rng.choice([5, 60, 600])), int(rng.choice([2, 3, 10, 40]))
        eta = eta_for(rng, rounds, experts)
        options = {"loss": loss, "eta": eta} if make in (adaptive, one_nearly_perfect) else {}
        yield *make(rng, rounds, experts, **options), eta


def best_loss(values, outcomes, loss):
    errors = np.abs(values - outcomes[:, None])
    losses = {"square": errors**2, "absolute": errors, "pinball": errors / 2}[loss]
    return losses.sum(axis=0).min()


def tuned_rate(experts, best):
    return math.log(1 + math.sqrt(2 * math.log(experts) / best))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("make", SEQUENCES)
def test_the_bound_for_a_fixed_rate(make, loss):
    for values, outcomes, eta in sequences(make, loss, lambda rng, *_: 10 ** rng.uniform(-2, 1.3)):
        result, best = (
            replay(values, outcomes, rule="ewa", loss=loss, eta=eta),
            best_loss(values, outcomes, loss),
        )
        most = (eta * best + math.log(values.shape[1])) / (1 - math.exp(-eta))
        assert result.loss <= most + 1e-9
        assert result.regret <= result.summary.regret_bound + 1e-9
        # Hoeffding's lemma allows each round a gap of eta / 8.
        textbook = math.log(values.shape[1]) / eta + eta * len(values) / 8
        assert result.summary.regret_bound <= textbook + 1e-9


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("make", SEQUENCES)
def test_the_bound_for_the_tuned_rate(make, loss):
    for values, outcomes, played in sequences(make, loss, lambda _, t, n: tuned_rate(n, t)):
        experts, best = values.shape[1], best_loss(values, outcomes, loss)
        # An adaptive sequence is only known afterwards, so there the rate came from L* <= T.
        ceiling_played = 2 * math.log(experts) / math.expm1(played) ** 2
        for ceiling in (max(best, 1e-9), ceiling_played):
            result = replay(
                values, outcomes, rule="ewa", loss=loss, eta=tuned_rate(experts, ceiling)
            )
            slack = math.sqrt(2 * ceiling * math.log(experts)) + math.log(experts)
            assert result.loss <= best + slack + 1e-9


def test_the_sequences_do_break_a_badly_tuned_rate():
    values, outcomes = alternating(None, 600, 2)
    result = replay(values, outcomes, rule="ewa", loss="absolute", eta=50)
    assert result.regret > 10 * (math.sqrt(2 * 300 * math.log(2)) + math.log(2))


@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize("options", [{}, {"gradient": True}, {"eta": 0.1}], ids=str)
@pytest.mark.parametrize("make", SEQUENCES)
def test_a_bound_that_is_shown_holds_in_any_units(make, options, scale):
    for values, outcomes, _ in sequences(make, "square", lambda *_: options.get("eta")):
        summary = replay(scale * values, scale * outcomes, rule="ewa", **options).summary
        assert summary.regret <= summary.regret_bound * (1 + 1e-12)


def test_the_bound_adds_up_over_series():
    together, bounds = Mixture(rule="ewa", eta=0.5), []
    for series in range(3):
        values, outcomes = late_switch(None, 50, 2)
        bounds.append(replay(values, outcomes, rule="ewa", eta=0.5).summary.regret_bound)
        for row, known in zip(values, outcomes, strict=True):
            together.predict(row, series=series)
            together.update(known, series=series)
    assert together.summary().regret_bound == pytest.approx(sum(bounds))


def test_no_bound_is_shown_where_none_holds():
    own = (lambda z, y: abs(z - y) ** 0.5, lambda z, y: 1.0)
    for options, reason in [
        ({"rule": "ewa", "forget": 0.9}, "forgetting"),
        ({"rule": "ewa", "loss": own, "gradient": True}, "convex"),
        ({"rule": "mlpol"}, "mlpol"),
    ]:
        summary = replay([[0, 1]], [1], **options).summary
        assert summary.regret_bound is summary.bound_terms is None
        assert reason in summary.no_bound_because


@pytest.mark.parametrize("make", SEQUENCES)
def test_hedge_keeps_the_same_bounds_on_its_expected_loss(make):
    for values, outcomes, eta in sequences(make, "absolute", lambda rng, *_: rng.choice([0.1, 2])):
        losses = np.abs(values - outcomes[:, None])
        best, choices = losses.sum(axis=0).min(), math.log(losses.shape[1])
        fixed, tuned, self_tuned = (
            replay(losses, kind="actions", eta=rate)
            for rate in (eta, tuned_rate(losses.shape[1], max(best, 1e-9)), None)
        )
        assert fixed.loss <= (eta * best + choices) / -math.expm1(-eta) + 1e-9
        assert tuned.loss <= best + math.sqrt(2 * max(best, 1e-9) * choices) + choices + 1e-9
        assert self_tuned.regret <= self_tuned.summary.regret_bound + 1e-9


def test_hedge_keeps_its_bound_when_its_favourite_always_loses():
    mix = Mixture(kind="actions", experts=list("abcd"), eta=0.2)
    for _ in range(1000):
        chances = mix.choose().probabilities
        mix.update({action: float(action == max(chances, key=chances.get)) for action in chances})
    assert 0 < mix.regret <= mix.summary().regret_bound < 100
