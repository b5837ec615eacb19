"""The regret bound: what the rule proves of the regret that it learnt from, and what it did not.

The scores can part from what was learnt, as by a revision, a pin or a rebuild. All of that is one
term, `changes`, so no event needs to know of the bound.
"""

from typing import Any

import numpy as np

from hedgerow.jit import across, inlined, larger
from hedgerow.rules.interface import BOUND, Pooled, bound_of
from hedgerow.schema.arrays import as_records
from hedgerow.schema.summary import BoundTerms

_ROUNDING = 1e-10


@inlined
def learnt_bound(pooled: Pooled) -> tuple[float, float]:
    """The sum of the rule's terms, and the regret that it bounds: the largest, or 0."""
    terms, regrets = bound_of(pooled)
    most = larger(terms.over_mean, 0.0)
    for expert in across(regrets):
        most = larger(most, regrets[expert])
    return terms.scale * terms.factor + terms.learning + terms.drift, most


def bound_terms(pooled: Pooled, regret: float, loss: float) -> BoundTerms:
    """From the regret and our loss, as they are scored now."""
    terms = as_records(pooled.bound.scalars, BOUND)[0]
    learnt = pooled.bound.rows.max(initial=max(0.0, terms["over_mean"]))
    allowance = terms["scale"] * terms["factor"]
    others = np.array([terms["learning"], terms["drift"]])
    learning, drift = _beyond_rounding(others, allowance + others[0]).tolist()
    return BoundTerms(float(allowance), learning, drift, float(changes(regret, learnt, loss)))


def changes(regret: Any, learnt_regret: Any, loss: Any) -> Any:
    """For numbers or arrays."""
    return _beyond_rounding(regret - learnt_regret, abs(loss) + learnt_regret)


def _beyond_rounding(amount: Any, size: Any) -> Any:
    return np.where(amount > _ROUNDING * size, amount, 0.0)
