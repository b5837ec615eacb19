import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from hedgerow import InputError, solve_game
from hedgerow_producer.jobs import list_jobs, read_job
from hedgerow_worker.jobs import game as games
from hedgerow_worker.jobs.running import perform
from support.browsing import HOSTILE, browser, expect, page, painted  # noqa: F401
from support.helpers import ROOT

MANUAL = (ROOT / "docs" / "games.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.csv").write_text(blocks("csv")[0])
    Path("hers.csv").write_text(",opera,ball\nopera,3,0\nball,0,2\n")
    Path("his.csv").write_text(",ball,opera\nopera,0,2\nball,3,0\n")


def test_the_manuals_examples_work(run):
    for program in blocks("python"):
        exec(program, {})
    lines = blocks("sh")[0].splitlines()
    shown, as_losses, _ = (run(*line.partition("#")[0].split()[1:]) for line in lines)
    assert re.search(r"gam +0.600000.*\ngbm +0.400000", shown)
    assert "earns at least 1 " in shown
    found = json.loads(as_losses)
    assert (*found["row"], found["value"], found["gap"]) == pytest.approx((0, 0, 1, 0, 0))
    assert found["row_labels"] == ["gam", "gbm", "naive"]


def test_losses_turn_the_bounds_round(run):
    Path("m.csv").write_text("1,5\n4,2")
    flags = ["--losses", "--json", "--method=ewa", "--tolerance=0.1"]
    found = json.loads(run("game", "solve", "m.csv", *flags))
    assert found["upper"] == pytest.approx((np.array(found["row"]) @ [[1, 5], [4, 2]]).max())
    assert 2.9 < found["lower"] < 3 < found["upper"]


def test_a_second_file_makes_the_game_general_sum(run):
    command = "game", "solve", "hers.csv", "his.csv"
    found = json.loads(run(*command, "--json"))
    assert (found["payoffs"], found["gains"]) == ([3, 2], [0, 0])
    assert "--all lists" in run(*command)
    assert re.search("opera 0.6, ball 0.4 +ball 0.6, opera 0.4", run(*command, "--all"))
    assert "Coarse correlated equilibrium" in run(*command, "--self-play", "--max-iterations=50")


def test_a_gambit_file_is_solved_as_the_game_that_it_is(run, monkeypatch):
    start = 'NFG 1 R "" { "her" "him" } { { "opera" "ball" } { "opera" "ball" } }'
    Path("sexes.nfg").write_text(f"{start} 3 2 0 0 0 0 2 3")
    for flags in (["--json"], ["--all"]):
        two_files = run("game", "solve", "hers.csv", "his.csv", *flags)
        assert run("game", "solve", "sexes.nfg", *flags) == two_files
    assert "--method is for" in run("game", "solve", "sexes.nfg", "--method=lp", code=1)
    assert "give it alone" in run("game", "solve", "hers.csv", "sexes.nfg", code=1)
    monkeypatch.setattr(sys, "stdin", io.StringIO("ball\n" * 30))
    assert "Hedge would now play ball" in run("game", "play", "sexes.nfg")

    Path("shares.nfg").write_text(blocks("nfg")[0])
    found = json.loads(run("game", "solve", "shares.nfg", "--json", "--tolerance=1/10000000"))
    assert (found["concept"], found["tolerance"]) == ("minimax solution", pytest.approx(5e-8))
    assert (*found["row"], found["value"]) == pytest.approx((0.4, 0.6, 0.2))
    listed = json.loads(run("game", "solve", "shares.nfg", "--json", "--all"))
    assert listed["payoffs"] == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("models.csv --method=ewa --max-iterations=5", "not solved: out of iterations"),
        ("models.csv --tolerance=-1", "tolerance must be"),
        ("models.csv --method=guess", "method must be"),
        ("hers.csv his.csv --method=lp", "--method is for"),
        ("models.csv hers.csv", "3 x 3 and 2 x 2"),
        ("models.csv --report=models.csv", "would overwrite"),
        ("absent.csv", "absent.csv: No such file"),
    ],
)
def test_failures_exit_with_their_cause(run, arguments, message):
    assert message in run("game", "solve", *arguments.split(), code=1)


