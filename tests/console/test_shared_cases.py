"""The small inputs beside the checkout that once gave wrong answers, with their right values."""

import json

import polars as pl
import pytest

OWN_NAMES = "in.csv --column series=shop --column round=day --column outcome=sales"
FORECASTS = [
    ("04", "hub", [20, 30], [20, 30]),
    ("04", "hub --column round=origin_date", [20, 30], [20, 30]),
    ("07", "prophet.csv", [11, 11], [12, 10]),
    ("10", OWN_NAMES, [11, 11], [10, 12]),
    ("10", f"{OWN_NAMES} --column known_at=day", [11, 11], [10, 12]),
    ("11", "cv.csv future.csv --rule ewa --set eta=0.01", [15, 12.689], [10, None]),
    ("12", "hub/data-forecasts --outcomes truth.csv", [2, 3, 6], [3] * 3),
    ("13", "in.csv --odds --column outcome=FTR", [0.375, 0.25, 0.375], ["H"] * 3),
    ("14", "in.csv --column round=when --timezone Europe/Berlin --rule mean", [9, 11], [10, 12]),
    ("14", "local.csv --timezone America/Chicago --rule mean", [9, 11], [10, 12]),
    ("16", "f32.csv", [2, 3, 6], [3] * 3),
    ("16", "ends.csv", [2, 3, 6], [3] * 3),
    ("20", "hub --kind probabilities --target trend", [0.7, 0.3], ["up"] * 2),
]


@pytest.fixture
def case(shared, run, monkeypatch):
    def case(number, command, *more, code=0):
        monkeypatch.chdir(next((shared / "failing").glob(f"{number}-*")))
        return run(*command.split(), *more, code=code)

    return case


def test_the_forecasts(case, tmp_path):
    for number, given, forecasts, outcomes in FORECASTS:
        case(number, f"replay {given} --out", out := tmp_path / "out.parquet")
        written = pl.read_parquet(out)
        assert written["forecast"].to_list() == pytest.approx(forecasts, abs=1e-3), given
        assert written["outcome"].to_list() == outcomes, given
    case("17", "replay in.csv --rule ewa --set eta=0.01 --weights --out", out)
    assert pl.read_parquet(out)["weight_a"].to_list() == pytest.approx([0.5, 0.731], abs=1e-3)


def test_the_questions(case):
    assert "--delay" in case("05", "replay in.csv", code=1)
    for delay in ("36", "36h"):
        summary = json.loads(case("05", f"replay in.csv --json --delay {delay}"))
        assert summary["against_mean"]["verdict"] == "no better"
    assert "column 'y'" in case("07", "replay y.csv", code=1)
    for given in ("in.csv --column round=when", "local.csv"):
        assert "clocks went back" in case("14", f"replay {given}", code=1)


def test_the_games(case):
    for number, file, value in (("08", "g.csv", 2 / 3), ("15", "g.nfg", 0)):
        assert json.loads(case(number, f"game solve {file} --json"))["value"] == pytest.approx(
            value
        )
