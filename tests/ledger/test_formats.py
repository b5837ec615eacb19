"""Every released format must still open, give the same scores, and go on learning."""

import gzip
import json

import msgspec
import pytest

from hedgerow import Mixture
from hedgerow.ledger import checkpoint
from hedgerow.schema.rule_catalog import KINDS
from hedgerow.storage.envelope import FORMAT
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import list_tasks, task_settings
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.commit import read_parts
from hedgerow_worker.worker import Worker
from support.helpers import ROOT, work_until_idle
from support.stored import go_on, load_redis, results_of, scores_of


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request):
    return ROOT / "tests" / "fixtures" / f"format-{request.param}"


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def close_to(results):
    return {name: pytest.approx(value, rel=1e-9, abs=1e-12) for name, value in results.items()}


def test_tasks_in_redis(client, folder, expected):
    dumped = gzip.decompress((folder / "redis.msgpack.gz").read_bytes())
    load_redis(client, msgspec.msgpack.decode(dumped))
    settings = {task: task_settings(client, task) for task in list_tasks(client)}
    assert {each.kind for each in settings.values()} == set(KINDS)
    for task in settings:
        ledger = checkpoint.restore(settings[task], read_parts(client, TaskKeys.of(task)))
        for summary in (read_status(client, task), ledger.summary()):
            assert scores_of(summary) == close_to(expected[task]["saved"]), task
    work_until_idle(Worker(client))
    for task in settings:
        assert results_of(client, task) == close_to(expected[task]["later"]), task


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_mixture(folder, expected, kind):
    mix = Mixture.load(folder / f"{kind}.mixture")
    assert scores_of(mix.summary()) == close_to(expected[kind]["saved"])
    forecasts = go_on(mix, range(30, 34))
    assert {"forecasts": forecasts, **scores_of(mix.summary())} == close_to(expected[kind]["later"])
