"""Scores in words, the same in a terminal, a notebook and a page."""

from typing import NamedTuple

from hedgerow.schema.comparison import Comparison, Standing
from hedgerow.schema.phrases import first_few, number
from hedgerow.schema.summary import ExpertSummary, Gain, Summary

HINDSIGHT = "Those in hindsight were chosen after seeing every outcome: nobody could have run them."
_ORACLES = {
    "expert": "best expert",
    "convex": "best convex blend",
    "linear": "best linear blend",
    "minimax": "safest convex blend",
    "switching": "best sequence",
}
_WEIGHTS_NAMED = 3
_LATELY = 10  # Steps.
_COUNTS = (
    "late",
    "unmatched",
    "rejected",
    "repeats",
    "revised",
    "voided",
    "unusable",
    "unscored",
    "wild_predictions",
    "wild_outcomes",
    "expired",
    "forgotten",
)


class Line(NamedTuple):
    """A row of a comparison's table."""

    name: str
    loss: str
    ratio: str
    remark: str


def verdict_on(rival: str, gain: Gain) -> str:
    """Such as "better than the plain mean: loss 12.0% lower, give or take 3.1%"."""
    change = f"loss {_percent(gain.gain)} {'lower' if gain.gain >= 0 else 'higher'}"
    if gain.margin is None:
        return f"too early to compare with {rival}: {change} so far"
    return f"{gain.verdict} than {rival}: {change}, give or take {_percent(gain.margin)}"


def _percent(share: float) -> str:
    """Close rivals differ only in the second place."""
    return f"{abs(share):.{2 if abs(share) < 0.00995 else 1}%}"


def facts_of(summary: Summary) -> dict[str, str]:
    """A summary's main lines, by heading. An empty heading continues the one above."""
    facts = {"rounds": f"{summary.rounds:,} settled, {summary.open_rounds:,} open"}
    if summary.rounds:
        facts["loss"] = f"{number(summary.loss / summary.rounds)} a round"
        facts |= _verdicts(summary)
        facts["regret"] = number(summary.regret) + (
            f" (no bound: {summary.no_bound_because})"
            if summary.regret_bound is None
            else f" (bound {number(summary.regret_bound)})"
        )
    counted_events = ((name.replace("_", " "), getattr(summary, name)) for name in _COUNTS)
    if counts := [f"{name} {count:,}" for name, count in counted_events if count]:
        facts["events"] = ", ".join(counts)
    return facts


def ranked_experts(summary: Summary) -> list[tuple[str, ExpertSummary]]:
    return sorted(summary.experts.items(), key=lambda pair: (pair[1].rank is None, pair[1].rank))


def most_trusted(summary: Summary) -> tuple[str, float] | None:
    """The heaviest expert and its weight. One who has left keeps a weight, but is passed over."""
    latest = min((record.missed for record in summary.experts.values()), default=0)
    active = (name for name, each in summary.experts.items() if each.missed <= latest + _LATELY)
    name = max(active, key=summary.weights.__getitem__, default=None)
    return None if name is None else (name, summary.weights[name])


def record_in_words(record: ExpertSummary) -> tuple[str, str, str]:
    """An expert's loss a round, how that compares with the others', and its coverage."""
    return (
        number(record.loss / record.rounds) if record.rounds else "-",
        "-" if record.relative_loss is None else f"{record.relative_loss - 1:+.1%}",
        f"{record.coverage:.0%}",
    )


def rule_lines(comparison: Comparison) -> list[Line]:
    """The best rule first."""
    ranked = sorted(comparison.rules.items(), key=lambda pair: (pair[1].loss is None, pair[1].loss))
    return [Line(name, *_scores(standing), _against_mean(standing)) for name, standing in ranked]


def oracle_lines(comparison: Comparison) -> list[Line]:
    oracles = comparison.oracles.items()
    return [
        Line(_ORACLES[name], *_scores(one), _recipe(one) + _worst(one)) for name, one in oracles
    ]


def _worst(standing: Standing) -> str:
    worst = standing.worst
    return f"; worst series {number(worst.loss_per_round)} ({worst.series})" if worst else ""


def _verdicts(summary: Summary) -> dict[str, str]:
    facts = {}
    if summary.against_mean:
        facts["verdict"] = verdict_on("the plain mean", summary.against_mean)
    if summary.against_best:
        facts[""] = verdict_on(f"the best expert, {summary.best_expert}", summary.against_best)
    if summary.coverage is not None:
        facts["intervals"] = f"covered {summary.coverage:.1%}; asked {summary.coverage_asked:.1%}"
    if summary.correction:
        facts["correction"] = f"{number(summary.correction)} added to the blend, on average"
    return facts


def _scores(standing: Standing) -> tuple[str, str]:
    loss, ratio = standing.loss_per_round, standing.ratio
    return "-" if loss is None else number(loss), "-" if ratio is None else f"{ratio:.3f}"


def _against_mean(standing: Standing) -> str:
    if (against := standing.against_mean) is None:
        return f"not run: {standing.reason}" if standing.reason else ""
    if against.margin is None:
        return against.verdict
    return f"{against.verdict} (gain {against.gain:z.1%}, give or take {against.margin:.1%})"


def _recipe(standing: Standing) -> str:
    if standing.weights is None:
        return f"switches <= {standing.switches:,}" + (
            f"; {standing.reason}" if standing.reason else ""
        )
    if len(standing.weights) == 1:
        return next(iter(standing.weights))
    heaviest = sorted(standing.weights.items(), key=lambda pair: -abs(pair[1]))
    shown = [f"{name} {weight:.2f}" for name, weight in heaviest if abs(weight) >= 0.005]
    return first_few(shown, _WEIGHTS_NAMED)
