"""Rounds in which only the drawn action's loss becomes known.

From its draw on, such a round holds a usable value for that action alone. The others that were on
offer are infinite, as is any loss that was not given, and the weights are the draw's probabilities.
So it is stored, revised and relearnt like any other round. `metrics.estimates` reads its scores.
"""

import math

from hedgerow.jit import inlined, kernel
from hedgerow.learning.metrics.scores import RoundSums, add_draw
from hedgerow.learning.recording import record_losses
from hedgerow.learning.sampling import draw
from hedgerow.learning.state import Learning
from hedgerow.learning.validation import usable
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats


@kernel
def mark_draw(learning: Learning, round: Round, fraction: float) -> None:
    """Draw from a round that has just been issued, as `draw_actions` will from its output."""
    values, drawn = round.predictions[0], draw(learning.name_order, round.weights, fraction)
    for action in range(len(values)):
        if not math.isnan(values[action]):
            values[action] = 0.0 if action == drawn else math.inf


@kernel
def drawn_in(round: Round) -> int:
    """Or -1, if nothing could be drawn."""
    drawn = -1
    for action in range(round.predictions.shape[1]):
        drawn = action if usable(round.predictions[0, action]) else drawn
    return drawn


@inlined
def reveal_drawn(round: Round, loss: float) -> None:
    """The forecast of a choice is its loss."""
    drawn = drawn_in(round)
    if drawn >= 0:
        round.predictions[0, drawn], round.forecast[0] = loss, loss


@kernel
def record_draw(learning: Learning, key: int, round: Round, sign: int, loss: float) -> None:
    """`record_losses`, for a round that has just been scored. Nothing is known of the mean's."""
    drawn, step, chances, offered = drawn_in(round), int(round.extras.step), round.weights, 0
    for chance in chances:
        offered += chance > 0.0
    theirs, sums = learning.their_losses, RoundSums(1, loss, 0.0, 0, 0, 0.0)
    theirs[drawn] = loss / chances[drawn]
    record_losses(learning, key, step, sign, sums, 0.0, theirs, chances, offered)
    add_draw(learning.scores, step, drawn, sign / chances[drawn])


@kernel
def load_chances(given: Floats, round: Round) -> None:
    """From a past round's weights, which may have more or fewer actions."""
    for action in range(len(round.weights)):
        chance = given[action] if action < len(given) else 0.0
        round.weights[action] = chance if chance > 0.0 else 0.0
