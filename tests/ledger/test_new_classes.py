"""A task that has not declared its classes takes new ones as they appear."""

import numpy as np
import pytest

from hedgerow import InputError, Mixture
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema import limits
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table
from support.helpers import Bench, outcome, predictions

SUITED = [rule for rule, listing in RULES.items() if "probabilities" in listing.kinds]
CLASSES = list("ABCDEFG")


def classifiers(rounds, seed=0):
    """As River's do, they know only the classes that they have met, and at first none."""
    rng, met = np.random.default_rng(seed), []
    for number in range(rounds):
        truth, values = CLASSES[rng.integers(1 + min(6, number // 8))], {}
        for name, skill in (("sharp", 4), ("blunt", 1)):
            odds = rng.random(len(met)) + skill * (np.array(met) == truth)
            values[name] = dict(zip(met, (odds / odds.sum()).tolist(), strict=True))
        yield number, values, truth
        met += [truth] * (truth not in met)


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("rule", SUITED)
def test_it_scores_every_round_as_a_task_that_declared_them_does(rule, archived):
    options = {"rule": rule, "archived": archived, "history_bytes": 2**12 if archived else 2**24}
    growing, declared = Bench(kind="probabilities", **options), Bench(classes=CLASSES, **options)
    truths = {}
    for number, values, truths[number] in classifiers(90):
        events = [predictions(number, values)]
        events += [outcome(number - 2, truths[number - 2])] if number > 1 else []
        for bench in (growing, declared):
            bench.send(*events)
        if number % 5 == 0:
            growing.restart()
        if number == 20:
            growing.rebuild()
    revision = outcome(3, "G", revise=True)
    ours, theirs = growing.send(revision), declared.send(revision)
    assert sorted(ours.labels) == CLASSES
    assert (ours.rounds, ours.unscored, ours.rejected) == (87, 1, 0)
    assert ours.mean_loss == pytest.approx(theirs.mean_loss)
    assert ours.experts["sharp"].loss == pytest.approx(theirs.experts["sharp"].loss)
    assert ours.loss == pytest.approx(theirs.loss, rel=0.03)
    assert growing.rebuild().weights == pytest.approx(declared.rebuild().weights, abs=0.01)
    old = receipt_of(growing.ledger, "", "3")
    assert (old.outcome, old.horizons[0].forecast.value["G"]) == ("G", 0)


def test_a_mixture_follows_classifiers_from_their_first_empty_answer():
    mix = Mixture()
    for number, values, truth in classifiers(90):
        numbered = {
            name: {CLASSES.index(k): p for k, p in one.items()} for name, one in values.items()
        }
        forecast = mix.predict(numbered)
        assert forecast.keys() == numbered["sharp"].keys()
        assert sum(forecast.values()) == pytest.approx(float(number > 0))
        mix.update(CLASSES.index(truth))
    assert (mix.summary().rounds, len(mix.summary().labels)) == (89, 7)


def test_a_block_may_bring_classes():
    bench = Bench(kind="probabilities", rule="mean")
    bench.send(predictions(1, {"a": {"x": 0.5, "y": 0.5}}))
    table = Table(
        ["a"], ["2"], np.array([[[0.2, 0.8]]]), np.zeros(1), kind="probabilities", labels=["z", "x"]
    )
    bench.ledger.add_block(next(in_blocks(table))[0], 0, "")
    assert bench.send(outcome(1, "z")).loss == pytest.approx(1.28 + 1.5)
    assert bench.finals[-1].value == {"x": 0.8, "y": 0, "z": 0.2}


def test_declared_classes_grow_only_when_they_are_set():
    bench = Bench(classes="x,y")
    assert bench.send(predictions(1, {"a": {"x": 1}}), outcome(1, "z")).rejected == 1
    with pytest.raises(InputError, match="leaves out 'y'"):
        bench.set(classes="x,z")
    bench.set(classes="z,y,x")
    bench.restart()
    assert (bench.send(outcome(1, "z")).loss, bench.settings.classes) == (2, ("x", "y", "z"))


def test_junk_and_a_flood_of_classes_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "LABELS", 3)
    bench = Bench(kind="probabilities")
    bench.send(predictions(1, {"a": {"x": 0.5, "y": 0.5}}), outcome(1, 0.5))
    summary = bench.send(
        predictions(2, {"a": {"z": 0.5, "w": 0.5}}), predictions(3, {"a": {"": 1}})
    )
    assert (summary.labels, summary.rejected) == (("x", "y"), 3)
    assert "at most 3 classes" in bench.rejections[1].reason
