"""`auto` on real forecasts, with no settings but the loss."""

import runpy
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from support.helpers import ROOT

accuracy = SimpleNamespace(**runpy.run_path(ROOT / "benchmarks" / "accuracy.py"))
read_folder = cache(accuracy.read_folder)
LOSSES = {"epf_markets": "absolute", "m3_monthly": "absolute"}
# What intervals of one width for each series, the same on both sides, scored.
EVEN_INTERVAL_SCORES = {"frankfurt_rain": 12.45, "victoria_load": 2026, "epf_markets": 26.26}


@pytest.mark.parametrize(("folder", "count", "most"), [("data", 7, 0.85), ("more-data", 9, 0.73)])
def test_it_beats_the_mean_and_never_loses_much_to_it(shared, folder, count, most):
    tables = read_folder(shared / folder)
    ratios = [accuracy.ratio(table, LOSSES.get(name)) for name, table in tables.items()]
    assert len(ratios) == count
    assert np.exp(np.log(ratios).mean()) <= most
    assert max(ratios) <= 1.005


def test_temperature_and_holidays_help_with_load(shared):
    table = read_folder(shared / "more-data")["victoria_load"]
    told = accuracy.with_context(table, shared / "more-data/context/victoria_load.csv.gz")
    assert accuracy.ratio(told) <= min(0.48, accuracy.ratio(table) - 0.02)


@pytest.mark.parametrize("name", EVEN_INTERVAL_SCORES)
def test_intervals_cover_at_every_level_of_forecast(shared, name):
    table = read_folder(shared / "more-data")[name]
    _, worst, score = accuracy.intervals(table, LOSSES.get(name))
    assert worst >= 0.85
    assert score < 0.95 * EVEN_INTERVAL_SCORES[name]


@pytest.mark.parametrize("name", ["french_load", "seoul_tmax", "unemployment"])
def test_intervals_cover_and_one_wild_value_does_no_harm(shared, name):
    table = read_folder(shared / "data")[name]
    assert 0.88 <= accuracy.run(table).summary.coverage <= (0.95 if name == "french_load" else 0.92)
    assert max(accuracy.wild_costs(table, 20 if name == "french_load" else 4)) < 0.01
