"""Checks a task that has come to rest against its log, and the log against what was sent."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, zip_longest

import msgspec

from faults.workload import events_in
from hedgerow.ledger import checkpoint
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.forecasts import decode_entry
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import task_settings
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.commit import read_parts
from hedgerow_worker.entries import apply_entry, apply_rebuild


class Violation(AssertionError):
    """The service broke its promise."""


@dataclass
class Witness:
    """What is known of a task from outside the workers."""

    task: str
    settings: Settings  # As it was created.
    log: list = field(default_factory=list)  # Every (id, fields) that its events stream was given.
    sent: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)


def logged_entry(arguments, entry_id=None):
    """The id and fields of an XADD, from its arguments after the key."""
    at = next(place for place, word in enumerate(arguments) if word == b"*" or b"-" in word)
    fields = dict(zip(arguments[at + 1 :: 2], arguments[at + 2 :: 2], strict=True))
    return entry_id or arguments[at], fields


def verify(client, witness):
    """Raise Violation, or return counts of what was checked."""
    keys, status = TaskKeys.of(witness.task), read_status(client, witness.task)
    _same("error, backlog and lost", [status.error, status.backlog, status.lost], [None, 0, 0])
    _same("entries read", [int(client.hget(keys.task, "consumed"))], [len(witness.log)])

    ledger, logged, counts = _undisturbed(witness)
    _same("acknowledged events missing from the log", [*(witness.acknowledged - logged)], [])
    _same("events logged more often than sent", [*(logged - witness.sent)], [])

    forecasts, rejections = ledger.drain()
    summary = ledger.summary()
    finals = _finals(fields for _, fields in client.xrange(keys.forecasts))
    _same("final forecasts", finals, _finals(dict([entry]) for entry in forecasts))
    if not summary.forgotten:
        rounds = Counter((one.round, one.series, one.horizon) for one in finals)
        _same("rounds with two final forecasts", [key for key in rounds if rounds[key] > 1], [])
    _same("a deadline still to pass", [ledger.next_deadline_ms()], [None])
    _same(
        "rejected events",
        [(one[b"entry"], one[b"reason"]) for _, one in client.xrange(keys.rejected)],
        [(one.source.encode(), one.reason.encode()) for one in rejections],
    )
    if witness.log:
        _same(
            "settings", [settings := task_settings(client, witness.task)], [ledger.store.settings]
        )
        stored = checkpoint.restore(settings, read_parts(client, keys))
        _same("status", _scores(status), _scores(summary))
        _same("stored state", _scores(stored.summary()), _scores(summary))
    checked = {"acknowledged events": witness.acknowledged.total(), "final forecasts": len(finals)}
    return counts + Counter(checked)


def print_counts(counts):
    for name, count in sorted(counts.items()):
        print(f"{count:>10,}  {name}")


def _undisturbed(witness):
    """One ledger takes the whole log. Repeats are found here, and not by the code under test."""
    ledger, carried, highest, counts = Ledger(witness.settings), {}, {}, Counter()
    for entry_id, fields in witness.log:
        if b"rebuild" in fields:
            counts["rebuilds swapped in"] += not apply_rebuild(ledger, fields[b"rebuild"])
        elif b"producer" not in fields:
            apply_entry(ledger, entry_id, fields)
        elif (seq := int(fields[b"seq"])) <= highest.get(producer := fields[b"producer"], -1):
            ledger.count_repeat()
            counts["entries sent again"] += 1
        else:
            name = "json" if b"json" in fields else "block"
            carried[producer, seq] = events_in(name, fields[name.encode()])
            apply_entry(ledger, entry_id, fields | {b"producer": entry_id})
            if ledger.producers.changes():  # An entry that is rejected whole may be sent again.
                highest[producer] = seq
    logged = Counter(chain.from_iterable(events.elements() for events in carried.values()))
    return ledger, logged, counts


def _finals(entries):
    return [one for fields in entries for one in decode_entry(fields) if one.final]


def _scores(summary):
    """As JSON, in which NaN equals itself. Which notices are kept depends on the batches."""
    names = [name for name in Summary.__struct_fields__ if name != "notices"]
    return [(name, msgspec.json.encode(getattr(summary, name))) for name in names]


def _same(what, found, expected):
    for place, (ours, theirs) in enumerate(zip_longest(found, expected, fillvalue="nothing")):
        if ours != theirs:
            raise Violation(f"{what}, at {place}: found {ours}, expected {theirs}")
