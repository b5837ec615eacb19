"""The task's older past: sealed pieces of history, and the files that they become.

Only the modules that read or write rows import polars, and the others load them when first needed.
"""
