import time
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest

from hedgerow.errors import HedgerowError
from hedgerow_producer.feeds import http
from hedgerow_producer.feeds.http import FetchFailed, Source
from hedgerow_producer.feeds.poll import keep_polling
from hedgerow_producer.feeds.prometheus import PromFeed, PromQueries
from hedgerow_producer.feeds.promql import selectors_in
from support.streams import destination

A, B = 'host="a"', 'host="b"'
TOO_MANY = 422, {"error": "query processing would load too many samples into memory"}


def rows(url, query, after, until, step=60):
    with closing(Source(url, 10)) as source:
        tables = [table for table, _ in PromQueries(source, query, {}, step).tables(after, until)]
    return [row for t in tables if t for row in zip(t.rounds, t.series, t.outcomes, strict=True)]


def reply(*times, **more):
    series = {"metric": {}, "values": [[at, "1"] for at in times]}
    return {"status": "success", "data": {"result": [series]}, **more}


@pytest.fixture(scope="module")
def stop(prometheus):
    """The step at which host b's last sample is first seen."""
    now = int(time.time()) // 60 * 60
    return int(rows(prometheus, "timestamp(level{host='b'})", now - 7200, now)[-1][2]) + 23


@pytest.mark.parametrize(
    ("query", "step", "counts"),
    [
        ("level", 60, {A: 20, B: 10}),
        ("level", 15, {A: 20, B: 10}),
        ("level offset 2m", 60, {A: 20, B: 12}),
        ("sum(level{host='b'}) * 2 # the load", 60, {"": 10}),
        ("sum(rate(hits_total[5m]))", 60, {"": 20}),
        ("sum by (host) (rate(hits_total[5m]))", 60, {A: 20, B: 10}),
        ("sum(level{host='b'}) / sum(level{host='a'})", 60, {"": 14}),
        ("label_replace(level, 'x', 'y', '', '')", 60, {f'{A},x="y"': 20, f'{B},x="y"': 10}),
        ("sum({__name__=~'level|hits_total', host='b'})", 60, {"": 10}),
        ("sum(nothing) or vector(0)", 60, {"": 20}),
    ],
)
def test_a_sample_is_an_outcome_only_once(query, step, counts, prometheus, stop):
    found = rows(prometheus, query, stop - 600, stop + 600, step)
    assert Counter(series for _, series, _ in found) == counts


def test_a_sum_keeps_the_series_that_are_scraped_at_other_times(prometheus, stop):
    assert [value for *_, value in rows(prometheus, "sum(level)", stop - 600, stop, 15)] == [
        10
    ] * 20


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ('sum without(a, b)(rate(x:y{p="}#"}[5m] offset 1d))', ['x:y{p="}#"} offset 1d']),
        ("max_over_time(a[1h:5m]) > bool 1e3 OR on(job) (order_total)", ["a", "order_total"]),
        ("sum(a) by (b) * ignoring(c) group_left(d) e + f @ end() + Inf", ["a", "e"]),
        ('count_values("v", {"a.b"}) # c\n + session(time())', ['{"a.b"}']),
    ],
)
def test_selectors_are_found(query, found):
    assert list(map("".join, selectors_in(query))) == found


def test_a_window_that_the_server_refuses_is_split(prometheus, stop):
    span = {"start": stop - 500, "end": stop - 1, "step": 1}
    query = "sum({host=~'.+'})"
    with closing(Source(prometheus, 10)) as source, pytest.raises(FetchFailed, match="too many"):
        source.fetch("/api/v1/query_range", {"query": query, **span})
    assert len(rows(prometheus, query, stop - 601, stop - 1, 1)) == 20


@pytest.mark.parametrize("refusal", ["x" * 500, TOO_MANY, 413, 504])
def test_a_smaller_window_follows_one_that_is_too_much(refusal, site, monkeypatch):
    monkeypatch.setattr(http, "_MOST_BYTES", 400)
    site.replies += [refusal, reply(60, 120), reply(180, 240), reply(300, 360), reply(420, 480)]
    assert len(rows(site.url, "vector(1)", 0, 480)) == 8
    assert not site.replies


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        ([TOO_MANY] * 3, "too many samples .* even for one step"),
        (
            [{"data": {"result": [{"metric": {}, "histograms": [[60, {"count": "1"}]]}]}}],
            "native histograms.*histogram_quantile",
        ),
    ],
)
def test_what_cannot_mend_ends_a_feed_that_has_worked(replies, problem, site, client, url):
    start = int(time.time()) // 60 * 60 - 505 * 60
    site.replies += [reply(start + 60, start + 120), *replies]
    with closing(Source(site.url, 10)) as source:
        queries = PromQueries(source, "vector(1)", {}, 60)
        polls = keep_polling(
            PromFeed(destination(client, url, seasons=()), queries, 509 * 60), 1e-3
        )
        next(polls)
        with pytest.raises(HedgerowError, match=problem):
            next(polls)


@pytest.mark.parametrize(
    ("partial", "said"),
    [({"warnings": ["store b is down"]}, "store b is down"), ({"isPartial": True}, "isPartial")],
)
def test_a_partial_reply_is_asked_for_again(partial, said, site, client, url, caplog):
    now = int(time.time()) // 60 * 60
    steps = range(now - 600, now - 60, 60)
    site.replies += [reply(*steps[-2:], **partial), reply(*steps)]
    with closing(Source(site.url, 10)) as source:
        queries = PromQueries(source, "vector(1)", {}, 60)
        feed = PromFeed(destination(client, url, seasons=()), queries, 900)
        [sent] = islice(keep_polling(feed, 1e-3), 1)
    assert len(sent.table.rounds) == len(steps)
    assert f"not learnt: {said}" in caplog.text


def test_a_remark_on_the_query_is_told_once_and_holds_nothing_up(site, caplog):
    remark = {"warnings": ["PromQL info: metric might not be a counter"], "infos": ["so so"]}
    site.replies += [reply(60, **remark), reply(60 * 501, **remark)]
    assert len(rows(site.url, "vector(1)", 0, 60 * 501)) == 2
    assert caplog.text.count("might not be a counter") == 1


def test_a_lasting_warning_can_be_accepted(site, live):
    now = int(time.time()) // 60 * 60
    site.replies += [reply(now - 180, now - 120, warnings=["old store is gone"])] * 2
    command = "feed", "t", site.url, "--promql", "vector(1)", "--since", "1h"
    assert "--accept-warning" in live(*command, code=1)
    assert "2 rows" in live(*command, "--accept-warning", "old store")


def test_recent_steps_with_no_sample_yet_are_asked_for_again(site):
    site.replies += [reply(60, 480), reply()]
    with closing(Source(site.url, 10)) as source:
        queries = PromQueries(source, "vector(1)", {}, 60)
        assert [done for _, done in queries.tables(0, 600)] == [480]
        assert [done for _, done in queries.tables(480, 1200)] == [900]
