"""A finished report or comparison job as a page."""

from hedgerow_console.web.report import report_html
from hedgerow_producer.jobs import Job


def job_html(job: Job) -> str:
    notes = [job.covered.note] if job.covered else []
    if job.options:
        given = ", ".join(f"{name}={value}" for name, value in job.options.items())
        notes.append(f"This is a replay of the history with {given}.")
    title = f"Every rule on {job.task}" if job.kind == "compare" else f"Task {job.task}"
    return report_html(title, job.result, notes)
