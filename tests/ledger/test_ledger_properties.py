"""Random logs, against the model and against themselves cut up differently."""

import random

import msgspec
import numpy as np
import pytest

from hedgerow.schema.blocks import PREDICT, SETTLE, pack, unpack
from hedgerow.schema.events import encode
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table
from support.helpers import Bench, make_data
from support.model import Model
from support.problems import FULL_RULES
from support.random_logs import random_log, random_policy


@pytest.mark.parametrize("seed", range(150))
def test_the_ledger_agrees_with_the_model(seed):
    rng = random.Random(seed)
    policy = random_policy(rng)
    model, bench = Model(0.7, **policy), Bench(rule="ewa", eta=0.7, **policy)
    for event, now in random_log(rng):
        model.apply(event, now)
        bench.add(event, at=now)
    summary = bench.send()

    finals = {(one.series, one.round, one.horizon): one.value for one in bench.finals}
    assert len(finals) == len(bench.finals)
    assert finals == pytest.approx(model.finals, abs=1e-12)
    rounds, loss, regrets = model.scores()
    assert (summary.rounds, summary.loss) == (rounds, pytest.approx(loss))
    ours = {name: record.regret for name, record in summary.experts.items() if record.rounds}
    assert ours == pytest.approx(regrets, abs=1e-9)
    for count in ("late", "unmatched", "rejected"):
        assert getattr(summary, count) == model.counts[count], count


@pytest.mark.parametrize("seed", range(8 * len(FULL_RULES)))
def test_batches_and_restarts_change_nothing(seed):
    rng = random.Random(seed)
    options = {
        "rule": list(FULL_RULES)[seed % len(FULL_RULES)],
        "max_open_rounds": rng.choice([1, 5, 1000]),
        "history_bytes": rng.choice([1024, 4096, 2**20]),
        "max_experts": rng.choice([12, 100]),
        "table_bytes": rng.choice([5000, 10**6]),
        **random_policy(rng),
    }
    whole, cut = Bench(**options), Bench(**options)
    chance = rng.choice([0.03, 0.3])
    for event, now in random_log(rng):
        whole.add(event, at=now)
        cut.add(event, at=now)
        if rng.random() < chance:
            cut.commit()
            if rng.random() < 0.3:
                cut.restart()
    assert cut.send() == whole.send()
    assert cut.finals == whole.finals
    assert cut.rejections == whole.rejections


@pytest.mark.parametrize("seed", range(30))
def test_a_block_does_what_its_events_do(seed):
    rng = np.random.default_rng(seed)
    values, outcomes = make_data(120, 3, seed, asleep=0.3)
    outcomes = np.where(rng.random(120) < 0.2, np.nan, outcomes.round())
    table = Table(
        ["a", "b", "c"],
        [str(number) for number in np.arange(120) + rng.integers(-2, 2, 120)],
        values,
        outcomes,
        series=rng.choice(["x", "y"], 120).tolist() if seed % 2 else None,
        horizons=rng.choice(["1", "2"], 120).tolist() if seed % 3 == 0 else None,
    )
    packed, single = (Bench(experts=table.experts, backfill=seed % 5 == 0) for _ in range(2))
    for block, _ in in_blocks(table):
        packed.ledger.add_block(unpack(pack(block)), 0, "1-0")
        for row, steps in enumerate(block.steps):
            for step in (PREDICT, SETTLE):
                if steps & step:
                    single.add(msgspec.json.decode(encode(block.event(row, step))))
    assert packed.send() == single.send()
    assert packed.finals == [
        msgspec.structs.replace(one, weights=None, wild=None) for one in single.finals
    ]
