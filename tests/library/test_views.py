import pickle
import sys

import numpy as np
import polars as pl
import pytest

from hedgerow import HedgerowError, InputError, compare, replay
from hedgerow.backtest.engine import replay_in
from hedgerow.schema.table import Table
from hedgerow.views import report
from hedgerow.views.task import Viewer
from support.helpers import Bench, make_data, outcome, prediction, predictions


def explaining(**options):
    bench = Bench(**options)
    return bench, Viewer(bench.ledger)


def feed(bench, rounds, series=("north", "south"), experts=3):
    rng = np.random.default_rng(rounds[0])
    for round in rounds:
        for name in series:
            values = {f"e{n}": round + n * rng.random() for n in range(experts)}
            bench.add(predictions(f"r{round}", values, series=name))
        bench.add(*(outcome(f"r{round}", round + 0.5, series=name) for name in series))
    bench.commit()


def test_a_track_has_the_issued_forecasts_of_its_own_series_in_order():
    bench, viewer = explaining()
    feed(bench, range(30))
    assert viewer.track("south", "", 10).rounds[-1] == "r29"
    feed(bench, range(30, 40))
    bench.send(
        outcome("r33", 7.0, series="south", revise=True),
        predictions("r40", {"e0": 1.0}, series="south"),
        prediction("r41", "e0", 1.0, series="south"),
    )
    track = viewer.track("south", "", 10)
    assert track.rounds == [f"r{round}" for round in range(30, 42)]
    assert track.states == ["filed"] * 10 + ["waiting", "provisional"]
    assert track.outcomes[2:5] == [32.5, 7.0, 34.5]
    issued = [each for each in bench.finals if each.series == "south"][30:]
    assert track.forecasts[0][:11] == pytest.approx([each.value for each in issued])
    feed(bench, range(100, 2200), ["south"], 1)
    assert viewer.round("south", "", "r33").outcomes == [7.0]
    assert viewer.round("south", "", "r41").states == ["provisional"]
    assert track.upper[:11] == pytest.approx([each.upper for each in issued])


def test_a_track_follows_a_history_that_is_being_trimmed():
    bench, viewer = explaining(history_bytes=2048)
    for start in range(0, 200, 20):
        feed(bench, range(start, start + 20))
        track = viewer.track("north", "", 100)
        assert 5 < len(track.rounds) < 20
        assert track.outcomes == [int(name[1:]) + 0.5 for name in track.rounds]
        assert track.rounds[-1] == f"r{start + 19}"


def test_a_round_is_explained_by_the_weights_that_it_was_issued_with():
    bench, viewer = explaining()
    feed(bench, range(20))
    feed(bench, range(20, 25), experts=20)
    bench.restart()
    viewer = Viewer(bench.ledger)
    for issued in bench.finals[::7]:
        track = viewer.round(issued.series, "", issued.round)
        (breakdown,) = track.breakdowns
        names, said = track.experts, np.ravel(breakdown.predictions)
        assert dict(zip(names, breakdown.weights, strict=True)) == pytest.approx(issued.weights)
        assert said @ breakdown.weights + issued.correction == pytest.approx(issued.value)
        assert breakdown.losses == pytest.approx((said - track.outcomes) ** 2, 1e-3, 1e-4)
    assert viewer.round("north", "", "r99") is viewer.track("west", "", 5) is None


def test_the_weights_of_a_blocks_rounds_outlast_a_restart():
    (bench, viewer), (values, outcomes) = explaining(rule="ewa"), make_data(30, 3)
    table = Table(["a", "b", "c"], list(map(str, range(30))), values, outcomes)
    forecasts = replay_in(bench.ledger, table).forecasts
    bench.send(predictions("wider", {str(number): 1 for number in range(20)}))
    assert viewer.round("", "", "9").breakdowns[0].weights @ values[9] == pytest.approx(
        forecasts[9]
    )
    bench.restart()
    weights = Viewer(bench.ledger).round("", "", "9").breakdowns[0].weights
    assert weights @ values[9] == pytest.approx(forecasts[9])


def test_a_choice_is_explained_before_and_after_its_losses():
    bench, viewer = explaining(kind="actions", experts=["a", "b"])
    bench.send({"type": "choose", "round": "r"})
    (before,) = viewer.round("", "", "r").breakdowns
    assert (before.action, before.weights) == (bench.finals[0].value, [0.5, 0.5])
    assert np.isnan([before.loss, *before.losses]).all()
    bench.send({"type": "losses", "round": "r", "values": {"a": 0.2, "b": 0.6}})
    track = viewer.round("", "", "r")
    assert [*track.lower, *track.forecasts[0], *track.upper] == pytest.approx([0.2, 0.4, 0.6])
    assert track.breakdowns[0].action == before.action


