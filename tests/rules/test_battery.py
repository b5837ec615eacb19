"""What must hold for every rule, on every kind that it takes."""

import copy

import numpy as np
import pytest

from hedgerow import Mixture, replay
from hedgerow.backtest.engine import replay_table
from hedgerow.ledger import checkpoint
from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_worker.worker import Worker
from support.helpers import final_forecasts, work_until_idle
from support.problems import DELAY, RULES_AND_KINDS, SERIES, make_problem, play, send

pytestmark = pytest.mark.parametrize(("rule", "kind"), RULES_AND_KINDS)
EXTRAS = {"forget": 0.95, "prior": {"e0": 3, "e4": 0.5}}
with_and_without_extras = pytest.mark.parametrize("extras", [{}, EXTRAS], ids=["plain", "extras"])


def replayed(problem, rule, **options):
    return replay_table(problem.table(), make_settings(rule=rule, **problem.options, **options))


def as_rows(problem, forecasts):
    """Forecasts or choices, laid out as `Replay.forecasts`."""
    if problem.kind == "actions":
        chances = [getattr(each, "probabilities", None) or each.weights for each in forecasts]
        return [[each.get(name, np.nan) for name in problem.experts] for each in chances]
    return [list(each.value.values()) if problem.labels else each.value for each in forecasts]


def replay_arrays(problem, rule, **options):
    outcomes = problem.outcomes
    if problem.kind == "classes":
        outcomes = [problem.labels[int(outcome)] for outcome in outcomes]
    known = None if problem.kind == "actions" else outcomes
    return replay(problem.values, known, rule=rule, **problem.options, **options)


@with_and_without_extras
def test_forecasts_are_well_formed(rule, kind, extras):
    problem = make_problem(kind)
    result = replayed(problem, rule, convex=True, **extras)
    forecasts = result.forecasts
    assert result.rounds == len(forecasts)
    if kind in ("classes", "actions"):
        assert np.nansum(forecasts, axis=1) == pytest.approx(1, abs=1e-12)
        assert np.nanmin(forecasts) >= 0
    if kind == "quantiles":
        assert (np.diff(forecasts, axis=1) >= 0).all()
    if kind == "actions":
        assert (np.isnan(forecasts) == np.isnan(problem.values)).all()
    elif kind != "classes":
        assert (np.nanmin(problem.values, axis=1) <= forecasts).all()
        assert (forecasts <= np.nanmax(problem.values, axis=1)).all()
    if rule != "ridge":
        assert sum(result.weights.values()) == pytest.approx(1)
        assert min(result.weights.values()) >= 0


def test_a_future_outcome_changes_no_earlier_forecast(rule, kind):
    problem = make_problem(kind)
    first, second = (replayed(each, rule).forecasts for each in (problem, problem.changed_from(60)))
    known_from = 60 + DELAY * SERIES
    np.testing.assert_array_equal(first[:known_from], second[:known_from])
    learns = rule not in ("mean", "median")
    assert np.array_equal(first, second, equal_nan=True) != learns


@with_and_without_extras
def test_the_order_of_the_experts_is_irrelevant(rule, kind, extras):
    problem = make_problem(kind)
    forwards = replayed(problem, rule, **extras)
    backwards = replayed(problem.reversed_experts(), rule, **extras)
    again = backwards.forecasts[:, ::-1] if kind == "actions" else backwards.forecasts
    np.testing.assert_allclose(again, forwards.forecasts, rtol=1e-9, atol=1e-12)
    assert backwards.actions == forwards.actions


def test_saved_state_continues_identically(rule, kind, tmp_path):
    problem = make_problem(kind, rows=80)
    # With nothing declared, the labels and the ninth column are learnt along the way.
    mixes = [Mixture(rule, kind=problem.options["kind"], **EXTRAS)]
    for number, event in enumerate(problem.events()):
        if number in (0, 30, 120):
            mixes[0].save(tmp_path / "mix")
            mixes += [Mixture.load(tmp_path / "mix"), copy.deepcopy(mixes[-1])]
        first, *others = (play(mix, *event) for mix in mixes)
        assert all(other == first for other in others)
    assert all(mix.summary() == mixes[0].summary() for mix in mixes)


