"""A task's page as a document: as it is, or as other settings would have made it."""

from hedgerow.backtest.engine import replay_with_report
from hedgerow.ledger.reading import settled_items
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.views.report import Report, report_of
from hedgerow_worker.jobs.running import Work
from hedgerow_worker.jobs.sources import covered_by, covered_table, read_ledger


def run(work: Work) -> Report:
    ledger = read_ledger(work)
    store = ledger.store
    if work.options:
        table, settings = covered_table(work, store), changed_settings(store.settings, work.options)
        work.progress(0.4, "replaying the history")
        return replay_with_report(table, settings)[1]
    covered = covered_by(store, settled_items(store))
    if covered.trimmed and store.learners.totals["rounds"] > covered.rounds:
        covered.note += " The scores and curves still count them."
    work.cover(covered)
    work.progress(0.6, "drawing")
    return report_of(ledger)
