"""The `ewa` rule over actions, without a ledger: a game's rounds need no joining or history."""

import math

import numpy as np

from hedgerow.jit.decorators import entry
from hedgerow.jit.simd import padded_width
from hedgerow.jit.structs import pinned
from hedgerow.rules import ewa
from hedgerow.rules.interface import NOTES, Lesson, Round, Setup, State
from hedgerow.rules.losses import make_loss
from hedgerow.schema.arrays import Floats
from hedgerow.schema.settings import make_settings


class Hedge:
    """Plays as `Mixture(kind="actions", rule="ewa", eta=eta)` does. Without `eta`, AdaHedge."""

    def __init__(self, actions: int, eta: float | None = None) -> None:
        width = padded_width(actions)
        awake, weights, costs = np.zeros((3, width))
        awake[:actions] = 1.0
        none, no_rows = np.zeros(0), np.zeros((0, width))
        loss = make_loss(make_settings(kind="actions"), (), (0, 0))
        rate, unset = math.nan if eta is None else float(eta), math.nan
        setup = Setup(
            0, 0, rate, unset, unset, 1.0, True, actions, awake, none, none, loss, no_rows
        )
        state = State(np.zeros(ewa.RULE.shared), np.zeros((ewa.RULE.by_expert, width)), no_rows)
        blank = np.zeros((1, width))
        round = Round(blank, awake, weights, np.zeros(1), np.zeros(NOTES), none, no_rows)
        lesson = Lesson(costs, 0.0, costs, 0.0, False)
        self._arguments = pinned(setup), pinned(state), pinned(round), pinned(lesson)
        self._losses = costs[:actions]
        self.strategy: Floats = weights[:actions]  # Changes in place.
        self.strategy[:] = 1 / actions

    def learn(self, losses: Floats) -> None:
        self._losses[:] = losses
        _step(*self._arguments)


@entry
def _step(setup: Setup, state: State, round: Round, lesson: Lesson) -> None:
    ewa.update(setup, state, state, round, lesson)
    ewa.predict(setup, state, state, round)
