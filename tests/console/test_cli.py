import csv
import io
import json
import sys

import numpy as np
import pytest

from hedgerow_console.cli import main
from hedgerow_worker.worker import Worker
from support.helpers import make_data, numpy_ewa, outcome, predictions, work_until_idle, xadd
from support.problems import FULL_RULES


@pytest.fixture
def data(tmp_path):
    values, outcomes = make_data(50, 3)
    table = np.column_stack([outcomes, values])
    np.savetxt(tmp_path / "data.csv", table, delimiter=",", header="outcome,a,b,c", comments="")
    return tmp_path / "data.csv", values, outcomes


def column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def test_feed_status_forecasts_and_replay_agree(live, worker, data, tmp_path):
    path, values, outcomes = data
    forecasts, loss, regret = numpy_ewa(values, outcomes, 0.1)
    live("task", "create", "load", "--rule", "ewa", "--set", "eta=0.1")
    assert "50 new rounds" in live("feed", "load", path, "--wait")
    assert "0 new rounds" in live("feed", "load", path, "--wait")
    status = json.loads(live("status", "load", "--json"))
    assert (status["rounds"], status["backlog"], status["rejected"]) == (50, 0, 0)
    assert (status["loss"], status["regret"]) == pytest.approx((loss, regret), rel=1e-9)
    assert json.loads(live("status", "--json")) == [status]

    out = tmp_path / "out.csv"
    replayed = json.loads(
        live("replay", path, "--rule=ewa", "--set=eta=0.1", "--out", out, "--json")
    )
    assert all(replayed[name] == status[name] for name in ("rounds", "loss", "regret", "weights"))
    issued = column(live("forecasts", "load"), "forecast")
    assert issued == column(out.read_text(), "forecast")
    np.testing.assert_allclose(np.array(issued, float), forecasts, rtol=1e-12)


@pytest.mark.parametrize(
    ("table", "outcomes", "flags", "header"),
    [
        (
            "round,issued_at,a,b r,1,1,3 s,2,1,3 t,4,1,3",
            "round,known_at,outcome r,3,1 s,5,2 r,6,0 z,6,0",
            [],
            "round,issued_at,forecast,lower,upper,correction,outcome",
        ),
        (
            "round,expert,quantile,value r,a,.9,2 r,a,.1,1 r,b,.1,3 r,b,.9,5 s,a,.1,1 s,a,.9,2"
            " t,a,.1,9 t,a,.9,2",
            "round,outcome r,1 s,2",
            [],
            "round,quantile,forecast,outcome",
        ),
        (
            "round,expert,class,value r,a,=H,.2 r,a,A,.8 r,b,A,1 s,a,A,1 s,b,=H,1",
            "round,outcome r,=H s,A",
            [],
            "round,class,forecast,outcome",
        ),
        ("outcome,a,b 1,.2,.6 0,.3,.9", None, ["--kind=probabilities"], "forecast,outcome"),
        ("round,=a,b r,1,0 s,,1 t,0,1", None, ["--kind=actions"], "round,forecast,expected_loss"),
    ],
    ids=["point", "quantiles", "classes", "binary", "actions"],
)
def test_every_kind_is_the_same_fed_or_replayed(
    live, worker, tmp_path, table, outcomes, flags, header
):
    files, out = [tmp_path / "table.csv"], tmp_path / "out.csv"
    files[0].write_text(table.replace(" ", "\n"))
    if outcomes:
        files += ["--outcomes", tmp_path / "outcomes.csv"]
        files[-1].write_text(outcomes.replace(" ", "\n"))
    replayed = json.loads(live("replay", *files, *flags, "--out", out, "--json"))
    live("feed", "t", *files, *flags, "--wait")
    assert "0 new rounds" in live("feed", "t", *files, "--wait")
    status = json.loads(live("status", "t", "--json"))
    assert all(replayed[name] == status[name] for name in ("rounds", "loss", "unmatched"))

    written, issued = out.read_text(), live("forecasts", "t")
    assert written.splitlines()[0] == header
    assert ",=" not in written
    for name in set(header.split(",")) - {"outcome", "expected_loss", "issued_at"}:
        assert column(issued, name) == column(written, name)

    compared = json.loads(live("compare", *files, *flags, "--json"))
    assert compared["rounds"] == status["rounds"] > 1
    assert compared["rules"][status["settings"]["rule"]]["loss"] == status["loss"]


def test_feed_reads_a_file_as_the_task_has_it(live, worker, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("round,expert,quantile,value\nr,a,0.1,1\nr,a,0.5,2\n")
    live("task", "create", "t", "--set", "levels=0.5")
    live("feed", "t", path, "--wait")
    assert live("forecasts", "t") == "round,series,horizon,quantile,forecast\nr,,,0.5,2.0\n"
    assert "kind quantiles, not point" in live("feed", "t", path, "--kind=point", code=1)
    live("task", "create", "p")
    assert "makes it quantiles, not point" in live("feed", "p", path, code=1)


def test_the_reading_flags_and_what_is_said_of_them(monkeypatch, capsys):
    text = "Tag|Umsätze|a|b|c\n01/02/2024|1,5|1|-999|9\n02/02/2024|x|1|2|9\n03/02/2024|3|1|3|9\n"
    flags = "--encoding cp1252 --column outcome=umsätze --ignore c --missing -999 --day-first"
    command = f"hedgerow replay - {flags} --delay 2d --skip-bad-rows --rule mean --json"
    monkeypatch.setattr(sys, "argv", command.split())
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode("cp1252"))))
    )
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr()
    assert json.loads(printed.out)["loss"] == 0.5**2 + 1
    assert printed.err.splitlines()[:4] == [
        "Read 2 rows by round; 2 experts: a, b",
        "In standard input: Tag is the round; Umsätze is the outcome; ignored c.",
        "Each outcome counts as known 2d after its own round (--delay).",
        "Skipped standard input: line 3, column Umsätze: 'x' is not a number",
    ]


