"""The manual's examples run, and its tables are complete."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import polars as pl
import pytest

import hedgerow
import hedgerow.games
import hedgerow_producer
from hedgerow import replay
from hedgerow.schema.rule_catalog import KINDS, RULES, Listing
from hedgerow.schema.settings import Settings
from hedgerow_producer.admin.status import Status
from hedgerow_worker.metrics.definitions import METRICS
from support.helpers import ROOT, Bench
from support.lives import make_life


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_readmes_commands_and_programs_work(url, worker, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEDGEROW_REDIS_URL", url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("load.csv").write_text(blocks("README.md", "csv")[0])
    commands = re.findall(r"^hedgerow (?!up).*", blocks("README.md", "sh")[1], re.MULTILINE)
    printed = subprocess.check_output(["sh", "-ec", "\n".join(commands)], text=True)
    assert printed.count("2 settled, 1 open") == 2
    for program in blocks("README.md", "python") + blocks("docs/python.md", "python"):
        exec(program, {})
    assert [float(line) for line in capsys.readouterr().out.splitlines()[:2]] == pytest.approx(
        [41.4, 42.1], abs=0.05
    )


@pytest.mark.parametrize("_server", ["real"], indirect=True)
def test_the_tutorial_works_as_it_says(url, worker, tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_URL", url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    steps = [*blocks("docs/tutorial.md", "sh"), "hedgerow status demand"]
    _, replayed, fed, forecast, broken, listed, mended = (
        subprocess.check_output(["sh", "-ec", step], cwd=tmp_path, text=True) for step in steps
    )
    assert "365 settled" in replayed
    assert re.search(r"loss .*", replayed)[0].split() == re.search(r"loss .*", fed)[0].split()
    value, lower, upper = map(float, forecast.split())
    assert 95 < lower < value < upper < 115
    assert "“weather” has gone silent" in broken
    assert listed.count("2026-01-") == 6
    assert "gone silent" not in mended


def test_every_public_class_and_method_is_documented():
    manual = page("docs/python.md") + page("docs/games.md")
    for package in (hedgerow, hedgerow.games, hedgerow_producer):
        for name in package.__all__:
            assert re.search(rf"`(hedgerow\.)?{name}\b", manual), name
    producers = hedgerow_producer.Producer, hedgerow_producer.AsyncProducer
    for public in (hedgerow.Mixture, hedgerow.Replay, hedgerow.Game, *producers):
        for name in {*dir(public), *getattr(public, "__dataclass_fields__", ())}:
            assert name[0] == "_" or re.search(rf"[`.]{name}[`(]", manual), (public, name)


def test_the_example_events_are_accepted():
    summary = Bench().send(*map(json.loads, blocks("docs/events.md", "json")[0].splitlines()))
    assert (summary.rejected, summary.revised, summary.voided) == (0, 1, 1)


@pytest.mark.parametrize(
    ("block", "kind"), [(1, "probabilities"), (2, "quantiles"), (3, "actions")]
)
def test_the_example_events_of_the_other_kinds_are_accepted(block, kind):
    bench = Bench(kind=kind)
    summary = bench.send(*map(json.loads, blocks("docs/events.md", "json")[block].splitlines()))
    assert (summary.rejected, summary.unusable, len(bench.forecasts)) == (0, 0, 1)


def test_the_example_rule_follows_the_leader(tmp_path, monkeypatch):
    (tmp_path / "leader.py").write_text(blocks("docs/design.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(RULES, "leader", Listing("leader", gradient=False))
    result = replay([[1.0, 3.0]] * 4, [1.0, 4.0, 4.0, 4.0], rule="leader")
    assert result.forecasts.tolist() == [2.0, 1.0, 3.0, 3.0]


def test_the_archives_columns_are_documented_and_its_query_gives_the_corrected_rounds(tmp_path):
    for kind in KINDS:
        bench = Bench(archived=True, kind=kind, history_bytes=2**15)
        bench.send(*make_life(kind, seed=1, rounds=24))
        for name, content in bench.archive.items():
            (path := tmp_path / kind / "0" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            for column in pl.read_parquet_schema(path) if name.endswith("parquet") else ():
                assert f"`{column}`" in page("docs/archive.md")
        exec(blocks("docs/archive.md", "python")[0], found := {})
        rounds = found["corrected"](tmp_path, kind).collect()
        assert len(rounds) == bench.ledger.summary().archived
        assert rounds["revision"].any()


def test_links_between_pages_lead_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page(path)):
            linked = path.parent / target if target else path
            assert linked.exists(), target
            text = page(linked) if anchor else ""
            headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in headings
            ], anchor


def test_every_setting_field_and_metric_is_documented():
    for name in Settings.__struct_fields__:
        assert f"| `{name}` |" in page("docs/settings.md")
    for rule in RULES:
        assert f"`{rule}`" in page("docs/rules.md")
    for field in msgspec.structs.fields(Status):
        assert f"`{field.name}`" in page("docs/metrics.md")
    for metric in METRICS:
        assert re.search(
            rf"`{metric.name}` \|.*\| {re.escape(metric.help)}", page("docs/metrics.md")
        )
