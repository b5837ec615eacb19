"""Forecasting, scoring and learning for one round, whatever the rule."""
