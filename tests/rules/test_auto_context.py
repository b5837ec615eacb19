"""What `auto` makes of context and times, however they reach it."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from hedgerow import Mixture, replay
from hedgerow.backtest.engine import replay_table
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.context_columns import read_columns
from hedgerow.schema.settings import make_settings
from support.helpers import Bench, make_data, outcome, predictions
from support.problems import SERIES, make_problem, play


def switching(best, seed=0):
    """Two experts, of whom the one numbered `best` is accurate in each round."""
    rng = np.random.default_rng(seed)
    outcomes = 50 + 5 * rng.normal(size=len(best))
    sizes = np.where(best[:, None] == np.arange(2), 0.3, 2)
    return outcomes[:, None] + sizes * rng.normal(size=sizes.shape), outcomes


@pytest.mark.parametrize("convex", [False, True])
@pytest.mark.parametrize("by", ["number", "category", "hour", "weekday"])
def test_it_learns_who_is_best_in_which_context(by, convex):
    numbers, steps = np.random.default_rng(1).normal(15, 8, 2000), np.arange(2000)
    best = {"hour": steps % 24 // 6 % 2, "weekday": steps % 7 % 2}.get(by, numbers > 20)
    values, outcomes = switching(best)
    context = {"number": {"heat": numbers}, "category": {"sky": np.where(best, "sun", "rain")}}
    times = pd.date_range("2024-01-01", periods=2000, freq="h" if by == "hour" else "D")
    given = values if by in context else pd.DataFrame(values, times)
    told, untold = (
        np.mean((result.forecasts - outcomes)[1000:] ** 2)
        for result in (
            replay(given, outcomes, context=context.get(by), convex=convex),
            replay(values, outcomes, convex=convex),
        )
    )
    assert told < 0.35 * untold


def test_useless_or_missing_context_does_no_harm():
    values, outcomes = make_data(1000, 4)
    rng, without = np.random.default_rng(1), replay(values, outcomes)
    junk = {f"x{name}": rng.standard_cauchy(1000) for name in range(28)}
    junk["id"], junk["time"] = np.arange(1000).astype(str), np.arange(1000.0)
    junk["same"], junk["rare"] = np.ones(1000), np.where(rng.random(1000) < 0.02, 1e40, np.nan)
    assert replay(values, outcomes, context=junk).loss < 1.01 * without.loss
    missing = replay(values, outcomes, context={"x": np.full(1000, np.nan)})
    np.testing.assert_array_equal(missing.upper, without.upper)


def hour(number):
    return (datetime(2024, 3, 1) + timedelta(hours=5 * number)).isoformat()


def context_at(number):
    """A second name joins while rounds are open."""
    return {"heat": number * 7 % 11} | ({"sky": "ab"[number % 2]} if number > 20 else {})


@pytest.mark.parametrize("kind", ["point", "classes", "quantiles"])
def test_a_replay_a_mixture_and_a_restarted_or_rebuilt_task_agree(kind):
    problem = make_problem(kind)
    table, mix = problem.table(), Mixture(**problem.options)
    task, rebuilt = Bench(**problem.options), Bench(**problem.options, rule="mean")
    issued = []
    for number, (settles, keys, value) in enumerate(problem.events()):
        keys |= {} if settles else {"context": context_at(keys["round"])}
        keys["round"] = hour(keys["round"])
        issued.append(play(mix, settles, keys, value))
        for bench in (task, rebuilt):
            bench.add((outcome if settles else predictions)(keys["round"], value) | keys)
        if number % 70 == 0:
            task.commit()
            task.restart()
        if number == 150:
            rebuilt.commit()
            relearner = Relearner(rebuilt.ledger.store, task.settings)
            swap_in(rebuilt.ledger, relearner.pack())
    task.commit()
    rebuilt.commit()
    assert task.finals == list(filter(None, issued))
    assert task.finals[-30:] == rebuilt.finals[-30:]

    numbers = np.arange(len(table.rounds)) // SERIES
    columns = {name: [context_at(n).get(name) for n in numbers] for name in ("heat", "sky")}
    rounds = [hour(int(number)) for number in numbers]
    told = replace(table, rounds=rounds, context=read_columns(columns, len(rounds)))
    settings = make_settings(**problem.options)
    result, untold = (replay_table(each, settings) for each in (told, table))
    assert (result.summary, result.loss != untold.loss) == (mix.summary(), True)

    last = task.finals[-1]
    [blend] = receipt_of(task.ledger, last.series, last.round).horizons
    parts = [blend.forecast.correction, *(share.contribution for share in blend.experts.values())]
    total = pd.DataFrame(parts).sum().to_dict() if problem.labels else sum(parts)
    assert total == pytest.approx(last.value, rel=1e-12)
    assert blend.forecast.correction
