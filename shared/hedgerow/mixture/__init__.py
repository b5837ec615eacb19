"""Combines forecasts inside your own program."""

from hedgerow.mixture.mixture import Mixture
from hedgerow.schema.choice import Choice

__all__ = ["Choice", "Mixture"]
