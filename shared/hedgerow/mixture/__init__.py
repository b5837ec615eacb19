"""Combines forecasts inside your own program."""

from hedgerow.mixture.mixture import Choice, Mixture

__all__ = ["Choice", "Mixture"]