def test_hedge_learns_to_beat_a_habit_without_seeing_the_move(run, monkeypatch):
    def play(moves, *arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(moves)))
        return run("game", "play", "--seed=1", *arguments)

    habit = play(["Rock", "r", "lizard", "1"] * 20)
    assert "There is no move 'lizard'" in habit
    assert float(re.search(r"Over 60 rounds, you get (\S+)", habit)[1]) < -0.8
    replies = {
        re.search(r"Hedge: \w+", play(["p", "s", move], "--rounds=3").split("\n3.")[1])[0]
        for move in "rps"
    }
    assert len(replies) == 1
    assert "Hedge would now play storm" in play(["gam"] * 30 + ["q"], "models.csv")
    assert "Hedge would now play calm" in play(["gam"] * 30, "models.csv", "--losses")


def test_the_report_plots_the_gap_and_keeps_labels_as_text(run, page):  # noqa: F811
    names = ['"' + name.replace('"', '""') + '"' for name in HOSTILE]
    rows = [
        ",".join([name, *map(str, row)])
        for name, row in zip(names, np.diag([1, 2, 3, 4]), strict=True)
    ]
    Path("m.csv").write_text("\n".join([",a,b,c,d", *rows]))
    run("game", "solve", "m.csv", "--report", "m.html")
    page.goto(Path("m.html").absolute().as_uri())
    expect(page.locator(".mix").first.locator("td.name")).to_have_text(HOSTILE)
    expect(page.locator(".verdict")).to_contain_text("earns at least 0.48")
    assert painted(page, "gap", "c0") > 100


def test_a_report_has_the_joint_play_other_equilibria_and_tiny_chances(run, page):  # noqa: F811
    def report(*arguments):
        run("game", "solve", *arguments, "--report", "m.html")
        page.goto(Path("m.html").absolute().as_uri())

    report("hers.csv", "his.csv", "--self-play")
    chances = page.locator(".joint td.weight").all_inner_texts()
    assert sum(float(text.strip("%\n")) for text in chances) == pytest.approx(100, abs=0.02)
    expect(page.locator(".mix .about").first).to_contain_text("need not be an equilibrium")
    report("hers.csv", "his.csv")
    expect(page.locator(".verdict")).to_contain_text("There are other equilibria")
    Path("m.csv").write_text("99999,0\n0,1\n")
    report("m.csv")
    expect(page.locator(".mix").first.locator("td.weight")).to_have_text(["99.9990%", "0.0010%"])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_job_gives_what_the_library_does(client, form):
    matrix = form(np.random.default_rng(0).normal(size=(140, 150)))
    job = games.start_game_job(client, matrix)
    perform(client, job.id, "a-worker")
    result, expected = read_job(client, job.id).result, solve_game(matrix)
    assert (result["row"], result["gap"]) == (expected.row.tolist(), expected.gap)


def test_the_command_can_hand_a_game_to_a_job(live, client, monkeypatch):
    start = games.start_game_job

    def start_and_perform(*arguments):
        perform(client, (job := start(*arguments)).id, "a-worker")
        return job

    monkeypatch.setattr("hedgerow_producer.jobs.waiting.require_job_worker", lambda _: None)
    monkeypatch.setattr(games, "start_game_job", start_and_perform)
    command = "game", "solve", "hers.csv", "his.csv", "--all", "--json"
    assert live(*command, "--job") == live(*command)
    assert [job.kind for job in list_jobs(client, None)] == ["game"]


def test_a_game_too_large_for_a_job_is_refused(client, monkeypatch):
    monkeypatch.setattr(games, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="solve it without one"):
        games.start_game_job(client, np.eye(2))
