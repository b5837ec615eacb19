"""Columns that are no forecasts, or only parts of one, never become experts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hedgerow import InputError, Mixture, compare, replay
from hedgerow.schema.rule_catalog import RULES
from support.reading import read

RNG = np.random.default_rng(3)
DAY = np.arange(60)
LOAD = 50 + 10 * np.sin(DAY / 3) + RNG.normal(size=60)
MODELS = {"a": LOAD + RNG.normal(size=60), "b": LOAD + RNG.normal(3, 2, size=60)}
ASKED = {
    "final": (LOAD.astype(np.float32), "equals the outcome"),
    "y": (LOAD + 0.1, "is named like the outcome"),
    "t2m": (8 + RNG.normal(size=60), "is on another scale"),
    "temperature": (22 + 3 * RNG.normal(size=60), "is on another scale"),
    "closed": (DAY % 7 == 0, "is on another scale"),
    "season": (DAY // 15 + 1, "is on another scale"),
    "in_kilowatts": (LOAD * 1000, "is on another scale"),
}


@pytest.mark.parametrize("name", ASKED)
def test_a_column_that_copies_the_outcome_or_has_another_scale_is_asked_about(name, run, tmp_path):
    column, doubt = ASKED[name]
    frame = pd.DataFrame({**MODELS, name: column * 1})
    frame.assign(outcome=LOAD).to_csv(path := tmp_path / "t.csv", index=False)
    error = run("replay", path, code=1)
    assert all(
        text in error for text in (f"'{name}' {doubt}", "--ignore", "--context", "--experts")
    )
    for call in (replay, compare):
        for given in ((frame, LOAD), (frame.assign(outcome=LOAD),)):
            with pytest.raises(InputError, match=f"'{name}' {doubt}.*ignore=.*context=.*experts="):
                call(*given)
    for answer in ({"ignore": [name]}, {"context": [name]}, {"experts": ["a", "b"]}):
        assert list(replay(frame.assign(outcome=LOAD), **answer).weights) == ["a", "b"]
    assert name in replay(path, experts=list(frame)).weights


def test_poor_forecasts_are_still_forecasts():
    sparse, returns = RNG.poisson(0.2, 60) * 3.0, RNG.normal(size=60)
    for outcomes, experts in (
        (LOAD, {"high": 2 * LOAD, "stuck": 40.0, "temp_model": MODELS["a"], "y": MODELS["b"]}),
        (sparse, {"zero": 0.0, "croston": 0.5, "naive": np.roll(sparse, 1)}),
        (returns, {"flat": 0.0, "faint": returns / 100 + 0.001}),
        (LOAD, {"wild": np.where(DAY == 9, 1e9, MODELS["a"])}),
    ):
        frame = pd.DataFrame({"outcome": outcomes, **experts})
        assert list(replay(frame).weights) == list(experts)


def test_a_model_that_a_task_knows_may_go_wrong():
    mix = Mixture()
    mix.update(pl.DataFrame({"round": DAY, "y": LOAD, **MODELS}))
    mix.update(pl.DataFrame({"round": DAY + 60, "y": LOAD, "a": MODELS["a"], "b": LOAD * 1000}))
    assert mix.summary().rounds == 120


@pytest.mark.parametrize(
    ("header", "experts"),
    [
        ("yhat,yhat_lower,yhat_upper,observed", "yhat"),
        ("DeepAR,DeepAR-median,DeepAR-loc,DeepAR-scale,DeepAR-df", "DeepAR,DeepAR-median"),
        ("NHITS_ql0.1,NHITS_ql0.5,TimeGPT,TimeGPT-q-10,TimeGPT-q-50", "NHITS_ql0.5,TimeGPT"),
        ("m,Lower,Upper,m_lower_95,m std", "m"),
        ("low,high,ar,ar_var,large_scale,smooth_0.1,upper_air", None),
    ],
)
def test_bounds_and_parameters_are_left_out(header, experts, tmp_path):
    values = ",".join("1" * len(header.split(",")))
    source = read(tmp_path, f"outcome,{header}|2,{values}")
    assert source.table.experts == (experts or header).split(",")
    assert any("bounds and parameters" in note for note in source.notes) == bool(experts)


def test_a_bound_is_an_expert_if_it_is_named_as_one(tmp_path):
    table = read(tmp_path, "y,m,m_lower,m_upper|2,2,1,3", experts=("m_lower", "m_upper")).table
    assert table.experts == ["m_lower", "m_upper"]


@pytest.mark.parametrize(
    "names",
    [
        "m-lo-80,m,m-hi-80",
        "m_ql0.1,m_ql0.5,m_ql0.9",
        "m-q-10,m-q-50,m-q-90",
        "m_p10,m-median,m_q0.9",
    ],
)
def test_levels_in_wide_columns(names, tmp_path):
    text, kind = f"y,{names},point,n-lo-80,n,n-hi-80|3,1,2,3,7,3,4,9", {"kind": "quantiles"}
    table = read(tmp_path, text, kind).table
    assert (table.experts, table.labels) == (["m", "n"], ["0.1", "0.5", "0.9"])
    assert table.predictions.tolist() == [[[1, 2, 3], [3, 4, 9]]]
    for flag in ({"experts": ("m",)}, {"ignore": ("n",)}):
        assert read(tmp_path, text, kind, **flag).table.predictions.tolist() == [[[1, 2, 3]]]


MATCHES = (
    "Div,Date,Time,HomeTeam,AwayTeam,FTHG,FTAG,FTR,HTR,Referee,HS,AS,HF,AF,"
    "B365H,B365D,B365A,PSH,PSD,PSA,B365>2.5,B365<2.5,AHh,B365AHH,B365AHA"
    "|E0,19/08/2023,15:00,Avon,Brent,0,3,A,D,R Day,6,17,9,8,2,4,4,4,4,2,1.6,2.3,-0.5,1.9,2"
    "|E0,19/08/2023,15:00,Cray,Dart,2,1,H,H,S Lee,9,3,7,9,1.25,8,8,,,,1.4,3,-1,1.8,2.1"
    "|E0,26/08/2023,12:30,Brent,Cray,,,,,,,,,,2,4,4,2,4,4,1.4,3,0,1.8,2.1"
)


def test_bookmakers_odds_as_they_are_published(tmp_path):
    table = read(tmp_path, MATCHES, odds=True).table
    assert (table.experts, table.labels) == (["B365", "PS"], ["H", "D", "A"])
    assert table.rounds[1] == "2023-08-19 15:00:00 Cray v Dart"
    np.testing.assert_equal(table.outcomes, [2, 0, np.nan])
    assert table.predictions[0].tolist() == [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]]
    mirrored = "|".join(",".join(line.split(",")[::-1]) for line in MATCHES.split("|"))
    assert read(tmp_path, mirrored, odds=True).table.rounds == table.rounds
    table = read(tmp_path, MATCHES, odds=True, ignore=("PS",), delay="2h").table
    assert (table.experts, table.reports.known_at[0] - table.issued_at[0]) == (["B365"], 7200)
    with pytest.raises(InputError, match="give --odds"):
        read(tmp_path, MATCHES, columns=(("outcome", "FTR"),))


@pytest.mark.parametrize("classes", [("sun", "light_rain", "snow"), ("0", "1", "2")])
def test_probabilities_of_classes_in_wide_columns(classes, tmp_path):
    names = ",".join(f"{model}_{name}" for model in ("tree", "deep_net") for name in classes)
    text = f"outcome,{names}|{classes[1]},0.2,0.3,0.5,0.1,0.1,0.8|{classes[2]},1,0,0,0,1,0"
    table = read(tmp_path, text, {"kind": "probabilities"}).table
    assert (table.experts, table.labels) == (["tree", "deep_net"], list(classes))
    assert (table.predictions[0, 1].tolist(), table.outcomes.tolist()) == ([0.1, 0.1, 0.8], [1, 2])


@pytest.mark.parametrize("written", ["0.10000000149011612", "0.100000001", "0.1000"])
def test_a_level_that_went_through_float32_is_the_same_level(written, tmp_path):
    text = f"round,expert,quantile,value,outcome|r,a,0.1,1,3|r,b,{written},3,3"
    assert read(tmp_path, text).table.labels == ["0.1"]
    mix = Mixture(levels=[0.1, 1 / 3])
    assert list(mix.predict({"a": {float(written): 1, 1 / 3: 2}}).values()) == [1, 2]


def test_levels_0_and_1_are_learnt_by_every_rule():
    spreads = np.array([[-4, 0, 4], [-9, 3, 9]])
    values = np.stack(list(MODELS.values()), 1)[..., None] + spreads
    comparison = compare(values, LOAD, levels=[0, 0.5, 1])
    assert comparison.rules["auto"].ratio < 0.95
    assert all(
        np.isfinite(one.loss)
        for one in [*comparison.rules.values(), *comparison.oracles.values()]
        if one.loss
    )
    assert {name for name in RULES if "quantiles" in RULES[name].kinds} == {
        name for name, one in comparison.rules.items() if one.loss
    }
    assert Mixture().predict({"a": {0: 1, 0.5: 2, 1: 4}}) == {0: 1, 0.5: 2, 1: 4}
    assert Mixture().predict({"a": {0: 0.25, 1: 0.75}}) == pytest.approx({0: 0.25, 1: 0.75})
