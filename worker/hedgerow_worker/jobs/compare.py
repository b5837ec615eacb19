"""Every rule over a task's corrected history."""

from hedgerow.backtest.compare import compare_table
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.setting_changes import changed_settings, comparison_options, tuning_of
from hedgerow.views.change_words import settings_in_words
from hedgerow_producer.merging.comparisons import merge_comparisons
from hedgerow_producer.tasks import task_settings
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import settled_tables

_SCORING = {"loss", "level"}  # Of the options, only these apply to the task's own row.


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
        scoring = {name: context.options[name] for name in context.options.keys() & _SCORING}
        own = changed_settings(settings, scoring)
        switches = context.options.get("switches")
        parts.append(compare_table(table, options, switches, None, advance, own))
        parts[-1].own_settings = settings_in_words({"rule": own.rule} | tuning_of(own))
    return merge_comparisons(parts)
