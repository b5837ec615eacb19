"""The life of the exported task among the fixtures. Changing it would fail the old ones."""

import json

import msgspec

from hedgerow_producer import Producer

_ROUNDS, _LATER = 240, 6
_SCORES = "rounds", "loss", "mean_loss", "open_rounds", "repeats", "revised", "late", "weights"


def _series(round):
    return f"s{round // 8}"


def _predict(producer, round):
    """Experts and series both come and go."""
    experts = range(round // 10, round // 10 + 3)
    values = {f"v{each}": round * (each + 1) % 7 / 4 for each in experts}
    producer.predictions(round, values, series=_series(round))


def _settle(producer, round, value=None, **options):
    producer.outcome(round, value or round % 5 / 3, series=_series(round), **options)


def send_past(url):
    with Producer("t", url) as producer:
        for round in range(_ROUNDS):
            _predict(producer, round)
            if round:
                _settle(producer, round - 1)
        _settle(producer, 3, 9, revise=True)
        assert producer.wait(60)


def read_and_go_on(url, live):
    """What a user can read of the task, then what follows a repeat, a revision and a return."""

    def scores():
        status = json.loads(live("status", "t", "--json"))
        return {name: status[name] for name in _SCORES}

    with Producer("t", url) as producer:
        receipts = [producer.receipt(round, series=_series(round)) for round in (0, 3, 120, 238)]
        before = scores()
        _predict(producer, 0)
        _settle(producer, 0)
        _settle(producer, 5, 2, revise=True)
        for round in range(_ROUNDS, _ROUNDS + _LATER):
            _settle(producer, round - 1)
            _predict(producer, round)
        returning = {"v23": 1, "v24": 2, "v25": 4}
        producer.predictions("again", returning, series=_series(0))
        assert producer.wait(60)
        later = [
            producer.forecast(round, series=_series(round)) for round in range(_ROUNDS + _LATER)
        ]
        later.append(producer.forecast("again", series=_series(0)))
    return {
        "before": before,
        "receipts": json.loads(msgspec.json.encode(receipts)),
        "forecasts": [one.value for one in later],
        "after": scores(),
    }
