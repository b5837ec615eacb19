"""How far a source may grow as it is read, so that a tiny file cannot exhaust memory.

Each limit is checked before the memory is taken. docs/tables.md lists them.
"""

from collections.abc import Sequence

from hedgerow.errors import InputError

MIB = 2**20
LINE_BYTES = 16 * MIB  # Or a cell's, in text that is read whole and may be all on one line.
WHOLE_BYTES = 1024 * MIB  # Of what cannot be read in pieces.
BLANK_LINES, BLANK_BYTES = 2_000_000, 64 * MIB  # In a row. A spreadsheet may pad to 1,048,576.
COLUMNS, UNNAMED_COLUMNS = 100_000, 16_384

# What is compressed may grow this much, beyond what any file is allowed.
INFLATION, FREE_BYTES = 200, 16 * MIB
# A table has a cell for every row and column, given or not. So many may go with each byte of text,
# or each value in a sheet, beyond what any table is allowed.
SPREAD, FREE_CELLS = 16, 8_000_000


def check_inflation(inflated: int, packed: int, free: int = FREE_BYTES) -> None:
    if inflated > free + INFLATION * packed:
        raise InputError(f"it unpacks to over {INFLATION} times its size")


def is_too_spread(cells: int, given: int, spread: int = SPREAD) -> bool:
    return cells > FREE_CELLS + spread * given


def check_cells(cells: int, size: int, spread: int = SPREAD) -> None:
    if is_too_spread(cells, size, spread):
        raise InputError(
            f"it is nearly all empty or repeated: {size:,} bytes would make {cells:,} cells"
        )


def check_width(count: int, names: Sequence[str] = ()) -> None:
    if count > COLUMNS:
        raise InputError(f"it has over {COLUMNS:,} columns")
    if count > UNNAMED_COLUMNS and sum(not name.strip() for name in names) > UNNAMED_COLUMNS:
        raise InputError(f"it has over {UNNAMED_COLUMNS:,} columns with no name")
