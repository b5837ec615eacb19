"""A replay, a comparison or a job's result as one HTML file that opens offline."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from hedgerow.schema.comparison import Comparison
from hedgerow.views.change_words import settings_in_words
from hedgerow.views.wording import recipes
from hedgerow_console.web.page import report_page

if TYPE_CHECKING:
    from hedgerow_producer.jobs import Job

Result: TypeAlias = msgspec.Struct | dict[str, Any]


def report_html(title: str, result: Result, notes: Sequence[str] = ()) -> str:
    """`result` is a `Report` or a `Comparison`, or the decoded JSON of either."""
    fields = dict(result) if isinstance(result, dict) else msgspec.structs.asdict(result)
    if "rules" in fields:
        fields["recipes"] = recipes_of(result)
    # The rounds are nearly all of a report, and shrink to a third.
    tracks = gzip.compress(msgspec.json.encode(fields.pop("tracks", [])), 1, mtime=0)
    document = {"title": title, "notes": notes, "result": fields, "tracks": tracks}
    return report_page(title, document, "report")


def recipes_of(comparison: Result) -> dict[str, str]:
    return recipes(msgspec.convert(comparison, Comparison))


def write_report(target: Path, title: str, result: Result, notes: Sequence[str] = ()) -> None:
    target.write_text(report_html(title, result, notes), encoding="utf-8")


def job_notes(job: "Job") -> list[str]:
    notes = [job.covered.note] if job.covered else []
    if job.options and job.kind == "report":
        given = settings_in_words(job.options)
        notes.insert(0, f"This is not what the task did, but a replay of its history with {given}.")
    elif job.options and job.kind == "compare":
        notes.insert(0, f"The rules ran with {settings_in_words(job.options)}.")
    return notes


def job_html(job: "Job") -> str:
    title = f"Every rule on {job.task}" if job.kind == "compare" else f"Task {job.task}"
    return report_html(title, job.result, job_notes(job))
