"""Which of a task's partitions a series belongs to. docs/partitions.md states the hash."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from zlib import crc32

from hedgerow.schema.ids import select_ids

if TYPE_CHECKING:
    from hedgerow.schema.blocks import Block


def partition_of(series: str, partitions: int) -> int:
    return crc32(series.encode(errors="replace")) % partitions


def split_block(block: "Block", partitions: int) -> "dict[int, Block]":
    """The rows of each partition that has any, in order. Every piece lists all the experts."""
    import numpy as np  # Kept out of a producer's start-up.

    from hedgerow.schema.blocks import has_line
    from hedgerow.schema.context_columns import some_rows

    series: Sequence[str] = block.series or [""]
    homes = {name: partition_of(name, partitions) for name in set(series)}
    if len(numbers := sorted(set(homes.values()))) == 1:
        return {numbers[0]: block}
    of_rows = np.fromiter(map(homes.__getitem__, series), np.int64, len(series))
    of_lines = of_rows[has_line(block.kind, block.steps)]
    names, horizons = np.array(series, object), np.array(block.horizons or [], object)
    pieces = {}
    for number in numbers:
        rows, lines = of_rows == number, np.flatnonzero(of_lines == number)
        pieces[number] = replace(
            block,
            ids=select_ids(block.ids, rows),
            steps=block.steps[rows],
            predictions=block.predictions[lines],
            outcomes=block.outcomes[rows],
            series=names[rows].tolist(),
            horizons=horizons[rows].tolist() if block.horizons else None,
            context=some_rows(block.context, lines),
        )
    return pieces
