"""The HTTP API, over a real socket."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice
from urllib.parse import quote

import pytest

from hedgerow import replay
from hedgerow.schema import limits
from hedgerow_console.api import auth
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, ROOT, make_data, outcome, prediction, predictions, work_until_idle

KEYS = TaskKeys.of("t")
JSON, STREAM = {"Content-Type": "application/json"}, {"Accept": "text/event-stream"}


def refusal(reply):
    return reply.status_code, reply.json()["error"]


def server_sent(lines):
    """Each (id, event, data), as a browser would raise them."""
    fields = {}
    for line in lines:
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield fields.get("id"), fields.pop("event", "message"), json.loads(fields.pop("data"))


def test_tasks_are_created_listed_shown_and_deleted(api):
    settings = {"rule": "ewa", "deadline": "2m", "experts": ["a", "b"]}
    assert [api.put("/tasks/t", json=settings).status_code for _ in range(2)] == [201, 200]
    assert api.get("/tasks").json() == ["t"]
    assert api.get("/tasks/t").json()["settings"]["deadline"] == 120
    for name, body, status, cause in [
        ("t", {}, 409, "already exists"),
        ("u", {"rule": "best"}, 422, "$.rule"),
        ("u", {"etta": 1}, 422, "etta"),
        ("u", {"rule": "mean", "eta": 1}, 409, "eta"),
        ("u}", {}, 422, "cannot name"),
    ]:
        code, message = refusal(api.put(f"/tasks/{name}", json=body))
        assert (code, cause in message) == (status, True), message
    assert [api.delete("/tasks/t").status_code for _ in range(2)] == [204, 404]
    assert api.post("/tasks/t/events", json=outcome("r", 1)).status_code == 404
    assert api.get("/tasks").json() == []


def test_a_wrong_choice_is_answered_with_the_right_ones(api):
    api.put("/tasks/t", json={})
    for reply, cause in [
        (api.put("/tasks/u", json={"kind": "odds"}), "from actions, point, probabilities"),
        (api.put("/tasks/u", headers=JSON), "the body is empty"),
        (api.post("/tasks/t/events", json=[{"round": "r"}]), "from choose, losses, outcome"),
        (api.post("/tasks/t/predict", json=outcome("r", 1)), "from choose, prediction, pred"),
        (api.post("/tasks/t/jobs", json={"kind": "fit"}), "from compare, rebuild, report"),
        (api.get("/tasks/t/notes"), "from late, rejected, unmatched"),
        (api.get("/tasks/t/forecasts?after=start"), "oldest, now or a forecast's position"),
    ]:
        code, message = refusal(reply)
        assert (code, cause in message) == (422, True), message


def test_posted_events_give_what_a_replay_does(api, client):
    values, outcomes = make_data(300, 2)
    events = []
    for number, row in enumerate(values.tolist()):
        events += [
            predictions(number, dict(zip("ab", row, strict=True))),
            outcome(number, outcomes[number]),
        ]
    api.put("/tasks/t", json={})
    replies = [api.post("/tasks/t/events", json=body).json() for body in (events[0], events[1:])]
    stored = [entry_id.decode() for entry_id, _ in client.xrange(KEYS.events)]
    assert [(reply["accepted"], reply["entry"]) for reply in replies] == [
        (1, stored[0]),
        (599, stored[1]),
    ]
    work_until_idle(Worker(client))
    seen, page = [], {"position": "oldest"}
    while (page := api.get(f"/tasks/t/forecasts?limit=70&after={page['position']}").json())[
        "forecasts"
    ]:
        seen += [forecast["value"] for forecast in page["forecasts"]]
    assert seen == pytest.approx(replay(values, outcomes).forecasts.tolist(), rel=1e-12)


def test_a_retry_with_its_key_does_not_undo_a_later_event(api, client):
    api.put("/tasks/t", json={})
    for value, key in ((1, "k"), (2, "other"), (1, "k")):
        api.post(
            "/tasks/t/events", json=prediction("r", "a", value), headers={"Idempotency-Key": key}
        )
    api.post("/tasks/t/events", json=outcome("r", 0), headers={"Idempotency-Key": "k"})
    work_until_idle(Worker(client))
    assert api.get("/tasks/t").json()["loss"] == 4


def test_predict_replies_with_the_forecast_or_says_what_stood_in_the_way(api, worker):
    def predict(event):
        return api.post("/tasks/t/predict?timeout=60", json=event)

    api.put("/tasks/t", json={"max_experts": 3})
    round = "2027/01 é?\n"
    late = prediction(round, "c", 9)
    events = [prediction(round, "a", 5), *[predictions(round, BOTH)] * 2, late, late]
    assert [(r["value"], r["final"], r["late"]) for r in (predict(e).json() for e in events)] == [
        (5, False, False),
        *[(2, True, False)] * 2,
        *[(2, True, True)] * 2,
    ]
    code, message = refusal(predict(prediction(round, "d", 1)))
    assert (code, "max_experts" in message) == (409, True)
    api.post("/tasks/t/events", json=outcome("early", 1))
    assert "outcome was known" in refusal(predict(prediction("early", "a", 1)))[1]

    receipt = api.get(f"/tasks/t/rounds/{quote(round, safe='')}").json()
    assert [note["kind"] for note in receipt["notes"]] == ["replaced", "late", "rejected"]
    assert [n["round"] for n in api.get("/tasks/t/notes?kind=late").json()] == ["early", round]
    assert api.get("/tasks/t/rounds/early?series=x").status_code == 404
    assert "serie" in refusal(api.get("/tasks/t/rounds/early?serie=x"))[1]

    api.put("/tasks/hedge", json={"kind": "actions"})
    choice = {"type": "choose", "round": 1, "actions": ["only"]}
    assert api.post("/tasks/hedge/predict?timeout=60", json=choice).json()["value"] == "only"


def test_a_prediction_that_closes_its_round_by_missing_the_deadline_is_late(api, client, request):
    api.put("/tasks/t", json={"deadline": 1})
    client.xadd(KEYS.events, {"json": json.dumps(prediction("r", "a", 1))}, id="1-0")
    request.getfixturevalue("worker")
    reply = api.post("/tasks/t/predict?timeout=60", json=prediction("r", "a", 2)).json()
    assert (reply["value"], reply["late"]) == (1, True)


def test_bad_input_names_its_field_and_stores_nothing(api, client):
    api.put("/tasks/t", json={})
    for body, status, cause in [
        ([outcome("r", 1), prediction("r", "a", [1])], 422, "$[1].value"),
        (outcome("r", 1, serie="x"), 422, "serie"),
        (outcome("r", float("nan")), 422, "$.value"),
        (outcome("r" * 257, 1), 422, "$.round"),
        ([predictions("r", {"a\0": 1})], 422, "$[0].values"),
        (predictions("r", {"": 1}), 422, "$.values"),
        (outcome("\ud800", 1), 422, "surrogate"),
        (outcome("r", "H"), 409, "$.value"),
        (prediction("r", "a", {"H": 1}), 409, "kind point"),
        ({"type": "choose", "round": "r"}, 409, "choose"),
        (b"{", 422, "not valid JSON"),
        (b"\xff", 422, "not valid JSON"),
        (b"[" * 100_000, 422, "nested"),
        ([{}] * (limits.ENTRY_EVENTS + 1), 413, "events"),
        (b" " * limits.ENTRY_BYTES + b"[]", 413, "bytes"),
        (iter([b" " * limits.ENTRY_BYTES, b"[]"]), 413, "bytes"),
    ]:
        content = json.dumps(body) if isinstance(body, list | dict) else body
        code, message = refusal(api.post("/tasks/t/events", content=content, headers=JSON))
        assert (code, cause in message) == (status, True), message
    assert client.xlen(KEYS.events) == 0
    asleep = json.dumps(predictions(6.0, {"a": 1, "b": float("nan")}))
    assert api.post("/tasks/t/events", content=asleep, headers=JSON).status_code == 202
    work_until_idle(Worker(client))
    [forecast] = api.get("/tasks/t/forecasts").json()["forecasts"]
    assert (forecast["round"], forecast["weights"]) == ("6", {"a": 1})


def test_a_full_backlog_is_429_until_it_drains(api, client):
    api.put("/tasks/t", json={"backlog_bytes": 1024})
    replies = [api.post("/tasks/t/events", json=[outcome(n, 1)] * 40) for n in range(2)]
    assert [reply.status_code for reply in replies] == [202, 429]
    assert (replies[1].headers["Retry-After"], client.xlen(KEYS.events)) == ("1", 1)
    work_until_idle(Worker(client))
    assert api.post("/tasks/t/events", json=outcome(1, 1)).status_code == 202


def test_without_a_worker_or_room_or_redis_it_says_so(serve, own_real_url):
    api, client = serve(own_real_url), connect(own_real_url)
    api.put("/tasks/t", json={})
    code, message = refusal(api.post("/tasks/t/predict?timeout=1", json=predictions("r", BOTH)))
    assert (code, "worker" in message, client.xlen(KEYS.events)) == (504, True, 1)
    client.config_set("maxmemory", 1)
    assert api.post("/tasks/t/events", json=outcome("r", 1)).status_code == 429
    assert api.put("/tasks/u", json={}).status_code == 429
    assert api.get("/ready").status_code == 200
    client.shutdown(nosave=True)
    assert api.post("/tasks/t/events", json=outcome("r", 1)).status_code == 503
    codes = [api.get(path).status_code for path in ("/tasks", "/ready", "/health")]
    assert codes == [503, 503, 200]


def test_server_sent_events_resume_from_the_last_id(api, client):
    def publish(rounds):
        api.post("/tasks/t/events", json=[predictions(round, BOTH) for round in rounds])
        work_until_idle(worker)

    worker, path = Worker(client), "/tasks/t/forecasts?after=now"
    api.put("/tasks/t", json={"forecast_bytes": 1024})
    publish("a")
    with api.stream("GET", path, headers=STREAM) as reply:
        publish("bcd")
        first = list(islice(server_sent(reply.iter_lines()), 2))
    publish("e")
    resuming = STREAM | {"Last-Event-ID": first[-1][0]}
    with api.stream("GET", path, headers=resuming) as reply:
        events = server_sent(reply.iter_lines())
        assert [data["round"] for *_, data in first + list(islice(events, 2))] == list("bcde")
        api.delete("/tasks/t")
        assert [name for _, name, _ in events] == ["problem"]
    api.put("/tasks/t", json={})
    assert api.get(path, headers=resuming).status_code == 409


def test_another_sites_page_can_neither_write_nor_read(api):
    api.put("/tasks/t", json={})
    own = str(api.base_url)
    for headers in (
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ):
        for method in ("GET", "DELETE", "OPTIONS"):
            reply = api.request(method, "/tasks/t", headers=headers)
            assert reply.status_code == 403, headers
            assert "access-control-allow-origin" not in reply.headers
    assert api.post("/tasks/t/events", content=json.dumps(outcome("r", 1))).status_code == 415
    for headers in ({"Origin": own}, {"Host": "localhost:1"}, {"Host": "[::1]:1"}):
        assert api.get("/tasks/t", headers=headers).json()["backlog"] == 0
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert api.get("/", headers=link, follow_redirects=True).status_code == 200


def test_a_token_guards_all_data_and_buys_a_cookie_that_expires(serve, own_real_url, monkeypatch):
    api, bearer = serve(own_real_url, "secret"), {"Authorization": "Bearer secret"}
    for path, operations in api.get("/openapi.json").json()["paths"].items():
        for method in operations:
            reply = api.request(
                method, re.sub("{.*?}", "t", path), headers={"Authorization": "Bearer no"}
            )
            assert reply.status_code == (200 if path in ("/health", "/ready") else 401), path
    assert api.get("/tasks", headers=bearer | {"Host": "hedgerow.example"}).status_code == 200

    cookie = api.post("/session", headers=bearer).headers["set-cookie"]
    name = cookie.partition("=")[0]
    forged = {"Cookie": f"{name}=9999999999.0"}
    assert api.get("/tasks", headers=forged).status_code == 401
    assert ("secret" in cookie, "HttpOnly" in cookie, "strict" in cookie) == (False, True, True)
    assert api.get("/tasks").status_code == 200
    assert api.get("/tasks", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert "set-cookie" not in api.post("/session").headers
    monkeypatch.setattr(auth, "SESSION_SECONDS", -1)
    expired = f"{name}={auth.new_session('secret')}"
    assert api.get("/tasks", headers={"Cookie": expired}).status_code == 401


def test_the_openapi_page_has_all_its_files_here(serve):
    api = serve(None, "secret")
    files = re.findall(r'(?:src|href)="(?!data:)(.*?)"', api.get("/docs").text)
    assert [api.get(file).status_code for file in files if "//" not in file] == [200] * 3


def test_the_server_imports_no_numba():
    code = "from hedgerow_console.api.server import *; make_server(None, None)"
    code += "; import sys; print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_manuals_commands_work(as_in_manual, worker):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)[0]
    script = as_in_manual(script)
    environment = {**os.environ, "no_proxy": "*"}
    printed = subprocess.check_output(["sh", "-ec", script], text=True, env=environment)
    assert '"error":"' not in printed
    assert '"contribution":20.6' in printed
