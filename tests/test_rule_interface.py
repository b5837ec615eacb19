"""The parts of the rule interface that no shipped rule uses yet."""

import copy
import math

import numpy as np
import pytest

from hedgerow import Mixture
from hedgerow.learning.learners import Learners
from hedgerow.learning.steps import run_rounds
from hedgerow.rules import RULES, Listing
from hedgerow.settings import make_settings
from helpers import make_data


def test_a_new_rule_is_one_file_and_one_line_and_may_be_built_from_others(monkeypatch):
    monkeypatch.setitem(RULES, "layered", Listing("layered_rule"))
    layered, members = Mixture("layered"), [Mixture("mlpol"), Mixture("mlpol", pool=True)]
    values, outcomes = make_data(90, 4, asleep=0.2)
    leads, issued = [0.0] * 3, []
    for step, row in enumerate(values):
        keys = {"round": step, "series": step % 3}
        issued.append([member.predict(row, **keys) for member in members])
        share = 1 / (1 + math.exp(-leads[step % 3]))
        expected = share * issued[step][0] + (1 - share) * issued[step][1]
        assert layered.predict(row, **keys) == pytest.approx(expected, rel=1e-12)
        if step % 10 == 0:
            layered = copy.copy(layered)
        if (late := step - 5) >= 0:
            for mix in (layered, *members):
                mix.update(outcomes[late], round=late, series=late % 3)
            own, pooled = (np.array(issued[late]) - outcomes[late]) ** 2
            leads[late % 3] += pooled - own


def test_the_steps_take_vector_forecasts():
    learners = Learners(make_settings(rule="ewa", eta=1, loss="pinball"))
    learners.levels = levels = np.array([0.1, 0.5, 0.9])
    learners.reserve(1, 2)
    experts = np.array([[1.0, 3], [2, 4], [3, 9]])
    forecasts = np.zeros((2, 3))
    run_rounds(learners.learning, np.stack([experts] * 2), np.array([2.5, np.nan]), forecasts)

    errors = experts - 2.5
    weights = np.exp(-(errors * ((errors > 0) - levels[:, None])).mean(axis=0))
    assert forecasts[0].tolist() == [2, 3, 6]
    assert forecasts[1] == pytest.approx(experts @ weights / weights.sum())