def test_output_for_programs_is_utf8_in_any_locale(monkeypatch, tmp_path):
    (path := tmp_path / "t.csv").write_text("y,Zoë\n1,2\n", encoding="utf-8")
    monkeypatch.setattr(sys, "argv", ["hedgerow", "replay", str(path), "--json"])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    with pytest.raises(SystemExit):
        main()
    assert json.loads(written.getvalue())["weights"] == {"Zoë": 1}


def test_compare_sets_the_oracles_apart(run, data):
    rules, oracles, _ = run("compare", data[0], "--switches", 2).split("in hindsight")
    assert all(f"\n{rule} " in rules for rule in FULL_RULES)
    assert all(
        text in oracles for text in ("best expert", "convex", "linear", "at most 2 switches")
    )


def test_feed_reports_a_rejection_as_a_failure(live, worker, tmp_path):
    for value in (1, 2):
        (tmp_path / f"{value}.csv").write_text(f"round,outcome,a\nr,{value},1\n")
    live("feed", "t", tmp_path / "1.csv")
    assert "1 rejected" in live("feed", "t", tmp_path / "2.csv", "--wait", code=1)
    assert "1 revised" in live("feed", "t", tmp_path / "2.csv", "--wait", "--revise")


def test_the_life_of_a_task(live):
    create = "task", "create", "t", "--experts", "a, b", "--deadline", "5s"
    live(*create)
    live(*create)
    assert "already exists, with experts" in live("task", "create", "t", code=1)
    assert live("task", "list") == "t\n"
    settings = json.loads(live("task", "show", "t", "--json"))
    assert (settings["experts"], settings["deadline"]) == (["a", "b"], 5)
    assert "a,b" in live("task", "show", "t")
    assert "no worker" in live("status")
    assert live("forecasts", "t") == "round,series,horizon,forecast,lower,upper,correction\n"
    live("task", "delete", "t")
    assert "no tasks yet" in live("status")
    for command in (["status"], ["forecasts"], ["task", "show"], ["task", "delete"]):
        assert live(*command, "t", code=1).startswith("hedgerow: there is no task named 't'")


def test_names_stay_text(live, client, run, tmp_path):
    live("task", "create", "t")
    xadd(client, "t", predictions("=1+1", {"[red]\x1b[2J": 1}, horizon=-1), outcome("\x1b[2J", 1))
    work_until_idle(Worker(client))
    shown = live("status", "t")
    assert ("[red]\\x1b[2J" in shown, "\x1b" in shown, "unmatched" in shown) == (True, False, True)
    assert live("forecasts", "t").splitlines()[1].startswith("'=1+1,,-1,1.0,")
    (tmp_path / "in.csv").write_text("series,round,outcome,a\n@x,06,,1\n")
    run("replay", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    header, line = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "round,series,forecast,lower,upper,correction,outcome"
    assert line.startswith("06,'@x,1.0,,,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status", "start `hedgerow up`"),
        ("worker", "start `hedgerow up`"),
        ("feed t DATA", "start `hedgerow up`"),
        ("--redis unix:///none/redis.sock task list", "/none/redis.sock"),
        ("status --redis unix://:secret@/none/redis.sock", "/none/redis.sock"),
        ("status --redis localhost:secret", "must look like"),
        ("status --redis unix:///none?pasword=secret", "must look like"),
        ("task create t --rule nope", "unknown rule 'nope'; choose from"),
        ("task create t --set eta", "NAME=VALUE"),
        ("task create t --rule ewa --set rule=mean", "twice"),
        ("feed a{b DATA", "cannot name a task"),
        ("replay none.csv", "none.csv: No such file"),
        ("replay DATA --out DATA", "overwrite"),
        ("replay DATA --out /none/out.csv", "no folder /none"),
        ("replay DATA --outcomes none.csv", "none.csv: No such file"),
        ("replay DATA --kind quantiles", "needs the columns expert, quantile and value"),
        ("replay DATA --set prior=z:2", "'z', who is not among the experts"),
        ("replay DATA --column outcom=a", "ROLE=NAME"),
        ("replay DATA --ignore d", "no column is named 'd'"),
        ("replay DATA --encoding rot13", "unknown encoding"),
        ("replay DATA --delay soon", "--delay takes"),
        ("compare DATA --set eta=-1", "eta"),
        ("compare DATA --set rule=ewa", "takes no rule"),
        ("replay", "Missing argument"),
        ("replay DATA --fast", "No such option"),
        ("up --in-memory --data x", "keeps nothing"),
        ("demo --no-worker", "--redis"),
    ],
)
def test_a_mistake_gets_one_line(run, data, arguments, message):
    usage = message in ("Missing argument", "No such option")
    error = run(*arguments.replace("DATA", str(data[0])).split(), code=2 if usage else 1)
    [line] = [
        line
        for line in error.splitlines()
        if not line.startswith(("Read 50 rows", "With no delay"))
    ]
    assert line.startswith("hedgerow: ")
    assert message in line
    assert "secret" not in line


def test_help(run):
    assert "replay" in run("--help")
    assert "create" in run("task", code=2)
    assert run("--version").startswith("0.")
