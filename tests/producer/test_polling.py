from contextlib import closing
from itertools import islice

import pytest

from hedgerow.errors import InputError
from hedgerow.tables import ReadOptions
from hedgerow_producer.feeds.http import AUTHORIZATION_VARIABLE, FetchFailed, Source
from hedgerow_producer.feeds.poll import UrlFeed, keep_polling, records_in
from support.helpers import final_forecasts
from support.sources import SILENCE
from support.streams import assert_as_replayed, destination, learnt, lines_of, table_of


def poll(site, to, replies, good, timeout=10, **reading):
    site.replies += replies
    with closing(Source(site.url, timeout)) as source:
        feed = UrlFeed(to, source, ReadOptions(skip_bad_rows=True, **reading), None, 0.001)
        sent = list(islice(keep_polling(feed, 0.001), good))
    assert not site.replies
    return sent


@pytest.mark.parametrize("shape", ["wide", "series", "long", "quantiles", "json"])
def test_a_sliding_window_is_learnt_once_through_failures(shape, site, client, url, tmp_path):
    header, lines = lines_of(shape, rounds=12)
    by_round = [[line for line in lines if f"r{t}," in line.replace('"', "")] for t in range(12)]
    windows = [header + "".join(map("".join, by_round[t : t + 6])) for t in (0, 3, 3, 6)]
    replies = [503, windows[0], "", 500, windows[1], "<html>Down</html>", 404, "[]", windows[2]]
    sent = poll(site, destination(client, url), replies, 3)
    sent += poll(site, destination(client, url), windows[3:], 1)  # After a restart.
    series = 2 if shape in ("series", "long") else 1
    assert [len(source.table.rounds) // series for source in sent] == [6, 3, 0, 3]
    assert_as_replayed(client, table_of(tmp_path, header, lines))


def test_a_source_that_does_not_answer_is_asked_again(site, client, url):
    poll(site, destination(client, url), [SILENCE, "round,outcome,a\nr,1,2\n"], 1, timeout=0.3)
    assert learnt(client).rounds == 1


def test_outcomes_are_filled_in_and_revised_and_newest_may_come_first(site, client, url):
    def reply(*outcomes):
        rows = [{"date": f"2024-01-0{d}", "y": y, "a": 1.5} for d, y in enumerate(outcomes, 1)]
        return {"status": "ok", "errors": [], "data": {"rows": rows[::-1]}}

    to = destination(client, url, rule="mean")
    poll(site, to, [reply(1, None), reply(1, 2), reply(1, 3.5)], 3)
    status = learnt(client)
    assert (status.rounds, status.revised, status.loss, status.late) == (2, 1, 4.25, 0)
    assert [one.round for one in final_forecasts(client, "t")] == ["2024-01-01", "2024-01-02"]


def test_a_bad_record_is_set_aside_once(site, client, url):
    text = "round,outcome,a\nr1,1,2\nr2,1,oops\nr3,1,2\n"
    poll(site, destination(client, url), [text, text + "r4,1,2\n"], 2)
    assert (learnt(client).rounds, learnt(client).rejected) == (3, 1)


def test_a_bare_reading_is_named_by_its_time(site, client, url):
    replies = [{"queue": {"depth": depth}} for depth in (3, 4, 5)]
    sent = poll(site, destination(client, url, seasons=()), replies, 3, bare=True)
    assert all(source.table.rounds[0].endswith("Z") for source in sent)
    assert "last" in sent[0].table.experts
    assert learnt(client).rounds == 2


@pytest.mark.parametrize(
    ("reply", "problem"),
    [(404, "HTTP 404"), ("<html>", "web page"), ([{"y": 1, "a": 1}] * 2, "--column round")],
)
def test_a_mistake_ends_the_first_poll(reply, problem, site, client, url):
    with pytest.raises((FetchFailed, InputError), match=problem):
        poll(site, destination(client, url), [reply], 1)


@pytest.mark.parametrize(
    ("body", "said"),
    [("<html>\nGone", "Not Found"), ({"error": "no such key"}, "no such key"), ("a\n b", "a b")],
)
def test_an_errors_body_is_quoted_only_for_its_words(body, said, site):
    site.replies.append((404, body))
    with closing(Source(site.url, 10)) as source, pytest.raises(FetchFailed, match=f"404 {said}$"):
        source.fetch()


def test_secrets_reach_the_source_and_no_message(site, live, monkeypatch):
    monkeypatch.setenv(AUTHORIZATION_VARIABLE, "Bearer hunter1")
    site.replies += [403, 403]
    assert "hunter" not in live("feed", "t", f"{site.url}?key=hunter2", code=1)
    assert site.asked[0]["Authorization"] == "Bearer hunter1"
    assert "hunter" not in live("feed", "t", site.url.replace("//", "//me:hunter3@"), code=1)


@pytest.mark.parametrize(
    ("document", "path", "records"),
    [
        (
            {"hourly": {"t": [1, 2], "v": [3, 4]}, "n": 2},
            None,
            [{"t": 1, "v": 3}, {"t": 2, "v": 4}],
        ),
        ({"a": [{"v": 1}], "b": [{"v": 2}]}, "b", [{"v": 2}]),
        ({"now": {"v": 1}, "past": [{"v": 2}]}, "now", [{"v": 1}]),
        ({"rows": []}, None, []),
    ],
)
def test_records_are_found(document, path, records):
    assert records_in(document, path, "x") == records


def test_two_lists_of_records_need_a_choice():
    with pytest.raises(InputError, match="at a, b; choose with --records"):
        records_in({"a": [{"v": 1}], "b": [{"v": 2}]}, None, "x")


def test_a_metric_is_forecast_from_its_own_past(prometheus, live, client):
    command = "feed", "t", prometheus, "--promql", "load", "--since", "90m"
    live(*command)
    first = learnt(client)
    assert first.rounds >= 2 * 87
    assert first.open_rounds == 2
    assert first.loss < first.mean_loss / 2
    assert {one.series for one in final_forecasts(client, "t")} == {'host="a"', 'host="b"'}
    live(*command)
    again = learnt(client)
    assert again.rounds - first.rounds in (0, 2)  # A minute may have ended.
    assert (again.late, again.unmatched) == (0, 0)


def test_queries_can_be_the_experts(prometheus, live, client):
    experts = "--promql-expert", "near=load offset 1m", "--promql-expert", "far=load offset 30m"
    live("feed", "t", prometheus, "--promql", "load", "--since", "1h", *experts)
    status = learnt(client)
    assert list(status.weights) == ["near", "far"]
    assert status.best_expert == "near"


def test_a_bad_query_and_an_empty_one_are_explained(prometheus, live, caplog):
    assert "parse error" in live("feed", "t", prometheus, "--promql", "load{", "--follow", code=1)
    assert "nothing new" in live("feed", "t", prometheus, "--promql", "absent_metric")
    assert "'absent_metric' has matched no series" in caplog.text