def test_memory_levels_off(rule, kind):
    problem = make_problem(kind, rows=40, experts=3)
    mix, sizes = Mixture(rule, history_bytes=2048, **problem.options), []
    for lap in range(12):
        for settles, keys, value in problem.events():
            keys["round"] = f"{lap:02}-{keys['round']:02}"
            play(mix, settles, keys, value)
        parts = checkpoint.changes(mix._ledger)  # A forgotten round's 16 bytes are tested apart.
        sizes.append(sum(len(parts[name] or b"") for name in parts if "forgotten" not in name))
    tables = [mix._store.learners.table, mix._store.learners.keys, mix._store.open.table]
    assert max(sizes[6:]) <= 1.1 * max(sizes[:6])
    assert max(map(len, tables)) <= 16
    assert len(mix._store.history.history.words) < 20_000


@with_and_without_extras
def test_a_mixture_equals_a_replay(rule, kind, extras):
    problem = make_problem(kind)
    mix, result = Mixture(rule, **problem.options, **extras), replayed(problem, rule, **extras)
    forecasts = list(filter(None, (play(mix, *event) for event in problem.events())))
    np.testing.assert_allclose(as_rows(problem, forecasts), result.forecasts, rtol=1e-12)
    assert mix.summary() == result.summary


def test_arrays_equal_a_mixture(rule, kind):
    problem = make_problem(kind, rows=60)
    mix, forecasts = Mixture(rule, **problem.options), []
    said, outcomes = (
        [v for s, _, v in problem.events() if s == wanted] for wanted in (False, True)
    )
    for values, outcome in zip(said, outcomes, strict=True):
        forecasts.append(play(mix, False, {}, values))
        mix.update(outcome)
    result = replay_arrays(problem, rule)
    np.testing.assert_allclose(as_rows(problem, forecasts), result.forecasts, rtol=1e-12)
    assert mix.summary() == result.summary
    if kind == "actions":
        assert result.actions == [choice.action for choice in forecasts]
        assert result.expected_losses.sum() == pytest.approx(mix.loss)


def test_live_equals_replay(rule, kind, url, client):
    problem = make_problem(kind, rows=40)
    result, worker = replayed(problem, rule), Worker(connect(url))
    for task in ("events", "blocks"):
        create_task(client, task, make_settings(rule=rule, **problem.options))
    with Producer("events", url) as producer, Producer("blocks", url) as blocks:
        blocks.send_table(problem.table())
        for number, event in enumerate(problem.events()):
            send(producer, kind, *event)
            if number == 33:
                producer.flush()
                work_until_idle(worker)
                for task in ("events", "blocks"):  # The rest is learnt from the stored state.
                    worker.leases.release(task)
    work_until_idle(worker)
    for task in ("events", "blocks"):
        forecasts = final_forecasts(client, task)
        np.testing.assert_allclose(as_rows(problem, forecasts), result.forecasts, rtol=1e-12)
        assert read_status(client, task).loss == result.loss
        if kind == "actions":
            assert [each.value for each in forecasts] == result.actions
        if kind == "point":
            uppers = np.array([each.upper for each in forecasts], float)
            np.testing.assert_allclose(uppers, result.upper, rtol=1e-12)


def test_it_learns_whom_to_trust(rule, kind):
    result = replay_arrays(make_problem(kind, rows=1500, experts=5), rule, gradient=True)
    if rule == "mean":
        assert result.loss == pytest.approx(result.summary.mean_loss)
    elif rule != "median":
        assert result.loss < result.summary.mean_loss
        assert result.weights["e0"] > result.weights["e3"]
    assert result.summary.best_expert == "e0"
