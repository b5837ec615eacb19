"""How long each expert has given one value while the outcome moved, over the longest before.

This finds a stuck model where zero, or any other constant, is not far from the others.
"""

from typing import Final

from hedgerow.jit import inlined, kernel
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Record, Records, float_fields

_FEWEST_CHANGES: Final = 10  # An expert may be a constant by design.
_LEAST_USUAL: Final = 3.0
_MOST_GROWTH: Final = 2.0  # Of `longest` at a time, so that one fault does not hide the next.

RUN = float_fields("value", "outcome", "rounds", "longest", "changes")


@kernel
def extend_runs(runs: Records, round: Round, outcome: float) -> None:
    for column in range(len(runs)):
        if round.presence[column] > 0.0:
            run, value = runs[column], 0.0
            for component in range(len(round.predictions)):  # One number stands for them all.
                value += round.predictions[component, column] / (component + 1)
            if value != run.value:
                most = _MOST_GROWTH * _usual(run) if run.changes >= _FEWEST_CHANGES else run.rounds
                run.longest = max(run.longest, min(run.rounds, most))
                run.rounds, run.changes = 0.0, run.changes + 1.0
            elif outcome != run.outcome:
                run.rounds += 1.0
            run.value, run.outcome = value, outcome


@kernel
def write_repetitions(runs: Records, found: Floats) -> None:
    for column in range(len(runs)):
        run = runs[column]
        found[column] = run.rounds / _usual(run) if run.changes >= _FEWEST_CHANGES else 0.0


@inlined
def _usual(run: Record) -> float:
    return max(run.longest, _LEAST_USUAL)
