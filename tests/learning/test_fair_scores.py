"""Wild values, series of unlike sizes, and scores by series."""

import numpy as np
import pytest
from msgspec.structs import replace

from hedgerow import InputError, Mixture, compare, replay
from hedgerow.backtest.compare import compare_table
from hedgerow.backtest.engine import replay_in
from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.learning.metrics.scores import SCALED
from hedgerow.learning.metrics.verdict import compare_losses
from hedgerow.ledger import migration
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from hedgerow.views import wording
from hedgerow.views.task import Viewer
from support.helpers import Bench, make_data, outcome, prediction, predictions, void
from support.lives import corrected, make_life

LEVELS = (0.05, 0.5, 0.85)


def panel(values, outcomes):
    """A table from values by time, series, horizon and expert, and outcomes by time and series."""
    times, series, horizons = np.indices(values.shape[:3]).reshape(3, -1)
    return Table(
        list("abcdefg"[: values.shape[3]]),
        list(map(str, times)),
        values.reshape(len(times), -1),
        outcomes[times, series],
        list(map(str, series)),
        list(map(str, horizons)),
    )


def replayed(table, **options):
    ledger = Ledger(make_settings(**options))
    return replay_in(ledger, table), ledger


def test_a_wild_prediction_counts_against_its_expert_and_the_mean():
    values, outcomes = make_data(60, 4)
    values = values[:, [3, 2, 1, 0]]  # The last is the best, and misses the wild round.
    values[40, 2:] = 1e9, np.nan
    result = replay(values, outcomes)
    summary, of_mean = result.summary, ((np.nanmean(values, axis=1) - outcomes) ** 2).sum()
    assert (summary.rounds, summary.left_out, summary.experts["2"].wild) == (60, 0, 1)
    assert summary.against_mean.verdict == "better"
    assert summary.against_mean.gain == pytest.approx(1)
    assert [record.rank for record in summary.experts.values()] == [3, 2, 4, 1]
    assert (result.curves.rounds[-1], result.curves.over_mean[-1]) == (60, pytest.approx(of_mean))
    assert wording.record_in_words(summary.experts["2"])[1].endswith("e+17%")


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [(1, 1e30, "better"), (1e30, 1, "worse"), (1e30, 1e30, "no better"), (1, 50, "no better")],
)
def test_one_period_decides_the_verdict_only_if_it_is_overwhelming(ours, theirs, verdict):
    gain = compare_losses(99, [ours] + [1.0] * 9, [theirs] + [1.01] * 9, [1] * 10)
    assert gain.verdict == verdict


def test_a_suspect_outcome_is_in_no_figure_until_it_is_revised():
    values, outcomes = make_data(80, 3)
    bench, kept = Bench(backfill=True), np.arange(80) != 50
    for row, known in enumerate(np.where(kept, outcomes, 1e6)):
        bench.add(predictions(row, dict(zip("abc", values[row], strict=True))), outcome(row, known))
    summary = bench.send(prediction(50, "late", 10))
    errors = np.array([each.value for each in bench.finals]) - outcomes
    loss, viewer = (errors[kept] ** 2).sum(), Viewer(bench.ledger)
    assert (summary.rounds, summary.left_out, summary.loss) == (79, 1, pytest.approx(loss))
    assert summary.mean_loss == pytest.approx(((values.mean(axis=1) - outcomes)[kept] ** 2).sum())
    first, theirs = summary.experts["a"], ((values[:, 0] - outcomes)[kept] ** 2).sum()
    assert (first.loss, first.regret, first.coverage) == pytest.approx((theirs, loss - theirs, 1))
    (group,) = viewer.by("series").groups
    assert (group.left_out, group.loss, viewer.curves().loss[-1]) == pytest.approx((1, loss, loss))
    assert "1 round with a suspect outcome left out" in summary._repr_html_()

    summary = bench.send(outcome(50, outcomes[50], revise=True))
    assert (summary.rounds, summary.left_out, summary.loss) == pytest.approx(
        (80, 0, errors @ errors)
    )
    assert viewer.by("series").left_out == 0


def test_a_mistyped_outcome_is_left_out_of_a_comparison_for_everyone():
    values, outcomes = make_data(80, 3)
    clean = compare(np.delete(values, 50, axis=0), np.delete(outcomes, 50))
    outcomes[50] *= 1000
    found = compare(values, outcomes)
    assert (found.rounds, found.left_out, clean.left_out) == (79, 1, 0)
    expected = clean.rules | clean.oracles
    for name, standing in (found.rules | found.oracles).items():
        tolerance = 0.05 if name == "auto" else 1e-6  # It alone saw the outcome.
        assert standing.loss == pytest.approx(expected[name].loss, rel=tolerance), name
    assert "1 round with a suspect outcome left out" in found._repr_html_()


