"""The table that `hedgerow compare` prints."""

from rich.console import Group, RenderableType

from hedgerow.schema.comparison import Comparison
from hedgerow.schema.phrases import counted
from hedgerow.views.wording import HINDSIGHT, oracle_lines, rule_lines
from hedgerow_console.terminal.summary import plain_table
from hedgerow_console.terminal.text import printable


def comparison_view(comparison: Comparison) -> RenderableType:
    table = plain_table("rule", right=("loss a round", "ratio"))
    table.add_column("against the plain mean", overflow="fold")
    for line in rule_lines(comparison):
        table.add_row(*map(printable, line))
    table.add_row()
    table.add_row("in hindsight", style="bold")
    for line in oracle_lines(comparison):
        table.add_row(*map(printable, line))
    heading = f"{counted(comparison.rounds, 'round')}, {comparison.loss} loss"
    return Group(heading, table, f"\n{HINDSIGHT}")
