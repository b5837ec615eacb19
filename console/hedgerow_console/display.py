"""Output for people."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table

from hedgerow.settings import Settings
from hedgerow.summary import Summary
from hedgerow_console.text import counted, printable

if TYPE_CHECKING:
    from hedgerow_producer.status import Status

_EXPERTS_SHOWN = 15
_BAR_WIDTH = 12
_COUNTS = (
    "late",
    "unmatched",
    "rejected",
    "repeats",
    "revised",
    "voided",
    "unusable",
    "unscored",
    "expired",
)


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
    return (full * round(share * width)).ljust(width, empty)


def settings_view(settings: Settings) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for name, value in msgspec.structs.asdict(settings).items():
        text = ",".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
        grid.add_row(name, printable(text.lower() if isinstance(value, bool) else text) or "-")
    return grid


def overview(statuses: "list[Status]") -> RenderableType:
    if not statuses:
        return "There are no tasks yet. `hedgerow feed TASK FILE` makes one."
    table = _table(
        "task", "rule", "state", right=("rounds", "loss", "regret", "backlog", "rejected")
    )
    for status in statuses:
        table.add_row(
            status.task,
            printable(str(status.settings.get("rule"))),
            "stopped" if status.error else "running" if status.worker else "no worker",
            f"{status.rounds:,}",
            *map(_number, (status.loss, status.regret)),
            f"{status.backlog:,}",
            f"{status.rejected:,}",
        )
    return table


def status_view(status: "Status") -> RenderableType:
    worker = status.worker or "none; start `hedgerow worker`"
    extra = {"worker": worker, "backlog": f"{status.backlog:,} waiting"}
    if status.error:
        extra["STOPPED"] = status.error
    if status.lost:
        extra["LOST"] = f"{status.lost:,} removed from the events stream before being read"
    title = f"Task {status.task}: rule {status.settings['rule']}, {status.settings['loss']} loss"
    return summary_view(title, status, extra)


def summary_view(
    title: str, summary: Summary, extra: dict[str, str] | None = None
) -> RenderableType:
    facts = {"rounds": f"{summary.rounds:,} settled, {summary.open_rounds:,} open"}
    if summary.rounds:
        facts["loss"] = f"{_number(summary.loss / summary.rounds)} a round{_against_mean(summary)}"
        facts["regret"] = _number(summary.regret) + (
            f" (no bound: {summary.no_bound_because})"
            if summary.regret_bound is None
            else f" (bound {_number(summary.regret_bound)})"
        )
    counts = [f"{name} {count:,}" for name in _COUNTS if (count := getattr(summary, name))]
    if counts:
        facts["events"] = ", ".join(counts)
    grid = Table.grid(padding=(0, 2))
    for name, fact in (facts | (extra or {})).items():
        grid.add_row(name, printable(fact))
    parts: list[RenderableType] = [printable(title), grid]
    if summary.experts:
        parts += ["", _experts(summary)]
    if summary.notices:
        parts.append("\nLatest problems")
        parts += [printable(f"  {n.kind}: {n.reason}: {n.event}") for n in summary.notices]
    return Group(*parts)


def _against_mean(summary: Summary) -> str:
    if not summary.mean_loss:
        return ""
    change = summary.loss / summary.mean_loss - 1
    if abs(change) < 0.0005:
        return ", the same as the plain mean's"
    return f", {abs(change):.1%} {'below' if change < 0 else 'above'} the plain mean's"


def _experts(summary: Summary) -> RenderableType:
    live = any(record.last_seen_ms for record in summary.experts.values())
    table = _table(
        "expert", "weight", right=("loss a round", "rounds", *["late", "last seen"] * live)
    )
    ranked = sorted(summary.weights.items(), key=lambda pair: -pair[1])
    for name, weight in ranked[:_EXPERTS_SHOWN]:
        record = summary.experts[name]
        table.add_row(
            printable(name),
            f"{bar(weight)} {weight:.3f}",
            _number(record.loss / record.rounds) if record.rounds else "-",
            f"{record.rounds:,}",
            *[f"{record.late:,}", _age(record.last_seen_ms)] * live,
        )
    if len(ranked) > _EXPERTS_SHOWN:
        return Group(
            table, f"and {counted(len(ranked) - _EXPERTS_SHOWN, 'more expert')}; see --json"
        )
    return table


def _table(*left: str, right: tuple[str, ...]) -> Table:
    table = Table(*left, box=None, pad_edge=False)
    for header in right:
        table.add_column(header, justify="right")
    return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"


def _age(time_ms: int) -> str:
    if not time_ms:
        return "never"
    seconds = max(0.0, time.time() - time_ms / 1000)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit} ago"
    return f"{seconds:.0f}s ago"
