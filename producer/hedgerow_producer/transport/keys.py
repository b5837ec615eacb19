"""The Redis keys of a task. They share a hash tag, so one script can touch them all."""

import re
from typing import NamedTuple, Self

from hedgerow.errors import InputError

TASKS = "hedgerow:tasks"
WORKERS = "hedgerow:workers"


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

    def answer(self, asker: str) -> str:
        return f"{self.questions}:{asker}"

    def refusal(self, entry_id: bytes) -> str:
        """Holds why the worker refused the rebuild in this entry, or nothing if it took effect."""
        return f"{self.progress}:{entry_id.decode()}"

    def large_part(self, name: str) -> str:
        """A large part of the state has a key of its own, and an empty value in the state hash."""
        return f"{self.state}:{name}"

    @classmethod
    def of(cls, name: str) -> Self:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise InputError(
                f"{name!r} cannot name a task: use up to 100 letters, digits and _ . -,"
                " starting with a letter or digit"
            )
        return cls(*(f"hedgerow:{{{name}}}:{part}" for part in cls._fields))
