"""Three encoders make an `EventBatch`: from JSON events, from a block, and from one call.

Each takes its names through `admission`, which admits those that are new.
"""
