"""The ledger joins predictions to outcomes and decides what each event does.

`transitions` holds the rules, `open_rounds` and `history` the two stores that they act on, and
`core.Ledger` is the way in from Python.
"""
