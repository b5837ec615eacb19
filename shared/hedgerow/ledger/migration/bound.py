"""Converts `ewa`'s learners from format 1, and starts the terms of their regret bound."""

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.rules.interface import BOUND
from hedgerow.schema.arrays import as_records


def start_bound(learners: Learners) -> None:
    """Format 1 kept each learner's summed gap, or 0 with a fixed rate, where it has a temperature.

    The proof needs only that `learning` starts at no less than each learner's largest regret.
    """
    learning, columns, eta = learners.learning, learners.table.columns, learners.settings.eta
    gaps, rows = columns["shared"][:, 0].copy(), columns["by_expert"][:, 0]
    regrets, awake = rows - rows[:, -1:], np.maximum(columns["seen"].sum(axis=1), 2)
    temperatures = (learning.learnt_at > 0) / eta if eta else gaps / np.log(awake)
    columns["shared"][:, 0] = temperatures

    bound = learning.pooled.bound
    terms, bound.rows[0, 0] = as_records(bound.scalars, BOUND), regrets.sum(axis=0)
    terms[0] = 0.0
    terms["scale"], terms["factor"] = temperatures.sum(), learning.setup.log_odds
    terms["learning"] = np.maximum(gaps, regrets.max(axis=1)).sum()
    learners.table.changed[learning.learnt_at > 0] = bound.changed[0] = True
