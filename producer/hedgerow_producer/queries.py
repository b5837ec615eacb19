"""Puts a read-only question to a task's worker."""

import time
import uuid
from typing import TypeVar

import msgspec

from hedgerow.errors import HedgerowError, InputError
from hedgerow.schema.queries import Question
from hedgerow_producer.errors import NoAnswer, NoSuchTask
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
    after: bytes | None = None,
) -> _Answer:
    """Answered once the events entry with the id `after` is committed. With none, the answer
    reflects all that was sent before, unless that backlog takes over half a second."""
    keys, asker, give_up = TaskKeys.of(task), uuid.uuid4().bytes, time.monotonic() + timeout
    text = msgspec.json.encode(question)
    try:
        msgspec.json.decode(text, type=type(question))
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    arguments = _MOST_WAITING, asker, text, after or b""
    asked = await reply(client.eval(_ASK, 2, keys.task, keys.questions, *arguments))
    if not asked:
        raise NoSuchTask(task)
    while block := block_ms(give_up):
        if popped := await reply(client.blpop([keys.answer(asker.hex())], block / 1000)):
            response = msgspec.json.decode(popped[1], type=_Reply)
            if response.error is not None:
                raise HedgerowError(
                    f"the worker of task {task!r} could not answer: {response.error}"
                )
            answer: _Answer = msgspec.json.decode(response.answer, type=question.answer)
            return answer
    await reply(client.xdel(keys.questions, asked))
    raise NoAnswer(f"task {task!r} gave no answer in {timeout:g} s; is a worker running?")
