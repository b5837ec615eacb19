"""Each expert's role in a round, which says who sets its weight: the rule, or an operator.

The rule sees only those who are active. Those who are pinned take their weights first. The others
have no weight and no part in the plain mean, and are only scored.
"""

import math
from typing import Any, Final

from hedgerow.jit import copy, fill, inlined, kernel, sum_of
from hedgerow.learning.validation import usable
from hedgerow.rules.interface import Round, Setup
from hedgerow.schema.arrays import Floats

ACTIVE: Final = 0
PINNED: Final = 1
PAUSED: Final = 2
BACKTEST: Final = 3  # It was added afterwards. A rebuild takes it to have been active.
ROLES: tuple[Any, ...] = ("active", "pinned", "paused", "backtest")


# The rows of `Round.control`, which a task has only once it needs roles.
ROLE: Final = 0
OWN_WEIGHT: Final = 1  # The rule's, before any pins.
CONTROL_ROWS = 2


@inlined
def has_roles(round: Round) -> bool:
    """Whether anyone is other than active."""
    return len(round.control) > 0 and sum_of(round.control[ROLE]) > 0.0


@inlined
def role_of(pin: float) -> int:
    """From an expert's entry in `Learning.pins`."""
    return ACTIVE if math.isnan(pin) else PINNED if pin else PAUSED


@inlined
def give_roles(pins: Floats, round: Round) -> None:
    """Today's, before a round is issued. Until then, the weights hold the pins."""
    for expert in range(len(pins) if len(round.control) else 0):
        round.control[ROLE, expert] = role_of(pins[expert])
        round.weights[expert] = pins[expert] if pins[expert] > 0.0 else 0.0


@kernel
def load_roles(roles: Floats, weights: Floats, round: Round, relearning: bool) -> None:
    """As `give_roles`, from a past round, which may have more or fewer experts."""
    for expert in range(len(round.weights) if len(round.control) else 0):
        role = roles[expert] if expert < len(roles) else 0.0
        round.control[ROLE, expert] = 0.0 if relearning and role == BACKTEST else role
        if role:
            round.weights[expert] = weights[expert] if role == PINNED else 0.0


@kernel
def find_below(setup: Setup, round: Round, role: int) -> int:
    """Fill in the presence of those awake whose role is below this one, and count them."""
    roles, count = round.control[ROLE], 0
    for expert in range(len(roles)):
        present = roles[expert] < role and usable(round.predictions[0, expert])
        round.presence[expert] = setup.prior[expert] if present else 0.0
        count += present
    return count


@kernel
def has_pinned(round: Round) -> bool:
    for expert in range(len(round.weights)):
        if round.control[ROLE, expert] == PINNED and round.weights[expert] > 0.0:
            return True
    return False


@kernel
def apply_pins(setup: Setup, round: Round, pins: Floats, with_rule: bool) -> None:
    """Turn the rule's forecast into the one to issue. With none, the pinned share all."""
    extras, pinned = round.extras, 0.0
    copy(round.weights, round.control[OWN_WEIGHT])
    copy(round.forecast, round.own_forecast)
    for expert in range(len(pins)):
        awake = round.control[ROLE, expert] == PINNED and usable(round.predictions[0, expert])
        pins[expert] = pins[expert] if awake else 0.0
        pinned += pins[expert]
    if not pinned:
        return
    rest, scale = (max(0.0, 1.0 - pinned), 1.0) if with_rule else (0.0, 1.0 / pinned)
    for expert in range(len(pins)):
        round.weights[expert] = rest * round.weights[expert] + scale * pins[expert]
    extras.correction *= rest
    floor = -math.inf if math.isnan(setup.floor) else setup.floor
    for component in range(len(round.forecast)):
        value = rest * round.forecast[component]
        for expert in range(len(pins)):
            if pins[expert]:
                value += round.weights[expert] * round.predictions[component, expert]
        round.forecast[component] = within = min(max(value, floor), setup.ceiling)
        extras.correction += within - value if setup.loss.point else 0.0
    if not floor <= extras.lower <= round.forecast[0]:
        extras.lower = floor
    extras.upper = setup.ceiling


@kernel
def swap_own(round: Round) -> None:
    """Exchange the issued weights and forecast for the rule's own, or back again."""
    _swap(round.weights, round.control[OWN_WEIGHT])
    _swap(round.forecast, round.own_forecast)


@kernel
def clear_rule(round: Round) -> None:
    """For a round in which the rule has no part."""
    fill(round.weights, 0.0)
    fill(round.forecast, 0.0)
    for row in range(len(round.expert_memo)):
        fill(round.expert_memo[row], 0.0)


@inlined
def _swap(first: Floats, second: Floats) -> None:
    for index in range(len(first)):
        first[index], second[index] = second[index], first[index]
