"""A replay, a comparison or a job's result as one HTML file that opens offline."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from hedgerow_console.web.page import report_page

if TYPE_CHECKING:
    from hedgerow_producer.jobs import Job

Result: TypeAlias = msgspec.Struct | dict[str, Any]


def report_html(title: str, result: Result, notes: Sequence[str] = ()) -> str:
    """`result` is a `Report` or a `Comparison`, or the decoded JSON of either."""
    fields = dict(result) if isinstance(result, dict) else msgspec.structs.asdict(result)
    # The rounds are nearly all of a report, and shrink to a third.
    tracks = gzip.compress(msgspec.json.encode(fields.pop("tracks", [])), 1, mtime=0)
    document = {"title": title, "notes": notes, "result": fields, "tracks": tracks}
    return report_page(title, document, "report")


def write_report(target: Path, title: str, result: Result, notes: Sequence[str] = ()) -> None:
    target.write_text(report_html(title, result, notes), encoding="utf-8")


def job_html(job: "Job") -> str:
    notes = [job.covered.note] if job.covered else []
    if job.options:
        given = ", ".join(f"{name}={value}" for name, value in job.options.items())
        notes.append(f"This is a replay of the history with {given}.")
    title = f"Every rule on {job.task}" if job.kind == "compare" else f"Task {job.task}"
    return report_html(title, job.result, notes)
