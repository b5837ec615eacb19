"""What is particular to probabilities, quantiles and actions."""

import math
from collections import Counter

import numpy as np
import pytest

from hedgerow import InputError, Mixture, replay
from hedgerow.schema.settings import make_settings
from hedgerow_producer import EventsRejected, Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from support.helpers import Bench, final_forecasts, outcome, prediction, predictions, void

MATCH = {"a": {"H": 0.5, "D": 0.3, "A": 0.2}, "b": {"A": 0.4, "H": 0.3, "D": 0.3}}
SPREAD = {"0.1": 1, "0.5": 2, "0.9": 3}


def choose(round, **more):
    return {"type": "choose", "round": round, **more}


def losses(round, values, **more):
    return {"type": "losses", "round": round, "values": values, **more}


@pytest.mark.parametrize(
    ("loss", "said", "known", "expected"),
    [
        ("brier", MATCH, "H", 0.6**2 + 0.3**2 + 0.3**2),
        ("log", MATCH, "H", -math.log(0.4)),
        ("brier", {"a": 0.9, "b": 0.7}, True, 0.2**2),
        ("log", {"a": 0.9, "b": 0.7}, 0, -math.log(0.2)),
        ("log", {"a": 0.0}, 1, -math.log(1e-15)),
        ("pinball", {"a": SPREAD}, 2.5, (0.1 * 1.5 + 0.5 * 0.5 + 0.1 * 0.5) / 3),
    ],
)
def test_losses(loss, said, known, expected):
    mix = Mixture(loss=loss)
    mix.predict(said)
    mix.update(known)
    assert mix.loss == pytest.approx(expected)


def test_classes_come_back_under_the_callers_own_keys():
    for yes, no in ((True, False), (1, 0), ("y", "n")):
        mix = Mixture()
        assert mix.predict({"a": {yes: 0.75, no: 0.25}, "b": {yes: 1}}) == {yes: 0.875, no: 0.125}
        mix.update(yes)
        assert mix.loss == 2 * 0.125**2


def test_rounded_probabilities_are_scaled_to_sum_to_one():
    forecast = Mixture(classes="x,y,z").predict({"a": [0.33, 0.33, 0.33]})
    assert list(forecast.values()) == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("good", "bad", "reason"),
    [
        (SPREAD, {"0.1": 1, "0.9": 3}, "level was missing"),
        (SPREAD, {"0.1": None, "0.5": 2, "0.9": 3}, "level was missing"),
        (SPREAD, {"0.1": 1, "0.5": 4, "0.9": 3}, "out of order"),
        (SPREAD, {"0.1": 1, "0.5": 2, "0.9": 1e300}, "finite"),
        (SPREAD, None, "null"),
        (MATCH["a"], {"H": 0.5, "D": 0.3}, "sum to 1"),
        (MATCH["a"], {"H": 50, "D": 30, "A": 20}, "outside 0 to 1"),
        (MATCH["a"], {"H": 0.5, "D": 0.49, "away": 0.01}, "unknown class"),
        (0.4, 1.2, "outside 0 to 1"),
    ],
)
def test_a_faulty_expert_sits_the_round_out_with_a_reason(good, bad, reason):
    classes = list(good) if good is MATCH["a"] else None
    bench = Bench(kind="quantiles" if good is SPREAD else "probabilities", classes=classes)
    summary = bench.send(prediction("r", "good", good), prediction("r", "bad", bad))
    forecast, record = bench.forecasts[-1], summary.experts["bad"]
    assert (forecast.value, forecast.weights) == (pytest.approx(good), {"good": 1})
    assert (record.unusable, summary.rejected) == (1, 0)
    assert reason in record.why_unusable
    assert bench.send(prediction("r", "bad", bad)).repeats == 1


