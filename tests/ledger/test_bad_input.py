"""Hostile entries, and seeded damage to blocks, events and stored state."""

import json
import random
import subprocess
import sys

import msgspec
import pytest

from faults.workload import as_entry, random_batch, random_settings
from hedgerow import Mixture
from hedgerow.errors import StateError
from hedgerow.ledger import checkpoint, running
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema import limits
from hedgerow.schema.rule_catalog import KINDS
from hedgerow.schema.settings import make_settings
from hedgerow_worker.entries import apply_entry
from support import hostile
from support.helpers import Bench, outcome, predictions

_ODD = [
    None,
    True,
    -1,
    0,
    2**63,
    1e308,
    float("nan"),
    "",
    "\0",
    "x" * 257,
    "H",
    [],
    [[]],
    ["a"],
    {},
]
_ODD += [{"a": {"a": {}}}, {"H": "x"}, {"0.5": 1e308}, *KINDS]


def damaged(rng, sound):
    """Bytes that differ: some changed, cut short, with a run removed or with one repeated."""
    while True:
        start, stop = sorted(rng.randrange(len(sound)) for _ in range(2))
        changed = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            changed[rng.randrange(len(sound))] = rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])
        choices = [
            changed,
            sound[:stop],
            sound[:start] + sound[stop:],
            sound[:stop] + sound[start:],
        ]
        if (chosen := bytes(rng.choices(choices, [6, 1, 1, 1])[0])) != sound:
            return chosen


def mistyped(rng, field, payload):
    """Well formed, but with one value of the wrong type or size."""
    if field == "json":
        event = rng.choice(events := json.loads(payload))
        event[rng.choice([*event, "values", "value"])] = rng.choice(_ODD)
        return json.dumps(events).encode()
    block = msgspec.msgpack.decode(payload)
    name = rng.choice([*block, "series", "horizons", "labels", "kind"])
    old = block.get(name)
    resized = [old[1:], old * 2, old[::-1]] if isinstance(old, bytes | list) else []
    return msgspec.msgpack.encode(block | {name: rng.choice(_ODD + 6 * resized)})


def used_ledger(rng, kind):
    """A ledger's settings and its stored parts, from several commits."""
    ledger, parts = Ledger(settings := random_settings(rng, kind)), {}
    for number in range(8):
        field, payload = as_entry(random_batch(rng, kind, number, 6))
        stamp = {b"producer": b"p", b"seq": b"%d" % number}
        apply_entry(ledger, b"%d-0" % number, {field.encode(): payload, **stamp})
        ledger.drain()
        checkpoint.merge(parts, checkpoint.changes(ledger))
    return settings, parts


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_hostile_entries_are_rejected_under_a_cap_on_memory():
    printed = subprocess.check_output([sys.executable, hostile.__file__], timeout=120)
    cases = [case for by_name in hostile.CASES.values() for case in by_name.values()]
    for line, (_, words) in zip(map(json.loads, printed.splitlines()), cases, strict=True):
        [reason] = line["reasons"]
        assert words in reason, line["name"]
        assert len(reason) <= limits.REASON_CHARACTERS, line["name"]


def test_sparse_events_are_not_all_spelt_out_at_once(monkeypatch):
    events = [predictions(n, {"a": {"7": 1}, "b": {"8": 1}}) for n in range(50)]
    events += [outcome(n, "7") for n in range(50)]
    whole, bounded = (Bench(classes=list(map(str, range(100)))) for _ in range(2))
    expected, sizes, run = whole.send(*events), [], running.run
    monkeypatch.setattr(limits, "NUMBERS_AT_ONCE", 1000)
    monkeypatch.setattr(
        "hedgerow.ledger.ledger.run",
        lambda *given: sizes.append(len(given[1].events)) or run(*given),
    )
    bounded.add(*events[:50])
    assert sum(sizes) >= 45
    assert (bounded.send(*events[50:]), bounded.finals) == (expected, whole.finals)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_entry_is_applied_or_rejected_and_the_state_stays_sound(kind):
    rejected = 0
    for seed in range(6):
        rng = random.Random(seed)
        ledger = Ledger(settings := random_settings(rng, kind))
        for number in range(60):
            while isinstance(batch := random_batch(rng, kind, number, 3), list) and number % 3:
                pass
            field, sound = as_entry(batch)
            payload = damaged(rng, sound) if rng.random() < 0.6 else mistyped(rng, field, sound)
            apply_entry(ledger, b"%d-0" % number, {field.encode(): payload})
        rejected += len({one.source for one in ledger.drain().rejections})
        reopened = checkpoint.restore(settings, checkpoint.changes(ledger))
        assert repr(reopened.summary()) == repr(ledger.summary()), seed
    assert 100 < rejected < 6 * 60


@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_to_stored_state_is_refused(kind):
    rng = random.Random(kind)
    (settings, parts), (_, strangers) = used_ledger(rng, kind), used_ledger(rng, kind)
    checkpoint.restore(settings, parts)
    for _ in range(300):
        name, other = rng.sample(sorted(parts), 2)
        without = {each: part for each, part in parts.items() if each != name}
        spoilt = rng.choice(
            [
                *[parts | {name: damaged(rng, parts[name])}] * 4,
                parts | {name: parts[other], other: parts[name]},
                parts | {name: strangers.get(name, b"")},
                parts | {f"{name}0": parts[name]},
                without | {f"{name}0": parts[name]},
                without,
            ]
        )
        if spoilt != parts:
            with pytest.raises(StateError):
                checkpoint.restore(settings, spoilt)


@pytest.mark.parametrize("other", [{"rule": "mlpol"}, {"pool": True}, {"kind": "quantiles"}])
def test_state_is_refused_under_settings_that_lay_it_out_differently(other):
    bench = Bench()
    bench.send(predictions("r", {"a": 1, "b": 3}))
    with pytest.raises(StateError, match=next(iter(other))):
        checkpoint.restore(make_settings(**other), bench.parts)


def test_any_damage_to_a_saved_mixture_is_refused(tmp_path):
    rng, mix, path = random.Random(0), Mixture(rule="ewa", eta=0.5), tmp_path / "mix"
    mix.predict({"a": 1.0, "b": 3.0})
    mix.save(path)
    sound = path.read_bytes()
    early = [damaged(rng, sound[:500]) + sound[500:] for _ in range(300)]  # Among the settings.
    for document in [*early, *(damaged(rng, sound) for _ in range(300)), b"\x81\xa1a" * 10**6]:
        path.write_bytes(document)
        with pytest.raises(StateError):
            Mixture.load(path)


def test_a_mixture_from_a_later_format_is_refused(tmp_path):
    Mixture().save(path := tmp_path / "mix")
    path.write_bytes(path.read_bytes().replace(b"format 2", b"format 99", 1))
    with pytest.raises(StateError, match=r"format 99.*upgrade"):
        Mixture.load(path)


@pytest.mark.parametrize("over", [0, 1])
def test_the_limits_on_classes_and_outcomes(over):
    chances = dict.fromkeys(map("c{}".format, range(limits.LABELS + over)), 0.001)
    assert Bench(kind="probabilities").send(predictions("r", {"a": chances})).rejected == over
    assert Bench().send(outcome("r", -limits.MAGNITUDE * (1 + over / 100))).rejected == over
