"""Whole-row operations that, unlike numpy's, allocate nothing."""

from hedgerow.jit.decorators import inlined
from hedgerow.jit.simd import across
from hedgerow.schema.arrays import Floats


@inlined
def sum_of(values: Floats) -> float:
    total = 0.0
    for expert in across(values):
        total += values[expert]
    return total


@inlined
def add_into(source: Floats, target: Floats) -> None:
    for expert in across(source):
        target[expert] += source[expert]


@inlined
def copy(source: Floats, target: Floats) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inlined
def fill(target: Floats, value: float) -> None:
    for place in range(len(target)):
        target[place] = value
