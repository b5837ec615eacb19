import json

import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_console.cli import corrections
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, eventually, outcome, predictions, work_until_idle, xadd


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_rejected_events_are_listed_corrected_and_sent_again(live, url, client, worker, tmp_path):
    create_task(client, "t", make_settings(rule="mean", max_experts=2))
    assert live("rejected", "t") == "No rejected events.\n"
    xadd(client, "t", predictions("é", BOTH), outcome("é", 0), outcome("é", 1))
    xadd(client, "t", predictions("r2", BOTH, serie="north"))
    client.xadd(TaskKeys.of("t").events, {"json": '{"type": \x1b'})
    with Producer("t", url) as producer:
        producer.send_block(["r3"], ["a", "B"], [[1, 3]], [4])
    eventually(lambda: read_status(client, "t").rejected == 5)
    listed = live("rejected", "t")
    assert "1. the round already has a different outcome" in listed
    assert '{"type": \\x1b' in listed
    assert [one["number"] for one in json.loads(live("rejected", "t", "--json", "--after=2"))] == [
        3,
        4,
        5,
    ]

    path = tmp_path / "fix.jsonl"
    assert "5 lines" in live("rejected", "t", "--out", path)
    assert "line 2: Object contains unknown field" in live("rejected", "t", "--send", path, code=1)
    conflict, misspelt, unreadable, *of_block = lines = lines_of(path)
    conflict["event"]["revise"] = True
    misspelt["event"]["series"] = misspelt["event"].pop("serie")
    assert (unreadable["event"], unreadable["text"]) == (None, '{"type": \x1b')
    unreadable["event"] = outcome("r2", 5, series="north")
    of_block[0]["event"]["values"] = BOTH
    corrected = "\r\n".join(map(json.dumps, lines)) + "\r\n\r\n"
    path.write_text(corrected, encoding="utf-8-sig", newline="")

    assert "exists" in live("rejected", "t", "--out", path, code=1)
    assert read_status(client, "t").rounds == 1
    for _ in range(2):
        assert live("rejected", "t", "--send", path) == "Sent 5 events, and none was rejected.\n"
        status = read_status(client, "t")
        assert (status.rounds, status.loss, status.rejected) == (3, 1 + 9 + 4, 5)

    path.write_text(json.dumps(outcome("r3", 0)))
    assert "1 came back; see --after 5" in live("rejected", "t", "--send", path, code=1)


def test_a_long_list_is_paged_and_says_what_was_trimmed(live, client, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow_console.terminal.rejections._PAGE", 7)
    monkeypatch.setattr(corrections, "_ENTRY_BYTES", 200)
    monkeypatch.setattr(corrections, "_TIMEOUT_SECONDS", 0)
    create_task(client, "t", make_settings(rejected_bytes=4096))
    worker, path = Worker(client), tmp_path / "fix.jsonl"
    for first in (0, 30):
        xadd(client, "t", *({"type": "void", "round": first + n} for n in range(30)))
        work_until_idle(worker)
    trimmed = read_status(client, "t").rejected_trimmed
    assert f"And {40 - trimmed} earlier ones" in live("rejected", "t")
    assert f"The oldest {trimmed} passed" in live("rejected", "t", "--out", path)
    assert [line["event"]["round"] for line in lines_of(path)] == list(range(trimmed, 60))
    assert "no worker has read" in live("rejected", "t", "--send", path)
    entries = [json.loads(fields[b"json"]) for _, fields in client.xrange(TaskKeys.of("t").events)]
    assert len(entries) > 1
    assert [event["round"] for some in entries for event in some] == list(range(trimmed, 60))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n{", "line 2: not valid JSON"), (b'{"event": null}', "an object"), (b"\xff\xfe", "UTF-8")],
)
def test_a_file_with_a_bad_line_sends_nothing(live, client, tmp_path, content, message):
    create_task(client, "t", make_settings())
    (tmp_path / "fix").write_bytes(content)
    assert message in live("rejected", "t", "--send", tmp_path / "fix", code=1)
    assert "no task named" in live("rejected", "other", "--send", tmp_path / "fix", code=1)
    assert client.xlen(TaskKeys.of("t").events) == 0
