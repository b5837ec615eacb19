"""The `ewa` rule over actions, without a ledger: a game's rounds need no joining or history."""

import math
from typing import Any

import numpy as np

from hedgerow.jit import entry, padded_width
from hedgerow.learning.rounds import Rounds, round_at, round_columns, rounds_in
from hedgerow.rules import ewa
from hedgerow.rules.interface import Setup, States, state_at
from hedgerow.rules.losses import make_loss
from hedgerow.schema.arrays import Floats, size_of
from hedgerow.schema.settings import make_settings
from hedgerow.storage.row_table import RowTable


class Hedge:
    """Plays as `Mixture(kind="actions", rule="ewa", eta=eta)` does. Without `eta`, AdaHedge."""

    def __init__(self, actions: int, eta: float | None = None) -> None:
        rule, width = ewa.RULE, padded_width(actions)
        rounds = rounds_in(RowTable(round_columns(rule, 1, width, 1)))
        awake, costs, none = rounds.presence, np.zeros(width), np.zeros((1, 0, 0))
        awake[:actions] = 1.0
        loss = make_loss(make_settings(kind="actions"), ())
        rate, unset = math.nan if eta is None else float(eta), math.nan
        numbers = rate, unset, unset, 1.0, True, unset, unset, actions, unset
        setup = Setup(*numbers, awake, awake, awake, loss, none[0])
        scalars, rows = np.zeros((1, size_of(rule.scalars))), np.zeros((1, rule.rows, width))
        self._step = _step.bind(
            setup, States(scalars, rows, none, np.zeros(1, bool)), rounds, costs
        )
        self._losses = costs[:actions]
        self.strategy: Floats = rounds.weights[0, :actions]  # Changes in place.
        self.strategy[:] = 1 / actions

    def learn(self, losses: Floats) -> None:
        self._losses[:] = losses
        self._step()


@entry
def _step(setup: Setup, states: States, rounds: Rounds, costs: Floats) -> None:
    state, round = state_at(states, 0), round_at(rounds, 0)
    pooled: Any = None  # Only the bound has a use for it.
    ewa.learn(setup, state, round, costs, 0.0, True)
    ewa.predict(setup, state, pooled, round)
