"""The ledger joins predictions to outcomes and decides what each event does.

`ledger.Ledger` is the way in from Python, and `transitions` holds the rules of each event.
docs/design.md follows an event through the rest.
"""
