"""The aggregation rules, and the losses that they learn from."""
