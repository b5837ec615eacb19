"""The Redis keys of a task. They share a hash tag, so one script can touch them all.

To a worker, each partition of a task is a task of its own. Partition 0 has the task's name and
keys, and the others have names that no task can have, such as `load@1`.
"""

import re
from typing import NamedTuple, Self

from hedgerow.errors import InputError

TASKS = "hedgerow:tasks"
WORKERS = "hedgerow:workers"
ARCHIVE = "hedgerow:archive"  # Where the workers keep it.
DELETED = "hedgerow:deleted"  # "PARTITION FOLDER" for each that is to be removed from it, by time.
_TASK_NAME = re.compile(r"\w[\w.-]{0,99}")
_PARTITION_NAME = re.compile(rf"({_TASK_NAME.pattern})@([1-9][0-9]?)")


def is_task_name(name: str) -> bool:
    return bool(_TASK_NAME.fullmatch(name))


def partition_name(task: str, number: int) -> str:
    """Raises InputError for a name that no task can have."""
    if not is_task_name(task):
        raise InputError(
            f"{task!r} cannot name a task: use up to 100 letters, digits and _ . -,"
            " starting with a letter or digit"
        )
    return f"{task}@{number}" if number else task


def partition_names(task: str, partitions: int) -> list[str]:
    return [partition_name(task, number) for number in range(partitions)]


def task_and_partition(name: str) -> tuple[str, int]:
    """The reverse of `partition_name`."""
    found = _PARTITION_NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 0)


class TaskKeys(NamedTuple):
    """docs/service.md says what each holds."""

    task: str
    state: str
    lease: str
    events: str
    backlog: str
    progress: str
    forecasts: str
    forecast_sizes: str
    rejected: str
    rejected_sizes: str
    staged: str
    questions: str
    tallies: str
    tally_order: str

    def answer(self, asker: str) -> str:
        return f"{self.questions}:{asker}"

    def refusal(self, entry_id: bytes) -> str:
        """Holds why the worker refused this entry's rebuild or limits, or nothing if it did not."""
        return f"{self.progress}:{entry_id.decode()}"

    def large_part(self, name: str) -> str:
        """A large part of the state has a key of its own, and an empty value in the state hash."""
        return f"{self.state}:{name}"

    @classmethod
    def of(cls, name: str) -> Self:
        """Of a partition, or of a task's partition 0."""
        return cls.of_partition(*task_and_partition(name))

    @classmethod
    def of_partition(cls, task: str, number: int) -> Self:
        name = partition_name(task, number)
        return cls(*(f"hedgerow:{{{name}}}:{part}" for part in cls._fields))
