"""Every rule over a task's corrected history."""

from hedgerow.backtest.compare import compare_table
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.setting_changes import comparison_options
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import covered_table, read_ledger


def run(context: JobContext) -> Comparison:
    store = read_ledger(context).store
    table = covered_table(context, store)
    options = comparison_options(store.settings, context.options)
    del store
    done = 0.1

    def advance(share: float) -> None:
        nonlocal done
        done += 0.9 * share
        context.progress(done, "running every rule")

    advance(0)
    return compare_table(table, options, context.options.get("switches"), advance=advance)
