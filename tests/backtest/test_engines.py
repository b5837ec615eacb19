"""The array loop and the ledger give the same results."""

import msgspec
import numpy as np
import pytest

from hedgerow import replay
from hedgerow.backtest import engine
from hedgerow.backtest.engine import Replayer, replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from support.helpers import make_data


def numbers_in(value):
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers_in(part)]
    return [np.nan if value is None else hash(value) if isinstance(value, str) else float(value)]


@pytest.mark.parametrize("rule", ["ewa", "mlpol", "auto"])
@pytest.mark.parametrize("experts", [1, 7, 15, 16, 40])
@pytest.mark.parametrize("asleep", [0, 0.01])
def test_a_long_replay_of_arrays_is_scored_as_the_ledger_scores_it(rule, experts, asleep):
    values, outcomes = make_data(3000, experts, asleep=asleep)
    outcomes[[100, 2047, 2999]], outcomes[1500], values[700, 0] = np.nan, 1e4, np.inf
    names, rounds = list(map(str, range(experts))), list(map(str, range(3000)))
    quick = replay(values, outcomes, rule=rule)
    joined = replay_table(Table(names, rounds, values, outcomes), make_settings(rule=rule))
    np.testing.assert_array_equal(quick.forecasts, joined.forecasts)
    np.testing.assert_array_equal([quick.lower, quick.upper], [joined.lower, joined.upper])
    joined.summary.open_rounds, joined.summary.notices = 0, []  # Only a ledger has these.
    for part in ("summary", "curves"):
        ours, theirs = (numbers_in(msgspec.to_builtins(getattr(r, part))) for r in (quick, joined))
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-6, nan_ok=True)


def plain_table(rounds=400):
    values, outcomes = make_data(rounds, 5)
    return Table(list("abcde"), [f"r{number}" for number in range(rounds)], values, outcomes)


def test_the_array_loop_names_the_outliers_that_the_ledger_would(monkeypatch):
    table = plain_table()
    table.outcomes[[100, 300]] = table.predictions[[150, 200], 2] = 1e6
    expected = replay_table(table, make_settings())
    monkeypatch.delattr(engine, "Ledger")
    found = Replayer(table).replay(make_settings())
    assert [notice.event[27:31] for notice in found.summary.notices] == ["r150", "r200", "r300"]
    assert found.summary.notices == expected.summary.notices
    np.testing.assert_array_equal(found.forecasts, expected.forecasts)


@pytest.mark.parametrize("cells", [(7, 0, np.inf), (7, 0, -1e60), (7, slice(None), np.nan)])
def test_a_table_that_needs_the_ledger_is_not_first_run_as_arrays(cells, monkeypatch):
    table = plain_table(20)
    table.predictions[cells[:2]] = cells[2]
    monkeypatch.delattr(engine, "run_arrays")
    summary = Replayer(table).replay(make_settings()).summary
    assert summary.unusable + summary.unmatched == 1
