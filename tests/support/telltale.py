"""A rule whose forecast tells what context it was given, in `predict` and in each `update`."""

import math

from hedgerow.jit import copy, inlined
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import Rule
from hedgerow.schema.arrays import float_fields
from hedgerow.schema.context import CATEGORY_UNIT


@inlined
def digest(context):
    total = 0.0
    for slot in range(len(context)):
        value = context[slot]
        if not math.isnan(value):
            total += (slot + 1) * (value / CATEGORY_UNIT % 997 if value >= CATEGORY_UNIT else value)
    return total


@inlined
def predict(setup, own, pooled, round):
    copy(round.presence, round.weights)
    blend(round)
    round.forecast[0] = digest(round.context) + own.scalars[0] / 8


@inlined
def update(setup, own, pooled, round, feedback):
    own.scalars[0] += digest(round.context)
    return 0.0


RULE = Rule(predict, update, scalars=float_fields("learnt"))
