"""The joining loop gives what the ledger does, and leaves to it what it cannot take."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from hedgerow.backtest import engine
from hedgerow.errors import InputError
from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.table import Reports, Table
from hedgerow.tables import settings_for

KINDS = {
    "point": ("point", []),
    "binary": ("probabilities", []),
    "classes": ("probabilities", ["H", "D", "A"]),
    "quantiles": ("quantiles", ["0.1", "0.5", "0.9"]),
}


def random_table(form, seed, series=3, days=40):
    """Overlapping windows in any order, with sleepers, wild values and late or no outcomes."""
    rng, (kind, labels) = np.random.default_rng(seed), KINDS[form]
    own, cutoff, ahead = np.indices((series, days, 3)).reshape(3, -1)
    rows = rng.permutation(len(own))[: int(0.9 * len(own))]
    own, cutoff, ahead = own[rows], cutoff[rows], ahead[rows]
    day, shape = cutoff + ahead + 1, (series, days + 4)
    if kind == "probabilities":
        truth = rng.integers(len(labels) or 2, size=shape).astype(float)
        values = rng.dirichlet(np.ones(len(labels) or 2), (len(own), 4))
        values = values if labels else values[..., 0]
    else:
        truth = 10 + rng.normal(size=shape)
        values = truth[own, day, None] + rng.normal(size=(len(own), 4)) * [0.5, 1, 1, 2]
        values[rng.random(values.shape) < 0.01] = 1e6
        values = values[..., None] + [-1, 0, 1] if labels else values
        truth[rng.random(shape) < 0.02] = -1e6
    values[rng.random((len(own), 4)) < 0.25] = np.nan
    values[rng.random((len(own), 4)) < 0.02] = np.inf
    values[(cutoff > days - 12), 3] = np.nan
    truth[rng.random(shape) < 0.1] = np.nan
    known_at = np.arange(days + 4) + rng.integers(0, 4, shape).astype(float)
    dates = np.datetime_as_string(np.datetime64("2024-01-01") + np.arange(days + 4))
    table = Table(
        list("abcd"),
        dates[day].tolist(),
        values,
        truth[own, day],
        [f"s{number}" for number in own],
        [str(number) for number in ahead],
        cutoff.astype(float),
        known_at[own, day],
        kind=kind,
        labels=labels,
        context={"heat": rng.normal(size=len(own))} if seed % 2 else {},
    )
    if seed % 3:
        return table
    names = [f"s{number}" for number in range(series) for _ in dates]
    apart = Reports(dates.tolist() * series, truth.ravel(), names, known_at.ravel())
    return replace(table, reports=apart, known_at=None)


@pytest.fixture
def both(monkeypatch):
    """Checks that the engines agree, and says whether the quick one needed the ledger."""

    def check(table, **options):
        settings, ledgers = settings_for(table, options), []
        expected = engine.replay_in(Ledger(settings), table, weights=True)
        monkeypatch.setattr(
            engine, "Ledger", lambda *given: ledgers.append(Ledger(*given)) or ledgers[-1]
        )
        shares = []
        found = engine.Replayer(table).replay(settings, advance=shares.append, weights=True)
        for name in ("forecasts", "lower", "upper", "corrections", "row_weights"):
            np.testing.assert_equal(getattr(found, name), getattr(expected, name))
        assert msgspec.to_builtins(found.summary) == msgspec.to_builtins(expected.summary)
        assert found.curves == expected.curves
        assert all(found.by(by) == expected.by(by) for by in ("series", "horizon"))
        assert sum(shares) == pytest.approx(1)
        needed = bool(ledgers)
        assert found.mixture.summary().loss == expected.loss
        return needed

    return check


@pytest.mark.parametrize("form", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_the_ledger_to_the_last_bit(both, form, seed):
    options = [{}, {"rule": "ewa", "pool": True}, {}, {}, {"rule": "mlpol"}, {"forget": 0.9}][seed]
    assert not both(random_table(form, seed), **options)


def test_it_agrees_where_it_looks_ahead_and_the_weights_are_a_sample(both):
    assert not both(random_table("point", 1, series=3000, days=5))


def small(**changes):
    times = {"issued_at": np.array([0.0, 1, 2]), "known_at": np.array([5.0, 6, 7])}
    values = np.array([[1.0, 2], [3, 4], [5, 6]])
    return replace(
        Table(["a", "b"], list("xyz"), values, np.array([1.0, 2, 3]), **times), **changes
    )


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"rounds": list("xxz")}, {}),  # A revision.
        ({"rounds": list("xxz"), "outcomes": np.ones(3)}, {}),  # A late prediction.
        ({}, {"max_open_rounds": 2}),
        ({}, {"experts": ["b", "a"]}),
    ],
)
def test_what_it_cannot_take_goes_to_the_ledger(both, changes, options):
    assert not both(small())
    assert both(small(**changes), **options)


def test_repeats_that_come_last_do_not_leave_it_short_of_room(both):
    rounds, outcomes = list("xabcdefxxxx"), np.array([1.0, *[np.nan] * 6, 1, 1, 1, 1])
    assert both(Table(["a", "b"], rounds, np.ones((11, 2)), outcomes))


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"series": list("pqr")}, {"max_series": 2}, "max_series"),
        ({"outcomes": np.array([1, 1e60, 3])}, {}, "finite number"),
        ({"rounds": list("xxz"), "horizons": list("121"), "known_at": np.ones(3)}, {}, "different"),
    ],
)
def test_what_the_ledger_refuses_is_still_refused(changes, options, cause):
    table = small(**changes)
    with pytest.raises(InputError, match=cause):
        engine.Replayer(table).replay(settings_for(table, options))
