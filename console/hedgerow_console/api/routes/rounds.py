"""Receipts and notes, which the task's worker answers."""

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request

from hedgerow.schema.events import Key, Name
from hedgerow.schema.queries import ListedKind, NoteCount, RecentNotes, RoundReceipt
from hedgerow.schema.receipts import Note, Receipt
from hedgerow_console.api.errors import ApiError
from hedgerow_console.api.routing import OfTask, Operation, Service, Timeout
from hedgerow_producer.queries import ask


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())


class _Round(OfTask):
    round: Name
    series: Key = ""
    timeout: Timeout = 10


class _Notes(OfTask):
    kind: ListedKind
    limit: NoteCount = 100
    timeout: Timeout = 10


async def read_round(service: Service, _request: Request, given: _Round) -> Receipt:
    """Read a round with its receipt.

    It has the outcome, each horizon's forecast with the experts' part in it, and notes on what was
    late, replaced, rejected, revised or withdrawn.
    """
    question = RoundReceipt(given.round, given.series)
    receipt = await ask(service.client, given.task, question, given.timeout)
    if receipt is None:
        raise ApiError(
            404,
            f"series {given.series!r} has no round {given.round!r}: it was never sent,"
            " is still in the backlog, or was forgotten for want of an archive",
        )
    return receipt


async def list_notes(service: Service, _request: Request, given: _Notes) -> list[Note]:
    """List the last late, unmatched or rejected events with their reasons, newest first."""
    question = RecentNotes(given.kind, given.limit)
    return await ask(service.client, given.task, question, given.timeout)


ROUTES = [
    Operation("GET", "/tasks/{task}/rounds/{round:text}", read_round, {200: Receipt}, (504,)),
    Operation("GET", "/tasks/{task}/notes", list_notes, {200: list[Note]}, (504,)),
]