def test_levels_are_those_that_half_the_first_experts_give_however_spelt():
    bench = Bench(kind="quantiles")
    said = {"a": SPREAD | {"0.99": 9}, "b": {"0.90": 5, ".5": 4, "1e-1": 3}, "c": SPREAD}
    summary = bench.send(outcome("early", 1), predictions("r", said))
    bench.restart()
    assert bench.finals[0].value == pytest.approx({"0.1": 5 / 3, "0.5": 8 / 3, "0.9": 11 / 3})
    assert (summary.labels, summary.unmatched) == (("0.1", "0.5", "0.9"), 1)
    assert bench.send(outcome("r", 2), outcome("early", 1)).rounds == 1


@pytest.mark.parametrize(
    ("options", "event", "reason"),
    [
        ({}, predictions("r", MATCH), "takes single numbers"),
        ({}, outcome("r", "H"), "must be a number"),
        ({}, choose("r", actions=["a"]), "takes no choose event"),
        ({"classes": "H,D,A"}, outcome("r", "h"), "'h' is not one of the classes H, D, A"),
        ({"classes": "H,D,A"}, predictions("r", {"a": 0.5}), "each of the classes"),
        ({"kind": "probabilities"}, outcome("r", "H"), "not known yet"),
        ({"kind": "probabilities"}, prediction("r", "a", None), "declare them"),
        ({"kind": "quantiles"}, prediction("r", "a", 5), "declare them"),
        ({"kind": "quantiles"}, prediction("r", "a", {"90": 5}), "from 0 to 1"),
        ({"kind": "actions"}, predictions("r", {"a": 1}), "takes no predictions event"),
        ({"kind": "actions"}, outcome("r", 1), "settled by losses"),
        ({"kind": "actions"}, choose("r"), "no action is known yet"),
    ],
)
def test_an_event_of_the_wrong_kind_is_rejected_and_leaves_no_trace(options, event, reason):
    bench = Bench(**options)
    summary = bench.send(event)
    assert reason in bench.rejections[0].reason
    assert (summary.rejected, summary.experts, summary.open_rounds) == (1, {}, 0)


def test_a_binary_outcome_is_between_zero_and_one():
    mix = Mixture(loss="brier")
    mix.predict([0.5])
    with pytest.raises(InputError, match="from 0 to 1"):
        mix.update(2)
    with pytest.raises(InputError, match="outcome 1 is not between"):
        replay([[0.5], [0.5]], [1, 2], loss="brier")


def test_a_revised_class_is_scored_once():
    bench = Bench(classes="H,D,A")
    summary = bench.send(predictions("r", MATCH), outcome("r", "H"), outcome("r", "A", revise=True))
    assert (summary.rounds, summary.loss) == (1, pytest.approx(0.4**2 + 0.3**2 + 0.7**2))


def test_arrays_take_levels_in_any_order_and_classes_by_name():
    result = replay([[[3, 1], [9, 3]]], [2], levels=[0.9, 0.1])
    assert (result.labels, result.forecasts.tolist()) == (("0.1", "0.9"), [[2, 6]])
    result = replay([[[0.2, 0.8]]] * 3, ["y", None, "x"], classes=["x", "y"], rule="mean")
    assert (result.rounds, result.loss) == (2, pytest.approx(2 * 0.2**2 + 2 * 0.8**2))
    with pytest.raises(InputError, match="classes= or levels="):
        replay([[[0.2, 0.8]]], [1])


def test_hedge_is_the_textbook_one():
    table = np.random.default_rng(0).random((50, 4))
    weights = np.exp(-0.7 * (table.cumsum(axis=0) - table))
    chances = weights / weights.sum(axis=1, keepdims=True)
    result = replay(table, kind="actions", eta=0.7)
    np.testing.assert_allclose(result.forecasts, chances, rtol=1e-12)
    np.testing.assert_allclose(result.expected_losses, (chances * table).sum(axis=1), rtol=1e-12)
    assert result.regret == pytest.approx(result.loss - table.sum(axis=0).min())


