"""Scores by series and horizon, from the command line and over HTTP."""

import json

import msgspec
import polars as pl

from hedgerow import Mixture, replay
from hedgerow_producer import Producer

ODD = "[red]\x1b[2Jx"


def test_replay_status_and_http_give_the_same_scores_by_series(live, worker, api, url, tmp_path):
    rows = [f"{n},{name},{known},1,5" for n in range(3) for name, known in (("ok", 1), (ODD, 4))]
    (file := tmp_path / "in.csv").write_text("\n".join(["round,series,outcome,a,b", *rows]))
    settings = "--rule=mean", "--set=prior=a:3,b:1"  # It forecasts 2, and the plain mean 3.
    live("task", "create", "t", *settings)
    live("feed", "t", file, "--wait")
    found = json.loads(live("replay", file, *settings, "--by=series", "--json"))
    scores = [(group["name"], group["gain"], group["bias"]) for group in found["groups"]]
    assert scores == [(ODD, -3, -2), ("ok", 0.75, 1)]
    assert json.loads(live("status", "t", "--by=series", "--json")) == found
    assert api.get("/tasks/t/scores?by=series").json() == found
    with Producer("t", url) as producer:
        assert msgspec.to_builtins(groups := producer.by("series")) == found
    options = {"rule": "mean", "prior": {"a": 3, "b": 1}}
    assert replay(pl.read_csv(file), **options).by("series") == groups

    shown = live("status", "t", "--by=series", "--limit=1")
    assert "the worst 1 of 2" in shown
    assert shown.splitlines()[-1].split()[:5] == [r"[red]\x1b[2Jx", "3", "0", "4", "+300.0%"]
    assert "needs a TASK" in live("status", "--by=series", code=1)


def test_arrays_and_a_mixture_are_one_series():
    mix = Mixture("mean")
    mix.predict([1, 5])
    mix.update(1)
    assert replay([[1, 5]], [1], rule="mean").by("horizon") == mix.by("horizon")
    assert mix.by("horizon").groups[0].bias == 2
    assert "(unnamed)" in mix.by("series")._repr_html_()
