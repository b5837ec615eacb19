"""What can go wrong between a program and the service."""

from hedgerow.errors import HedgerowError


class Unreachable(HedgerowError, ConnectionError):
    """Redis cannot be reached, or refuses this client."""


class BacklogFull(HedgerowError):
    """The task's backlog, or Redis itself, has no room."""


class NoForecast(HedgerowError, TimeoutError):
    """The forecast did not come in time."""


class NoAnswer(HedgerowError, TimeoutError):
    """No worker answered a question in time."""


class ForecastsTrimmed(HedgerowError):
    """Some of the forecasts after a position are no longer kept."""


class EventsRejected(HedgerowError):
    """The worker rejected `count` of this producer's events. `reasons` has the first few."""

    def __init__(self, task: str, count: int, reasons: list[str]) -> None:
        super().__init__(task, count, reasons)
        self.task, self.count, self.reasons = task, count, reasons

    def __str__(self) -> str:
        return (
            f"task {self.task!r} rejected {self.count:,} of the events or blocks that were sent;"
            f" see `hedgerow rejected {self.task}`. First: {'; '.join(self.reasons)}"
        )


class ChangeRefused(HedgerowError):
    """A change to a task's experts or settings does not suit it."""


class NoSuchTask(HedgerowError, LookupError):
    """The task was never created, or has been deleted."""

    def __init__(self, task: str) -> None:
        super().__init__(f"there is no task named {task!r}; see `hedgerow task list`")
