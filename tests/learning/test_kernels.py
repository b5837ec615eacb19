"""However a kernel is compiled, it gives the same numbers."""

import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from hedgerow import replay
from hedgerow.backtest.engine import replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from support.helpers import make_data

SUMMING = """
import numpy as np
from hedgerow.jit import across
from hedgerow.jit import entry

@entry
def summed(row):
    total = 0.0
    for place in across(row):
        total += row[place]
    return total

print(summed(np.arange(24.0)))
"""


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
    np.testing.assert_array_equal(quick.radii, joined.radii)
    joined.summary.open_rounds, joined.summary.notices = 0, []  # Only a ledger has these.
    for part in ("summary", "curves"):
        ours, theirs = (numbers_in(msgspec.to_builtins(getattr(r, part))) for r in (quick, joined))
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-6, nan_ok=True)


def run_summing(folder, cache):
    script = folder / "summing.py"
    if not script.exists():
        script.write_text(SUMMING)
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(cache)}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout == "276.0\n", done.stderr
    return done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is found another way")
def test_a_read_only_install_compiles_once_and_says_so(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # Unlike permissions, a file in the folder's place stops root too.
    assert "set NUMBA_CACHE_DIR" in run_summing(tmp_path, blocked)
    assert run_summing(tmp_path, tmp_path / "cache").count("compiling kernels") == 1
    assert run_summing(tmp_path, tmp_path / "cache") == ""
