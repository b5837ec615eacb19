import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, Mixture, replay
from hedgerow.errors import StateError
from support.helpers import BOTH, make_data


def test_sequences_arrays_and_numpy_numbers_work():
    mix = Mixture("mlpol", experts=["a", "b"])
    given = [[1, 3], np.array([1, 3], np.float32), (np.int64(1), 3.0), {"b": 3, "a": 1}]
    assert [mix.predict(values) for values in given] == [2, 2, 2, 2]
    mix.update(np.float64(0))
    assert (mix.loss, mix.weights) == (4, {"a": 1, "b": 0})


def test_the_latest_unnamed_forecast_is_the_one_scored():
    mix = Mixture()
    mix.predict({"a": 100, "c": 5})
    mix.predict(BOTH)
    mix.update(2)
    assert (mix.loss, mix.summary().experts["c"].rounds, mix.summary().open_rounds) == (0, 0, 0)


def test_a_named_round_keeps_its_forecast_and_may_be_settled_late():
    mix = Mixture(rule="ewa", eta=1)
    assert mix.predict(BOTH, round=1) == mix.predict(BOTH, round=2) == 2
    mix.update(1, round=2)
    assert mix.predict({"a": 50}, round="1") == 2
    mix.update(0, round=1)
    mix.update(0, round=1)
    assert (mix.loss, mix.summary().late) == (5, 1)
    with pytest.raises(InputError, match="revise"):
        mix.update(2, round=1)
    mix.update(2, round=1, revise=True)
    mix.void(2)
    assert (mix.summary().rounds, mix.loss) == (1, 0)


def test_series_learn_apart_unless_pooled():
    apart, pooled = Mixture("mlpol"), Mixture("mlpol", pool=True)
    for mix in (apart, pooled):
        mix.predict(BOTH, series="x")
        mix.update(1, series="x")
    assert (apart.predict(BOTH, series="y"), pooled.predict(BOTH, series="y")) == (2, 1)
    apart.update(3, series="y")
    assert (apart.weights_of("x"), apart.weights_of("y")) == ({"a": 1, "b": 0}, {"a": 0, "b": 1})
    assert apart.weights == {"a": 0.5, "b": 0.5}


def test_unusable_predictions_are_asleep_and_counted():
    mix = Mixture()
    assert mix.predict({"a": 1, "b": math.nan, "c": None, "d": math.inf}) == 1
    assert mix.summary().unusable == 3
    assert math.isnan(mix.predict({}))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda mix: mix.update(1, series="other"), "call predict first"),
        (lambda mix: mix.update(math.nan), "finite"),
        (lambda mix: mix.update("1"), "must be a number"),
        (lambda mix: mix.update(None), "must be a number"),
        (lambda mix: mix.predict({"a": "1"}), "'a' must be a number"),
        (lambda mix: mix.predict([1, 2, 3]), "3 values for 2 experts"),
        (lambda mix: mix.predict(5.0), "a dict or a sequence"),
        (lambda mix: mix.predict(np.ones((2, 2))), "must be a number"),
        (lambda mix: mix.predict(BOTH, round="x" * 300), "longer"),
        (lambda mix: mix.weights_of("nowhere"), "nowhere"),
    ],
)
def test_misuse_is_explained_and_loses_nothing(misuse, message):
    mix = Mixture()
    mix.predict(BOTH)
    with pytest.raises(InputError, match=message):
        misuse(mix)
    mix.update(0)
    assert mix.loss == 4


def test_a_saved_copied_or_pickled_mixture_continues_identically(tmp_path):
    values, outcomes = make_data(60, 3, asleep=0.2)
    mixes = [Mixture()]
    for step, row in enumerate(values):
        assert len({mix.predict(row, round=step) for mix in mixes}) == 1
        if step in (20, 40):
            mixes[0].save(tmp_path / "mix")
            mixes += [Mixture.load(tmp_path / "mix"), copy.deepcopy(mixes[0])]
            mixes.append(pickle.loads(pickle.dumps(mixes[-1])))
        for mix in mixes if step >= 3 else ():
            mix.update(outcomes[step - 3], round=step - 3)
    assert all(mix.summary() == mixes[0].summary() for mix in mixes)
    assert [path.name for path in tmp_path.iterdir()] == ["mix"]


def test_threads_may_share_a_mixture():
    def work(series):
        for number in range(2000):
            mix.predict({f"{series}": 1.0}, round=number, series=series)
            mix.update(0.0, round=number, series=series)

    mix = Mixture()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert [record.loss for record in mix.summary().experts.values()] == [2000] * 3


def test_a_damaged_file_is_refused(tmp_path):
    mix, path = Mixture(), tmp_path / "mix"
    mix.predict(BOTH)
    mix.save(path)
    whole = path.read_bytes()
    for damaged in (b"", b"hello", whole[:-30], whole.replace(np.float64(3).tobytes(), bytes(8))):
        path.write_bytes(damaged)
        with pytest.raises(StateError):
            Mixture.load(path)


def test_replay_names_experts_and_skips_unknown_outcomes():
    result = replay(
        pl.DataFrame({"a": [1, 1, None], "b": [3, 3, None]}), [None, 1, 5], rule="mlpol"
    )
    np.testing.assert_equal(result.forecasts, [2, 2, np.nan])
    assert (result.rounds, result.weights) == (1, {"a": 1, "b": 0})


@pytest.mark.parametrize(
    ("predictions", "outcomes", "message"),
    [
        ([1, 2], [1, 2], "2-D"),
        ([[1, 2]], [1, 2], "1 rows of predictions but 2 outcomes"),
        ([[1, "x"]], [1], "must be numbers"),
        ([[1, 2], [1]], [1, 2], "must be numbers"),
        ([[1, 2]], [math.inf], "outcome 0"),
        ([[]], [1], "0 columns"),
    ],
)
def test_replay_explains_bad_arrays(predictions, outcomes, message):
    with pytest.raises(InputError, match=message):
        replay(predictions, outcomes)


def test_a_round_that_has_left_the_history_is_not_learnt_again():
    mix = Mixture("mlpol", history_bytes=2**16)
    for round in [*range(2000), *range(5)]:
        mix.predict({"a": 1.0, "b": 3.0}, round=round)
        mix.update(1.5, round=round)
    summary = mix.summary()
    assert summary.forgotten > 1000
    assert (summary.rounds, summary.repeats) == (2000, 10)
