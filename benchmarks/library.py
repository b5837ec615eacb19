"""Times `replay` beside a plain numpy loop, and `Mixture` beside River's EWARegressor."""

import argparse
import time
from collections import defaultdict
from functools import partial

import numpy as np
from river import base, ensemble

from harness import ETA, as_dicts, make_data, print_rates
from hedgerow import Mixture, replay
from hedgerow.schema.rule_catalog import RULES

NUMPY, RIVER = "numpy loop", "River EWARegressor"


class Column(base.Regressor):
    """Lets River treat a given prediction as a model's."""

    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def numpy_loop(names, predictions, outcomes):
    weights = np.full(len(names), 1 / len(names))
    start = time.perf_counter()
    for values, outcome in zip(predictions, outcomes, strict=True):
        weights @ values
        weights = weights * np.exp(-ETA * (values - outcome) ** 2)
        weights /= weights.sum()
    return time.perf_counter() - start


def arrays(names, predictions, outcomes, **options):
    start = time.perf_counter()
    replay(predictions, outcomes, **options)
    return time.perf_counter() - start


def vectors(names, predictions, outcomes, kind):
    """Three quantiles or classes about each prediction."""
    values = predictions[..., None] + [-1, 0, 1]
    if kind == "quantiles":
        return arrays(names, values, outcomes, levels=[0.1, 0.5, 0.9])
    odds = np.exp(values * [-1, 0, 1])
    classes = np.digitize(outcomes, [-0.5, 0.5])
    return arrays(names, odds / odds.sum(axis=2, keepdims=True), classes, kind=kind)


def hedge(names, predictions, outcomes):
    return arrays(names, np.abs(predictions - outcomes[:, None]), None, kind="actions")


def river(names, predictions, outcomes):
    model = ensemble.EWARegressor([Column(name) for name in names], learning_rate=ETA)
    rounds = list(zip(as_dicts(names, predictions), outcomes.tolist(), strict=True))
    start = time.perf_counter()
    for values, outcome in rounds:
        model.predict_one(values)
        model.learn_one(values, outcome)
    return time.perf_counter() - start


def mixture(names, predictions, outcomes, **options):
    mix = Mixture(**options)
    rounds = list(zip(as_dicts(names, predictions), outcomes.tolist(), strict=True))
    start = time.perf_counter()
    for values, outcome in rounds:
        mix.predict(values)
        mix.update(outcome)
    return time.perf_counter() - start


# Each case with the number of cells (rounds times experts) that it runs on.
GROUPS = {
    NUMPY: {
        NUMPY: (numpy_loop, 300_000),
        **{
            f"replay, {rule}": (
                partial(arrays, rule=rule),
                100_000 if rule == "ridge" else 3_000_000,
            )
            for rule in RULES
            if "point" in RULES[rule].kinds
        },
        "replay, ewa with a fixed rate": (partial(arrays, rule="ewa", eta=ETA), 3_000_000),
        "replay, auto, 3 quantiles": (partial(vectors, kind="quantiles"), 1_000_000),
        "replay, auto, 3 classes": (partial(vectors, kind="probabilities"), 1_000_000),
        "replay, Hedge": (hedge, 1_000_000),
    },
    RIVER: {
        RIVER: (river, 300_000),
        "Mixture, auto": (mixture, 300_000),
        "Mixture, ewa with a fixed rate": (partial(mixture, rule="ewa", eta=ETA), 300_000),
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experts", type=int, nargs="+", default=[3, 10, 100, 1000])
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for yardstick, cases in GROUPS.items():
        for run, _ in cases.values():
            run(*make_data(10, 3))  # Loads the kernels.
        for experts in options.experts:
            rates = defaultdict(list)
            for seed in range(options.runs):
                for name, (run, cells) in cases.items():
                    if name.endswith("ridge") and experts > RULES["ridge"].max_experts:
                        continue
                    rounds = cells // experts
                    rates[name].append(rounds / run(*make_data(rounds, experts, seed)))
            print_rates(f"{experts} experts", rates, yardstick)


if __name__ == "__main__":
    main()
