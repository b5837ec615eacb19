"""Brings a backtest into a task's past rounds, and then rebuilds the task."""

from typing import NoReturn

import msgspec

from hedgerow.schema.changes import Add
from hedgerow.schema.control import all_added
from hedgerow.schema.queries import TaskChanges
from hedgerow_producer.queries import ask
from hedgerow_producer.routing import split_entry
from hedgerow_producer.tasks import task_settings
from hedgerow_producer.transport import sync
from hedgerow_worker.jobs import rebuild
from hedgerow_worker.jobs.handing_over import await_effect, hand_over
from hedgerow_worker.jobs.running import JobContext, Waiting

_SHARE = 0.4  # Of the job's progress.
_ANSWER_SECONDS = 60


class Added(rebuild.Rebuilt):
    added: Add


def run(context: JobContext) -> NoReturn:
    """The job's data is a list of blocks. Running it again adds nothing twice."""
    client, task = context.client, context.task
    blocks = msgspec.msgpack.decode(context.data, type=list[bytes])
    partitions = task_settings(client, task).partitions
    for seq, block in enumerate(blocks):
        pieces, done = split_entry("block", block, partitions), _SHARE * seq / len(blocks)
        await_effect(context, hand_over(context, "backtest", pieces, seq, done), done)
    changes = sync.run(ask(client, task, TaskChanges(), _ANSWER_SECONDS))
    ours = (one.change for one in changes if one.id == context.id)
    added = all_added([change for change in ours if isinstance(change, Add)])
    sent, settings = rebuild.send_rebuilt(context, _SHARE, len(blocks))
    raise Waiting(sent, Added(settings, added))
