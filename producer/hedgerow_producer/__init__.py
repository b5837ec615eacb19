"""Gets events into Hedgerow and forecasts out."""

from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.receipts import Receipt
from hedgerow_producer.errors import (
    BacklogFull,
    ChangeRefused,
    EventsRejected,
    ForecastsTrimmed,
    NoAnswer,
    NoForecast,
    NoSuchTask,
    Unreachable,
)
from hedgerow_producer.producer import AsyncProducer, Producer

__all__ = [
    "AsyncProducer",
    "BacklogFull",
    "ChangeRefused",
    "EventsRejected",
    "Forecast",
    "ForecastsTrimmed",
    "NoAnswer",
    "NoForecast",
    "NoSuchTask",
    "Producer",
    "Receipt",
    "Unreachable",
]
