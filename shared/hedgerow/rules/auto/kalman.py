"""One regression: a Kalman filter that keeps only each coefficient's own variance.

So its cost is linear in the experts. It reads the inputs that `inputs.lay_out` has written.
"""

from typing import NamedTuple

from hedgerow.jit import across, inlined, named_fields, named_rows
from hedgerow.rules.auto.state import REGRESSION, Auto, RegressionRows
from hedgerow.rules.interface import State
from hedgerow.schema.arrays import Floats


class Prior(NamedTuple):
    """The variances of the coefficients before any data."""

    general: Floats
    of_expert: float


@inlined
def fitted(auto: Auto, fit: State) -> float:
    general, rows = named_fields(REGRESSION, fit.scalars), named_rows(RegressionRows, fit.rows)
    scratch, summed = auto.scratch, 0.0
    for index in across(general.coefficients):
        summed += general.coefficients[index] * scratch.inputs[index]
    for expert in across(rows.coefficients):
        summed += rows.coefficients[expert] * scratch.gaps[expert]
    return summed


@inlined
def doubt(auto: Auto, fit: State, prior: Prior) -> float:
    """The variance of the fitted value."""
    general, rows = named_fields(REGRESSION, fit.scalars), named_rows(RegressionRows, fit.rows)
    scratch, summed = auto.scratch, 0.0
    for index in across(general.known):
        value = scratch.inputs[index]
        summed += prior.general[index] * (1.0 - general.known[index]) * value * value
    for expert in across(rows.known):
        value = scratch.gaps[expert]
        summed += prior.of_expert * (1.0 - rows.known[expert]) * value * value
    return summed


@inlined
def step(auto: Auto, fit: State, prior: Prior, miss: float, variance: float, keep: float) -> None:
    """`variance` is that of the miss, the doubt included. What is not kept allows for drift."""
    general, rows = named_fields(REGRESSION, fit.scalars), named_rows(RegressionRows, fit.rows)
    scratch, inverse = auto.scratch, 1.0 / variance
    for index in across(general.known):
        share, value = prior.general[index] * inverse, scratch.inputs[index]
        _move(general.coefficients, general.known, index, share, value, miss, keep)
    for expert in across(rows.known):
        share, value = prior.of_expert * inverse, scratch.gaps[expert]
        _move(rows.coefficients, rows.known, expert, share, value, miss, keep)


@inlined
def _move(
    coefficients: Floats,
    known: Floats,
    index: int,
    share: float,
    value: float,
    miss: float,
    keep: float,
) -> None:
    unknown = 1.0 - known[index]
    gain = share * unknown * value
    coefficients[index] += gain * miss
    known[index] = keep * (1.0 - unknown * (1.0 - gain * value))
