"""Tasks, summaries and comparisons as tables in a terminal."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.table import Table

from hedgerow.schema.changes import Changed
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.groups import Groups
from hedgerow.schema.phrases import counted, number
from hedgerow.schema.recent import Recent
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.views import wording
from hedgerow.views.change_words import as_typed, change_in_words, when_in_words
from hedgerow_console.terminal.text import printable

if TYPE_CHECKING:
    from hedgerow_producer.admin.findings import Finding
    from hedgerow_producer.admin.status import Status

_EXPERTS_SHOWN, _CHANGES_SHOWN = 15, 5
_BAR_WIDTH = 12
_LATELY = ("no predictions", "no outcomes", "worse lately", "low coverage")  # Kinds of finding.


def console() -> Console:
    """Names come from users, so nothing in them is markup."""
    return Console(markup=False, emoji=False, highlight=False)


def show(view: RenderableType) -> None:
    console().print(view)


@contextmanager
def refreshing(in_place: bool) -> Iterator[Callable[[RenderableType], None]]:
    """Yields a function that draws a view, over the last one if asked and at a terminal."""
    if in_place and console().is_terminal:
        with Live(console=console(), auto_refresh=False) as live:
            yield lambda view: live.update(view, refresh=True)
    else:
        yield show


def bar(share: float, width: int = _BAR_WIDTH) -> str:
    full, empty = "█·" if console().encoding.startswith("utf") else "#."
    return (full * round(min(max(share, 0), 1) * width)).ljust(width, empty)


def settings_view(settings: Settings) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for name, value in msgspec.structs.asdict(settings).items():
        grid.add_row(name, printable(as_typed(value)) or "-")
    return grid


def changes_view(changes: Sequence[Changed]) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for changed in changes:
        grid.add_row(when_in_words(changed), printable(change_in_words(changed)))
    return grid


def overview(statuses: "list[Status]") -> RenderableType:
    if not statuses:
        return "There are no tasks yet. `hedgerow feed TASK FILE` makes one."
    table = plain_table(
        "task", "rule", "state", right=("rounds", "loss", "regret", "backlog", "rejected")
    )
    for status in statuses:
        table.add_row(
            status.task,
            status.settings.get("rule", "-"),
            "stopped" if status.error else "running" if status.worker else "no worker",
            f"{status.rounds:,}",
            *map(number, (status.loss, status.regret)),
            f"{status.backlog:,}",
            f"{status.rejected:,}",
        )
    notes = (wording.left_out_words(each.left_out, f"{each.task}: ") for each in statuses)
    causes = (printable(f"{one.task} is stopped: {one.error}") for one in statuses if one.error)
    return Group(table, *filter(None, notes), *causes)


def status_view(status: "Status", findings: "Sequence[Finding]" = ()) -> RenderableType:
    worker = status.worker or "none; start `hedgerow worker`"
    extra = {"worker": worker, "backlog": f"{status.backlog:,} waiting"}
    if status.partitions:
        rounds = [each.rounds for each in status.partitions]
        extra["partitions"] = f"{len(rounds)}, with {min(rounds):,} to {max(rounds):,} rounds each"
    if status.error:
        extra["STOPPED"] = status.error
    if status.archived:
        extra["archive"] = f"{counted(status.archived, 'forecast')} in Parquet files"
    elif status.forgotten:
        extra["NO ARCHIVE"] = (
            f"the detail of {counted(status.forgotten, 'forecast')} is gone, though none is learnt"
            " twice; give the workers HEDGEROW_ARCHIVE to keep it"
        )
    if status.archive_error:
        extra["ARCHIVE"] = status.archive_error
    if status.lost:
        extra["LOST"] = f"{status.lost:,} removed from the events stream before being read"
    if status.redis_warning:
        extra["WARNING"] = status.redis_warning
    if (recent := status.recent) and recent.rounds:
        extra["lately"] = _lately(recent)
    problems = [
        f"{each.title}: {each.detail}" for each in findings if each.experts or each.kind in _LATELY
    ]
    title = f"Task {status.task}"
    if status.settings:
        title += f": rule {status.settings['rule']}, {status.settings['loss']} loss"
    return summary_view(title, status, extra, problems)


def _lately(recent: Recent) -> str:
    ours, theirs = number(recent.loss / recent.rounds), recent.mean_loss
    covered = "" if recent.coverage is None else f"; {recent.coverage:.0%} covered"
    steps = counted(recent.steps, "step")
    of_mean = "" if theirs is None else f"; {wording.PLAIN_MEAN} {number(theirs / recent.rounds)}"
    return f"{ours} a round in the last {steps}{of_mean}{covered}"


def summary_view(
    title: str, summary: Summary, extra: dict[str, str] | None = None, found: Sequence[str] = ()
) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for name, fact in (wording.facts_of(summary) | (extra or {})).items():
        grid.add_row(name, printable(fact))
    parts: list[RenderableType] = [printable(title), grid]
    if summary.experts:
        parts += ["", _experts(summary)]
    if summary.changes:
        parts += [
            "\nLatest changes",
            Padding.indent(changes_view(summary.changes[-_CHANGES_SHOWN:]), 2),
        ]
    problems = [*found]
    problems += [f"{each.kind}: {each.reason}: {each.event}" for each in summary.notices]
    problems += islice(_faults_of_experts(summary), _EXPERTS_SHOWN)
    if problems:
        parts += ["\nLatest problems", *(printable(f"  {problem}") for problem in problems)]
    return Group(*parts)


def _faults_of_experts(summary: Summary) -> Iterator[str]:
    for name, record in summary.experts.items():
        if record.unusable:
            rounds = counted(record.unusable, "round")
            yield f"{name} sat out {rounds}; in the last, {record.why_unusable}"
        if record.wild:
            yield f"{name} gave {counted(record.wild, 'wild prediction')}"


def _experts(summary: Summary) -> RenderableType:
    live = any(record.last_seen_ms for record in summary.experts.values())
    scores = (*wording.RECORD_HEADINGS, *["late", "seen"] * live)
    table = plain_table("expert", "weight", right=scores)
    table.columns[0].overflow, table.columns[1].no_wrap = "fold", True
    ranked = wording.ranked_experts(summary)
    for name, record in ranked[:_EXPERTS_SHOWN]:
        weight = summary.weights_now[name]
        table.add_row(
            printable(name + " (absent)" * bool(record.absence)),
            f"{bar(weight, _BAR_WIDTH - 4 * live)} {weight:.3f}",
            *wording.record_in_words(record),
            *[f"{record.late:,}", _age(record.last_seen_ms)] * live,
        )
    if len(ranked) > _EXPERTS_SHOWN:
        return Group(
            table, f"and {counted(len(ranked) - _EXPERTS_SHOWN, 'more expert')}; see --json"
        )
    return table


def groups_view(groups: Groups) -> RenderableType:
    table = plain_table(groups.by, right=wording.GROUP_HEADINGS)
    table.columns[0].overflow = "fold"
    for group in groups.groups:
        table.add_row(*map(printable, wording.group_in_words(group)))
    return Group(wording.groups_heading(groups, len(groups.groups)), table)


def comparison_view(comparison: Comparison) -> RenderableType:
    table = plain_table("rule", right=wording.SCORE_HEADINGS)
    table.add_column(f"against {wording.PLAIN_MEAN}", overflow="fold")
    for line in wording.rule_lines(comparison):
        table.add_row(*map(printable, line))
    table.add_row()
    table.add_row(wording.phrase("in_hindsight"), style="bold")
    for line in wording.oracle_lines(comparison):
        table.add_row(*map(printable, line))
    return Group(wording.comparison_heading(comparison), table, f"\n{wording.HINDSIGHT}")


def plain_table(*left: str, right: tuple[str, ...]) -> Table:
    table = Table(*left, box=None, pad_edge=False)
    for header in right:
        table.add_column(header, justify="right")
    return table


def _age(time_ms: int) -> str:
    if not time_ms:
        return "never"
    seconds = max(0.0, time.time() - time_ms / 1000)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit} ago"
    return f"{seconds:.0f}s ago"
