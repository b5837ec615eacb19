"""`replay` and `compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.errors import InputError
from hedgerow_console.cli import jobs
from hedgerow_console.cli.options import (
    AsJson,
    Assignments,
    Kind,
    Loss,
    RedisUrl,
    Rule,
    options_from,
)
from hedgerow_console.cli.outputs import Out, ReportFile, Weights, check_targets, title_of
from hedgerow_console.cli.table_options import (
    Baselines,
    Files,
    Outcomes,
    Seasons,
    for_baselines,
    with_table_flags,
)
from hedgerow_console.cli.tasks import ROWS, ByOption, Limit
from hedgerow_console.terminal.progress import progress

if TYPE_CHECKING:
    from hedgerow.tables import ReadOptions

Switches = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="M",
        help="The most switches in the best sequence. Default: 5 more than absences force.",
    ),
]


@with_table_flags
def replay(
    files: Files,
    read_options: "ReadOptions",
    outcomes: Outcomes = None,
    baselines: Baselines = False,
    season: Seasons = None,
    kind: Kind = None,
    rule: Rule = None,
    loss: Loss = None,
    assignments: Assignments = None,
    by: ByOption = None,
    limit: Limit = ROWS,
    out: Out = None,
    weights: Weights = False,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write what was learnt, for `task import` or Python."),
    ] = None,
    report: ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Run a rule over a file, without Redis."""
    from hedgerow.tables import settings_for
    from hedgerow_console.terminal.table_report import read_and_describe

    check_targets(files, outcomes, out=out, report=report, save=save)
    if weights and not out:
        raise InputError("--weights adds columns to the file of --out, so give that too")
    read_options = replace(read_options, keeps_keys=bool(out))
    options = options_from(assignments, kind=kind, rule=rule, loss=loss)
    source = read_and_describe(
        files, outcomes, options, *for_baselines(read_options, baselines, season)
    )
    settings = settings_for(source.table, options)

    from hedgerow.backtest.engine import Replayer, replay_in
    from hedgerow.ledger.ledger import Ledger
    from hedgerow.views.report import report_of
    from hedgerow.views.task import Viewer
    from hedgerow_console.terminal.export import print_json, write_replay
    from hedgerow_console.terminal.summary import groups_view, show, summary_view

    ledger = Ledger(settings) if report or by or save else None
    with progress("Replaying", 1) as advance:
        if ledger:
            result = replay_in(ledger, source.table, advance, weights=weights)
        else:
            result = Replayer(source.table).replay(settings, advance=advance, weights=weights)
    if ledger and report:
        from hedgerow_console.web.report import write_report

        write_report(report, title_of(files), report_of(ledger), source.notes)
    if out:
        write_replay(out, source, result)
    if ledger and save:
        from hedgerow.mixture import Mixture

        Mixture.of(ledger).save(save)
    groups = Viewer(ledger).by(by, limit) if ledger and by else None
    title = f"Replay: rule {settings.rule}, {settings.loss} loss"
    if as_json:
        print_json(groups or result.summary)
    else:
        show(groups_view(groups) if groups else summary_view(title, result.summary))


@with_table_flags
def compare(
    context: typer.Context,
    read_options: "ReadOptions",
    files: Files = [],  # noqa: B006
    task: jobs.OfTask = None,
    outcomes: Outcomes = None,
    baselines: Baselines = False,
    season: Seasons = None,
    kind: Kind = None,
    loss: Loss = None,
    assignments: Assignments = None,
    switches: Switches = None,
    report: ReportFile = None,
    as_json: AsJson = False,
    redis: RedisUrl = None,
) -> None:
    """Run every rule on a file or task, beside the best in hindsight."""
    options = options_from(assignments, kind=kind, loss=loss)
    if task or not files:
        for_files = (
            bool(files or outcomes or baselines or season) or read_options != type(read_options)()
        )
        jobs.compare_task(context, redis, task, options, switches, report, as_json, for_files)
        return

    from hedgerow_console.terminal.table_report import read_and_describe

    check_targets(files, outcomes, report=report)
    source = read_and_describe(
        files, outcomes, options, *for_baselines(read_options, baselines, season)
    )

    from hedgerow.backtest.compare import compare_table
    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.summary import comparison_view, show

    with progress("Comparing", 1) as advance:
        comparison = compare_table(source.table, options, switches, advance=advance)
    if report:
        from hedgerow_console.web.report import write_report

        write_report(report, title_of(files), comparison, source.notes)
    if as_json:
        comparison.notes = source.notes
        comparison.curves = {}  # They are for charts, and would bury the scores.
        print_json(comparison)
    else:
        show(comparison_view(comparison))
