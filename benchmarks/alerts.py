"""How often the alerts on recent figures fire on folders of real tables, and how soon on a fault.

Each table is played at its own times, with a commit whenever the time moves on. A table that has
no times gets a round a day.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from accuracy import print_head, print_row, read_folder
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.schedule import in_blocks
from hedgerow.tables import settings_for
from hedgerow.tables.slices import part_of
from hedgerow_producer.admin.health import findings_of
from hedgerow_producer.admin.status import Status

KINDS = ("worse lately", "low coverage", "disagrees", "stuck", "no predictions", "no outcomes")
DAY = 86400
BREAKS_AT = 0.6  # The share of a table after which a model sticks at zero.


def issue_times(table):
    return np.arange(len(table.rounds)) * DAY if table.issued_at is None else table.issued_at


def commits(table):
    """Blocks with their times in milliseconds, which begin a day after 1970 began."""
    issued, known = issue_times(table), {}
    for source in (table, table.reports) if table.known_at is not None else ():
        if source is not None:
            keys = zip(source.series or [""] * len(source.rounds), source.rounds, strict=True)
            for key, time in zip(keys, source.known_at.tolist(), strict=True):
                known[key] = np.fmin(known.get(key, np.nan), time)
    now = first = issued.min()
    for block, rows in in_blocks(table):
        keys = zip(block.series or [""] * len(block.rounds), block.rounds, strict=True)
        times = np.array([known.get(key, np.nan) for key in keys])
        times[block.steps & PREDICT != 0] = issued[rows]
        times = np.fmax.accumulate(np.fmax(times, now))
        now = times[-1]
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(times)) + 1), len(times)]):
            yield part_of(block, start, stop), int(1000 * (times[start] - first + DAY))


def watch(table, **options):
    """For each commit, its time and step, and what is found just before the next."""
    ledger, status = Ledger(settings_for(table, options)), None
    for block, time_ms in commits(table):
        if status:
            found = findings_of(status, [], time_ms)
            yield time_ms, status.steps, {each.kind: each.experts for each in found}
        ledger.apply_block(block, time_ms, "")
        ledger.update_recent()
        ledger.drain()
        summary = ledger.summary()
        status = Status(
            steps=summary.steps, recent=summary.recent, coverage_asked=summary.coverage_asked
        )


def alarms(table, **options):
    """How many times each kind begins to fire, and the days that the table covers."""
    counts, before, time_ms = Counter(), set(), 0
    for time_ms, _, found in watch(table, **options):  # noqa: B007
        counts.update(found.keys() - before)
        before = set(found)
    return counts, time_ms // (1000 * DAY)


def steps_to_notice(table, **options):
    """From when the expert with the most predictions sticks at zero to any new finding."""
    awake = ~np.isnan(table.predictions.reshape(*table.predictions.shape[:2], -1)[..., 0])
    times, predictions = issue_times(table), table.predictions.copy()
    broken = times >= np.quantile(times, BREAKS_AT)
    expert = awake[broken].sum(axis=0).argmax()
    stuck = np.eye(len(table.labels))[0] if table.kind == "probabilities" and table.labels else 0
    predictions[broken & awake[:, expert], expert] = stuck
    healthy = watch(table, **options)
    faulty = watch(replace(table, predictions=predictions), **options)
    broken_ms, since = 1000 * (times[broken].min() - times.min() + DAY), None
    for (time_ms, step, found), (*_, anyway) in zip(faulty, healthy, strict=True):
        since = step if since is None and time_ms >= broken_ms else since
        if found.keys() - anyway.keys():
            others = {name for names in found.values() for name in names} - {table.experts[expert]}
            return f"{step - since}{', naming another' if others else ''}"
    return "never"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--absolute", default="", help="tables to score by the absolute loss: a,b")
    parser.add_argument("--rule", default="auto")
    given = parser.parse_args()
    loss_of = dict.fromkeys(given.absolute.split(","), "absolute").get
    print_head("", "Days", *(kind.capitalize() for kind in KINDS), "Steps to notice a stuck model")
    for folder in given.folders:
        for name, table in read_folder(folder).items():
            options = {"rule": given.rule, "loss": loss_of(name)}
            counts, days = alarms(table, **options)
            cells = (str(counts[kind]) for kind in KINDS)
            print_row(f"`{name}`", f"{days:,}", *cells, steps_to_notice(table, **options))


if __name__ == "__main__":
    main()