def test_a_comparison_leaves_out_only_the_series_that_was_mistyped():
    rng = np.random.default_rng(0)
    values, outcomes = rng.normal(10, 1, (40, 2, 2, 3)), rng.normal(10, 1, (40, 2))
    outcomes[30, 1] = 1e5
    found = compare_table(panel(values, outcomes), {})
    losses = (values.mean(axis=3) - outcomes[..., None]) ** 2
    assert (found.rounds, found.left_out) == (158, 2)
    assert found.mean_loss == pytest.approx(losses[outcomes < 1e5].sum())
    assert found.rules["mean"].scale_free.gain == pytest.approx(0)


def test_the_scale_free_verdict_ignores_units_and_series_where_the_mean_is_perfect():
    noise = np.random.default_rng(0).normal(size=(200, 7, 1, 3)) * [0.3, 1, 1]
    noise[:, 0] = noise[:, 0, :, ::-1]  # The trusted expert is bad in this series alone.
    noise[:, 6] = 0
    found = []
    for size in (1, 1000):
        values = 0.1 + noise * np.array([size, *[1] * 6])[:, None, None]
        table = panel(values, np.full((200, 7), 0.1))
        found.append(replayed(table, rule="mean", prior={"a": 6, "b": 1, "c": 1})[0].summary)
    even, uneven = found
    assert (uneven.against_mean.verdict, uneven.scale_free.verdict) == ("worse", "better")
    assert uneven.scale_free.margin == pytest.approx(even.scale_free.margin)
    ours, theirs = (((noise[:, :6, 0] @ w / sum(w)) ** 2).sum(axis=0) for w in ([6, 1, 1], [1] * 3))
    expected = ((theirs - ours) / (theirs + ours)).sum() / (theirs / (theirs + ours)).sum()
    assert [each.scale_free.gain for each in found] == pytest.approx([expected] * 2)
    assert wording.facts_of(uneven)["scale-free"].startswith("better than the plain mean")
    assert replay(*make_data(50, 2)).summary.scale_free is None


def test_copies_of_a_series_do_not_narrow_the_scale_free_margin():
    noise = np.random.default_rng(0).normal(size=(100, 1, 1, 2))
    few, many = (
        replayed(panel(noise.repeat(n, 1), np.zeros((100, n))), rule="mlpol")[0].summary
        for n in (2, 20)
    )
    assert many.scale_free.margin == pytest.approx(few.scale_free.margin)
    assert many.scale_free.margin == pytest.approx(many.against_mean.margin, rel=0.5)


def test_a_revised_typo_leaves_no_trace_in_the_scale_free_gain_or_the_series():
    values, outcomes = make_data(120, 3)
    benches = Bench(rule="median"), Bench(rule="median")
    for bench, typed in zip(benches, (outcomes[7], 1e15), strict=True):
        for row, known in enumerate(outcomes):
            said, series = dict(zip("abc", values[row], strict=True)), "xy"[row % 2]
            bench.add(predictions(row, said, series=series))
            bench.add(outcome(row, typed if row == 7 else known, series=series))
        bench.send(outcome(7, outcomes[7], series="y", revise=True), void(8, series="x"))
    clean, revised = (
        [bench.send().scale_free.gain]
        + [x for g in Viewer(bench.ledger).by("series").groups for x in (g.rounds, g.loss, g.bias)]
        for bench in benches
    )
    assert revised == pytest.approx(clean)


@pytest.mark.parametrize("horizons", [4, 5])
def test_the_weights_of_many_series_are_their_average(horizons):
    values = np.tile([3.0, 0.0], (3, 1000, horizons, 1))
    values[:, :, 0] = 0, 3  # The first expert is right at one horizon alone.
    result, _ = replayed(panel(values, np.zeros((3, 1000))), rule="ewa", eta=1)
    assert result.weights["a"] == pytest.approx(1 / horizons, abs=0.03)


def test_the_weights_count_every_one_of_the_few_series_that_have_learnt():
    bench = Bench(rule="ewa", eta=9)
    bench.add(*(predictions("r", {"a": 0, "b": 3}, series=f"s{n}") for n in range(3000)))
    summary = bench.send(*(outcome("r", 3 * (n > 0), series=f"s{n}") for n in range(4)))
    assert summary.weights == pytest.approx({"a": 0.25, "b": 0.75})


