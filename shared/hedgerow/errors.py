"""Errors whose message is written for the user."""


class HedgerowError(Exception):
    """Something that the user can put right."""


class InputError(HedgerowError, ValueError):
    """A setting, event or file that cannot be used."""


class StateError(HedgerowError):
    """Stored state that this version cannot open."""
