"""Adds a tick to a quiet task's stream when a round's deadline passes, so that it closes."""

import math
import time
from contextlib import suppress

import redis

from hedgerow_producer.transport.connection import Client
from hedgerow_worker.commit import add_tick
from hedgerow_worker.task_runner import TaskRunner

_RECHECK_SECONDS = 0.05


class Deadlines:
    """Under one setting a task's next deadline only moves later, so looking early does no harm."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._check_at: dict[TaskRunner, float] = {}
        self._settings: dict[TaskRunner, float | None] = {}

    def watch(self, runner: TaskRunner) -> None:
        setting = runner.ledger.store.settings.deadline
        is_watched = runner in self._check_at and self._settings[runner] == setting
        if not is_watched and runner.ledger.next_deadline_ms() is not None:
            self._check_at[runner], self._settings[runner] = 0.0, setting

    def forget(self, runner: TaskRunner) -> None:
        self._check_at.pop(runner, None)
        self._settings.pop(runner, None)

    def tick(self) -> float:
        """Returns the seconds until this is next needed."""
        now = time.monotonic()
        for runner in [runner for runner, at in self._check_at.items() if at <= now]:
            if (due_ms := runner.ledger.next_deadline_ms()) is None:
                del self._check_at[runner]
                continue
            self._check_at[runner] = now + _RECHECK_SECONDS
            with suppress(redis.RedisError):  # Reading the task will meet the same trouble.
                if (wait := self._tick(runner.lease.keys.events, due_ms)) > 0:
                    self._check_at[runner] = now + wait
        return max(0, min(self._check_at.values(), default=math.inf) - time.monotonic())

    def _tick(self, events: str, due_ms: int) -> float:
        """Goes by the clock of the server that numbers the entries. Returns the seconds to go."""
        reads = self._client.pipeline(transaction=False, shard_hint=events)
        (seconds, microseconds), waiting = reads.time().xlen(events).execute()
        wait_ms = due_ms - 1000 * seconds - microseconds // 1000
        if wait_ms <= 0 and not waiting:
            add_tick(self._client, events)
        return float(wait_ms / 1000)