def test_looking_changes_nothing_that_is_learnt():
    (watched, viewer), alone = explaining(), Bench()
    for start in range(0, 30, 3):
        for bench in (watched, alone):
            feed(bench, range(start, start + 3))
        viewer.curves(), viewer.track("north", "", 9), viewer.round("south", "", "r1")
    assert (watched.forecasts, watched.parts) == (alone.forecasts, alone.parts)


def test_a_search_ignores_case_and_puts_the_exact_name_first():
    bench, viewer = explaining()
    feed(bench, [1], [f"Store {number}" for number in range(200, 0, -1)])
    assert viewer.search("Store 19").found[:2] == [("Store 19", ""), ("Store 199", "")]
    assert viewer.search("ORE 77").found == [("Store 77", "")]
    everything = viewer.search("")
    assert (len(everything.found), everything.more, everything.total) == (50, True, 200)


def test_a_report_stays_within_its_size(monkeypatch):
    bench, _ = explaining()
    feed(bench, range(10), [f"s{number}" for number in range(50)])
    assert [len(each.rounds) for each in report.report_of(bench.ledger).tracks] == [10] * 50
    monkeypatch.setattr(report, "_NUMBERS", 4200)
    small = report.report_of(bench.ledger)
    assert (len(small.tracks), small.series) == (20, 50)


def test_a_notebook_shows_the_summary_with_names_as_text():
    values, outcomes = make_data(100, 2)
    names = ["<script>", "=1+1"]
    for result in (
        replay(values, outcomes, experts=names),
        compare(values, outcomes, experts=names),
    ):
        html = result._repr_html_()
        assert "the plain mean" in html
        assert "&lt;script&gt;" in html
        assert "<script>" not in html


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


def test_a_plot_draws_the_series_asked_for_and_takes_any_name(pyplot):
    values, outcomes = make_data(40, 2)
    columns = {"round": np.arange(40) // 2, "series": ["x", "y"] * 20, "outcome": outcomes}
    result = replay(pl.DataFrame(columns | {r"$\bad$": values[:, 0], "_b": values[:, 1]}))
    figure = pickle.loads(pickle.dumps(result)).plot(series="y")
    figure.canvas.draw()
    forecasts, weights, gains, _ = figure.axes
    assert forecasts.lines[0].get_ydata().tolist() == result.forecasts[1::2].tolist()
    assert forecasts.lines[1].get_ydata().tolist() == outcomes[1::2].tolist()
    assert len(weights.get_legend().texts) == 2
    assert gains.lines[0].get_ydata()[-1] == pytest.approx(result.summary.mean_loss - result.loss)
    with pytest.raises(InputError, match="series 'z'"):
        result.plot(series="z")


def test_every_kind_and_a_comparison_can_be_plotted(pyplot):
    values, outcomes = make_data(20, 3)
    chances = np.random.default_rng(0).dirichlet([1, 1], (20, 3))
    for result, drawn in (
        (replay(values[..., None] + [-1, 0, 1], outcomes, levels=[0.1, 0.5, 0.9]), "level 0.5"),
        (replay(chances, np.arange(20) % 2, kind="probabilities"), "outcome"),
        (replay(values, kind="actions"), "2"),
        (replay(values, outcomes * np.nan), "forecast"),
        (compare(values, outcomes), "in hindsight"),
    ):
        assert drawn in result.plot().axes[0].get_legend_handles_labels()[1]


def test_a_plot_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(HedgerowError, match="install matplotlib"):
        replay([[1.0, 2.0]], [1.0]).plot()


def test_what_became_of_other_events_is_not_charted_as_a_round():
    """An annotation starts with a position in the history, which can equal a series' number."""
    bench, viewer = explaining(rule="mean")
    bench.send(*(predictions("r", {"a": 1.0}, series=f"s{number}") for number in range(40)))
    bench.send(outcome("other", 1.0, series="s0"), outcome("other", 2.0, series="s0"))
    for number in range(40):
        track = viewer.track(f"s{number}", "", 10)
        assert (track.rounds, track.forecasts) == (["r"], [[1.0]])
