"""Limits that are the same for every task. The adjustable ones are in `settings`."""

NAME_CHARACTERS = 256
ENTRY_BYTES = 16 * 2**20
ENTRY_EVENTS = 100_000
ENTRY_VALUES = 2_000_000  # As objects in memory, each takes many times its bytes.
ENTRY_NUMBERS = 2**23  # In its rounds, with every expert and label of the task spelt out.
EXPERTS = 50_000  # The most that `max_experts` may be.
HORIZONS = 1_000
LABELS = 1_000  # Classes, or quantile levels.
NUMBERS_AT_ONCE = 2**24  # With every class, level or action of the task spelt out.
REASON_CHARACTERS = 1_000
PARTITIONS = 64
PRODUCERS = 100_000

# Rules add up squares of squared errors, which must stay finite.
MAGNITUDE = 1e50
