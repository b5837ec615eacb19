"""Summaries as HTML tables, which a notebook styles for itself."""

from collections.abc import Iterable, Sequence
from html import escape

from hedgerow.schema.comparison import Comparison
from hedgerow.schema.groups import GROUPS_SHOWN, Groups
from hedgerow.schema.summary import Summary
from hedgerow.views import wording

_EXPERTS_SHOWN = 15


def summary_html(summary: Summary, notes: Sequence[str] = ()) -> str:
    ranked = wording.ranked_experts(summary)
    rows = [
        (name, f"{summary.weights_now[name]:.3f}", *wording.record_in_words(record))
        for name, record in ranked[:_EXPERTS_SHOWN]
    ]
    parts = [_table((), wording.facts_of(summary).items(), "ll")]
    if rows:
        parts.append(_table(("expert", "weight", *wording.RECORD_HEADINGS), rows, "lrrrr"))
    if len(ranked) > len(rows):
        parts.append(_paragraph(f"and {len(ranked) - len(rows):,} more; see summary.experts"))
    return _framed([*parts, *map(_paragraph, notes)])


def groups_html(groups: Groups) -> str:
    rows = list(map(wording.group_in_words, groups.groups[:GROUPS_SHOWN]))
    table = _table((groups.by, *wording.GROUP_HEADINGS), rows, "lrrrrrr")
    return _framed([_paragraph(wording.groups_heading(groups, len(rows))), table])


def comparison_html(comparison: Comparison) -> str:
    scores = wording.SCORE_HEADINGS
    rules, oracles = wording.rule_lines(comparison), wording.oracle_lines(comparison)
    return _framed(
        [
            _paragraph(wording.comparison_heading(comparison)),
            _table(("rule", *scores, f"against {wording.PLAIN_MEAN}"), rules, "lrrl"),
            _table((wording.phrase("in_hindsight"), *scores, ""), oracles, "lrrl"),
            _paragraph(wording.HINDSIGHT),
            *map(_paragraph, comparison.notes),
        ]
    )


def _framed(parts: list[str]) -> str:
    """Notebooks would otherwise set the text between two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], sides: str) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "".join(
            f'<{tag} style="text-align:{"left" if side == "l" else "right"}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    head = f"<thead><tr>{line('th', headings)}</tr></thead>" if headings else ""
    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table>{head}<tbody>{body}</tbody></table>"
