"""Seeded tasks and events, with few names and values, so that events often bear on each other."""

import json
from collections import Counter

import numpy as np

from hedgerow.schema.blocks import pack, unpack
from hedgerow.schema.changes import Pause, Pin, Rename, Resume, Retire, Set, Unpin
from hedgerow.schema.events import encode
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.schedule import prediction_blocks
from hedgerow.schema.settings import make_settings
from hedgerow_producer.blocks import as_table, packed_blocks

EXPERTS = ("a", "b", "c")
_SERIES = ("", "", "", "north", "south", "lake")  # These cover two partitions, or three.
_LABELS = {"probabilities": ("H", "D", "A"), "quantiles": ("0.1", "0.5", "0.9")}


def random_rule(rng, kind):
    return rng.choice([name for name, listing in RULES.items() if kind in listing.kinds])


def random_settings(rng, kind, *, tight=False, partitions=1, **limits):
    """With `tight`, the limits may be low enough for a few events to reach."""
    options = {
        "kind": kind,
        "rule": random_rule(rng, kind),
        "experts": rng.choice([(), EXPERTS[:2]]),
        "deadline": rng.choice([None, 0.05, 2]),
        "pool": rng.random() < 0.3,
        "backfill": kind != "actions" and rng.random() < 0.3,
    }
    if kind == "actions" and rng.random() < 0.5:
        options |= {"feedback": "bandit", "rule": None}
    if partitions > 1:
        labels = {"classes" if kind == "probabilities" else "levels": _LABELS.get(kind)}
        options |= {"partitions": partitions, **labels}
    if tight and rng.random() < 0.3:
        options |= {"max_open_rounds": 2, "history_bytes": 1024, "max_experts": 3, "max_series": 3}
    return make_settings(**options | limits)


def random_batch(rng, kind, newest, size):
    """A list of events about rounds up to `newest`, or the arguments of `send_block`."""
    if rng.random() < 0.2:
        return _block(rng, kind, newest, size)
    return [_event(rng, kind, newest - rng.randrange(2)) for _ in range(size)]


def random_changes(rng, kind, history_bytes):
    """One change, and perhaps the one that ends it."""
    name = rng.choice(EXPERTS)
    settings = [
        {"max_open_rounds": 1, "history_bytes": history_bytes},
        {"experts": rng.sample(EXPERTS, rng.randrange(3))},
        {
            "deadline": rng.choice([None, 0.05, 2]),
            "backfill": kind != "actions" and rng.random() < 0.5,
        },
    ]
    changes = [
        [Pause(name), Resume(name)],
        [Retire(name), Resume(name)],
        [Pin(name, rng.choice([0.3, 1])), Unpin(name)],
        [Rename(name, name.upper()), Rename(name.upper(), name)],
        [Set(rng.choice(settings))],
    ]
    return rng.choice(changes)[: rng.randint(1, 2)]


def random_backtest(rng, kind, rounds):
    """A packed block of a new expert's predictions, for rounds that events may be about."""
    values = np.array([[_numbers(rng, kind)] for _ in rounds])
    labels = {"classes" if kind == "probabilities" else "levels": _LABELS.get(kind)}
    options = {"kind": "point" if kind == "actions" else kind, **labels}
    series = rng.choices(_SERIES, k=len(rounds))
    [block] = prediction_blocks(as_table(rounds, ["added"], values, None, series, None, options))
    return pack(block)


def passing(batch, rounds_each):
    """The batch with an expert and a series that are replaced every few rounds."""

    def renamed(name, round):
        era = int(round[1:]) // rounds_each
        return f"{name}{era}" if name in ("c", "south") else name

    if not isinstance(batch, list):
        return batch | {"experts": [renamed(name, batch["rounds"][0]) for name in EXPERTS]}
    for event in batch:
        for key in event.keys() & {"series", "expert"}:
            event[key] = renamed(event[key], event["round"])
        if "values" in event:
            event["values"] = {renamed(k, event["round"]): v for k, v in event["values"].items()}
        if "actions" in event:
            event["actions"] = [renamed(name, event["round"]) for name in event["actions"]]
    return batch


def as_entry(batch):
    """The field and payload that carry a batch."""
    if isinstance(batch, list):
        return "json", json.dumps(batch).encode()
    arrays = [batch[name] for name in ("rounds", "experts", "predictions", "outcomes", "series")]
    options = {name: batch.get(name) for name in ("kind", "classes", "levels")}
    [payload] = packed_blocks(as_table(*arrays, None, options))
    return "block", payload


def events_in(field, payload):
    """The events of an entry, each in one spelling, however they were batched or packed."""
    if field == "block":
        payload = encode(list(unpack(payload).events()))
    return Counter(
        json.dumps({k: v for k, v in event.items() if v is not False and v != ""}, sort_keys=True)
        for event in json.loads(payload)
    )


def _event(rng, kind, number):
    key = {"round": f"r{number}", "series": rng.choice(_SERIES)}
    some = rng.sample(EXPERTS, rng.randint(1, 3)) + [f"new{number % 9}"] * (rng.random() < 0.1)
    revise = rng.random() < 0.4
    if kind == "actions":
        losses = {name: rng.randrange(5) / 4 for name in some}
        asking = [{"type": "choose", "actions": some}] * 2
        settling = {"type": "losses", "values": losses, "revise": revise}
    else:
        lane = {"horizon": rng.choice(["", "", "", "2"])}
        values = {name: _value(rng, kind) for name in some}
        asking = [
            {"type": "prediction", "expert": some[0], "value": values[some[0]], **lane},
            {"type": "predictions", "values": values, **lane},
        ]
        classes = [*_LABELS["probabilities"] * 4, "new"]
        result = rng.choice(classes) if kind == "probabilities" else rng.randrange(5) / 4
        settling = {"type": "outcome", "value": result, "revise": revise}
    return rng.choices([*asking, settling, {"type": "void"}], [6, 4, 5, 1])[0] | key


def _value(rng, kind):
    numbers = _numbers(rng, kind)
    return dict(zip(_LABELS[kind], numbers, strict=True)) if kind in _LABELS else numbers


def _numbers(rng, kind):
    if kind not in _LABELS:
        return rng.random()
    numbers = sorted(rng.random() for _ in _LABELS[kind])
    return numbers if kind == "quantiles" else [number / sum(numbers) for number in numbers]


def _block(rng, kind, newest, rows):
    """Its first round is one that events are about too, and the rest are its own."""
    block = {
        "rounds": [f"r{newest}", *(f"b{rng.getrandbits(40)}" for _ in range(rows))],
        "experts": EXPERTS,
        "predictions": np.array([[_numbers(rng, kind) for _ in EXPERTS] for _ in range(rows + 1)]),
        "outcomes": [rng.choice([0, 1, 2, np.nan]) for _ in range(rows + 1)],
        "series": rng.choice([None, "north", rng.choices(_SERIES, k=rows + 1)]),
        "kind": kind,
    }
    if kind == "probabilities":
        named = [None if np.isnan(place) else _LABELS[kind][place] for place in block["outcomes"]]
        return block | {"classes": _LABELS[kind], "outcomes": named}
    if kind == "quantiles":
        return block | {"levels": list(map(float, _LABELS[kind]))}
    return block | {"outcomes": None} if kind == "actions" else block