def test_quantiles_report_the_coverage_of_their_outermost_band():
    values, outcomes = make_data(100, 2)
    spread = values[..., None] + [-1, 0, 0.5]
    result = replay(spread, outcomes, kind="quantiles", levels=LEVELS, rule="mean")
    inside = (result.forecasts[:, 0] <= outcomes) & (outcomes <= result.forecasts[:, 2])
    assert (result.summary.coverage, result.summary.coverage_asked) == (inside.mean(), 0.8)
    classes = Mixture(kind="probabilities", classes=["x", "y"])
    classes.predict([[0.0, 1.0]])
    classes.update("y")
    assert classes.summary().coverage is None


@pytest.mark.parametrize(("by", "axes"), [("series", (0, 2)), ("horizon", (0, 1))])
def test_scores_by_series_and_horizon_with_the_worst_first(by, axes):
    rng = np.random.default_rng(0)
    values, outcomes = rng.normal(size=(30, 5, 3, 2)), rng.normal(size=(30, 5))
    result, ledger = replayed(panel(values, outcomes), rule="mlpol", pool=True)
    known = outcomes[..., None]
    errors, lower, upper = (
        each.reshape(30, 5, 3) - known for each in (result.forecasts, result.lower, result.upper)
    )
    gains = 1 - (errors**2).sum(axes) / ((values.mean(axis=3) - known) ** 2).sum(axes)
    covered = ((lower <= 0) & (upper >= 0)).sum(axes) / np.isfinite(lower).sum(axes)
    found, worst = Viewer(ledger).by(by, 2), np.argsort(gains)[:2]
    assert (found.total, [int(group.name) for group in found.groups]) == (len(gains), list(worst))
    expected = np.column_stack([gains, errors.mean(axes), covered])[worst]
    np.testing.assert_allclose([(g.gain, g.bias, g.coverage) for g in found.groups], expected)
    for bad in (("expert", 1), (by, 0)):
        with pytest.raises(InputError):
            Viewer(ledger).by(*bad)


@pytest.mark.parametrize(("loss", "power"), [("square", 2), ("absolute", 1)])
def test_each_series_keeps_its_scores_through_corrections_restarts_and_a_rebuild(loss, power):
    life, bench = make_life("point", seed=3), Bench(rule="ewa")
    bench.send(*life[: len(life) // 3])
    store = bench.ledger.store
    bench.settings = make_settings(rule="mlpol", loss=loss)
    relearner = Relearner(store, bench.settings)
    relearner.catch_up(store)
    bench.send(*life[len(life) // 3 : len(life) // 2])
    swap_in(bench.ledger, relearner.pack())
    bench.commit()
    bench.restart()
    bench.send(*life[len(life) // 2 :])
    bench.restart()
    ends = [event for event in corrected(life) if event["type"] == "outcome"]
    known = {(event["series"], event["round"]): event["value"] for event in ends}
    groups = Viewer(bench.ledger).by("series").groups
    assert {group.name for group in groups} == {series for series, _ in known}
    for group in groups:
        own = [each for each in bench.finals if each.series == group.name]
        errors = np.array([f.value - known.get((f.series, f.round), np.nan) for f in own])
        expected = np.isfinite(errors).sum(), np.nansum(abs(errors) ** power), np.nanmean(errors)
        assert (group.rounds, group.loss, group.bias) == pytest.approx(expected)


def test_the_sums_that_format_1_lacked_come_back_from_the_history():
    bench = Bench(kind="quantiles", levels=LEVELS, rule="mlpol")
    (values, outcomes), ledger = make_data(90, 2), bench.ledger
    for row, known in enumerate(outcomes):
        said = {
            name: {level: x + level for level in LEVELS}
            for name, x in zip("ab", values[row], strict=True)
        }
        bench.add(predictions(row, said, series=row % 2), outcome(row, known, series=row % 2))
    bench.send(outcome(3, 9, series=1, revise=True), void(4, series=0))
    before, learning = (
        (ledger.summary(), Viewer(ledger).by("series")),
        ledger.store.learners.learning,
    )
    for name in KEY_SUMS.names:
        learning.keys[name] = 0
    for name in (*SCALED, "intervals", "covered"):
        learning.scores.overall[name] = 0
    learning.totals["scored_keys"] = 0
    migration.relearn(ledger)
    after, free = ledger.summary(), before[0].scale_free
    assert (replace(after, scale_free=free), Viewer(ledger).by("series")) == before
    assert after.scale_free.gain == pytest.approx(free.gain)
    # The margin follows the order of scoring, and corrections now come in their rounds' places.
    assert after.scale_free.margin == pytest.approx(free.margin, rel=0.01)
    assert before[1].groups[0].bias
