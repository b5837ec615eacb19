"""Small tables of each shape as lines of text, and what the service should make of them."""

import numpy as np

from hedgerow.backtest.engine import replay_table
from hedgerow.schema.settings import make_settings
from hedgerow.tables import ReadOptions, read_table, settings_for
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.feeds.sink import Destination
from hedgerow_producer.tasks import create_task
from hedgerow_worker.worker import Worker
from support.helpers import final_forecasts, work_until_idle

SHAPES = ["no ids", "wide", "series", "delayed", "long", "quantiles", "classes", "json"]
_KINDS = {"quantiles": "quantiles", "classes": "probabilities"}


def lines_of(shape, rounds=24, seed=0):
    """The header, which JSON Lines leaves empty, and the other lines."""
    rng, lines = np.random.default_rng(seed), []
    for t in range(rounds):
        for series in ("north", "south") if shape in ("series", "delayed", "long") else ("",):
            y = round(10 + rng.normal(), 3)
            said = {"a": round(y + rng.normal(), 3), "b": round(y + 3 * rng.normal(), 3)}
            if shape == "long" and t > rounds // 2:
                said["c"] = y
            lines += _lines(shape, t, series, y, said)
    header = {
        "no ids": "outcome,a,b\n",
        "wide": "round,outcome,a,b\n",
        "series": "round,series,outcome,a,b\n",
        "delayed": "round,series,issued_at,known_at,outcome,a,b\n",
        "long": "round,series,expert,value,outcome\n",
        "quantiles": "round,expert,quantile,value,outcome\n",
        "classes": "round,expert,class,value,outcome\n",
        "json": "",
    }[shape]
    return header, [f"{line}\n" for line in lines]


def _lines(shape, t, series, y, said):
    a, b = said["a"], said["b"]
    if shape == "long":
        return [f"r{t},{series},{name},{value},{y}" for name, value in said.items()]
    if shape == "quantiles":
        spread = {0.1: -1, 0.5: 0, 0.9: 1}.items()
        return [f"r{t},{n},{q},{v + d:.3f},{y}" for n, v in said.items() for q, d in spread]
    if shape == "classes":
        chances = {name: round(1 / (1 + np.exp(10 - value)), 3) for name, value in said.items()}
        return [
            f"r{t},{name},{label},{chance:.3f},{'up' if y > 10 else 'down'}"
            for name, up in chances.items()
            for label, chance in (("up", up), ("down", 1 - up))
        ]
    return [
        {
            "no ids": f"{y},{a},{b}",
            "wide": f"r{t},{y},{a},{b}",
            "series": f"r{t},{series},{y},{a},{b}",
            "delayed": f"r{t},{series},{t},{t + 3},{y},{a},{b}",
            "json": f'{{"round": "r{t}", "outcome": {y}, "a": {a}, "b": {b}}}',
        }[shape]
    ]


def destination(client, url, shape=None, seasons=None, **settings):
    if settings:
        create_task(client, "t", make_settings(kind=_KINDS.get(shape), **settings))
    return Destination(client, Producer("t", url), None, seasons)


def learnt(client):
    """Lets a worker catch up, and gives the task's status."""
    worker = Worker(client)
    with worker.leases.kept_alive():
        work_until_idle(worker)
    return read_status(client, "t")


def assert_as_replayed(client, table, *, settled=True, **options):
    status = learnt(client)
    result = replay_table(table, settings_for(table, options))
    keys = zip(table.rounds, table.series or [""] * len(table.rounds), strict=True)
    expected = {k: v for k, v in zip(keys, result.forecasts, strict=True) if not np.isnan(v).all()}
    issued = final_forecasts(client, "t")
    assert sorted((one.round, one.series) for one in issued) == sorted(expected)
    for one in issued:
        value = [one.value[label] for label in result.labels] if result.labels else one.value
        np.testing.assert_allclose(value, expected[one.round, one.series], rtol=1e-9)
    assert (status.late, status.unmatched) == (0, 0)
    if settled:
        assert status.rounds == result.rounds
        np.testing.assert_allclose(status.loss, result.loss, rtol=1e-9)
    return status


def table_of(folder, header, lines, **reading):
    path = folder / "whole.txt"
    path.write_text(header + "".join(lines))
    return read_table(path, read_options=ReadOptions(**reading)).table
