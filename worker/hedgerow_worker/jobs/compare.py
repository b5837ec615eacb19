"""Every rule over a task's corrected history."""

from hedgerow.backtest.compare import compare_table
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.setting_changes import comparison_options
from hedgerow_producer.merging.comparisons import merge_comparisons
from hedgerow_producer.tasks import task_settings
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import settled_tables


def run(context: JobContext) -> Comparison:
    """Each partition runs apart, as it would if the task had that rule."""
    done, partitions = 0.1, task_settings(context.client, context.task).partitions

    def advance(share: float) -> None:
        nonlocal done
        done += 0.9 * share / partitions
        context.progress(done, "running every rule")

    parts = []
    for settings, table in settled_tables(context):
        options = comparison_options(settings, context.options)
        advance(0)
        parts.append(compare_table(table, options, context.options.get("switches"), None, advance))
    return merge_comparisons(parts)
