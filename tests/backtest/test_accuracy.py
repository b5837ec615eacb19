"""`auto` on real forecasts, with no settings."""

import runpy
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from support.helpers import ROOT

accuracy = SimpleNamespace(**runpy.run_path(ROOT / "benchmarks" / "accuracy.py"))
read_folder = cache(accuracy.read_folder)
POINT_SETS = ["french_load", "us_weather", "seoul_tmax", "unemployment", "tennis"]


def test_it_beats_the_mean_and_never_loses_much_to_it(shared):
    ratios = [accuracy.ratio(table, rule="auto") for table in read_folder(shared / "data").values()]
    assert len(ratios) == 7
    assert np.exp(np.log(ratios).mean()) <= 0.87
    assert max(ratios) <= 1.01


@pytest.mark.parametrize("name", POINT_SETS)
def test_intervals_cover_and_one_wild_value_does_no_harm(shared, name):
    table = read_folder(shared / "data")[name]
    assert 0.88 <= accuracy.run(table).summary.coverage <= 0.92
    assert 0 < max(accuracy.wild_changes(table, 336 if name == "french_load" else 8)) < 0.02
