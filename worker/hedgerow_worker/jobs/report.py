"""A task's page as a document: as it is, or as other settings would have made it."""

from hedgerow.backtest.engine import replay_with_report
from hedgerow.ledger.archive.life import settled_in
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.views.report import Report, report_of
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import covered_by, covered_table, read_ledger


def run(context: JobContext) -> Report:
    ledger = read_ledger(context)
    store = ledger.store
    if context.options:
        table = covered_table(context, store)
        settings = changed_settings(store.settings, context.options)
        context.progress(0.4, "replaying the history")
        return replay_with_report(table, settings)[1]
    covered = covered_by(store, settled_in(store))
    if covered.trimmed and store.learners.totals["rounds"] > covered.rounds:
        covered.note += " The scores and curves still count them."
    context.record_covered(covered)
    context.progress(0.6, "drawing")
    return report_of(ledger)
