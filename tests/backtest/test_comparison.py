import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, compare, replay
from hedgerow.backtest.compare import compare_table
from hedgerow.backtest.oracles import OracleData
from hedgerow.tables import read_table, settings_for
from support.helpers import make_data
from support.problems import FULL_RULES


def test_each_rule_gets_its_own_settings_and_the_loss_that_replay_gives():
    values, outcomes = make_data(60, 3)
    shared = {"loss": "absolute", "prior": [3, 1, 1]}
    result = compare(values, outcomes, eta=0.3, **shared)
    assert list(result.rules) == list(FULL_RULES)
    for rule, standing in result.rules.items():
        own = {"eta": 0.3} if "eta" in FULL_RULES[rule].settings else {}
        alone = replay(values, outcomes, rule=rule, **own, **shared)
        assert standing.loss_per_round == pytest.approx(alone.loss / 60, rel=1e-12)
        assert standing.ratio == pytest.approx(alone.loss / alone.summary.mean_loss)
        assert standing.against_mean.verdict == alone.summary.against_mean.verdict


def test_a_frame_compares_as_its_arrays_do():
    values, outcomes = make_data(30, 2)
    frame = pl.DataFrame({"outcome": outcomes, "a": values[:, 0], "b": values[:, 1]})
    assert compare(frame) == compare(values, outcomes, experts=["a", "b"])


def test_a_rule_that_refuses_the_table_is_listed_with_its_reason():
    limit = FULL_RULES["ridge"].max_experts
    rules = compare(*make_data(3, limit + 1)).rules
    assert [name for name, standing in rules.items() if standing.loss is None] == ["ridge"]
    assert str(limit) in rules["ridge"].reason


def test_the_oracles_minimise_a_users_own_loss():
    values, outcomes = make_data(40, 3)
    own = compare(values, outcomes, loss=(lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)))
    for name, oracle in compare(values, outcomes).oracles.items():
        assert own.oracles[name].loss == pytest.approx(oracle.loss, rel=1e-8)


def test_the_oracles_are_scored_on_the_replays_rounds_and_revised_outcomes(tmp_path):
    lines = [
        "round,issued_at,known_at,outcome,a,b",
        "revised,2,9,20,5,5",  # Issued late, but it revises the next line's outcome.
        "revised,1,3,10,1,3",
        "asleep,1,3,10,,",
        "zero,1,3,0,1,3",
        "open,1,,,1,3",
        "unusable,1,3,4,inf,3",
    ]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    table, options = read_table(tmp_path / "in.csv").table, {"loss": "percentage"}
    result, past = compare_table(table, options), OracleData(table, settings_for(table, options))
    assert result.rounds == len(past.outcomes) == 2
    assert result.mean_loss == pytest.approx(past.loss(past.blend(np.ones(2))))
    assert result.oracles["expert"].loss == pytest.approx(17 / 20 + 1 / 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"switches": -1}, "switches must be"),
        ({"speed": 1}, "unknown setting 'speed'"),
        ({"kind": "actions", "penalty": 1}, "penalty is a setting of rule ridge"),
    ],
)
def test_a_bad_option_fails_the_whole_comparison(options, message):
    values, outcomes = make_data(5, 2)
    with pytest.raises(InputError, match=message):
        compare(values, None if "kind" in options else outcomes, **options)
