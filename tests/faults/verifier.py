"""Checks a task that has come to rest against its log, and the log against what was sent."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from zlib import crc32

import msgspec
import polars as pl

from faults.workload import events_in
from hedgerow.ledger import checkpoint
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.forecasts import decode_entry
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow_producer.admin.status import read_partition_status, read_status
from hedgerow_producer.tasks import decode_settings
from hedgerow_producer.transport.keys import TaskKeys, partition_names
from hedgerow_worker.commit import read_parts
from hedgerow_worker.entries import apply_control, apply_entry, is_control
from support.helpers import Files


class Violation(AssertionError):
    """The service broke its promise."""


@dataclass
class Witness:
    """What is known of a task from outside the workers."""

    task: str
    settings: Settings  # As it was created.
    # By the key of each partition's events stream, every (id, fields) that it was given.
    logs: dict = field(default_factory=lambda: defaultdict(list))
    sent: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)


def logged_entry(arguments, entry_id=None):
    """The id and fields of an XADD, from its arguments after the key."""
    at = next(place for place, word in enumerate(arguments) if word == b"*" or b"-" in word)
    fields = dict(zip(arguments[at + 1 :: 2], arguments[at + 2 :: 2], strict=True))
    return entry_id or arguments[at], fields


def verify(client, witness, archive=None):
    """Raise Violation, or return counts of what was checked."""
    counts, logged, summaries = Counter(), Counter(), []
    for number, name in enumerate(partition_names(witness.task, witness.settings.partitions)):
        log = witness.logs[TaskKeys.of(name).events]
        ledger, own, met = _undisturbed(witness.settings, number, log, archive and Files())
        homes = {crc32(json.loads(event).get("series", "").encode()) for event in own}
        strays = {home % witness.settings.partitions for home in homes} - {number}
        _same(f"events of other partitions in partition {number}", [*strays], [])
        logged += own
        counts += met + _verify_partition(client, name, log, ledger, archive)
        summaries.append(ledger.summary())
    _same("acknowledged events missing from the log", [*(witness.acknowledged - logged)], [])
    _same("events logged more often than sent", [*(logged - witness.sent)], [])
    status = read_status(client, witness.task)
    for name in ("rounds", "loss", "open_rounds", "rejected", "repeats"):
        whole = sum(getattr(summary, name) for summary in summaries)
        _same(f"the whole task's {name}", [getattr(status, name)], [whole])
    checked = {"acknowledged events": witness.acknowledged.total()}
    return counts + Counter(checked | {"tasks with partitions": len(summaries) > 1})


def _verify_partition(client, name, log, ledger, archive):
    keys, status = TaskKeys.of(name), read_partition_status(client, name)
    _same("error, backlog and lost", [status.error, status.backlog, status.lost], [None, 0, 0])
    _same("entries read", [int(client.hget(keys.task, "consumed"))], [len(log)])

    forecasts, rejections = ledger.drain()
    counts = _verify_archive(client, keys, ledger, archive) if archive else Counter()
    summary = ledger.summary()
    finals = _finals(fields for _, fields in client.xrange(keys.forecasts))
    _same("final forecasts", finals, _finals(dict([entry]) for entry in forecasts))
    if not summary.forgotten:
        rounds = Counter((one.round, one.series, one.horizon) for one in finals)
        _same("rounds with two final forecasts", [key for key in rounds if rounds[key] > 1], [])
    made = Counter(one.id for one in ledger.store.change_log.last())
    _same("changes that were made twice", [sender for sender in made if made[sender] > 1], [])
    _same("a deadline still to pass", [ledger.next_deadline_ms()], [None])
    _same(
        "rejected events",
        [(one[b"entry"], one[b"reason"]) for _, one in client.xrange(keys.rejected)],
        [(one.source.encode(), one.reason.encode()) for one in rejections],
    )
    marks = {entry_id.decode(): fields.get(b"mark") for entry_id, fields in log}
    tallied = Counter(filter(None, (marks[one.source] for one in rejections)))
    tallies = {mark: json.loads(one)["count"] for mark, one in client.hgetall(keys.tallies).items()}
    _same("the senders' tallies of rejections", sorted(tallies.items()), sorted(tallied.items()))
    if log:
        settings = decode_settings(name, client.hget(keys.task, "settings"))
        _same("settings", [settings], [ledger.store.settings])
        stored = checkpoint.restore(settings, read_parts(client, keys))
        _same("status", _scores(status), _scores(summary))
        _same("stored state", _scores(stored.summary()), _scores(summary))
    return counts + Counter(
        {
            "final forecasts": len(finals),
            "rejections tallied": tallied.total(),
            "experts dropped": summary.dropped_experts,
            "series parked at the end": summary.parked_series,
            "forecasts forgotten": summary.forgotten,
        }
    )


def _verify_archive(client, keys, ledger, archive):
    """Whatever lies there, as a query would find it, against the rows that the log leads to."""
    expected, folder = ledger.store.sealed.archive, client.hget(keys.task, "archive")
    expected.take_from(ledger)
    folder = archive.within(folder.decode()) if folder else Files()
    found = {name: folder.read(name) for name in (folder.names() if folder else ())}
    for kind in ("rounds", "notes"):
        ours, theirs = (_rows(files, kind) for files in (found, expected))
        _same(f"archived {kind}", [len(ours), ours.equals(theirs)], [len(theirs), True])
    _same("files in the archive", [len(found)], [len(expected)])
    return Counter({"forecasts archived": ledger.summary().archived})


def _rows(files, kind):
    frames = [pl.read_parquet(files[name]) for name in sorted(files) if name.startswith(kind)]
    return pl.concat(frames) if frames else pl.DataFrame()


def print_counts(counts):
    for name, count in sorted(counts.items()):
        print(f"{count:>10,}  {name}")


def _undisturbed(settings, partition, log, archive):
    """One ledger takes the whole log. Repeats are found here, and not by the code under test."""
    ledger, carried, highest, counts = Ledger(settings, archive=archive), {}, {}, Counter()
    for entry_id, fields in log:
        if is_control(fields):
            counts += _control(ledger, entry_id, fields, highest)
        elif b"producer" not in fields:
            apply_entry(ledger, entry_id, fields, partition)
        elif (seq := int(fields[b"seq"])) <= highest.get(producer := fields[b"producer"], -1):
            ledger.count_repeat()
            counts["entries sent again"] += 1
        else:
            name = "json" if b"json" in fields else "block"
            carried[producer, seq] = events_in(name, fields[name.encode()])
            apply_entry(ledger, entry_id, fields | {b"producer": entry_id}, partition)
            if ledger.producers.changes():  # An entry that is rejected whole may be sent again.
                highest[producer] = seq
    logged = Counter(chain.from_iterable(events.elements() for events in carried.values()))
    return ledger, logged, counts


def _control(ledger, entry_id, fields, highest):
    """Counts it by its kind, if it had any effect."""
    if (seq := int(fields[b"seq"])) <= highest.get(producer := fields[b"producer"], -1):
        ledger.count_repeat()
        return Counter({"changes sent again": 1})
    made = ledger.store.change_log.last()
    if apply_control(ledger, entry_id, fields):
        return Counter({"changes refused": 1})
    highest[producer] = seq
    ledger.producers.changes()
    new = ledger.store.change_log.last()[len(made) :]
    return Counter(f"changes made: {type(one.change).__name__.lower()}" for one in new)


def _finals(entries):
    return [one for fields in entries for one in decode_entry(fields) if one.final]


def _scores(summary):
    """As JSON, in which NaN equals itself. The notices and recent figures depend on the batches."""
    names = [name for name in Summary.__struct_fields__ if name not in ("notices", "recent")]
    return [(name, msgspec.json.encode(getattr(summary, name))) for name in names]


def _same(what, found, expected):
    for place, (ours, theirs) in enumerate(zip_longest(found, expected, fillvalue="nothing")):
        if ours != theirs:
            raise Violation(f"{what}, at {place}: found {ours}, expected {theirs}")
