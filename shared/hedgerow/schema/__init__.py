"""Events, forecasts, settings and tables as plain data: all that a client needs."""
