"""Seeded logs of events."""

from support.helpers import TICK, outcome, prediction, predictions, void


def random_log(rng, length=400):
    """Few names and few values, so that repeats, conflicts and late events are common."""
    log, now = [], 0
    for step in range(length):
        now += rng.randrange(30)
        number = max(0, step // 8 + rng.randrange(-4, 2))
        round = f"é{number}" * (1 + number % 5)
        series = {"series": rng.choice(["", "north"])}
        lane = {**series, "horizon": rng.choice(["", "1", "2"])}
        experts = [f"e{expert}" for expert in range(2 + step // 25)]

        def value():
            return rng.choice([None, 0.0, 1.0, 2.0, rng.random(), rng.random()])

        some = {name: value() for name in rng.sample(experts, rng.randint(1, len(experts)))}
        choices = [
            prediction(round, rng.choice(experts), value(), **lane),
            predictions(round, some, **lane),
            outcome(round, rng.choice([0.0, 1.0, 1.5]), revise=rng.random() < 0.3, **series),
            void(round, **series),
            TICK,
            rng.choice(log)[0] if log else TICK,
        ]
        log.append((rng.choices(choices, [10, 3, 3, 1, 1, 3])[0], now))
    return log


def random_policy(rng):
    return {
        "experts": rng.choice([(), ("e0", "e1")]),
        "deadline": rng.choice([None, 0.125]),
        "pool": rng.random() < 0.5,
        "backfill": rng.random() < 0.4,
    }
