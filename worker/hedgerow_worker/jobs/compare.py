"""Every rule over a task's corrected history."""

from hedgerow.backtest.compare import compare_table
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.setting_changes import comparison_options
from hedgerow_worker.jobs.running import Work
from hedgerow_worker.jobs.sources import covered_table, read_ledger


def run(work: Work) -> Comparison:
    store = read_ledger(work).store
    table, options = covered_table(work, store), comparison_options(store.settings, work.options)
    del store
    done = 0.1

    def advance(share: float) -> None:
        nonlocal done
        done += 0.9 * share
        work.progress(done, "running every rule")

    advance(0)
    return compare_table(table, options, work.options.get("switches"), advance=advance)
