"""A task's events, with series, horizons, delays, sleepers, newcomers and corrections."""

import numpy as np

from support.helpers import outcome, prediction, predictions, void

SERIES = ("north", "=1+1")


def make_life(kind, seed, rounds=60):
    """Every correction is made within the first half. Twenty experts join, one at a time."""
    rng, timed = np.random.default_rng(seed), []
    for number in range(rounds):
        for series in SERIES:
            keys, truth = {"round": f"r{number}", "series": series}, rng.normal()
            known = [f"e{n}" for n in range(3 + number // 3)]
            awake = [name for name in known if name == "e0" or rng.random() < 0.8]
            start = number + rng.random()
            timed += _asking(kind, rng, keys, awake, truth, start)
            settled_at = start + 1.5 + 4 * rng.random()
            timed.append(
                (settled_at, _settling(kind, rng, keys, awake, truth + 5 * (number % 7 == 1)))
            )
            if number < 0.35 * rounds and number % 7 in (1, 4):
                revision = _settling(kind, rng, keys, awake, truth) | {"revise": True}
                fix = revision if number % 7 == 1 else void(**keys)
                timed.append((settled_at + 3 * rng.random(), fix))
            if number % 9 == 0 and kind != "actions":
                late = prediction(expert="e0", value=_value(kind, 9.0), horizon="1", **keys)
                timed.append((settled_at + 0.01, late))
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def corrected(life):
    """The same events, had each outcome been right the first time."""
    settling = ("outcome", "losses", "void")
    last = {(e["series"], e["round"]): e for e in life if e["type"] in settling}
    events = []
    for event in life:
        if event["type"] not in settling:
            events.append(event)
        elif (final := last.pop((event["series"], event["round"]), None)) and final[
            "type"
        ] != "void":
            events.append(final)
    return events


def _asking(kind, rng, keys, awake, truth, start):
    if kind == "actions":
        return [(start, {"type": "choose", "actions": awake, **keys})]
    said = [
        {name: _value(kind, truth + rng.normal() * (0.5 + int(name[1:]) % 3)) for name in awake}
        for _ in range(2)
    ]
    one_by_one = [
        (start + rng.random(), prediction(expert=name, value=value, horizon="1", **keys))
        for name, value in said[0].items()
    ]
    return [(start, predictions(values=said[1], horizon="2", **keys)), *one_by_one]


def _value(kind, number):
    if kind == "probabilities":
        chance = 0.9 / (1 + np.exp(-number))
        return {"up": chance, "down": 0.9 - chance, "@flat": 0.1}
    return {"0.1": number - 1, "0.9": number + 1} if kind == "quantiles" else number


def _settling(kind, rng, keys, awake, truth):
    if kind == "actions":
        return {"type": "losses", "values": {name: rng.random() for name in awake}, **keys}
    named = "@flat" if truth > 2 else "up" if truth > 0 else "down"
    return outcome(value=named if kind == "probabilities" else truth, **keys)
