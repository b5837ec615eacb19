"""Regret and speed under bandit feedback, beside River's Exp3, UCB and Thompson sampling."""

import argparse
import statistics
import time

import numpy as np
from river import bandit, proba

from hedgerow import Mixture

ROUNDS = 20_000


class Ours:
    """As a River policy, which is told a reward."""

    def __init__(self, actions, seed):
        self._mix = Mixture(feedback="bandit", experts=list(map(str, actions)), seed=seed)

    def pull(self, _actions):
        return int(self._mix.choose().action)

    def update(self, _action, reward):
        self._mix.update(1.0 - reward)


POLICIES = {
    "Hedgerow": Ours,
    "Exp3": lambda _, seed: bandit.Exp3(gamma=0.03, seed=seed),
    "UCB": lambda _, seed: bandit.UCB(delta=0.5, seed=seed),
    "Thompson": lambda _, seed: bandit.ThompsonSampling(proba.Beta(seed=seed), seed=seed),
}


def chances(first, later):
    """Ten actions that lose half of the time, but for these in each half of the rounds."""
    table = np.full((ROUNDS, 10), 0.5)
    for half, given in zip(np.split(table, 2), (first, later), strict=True):
        half[:, list(given)] = list(given.values())
    return table


def by_chance(table):
    """The regret is to the best action of each round."""

    def play(policy, actions, rng):
        rewards, regret = (rng.random(table.shape) >= table).tolist(), -table.min(axis=1).sum()
        for number in range(ROUNDS):
            action = policy.pull(actions)
            policy.update(action, rewards[number][action])
            regret += table[number, action]
        return regret

    return 10, play


def against(opponent):
    """The opponent gives a round's losses before the draw. The regret is to the best action."""

    def play(policy, actions, _rng):
        regrets = np.zeros(len(actions))
        for number in range(ROUNDS):
            losses = np.array(opponent(number, policy))
            action = policy.pull(actions)
            policy.update(action, bool(losses[action] == 0))
            regrets += losses[action] - losses
        return regrets.max()

    return 2, play


def predicting(_number, policy):
    """Punishes what the policy pulls in a trial. A random one then pulls afresh."""
    tried = policy.pull([0, 1])
    return [float(tried == action) for action in (0, 1)]


def ruined_start(number, _policy):
    """The second action only loses at first, and then never, while the first loses now and then."""
    return [0.0, 1.0] if number < ROUNDS // 20 else [float(number % 3 == 0), 0.0]


GAMES = {
    "One action at 0.4": by_chance(chances({3: 0.4}, {3: 0.4})),
    "Halfway it goes to 0.6, and another to 0.4": by_chance(chances({3: 0.4}, {3: 0.6, 7: 0.4})),
    "Halfway it stays, and another goes to 0.3": by_chance(chances({3: 0.4}, {3: 0.4, 7: 0.3})),
    "The action of a trial draw always loses": against(predicting),
    "The best action loses its first 1,000 rounds": against(ruined_start),
}


def microseconds(step, rounds):
    losses = (np.random.default_rng().random(rounds) < 0.5).astype(float).tolist()
    start = time.perf_counter()
    step(losses)
    return (time.perf_counter() - start) / rounds * 1e6


def timings(count, rounds):
    """Each takes its turn with River's Exp3."""
    names = list(map(str, range(count)))

    def river(losses):
        policy = bandit.Exp3(gamma=0.001, seed=0)
        for loss in losses:
            policy.update(policy.pull(names), loss)

    def unnamed(losses):
        mix = Mixture(feedback="bandit", experts=names)
        for loss in losses:
            mix.choose()
            mix.update(loss)

    def with_probabilities(losses):
        mix = Mixture(feedback="bandit", experts=names)
        for loss in losses:
            action, _ = mix.choose()
            mix.update({action: loss})

    def named(losses):
        mix = Mixture(feedback="bandit", experts=names)
        for number, loss in enumerate(losses):
            mix.choose(round=number)
            mix.update(loss, round=number)

    steps = river, unnamed, with_probabilities, named
    runs = [[microseconds(step, rounds) for step in steps] for _ in range(7)]
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="0 for the speed alone")
    seeds = range(1000, 1000 + parser.parse_args().seeds)
    print_row("Mean regret", *POLICIES)
    print_row(*["---"] * (1 + len(POLICIES)))
    for title, (count, play) in GAMES.items() if seeds else ():
        actions = list(range(count))
        regrets = (
            [play(make(actions, seed), actions, np.random.default_rng(seed)) for seed in seeds]
            for make in POLICIES.values()
        )
        print_row(title, *(f"{np.mean(each):,.0f}" for each in regrets))

    print()
    print_row("Actions", "River's Exp3, µs", "`Mixture`", "With probabilities", "Named rounds")
    print_row(*["---"] * 5)
    for count, rounds in ((3, 100_000), (10, 100_000), (100, 20_000), (1000, 4000)):
        theirs, *ours = timings(count, rounds)
        print_row(f"{count:,}", f"{theirs:.3g}", *(f"{theirs / each:.2g}x" for each in ours))


if __name__ == "__main__":
    main()
