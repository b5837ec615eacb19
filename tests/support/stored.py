"""Shared by the fixtures and their generator. Changing `go_on` would fail the old ones."""

import json
from itertools import repeat

import msgspec

from hedgerow.backtest.from_history import history_table
from hedgerow.ledger.notes import recent_notes
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.forecasts import decode_entry
from hedgerow_producer.admin.status import read_status
from hedgerow_worker.entries import apply_entry
from support.helpers import final_forecasts

_SCORES = ("rounds", "loss", "regret", "open_rounds", "late", "rejected", "repeats", "revised")


def dump_redis(client):
    """Each key with its type and content. DUMP's form would tie them to one server."""
    readers = {
        b"string": client.get,
        b"hash": client.hgetall,
        b"set": lambda key: sorted(client.smembers(key)),
        b"list": lambda key: client.lrange(key, 0, -1),
        b"stream": client.xrange,
    }
    lasting = [key for key in sorted(client.keys()) if client.ttl(key) == -1]
    return [(key, kind := client.type(key), readers[kind](key)) for key in lasting]


def load_redis(client, dumped):
    writes = client.pipeline(transaction=False)
    for key, kind, content in dumped:
        if kind == b"stream":
            for entry_id, fields in content:
                writes.xadd(key, fields, entry_id)
        elif kind == b"hash":
            writes.hset(key, mapping=content)
        elif kind == b"string":
            writes.set(key, content)
        else:
            (writes.sadd if kind == b"set" else writes.rpush)(key, *content)
    writes.execute()


def scores_of(summary):
    weights = {f"weight of {name}": weight for name, weight in summary.weights.items()}
    return {name: getattr(summary, name) for name in _SCORES} | weights


def results_of(client, task):
    """The scores, with the last few final forecasts."""
    last = final_forecasts(client, task)[-6:]
    forecasts = [one.weights if isinstance(one.value, str) else one.value for one in last]
    return {"forecasts": _flat(forecasts), **scores_of(read_status(client, task))}


def go_on(mix, rounds):
    """Forecast each round, then learn the one before it. Returns the forecasts."""
    kind, forecasts = mix.settings.kind, []
    for round in rounds:
        shares = [(round * step % 7 + 1) / 10 for step in (1, 2, 3)]
        if kind == "actions":
            forecasts.append(mix.choose(round=round).probabilities)
        else:
            spread = {
                "point": shares,
                "probabilities": [[share, 0.2, 0.8 - share] for share in shares],
                "quantiles": [[share - 0.3, share, share + 0.2] for share in shares],
            }
            forecasts.append(mix.predict(spread[kind], round=round))
        results = {"probabilities": "HDA"[round % 3], "actions": shares}
        if round:
            mix.update(results.get(kind, (round - 1) % 7 / 9), round=round - 1)
    return _flat(forecasts)


def _flat(values):
    return [x for value in values for x in (value.values() if isinstance(value, dict) else [value])]


def contents_of(ledger):
    """All that can be read of a ledger's rounds, as plain data."""
    past = history_table(ledger.store).table
    keys = dict.fromkeys(zip(past.series or repeat(""), past.rounds, strict=False))
    kinds = "late", "unmatched", "rejected"
    contents = {
        "receipts": [receipt_of(ledger, *key) for key in keys],
        "notes": [recent_notes(ledger.store, kind, 1000) for kind in kinds],
        "order": [past.issued_at.tolist(), past.known_at.tolist()],
        "losses": [ledger.summary().loss, ledger.summary().regret, ledger.summary().mean_loss],
    }
    return json.loads(msgspec.json.encode(contents))


def forecasts_after(ledger, entries):
    """Apply entries, and give the values and weights of the forecasts that they lead to."""
    for entry_id, field, payload in entries:
        apply_entry(ledger, entry_id, {field.encode(): payload})
    found = [one for entry in ledger.drain().forecasts for one in decode_entry(dict([entry]))]
    return [[one.round, one.value, one.weights] for one in found]
