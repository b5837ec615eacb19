"""A task's page as a document: as it is, or as other settings would have made it."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import msgspec

from hedgerow.backtest.engine import replay_in
from hedgerow.ledger.archive.life import settled_in
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.calibration import added_calibrations
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.views.captions import captions_of
from hedgerow.views.change_words import marks_of
from hedgerow.views.curves import Curves
from hedgerow.views.report import Report, report_of
from hedgerow.views.series import Track
from hedgerow_producer.merging.changes import merge_changes
from hedgerow_producer.merging.curves import merge_curves, rivals_in
from hedgerow_producer.merging.groups import merge_task_groups
from hedgerow_producer.merging.summaries import merge_summaries
from hedgerow_producer.tasks import partitions_of
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import covered_by, extent_of, load_ledger, settled_tables
from hedgerow_worker.partition_views import own_curves, own_groups

_NUMBERS = 1_600_000  # In all the tracks, as for a task with one partition.


def run(context: JobContext) -> Report:
    ledgers = _replayed(context) if context.options else _stored(context)
    context.progress(0.6, "drawing")
    reports = list(map(report_of, ledgers))
    return reports[0] if len(reports) == 1 else _merged(ledgers, reports)


def _replayed(context: JobContext) -> list[Ledger]:
    ledgers = []
    for settings, table in settled_tables(context):
        context.progress(0.4, "replaying the history")
        ledgers.append(Ledger(changed_settings(settings, context.options)))
        replay_in(ledgers[-1], table)
    return ledgers


def _stored(context: JobContext) -> list[Ledger]:
    context.progress(0.02, "reading the history")
    client = context.client
    ledgers = [load_ledger(client, name) for name in partitions_of(client, context.task)]
    stores = [ledger.store for ledger in ledgers]
    covered = covered_by([extent_of(store, settled_in(store)) for store in stores])
    if covered.trimmed and sum(one.learners.totals["rounds"] for one in stores) > covered.rounds:
        covered.note += " The scores and curves still count them."
    context.record_covered(covered)
    return ledgers


def _merged(ledgers: Sequence[Ledger], reports: Sequence[Report]) -> Report:
    summary = merge_summaries([report.summary for report in reports])
    curves = [msgspec.structs.asdict(own_curves(one, rivals_in(summary))) for one in ledgers]
    return msgspec.structs.replace(
        reports[0],
        summary=summary,
        captions=captions_of(summary, reports[0].settings),
        calibration=added_calibrations([report.calibration for report in reports]),
        marks=marks_of(merge_changes(one.store.change_log.last() for one in ledgers)),
        curves=Curves(**merge_curves(curves)),
        tracks=_some_tracks(reports),
        series=sum(report.series for report in reports),
        groups=merge_task_groups(list(map(own_groups, ledgers))),
    )


def _some_tracks(reports: Sequence[Report]) -> list[Track]:
    """From each partition in turn, while the document stays small."""
    tracks, numbers = [], 0
    for track in filter(None, chain(*zip_longest(*(report.tracks for report in reports)))):
        if numbers < _NUMBERS:
            tracks.append(track)
            numbers += sum(9 + 4 * len(each.experts) for each in track.breakdowns or ())
    return tracks
