import copy
import math

import numpy as np
import pytest

from hedgerow import InputError, Mixture, replay
from support.helpers import make_data
from support.problems import FULL_RULES

SQUARE = (lambda z, y: (z - y) ** 2, lambda z, y: 2 * (z - y))
POISSON = (lambda z, y: z - y * math.log(z), lambda z, y: 1 - y / z)


@pytest.mark.parametrize("rule", FULL_RULES)
def test_a_loss_written_by_hand_gives_what_the_built_in_one_does(rule):
    values, outcomes = make_data(100, 4, asleep=0.3)
    own, built_in = (replay(values, outcomes, rule=rule, loss=loss) for loss in (SQUARE, "square"))
    if rule == "auto":  # It cannot know that this loss is symmetric, and allows for a shift.
        assert own.loss == pytest.approx(built_in.loss, rel=0.02)
        return
    np.testing.assert_allclose(own.forecasts, built_in.forecasts, rtol=1e-10)
    assert (own.loss, own.regret) == pytest.approx((built_in.loss, built_in.regret))


def test_auto_learns_from_a_loss_that_is_not_zero_for_a_perfect_forecast():
    values, outcomes = make_data(500, 4)
    result = replay(values + 20, outcomes + 20, loss=POISSON)
    assert result.weights["0"] > 0.6
    assert result.summary.against_mean.gain > 0


@pytest.mark.parametrize("rule", ["auto", "mlpol", "ogd", "ridge"])
@pytest.mark.parametrize("broken", [0, 1])
def test_a_failing_function_raises_and_spoils_nothing(rule, broken):
    functions = list(SQUARE)
    functions[broken] = lambda z, y: SQUARE[broken](z, y) + 0 / y
    mix, spared = Mixture(rule, loss=functions), Mixture(rule)
    for known in (1.0, 0.0, 2.0):
        assert mix.predict([1, 4]) == pytest.approx(spared.predict([1, 4]))
        if known:
            mix.update(known)
            spared.update(known)
        else:
            with pytest.raises(ZeroDivisionError):
                mix.update(known)
    assert (mix.loss, mix.summary().unscored) == (pytest.approx(spared.loss), 1)


def test_misuse_is_explained():
    with pytest.raises(InputError, match="the loss is nan"):
        replay([[1, 2]], [1], loss=(lambda z, y: math.nan, SQUARE[1]))
    with pytest.raises(InputError, match=r"loss=\(function, gradient\)"):
        Mixture(loss=SQUARE[0])
    with pytest.raises(InputError, match="does not suit kind quantiles"):
        Mixture(loss=SQUARE, kind="quantiles")


def test_the_functions_are_given_again_on_loading(tmp_path):
    mix = Mixture(loss=SQUARE)
    mix.predict([1, 3])
    mix.save(tmp_path / "mix")
    for again in (Mixture.load(tmp_path / "mix", loss=SQUARE), copy.deepcopy(mix)):
        again.update(5)
        assert again.loss == 9
    with pytest.raises(InputError, match="loss of your own"):
        Mixture.load(tmp_path / "mix")