def test_draws_follow_the_distribution_and_depend_only_on_seed_series_and_round():
    def draws(rounds, series="s", **options):
        mix = Mixture(kind="actions", rule="mean", prior={"a": 7, "b": 2, "c": 1}, **options)
        return {round: mix.choose("abc", round=round, series=series).action for round in rounds}

    shares = Counter(draws(range(3000)).values())
    assert [shares[action] / 3000 for action in "abc"] == pytest.approx([0.7, 0.2, 0.1], abs=0.025)
    some = draws(range(50))
    assert some == draws(range(49, -1, -1))
    assert draws(range(50), seed=1) != some != draws(range(50), series="t")


def test_losses_may_be_repeated_revised_or_withdrawn():
    bench = Bench(kind="actions", experts="a,b", prior="a:3,b:1")
    first, second = losses("r", {"a": 0, "b": 1}), losses("r", {"b": 0, "a": 1})
    summary = bench.send(choose("r"), choose("r"), first, first, second, choose("r"))
    assert (summary.loss, summary.repeats, summary.rejected, len(bench.finals)) == (0.25, 3, 1, 1)
    bench.restart()
    summary = bench.send(second | {"revise": True}, first)
    assert (summary.rounds, summary.loss, summary.experts["a"].loss) == (1, 0.75, 1)
    assert bench.send(void("r")).rounds == 0


def test_an_action_without_a_loss_is_asleep_and_a_new_one_joins():
    bench = Bench(kind="actions")
    summary = bench.send(
        choose(1, actions=["a", "b", "c"]), losses(1, {"a": 0.2, "b": 0.4, "new": 0}), choose(2)
    )
    assert summary.loss == pytest.approx(0.3)
    assert [record.rounds for record in summary.experts.values()] == [1, 1, 0, 0]
    assert list(bench.finals[1].weights) == ["a", "b", "c", "new"]


def test_a_mixture_explains_calls_of_the_wrong_kind():
    with pytest.raises(InputError, match="call choose"):
        Mixture(kind="actions").predict([1, 2])
    with pytest.raises(InputError, match="call choose first"):
        Mixture(kind="actions").update({"a": 1})
    with pytest.raises(InputError, match="for kind actions"):
        Mixture(kind="point").choose(["a"])


def test_a_producers_first_send_settles_the_kind(url, client, worker):
    with Producer("q", url) as q, Producer("p", url) as p, Producer("h", url) as h:
        q.predictions("r", {"a": {0.1: 1, 0.9: np.float32(3)}, "b": {0.1: 3, 0.9: 9}})
        q.outcome("r", 2)
        p.predict("r", "a", {1: 0.25, 2: 0.75})
        p.outcome("r", np.int64(2))
        h.choose("r", ["left", "right"])
        assert q.forecast("r", timeout=60).value == {"0.1": 2, "0.9": 6}
        assert p.forecast("r", timeout=60).value == {"1": 0.25, "2": 0.75}
        assert h.forecast("r", timeout=60).value in ("left", "right")
        h.losses("r", {"left": 0, "right": 1})
        assert h.wait(60)
    statuses = [read_status(client, task) for task in "qph"]
    assert [each.settings["kind"] for each in statuses] == ["quantiles", "probabilities", "actions"]
    assert [(each.rounds, each.rejected) for each in statuses] == [(1, 0)] * 3


def test_a_blocks_labels_may_come_in_any_order(url, client, worker):
    create_task(client, "t", make_settings(classes="x,y", rule="mean"))
    with Producer("t", url) as producer:
        producer.send_block([1], ["a"], [[[0.2, 0.8]]], ["x"], classes=["x", "y"])
        producer.send_block([2], ["a"], [[[0.9, 0.1]]], ["x"], classes=["y", "x"])
        producer.send_block([3], ["a"], [[[0.9, 0.1]]], ["x"], classes=["z", "x"])
        producer.send_block([4], ["a"], [[0.5]], kind="actions")
        with pytest.raises(EventsRejected, match="rejected 2 of"):
            producer.wait(60)
        assert producer.wait(60)
    status = read_status(client, "t")
    assert [each.value["x"] for each in final_forecasts(client, "t")] == pytest.approx([0.2, 0.1])
    assert (status.loss, status.rejected) == (pytest.approx(2 * 0.8**2 + 2 * 0.9**2), 2)
