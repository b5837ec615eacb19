"""Gets events into Hedgerow and forecasts out."""

from hedgerow.forecasts import Forecast
from hedgerow_producer.errors import BacklogFull, NoForecast, NoSuchTask, Unreachable
from hedgerow_producer.producer import Producer

__all__ = ["BacklogFull", "Forecast", "NoForecast", "NoSuchTask", "Producer", "Unreachable"]
