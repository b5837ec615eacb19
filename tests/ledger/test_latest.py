"""A series' latest forecasts."""

import pytest

from hedgerow import InputError
from hedgerow.ledger import dropping
from hedgerow.ledger.latest_forecasts import latest_forecasts
from hedgerow.schema.forecast_filter import ForecastFilter
from hedgerow.schema.forecasts import Forecast
from support.helpers import BOTH, Bench, outcome, prediction, predictions
from support.lives import SERIES, make_life


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("kind", ["point", "quantiles", "actions"])
def test_they_are_the_last_published_for_the_round_that_began_last(kind, archived):
    bench = Bench(kind=kind, archived=archived, history_bytes=2**12 if archived else 2**24)
    for event in make_life(kind, 5, 12):
        bench.send(event)
        published = {(one.series, one.horizon, one.round): one for one in bench.forecasts}
        last = {key[:2]: one for key, one in published.items() if key[0] == event["series"]}
        found = latest_forecasts(bench.ledger.store, event["series"])
        assert {(one.series, one.horizon): one for one in found} == last
    before = [latest_forecasts(bench.ledger.store, series) for series in SERIES]
    bench.set(max_series=9)  # That seals the history.
    bench.restart()
    bench.rebuild()
    assert [latest_forecasts(bench.ledger.store, series) for series in SERIES] == before


def test_an_earlier_time_is_not_the_latest_and_a_parked_series_has_them_too(monkeypatch):
    monkeypatch.setattr(dropping, "_SILENT_TURNS", 0)
    bench = Bench(archived=True, max_series=2, history_bytes=1024)
    bench.send(prediction(1, "a", 1))
    for day in ("2024-03-02", "2024-03-01"):
        bench.send(predictions(day, BOTH, series="s"), outcome(day, 1, series="s"))
    assert bench.send(prediction(1, "b", 1), prediction(1, "a", 1, series="t")).parked_series == 1
    assert latest_forecasts(bench.ledger.store, "s") == bench.finals[:1]
    assert latest_forecasts(bench.ledger.store, "none") == []


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("2024-02-29", None, [1, 2, 3]),
        (None, "2024-02-29", [0, 1]),
        ("2024-02", "2024-02", [0, 1]),
        ("2024-03-01T00:30", "2024-03-01T00:30", [2]),
        ("2024-02-29T23:30Z", "2024-02-29T23:45Z", [2]),
        (9, 10, [4, 5]),
    ],
)
def test_a_filter_takes_times_or_numbers_with_both_ends(since, until, expected):
    rounds = [
        "2024-02",
        "2024-02-29 23:00",
        "2024-03-01T00:30+01:00",
        "2024-03-02",
        "9",
        "10",
        "r9",
    ]
    wanted = ForecastFilter("s", since, until)
    kept = [
        at for at, round in enumerate(rounds) if wanted(Forecast(round, "s", "", 1, None, True))
    ]
    assert (kept, wanted.unordered) == (expected, 5 if since == 9 else 3)
    assert not wanted(Forecast(rounds[expected[0]], "t", "", 1, None, True))
    with pytest.raises(InputError, match="until takes a time"):
        ForecastFilter(until="tomorrow")
