"""Puts a read-only question to a task's workers."""

import time
import uuid
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema.partitions import partition_of
from hedgerow.schema.queries import Question
from hedgerow_producer.errors import NoAnswer, NoSuchTask
from hedgerow_producer.merging.answers import for_each_partition, merge_answers
from hedgerow_producer.tasks import count_partitions
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import block_ms, reply

_Answer = TypeVar("_Answer")
_MOST_WAITING = 10_000

# At maxmemory Redis checks only a script's first write, so that is one which frees memory.
_ASK = """
if redis.call('HEXISTS', KEYS[1], 'settings') == 0 then return false end
redis.call('XTRIM', KEYS[2], 'MAXLEN', ARGV[1])
return redis.call('XADD', KEYS[2], '*', 'asker', ARGV[2], 'question', ARGV[3], 'after', ARGV[4])
"""


class _Reply(msgspec.Struct):
    answer: msgspec.Raw = msgspec.Raw()
    error: str | None = None


async def ask(
    client: Client,
    task: str,
    question: Question[_Answer],
    timeout: float,
    after: Mapping[int, bytes] | bytes | None = None,
    partitions: int | None = None,
) -> _Answer:
    """A question about a series goes to its partition, and any other to all of them.

    Each answers once its events entry with the id in `after` is committed. With none, the answer
    reflects all that was sent before, unless that backlog takes over half a second.
    Give the number of `partitions` if it is known.
    """
    try:
        msgspec.json.decode(msgspec.json.encode(question), type=type(question))
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    give_up, asker = time.monotonic() + timeout, uuid.uuid4().bytes
    partitions = partitions or await count_partitions(client, task)
    series = getattr(question, "series", None)
    numbers = range(partitions) if series is None else [partition_of(series, partitions)]
    text = msgspec.json.encode(for_each_partition(question) if len(numbers) > 1 else question)
    waiting: dict[TaskKeys, bytes] = {}
    for number in numbers:
        keys = TaskKeys.of_partition(task, number)
        entry_id = after.get(number) if isinstance(after, Mapping) else after
        arguments = _MOST_WAITING, asker, text, entry_id or b""
        if not (asked := await reply(client.eval(_ASK, 2, keys.task, keys.questions, *arguments))):
            raise NoSuchTask(task)
        waiting[keys] = asked
    answers = []
    for keys in list(waiting):
        if response := await _response(client, keys.answer(asker.hex()), give_up):
            del waiting[keys]
            if response.error is not None:
                raise HedgerowError(
                    f"the worker of task {task!r} could not answer: {response.error}"
                )
            answers.append(msgspec.json.decode(response.answer, type=question.answer))
    for keys, asked in waiting.items():
        await reply(client.xdel(keys.questions, asked))
    if waiting:
        raise NoAnswer(f"task {task!r} gave no answer in {timeout:g} s; is a worker running?")
    answer: _Answer = merge_answers(question, answers) if len(answers) > 1 else answers[0]
    return answer


async def _response(client: Client, key: str, give_up: float) -> _Reply | None:
    while block := block_ms(give_up):
        if popped := await reply(client.blpop([key], block / 1000)):
            return msgspec.json.decode(popped[1], type=_Reply)
    return None
