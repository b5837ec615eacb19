"""What came of an entry that held one expert's prediction, all of them, or a choice."""

from collections.abc import Mapping
from typing import NamedTuple

from hedgerow.schema.events import Choose, Prediction, Predictions, encode, key_text
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.queries import RoundReceipt
from hedgerow.schema.receipts import Receipt
from hedgerow_producer.queries import ask
from hedgerow_producer.streams import id_parts
from hedgerow_producer.transport.connection import Client

_NO_TRACE = "it was late or rejected; see the task's status"


class Result(NamedTuple):
    """With both, the event was late. With only a reason, there is no forecast for it."""

    forecast: Forecast | None
    reason: str | None


async def result_of(
    client: Client,
    task: str,
    entry_id: bytes,
    event: Prediction | Predictions | Choose,
    timeout: float,
) -> Result:
    """Raises NoAnswer if the worker does not reach the entry in time."""
    question = RoundReceipt(key_text(event.round), key_text(event.series))
    receipt = await ask(client, task, question, timeout, after=entry_id)
    return _result(receipt, event, id_parts(entry_id)[0]) if receipt else Result(None, _NO_TRACE)


def _result(receipt: Receipt, event: Prediction | Predictions | Choose, sent_ms: int) -> Result:
    """A repeat leaves no note of its own, so an older note counts if it is about the same thing."""
    horizon = ""
    said: Mapping[str, object] = {}
    if not isinstance(event, Choose):
        horizon = key_text(event.horizon)
        said = event.values if isinstance(event, Predictions) else {event.expert: event.value}
    blend = next((one for one in receipt.horizons if one.forecast.horizon == horizon), None)
    forecast = blend.forecast if blend else None
    took_part = blend is not None and said.keys() <= blend.experts.keys()
    text = encode(event).decode()
    for note in reversed(receipt.notes):
        new = note.time_ms >= sent_ms
        if note.event and (new or not took_part) and text.startswith(note.event.rstrip("\ufffd")):
            return Result(None, note.reason)
        same = note.values == said or (new and set(note.values or ()) == set(said))
        if note.kind == "late" and note.horizon == horizon and same:
            return Result(forecast, note.reason)
    return Result(forecast, None if took_part else _NO_TRACE)
