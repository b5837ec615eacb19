"""Scores in words, the same in a terminal, a notebook and a page."""

from operator import itemgetter
from typing import NamedTuple, get_args

import msgspec

from hedgerow.schema.comparison import THIS_TASK, Comparison, Standing
from hedgerow.schema.groups import Group, Groups
from hedgerow.schema.key_names import BETWEEN, HORIZON, UNNAMED
from hedgerow.schema.phrases import counted, first_few, number
from hedgerow.schema.queries import ListedKind
from hedgerow.schema.summary import ExpertSummary, Gain, Summary
from hedgerow.views.change_words import change_in_words

# Filled in by `phrase` here, and by `phrase` in a page's format.js, which knows only plain {names}.
_PHRASES = {
    "plain_mean": "the plain mean",
    "best": "the best {noun}",
    "verdict": "{verdict} than {rival}",
    "too_early": "too early to compare with {rival}",
    "lower": "{size} lower",
    "higher": "{size} higher",
    "with_margin": "{change}, give or take {margin}",
    "so_far": "{change} so far",
    "scale_free": "with every series counting alike",
    "left_out": "{rounds} with a suspect outcome left out",
    "bound": "bound {bound}",
    "no_bound": "no bound",
    "estimate": "an estimate",
    "give_or_take": "{value} ± {margin}",
    "loss_a_round": "loss a round",
    "in_hindsight": "in hindsight",
    "hindsight": "{which} were chosen after seeing every outcome: nobody could have run them.",
    "unnamed": UNNAMED,
    "not_run": "not run: {reason}",
}
_ORACLES = {
    "expert": "best expert",
    "convex": "best convex blend",
    "linear": "best linear blend",
    "minimax": "safest convex blend",
    "switching": "best sequence",
}
_COUNTED = (
    *get_args(ListedKind),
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
_COUNTS = {field: field.replace("_", " ") for field in _COUNTED}
_WEIGHTS_NAMED, _LEAST_WEIGHT = 3, 0.005  # Of an oracle's blend.

# Every page carries this as JSON, so that its scripts repeat none of it.
PAGE_WORDING = {
    "phrases": _PHRASES,
    "oracles": _ORACLES,
    "counts": _COUNTS,
    "alwaysCounted": get_args(ListedKind),
    "keyName": {"between": BETWEEN, "horizon": HORIZON},
    "thisTask": THIS_TASK,
}


def phrase(name: str, **values: object) -> str:
    return _PHRASES[name].format_map(values)


PLAIN_MEAN = phrase("plain_mean")
HINDSIGHT = phrase("hindsight", which="Those in hindsight")
SCORE_HEADINGS = phrase("loss_a_round"), "ratio"
GROUP_HEADINGS = "rounds", "left out", phrase("loss_a_round"), "vs the mean", "bias", "covered"
RECORD_HEADINGS = phrase("loss_a_round"), "vs others", "coverage"


class Line(NamedTuple):
    """A row of a comparison's table."""

    name: str
    loss: str
    ratio: str
    remark: str


def verdict_on(rival: str, gain: Gain) -> str:
    """Such as "better than the plain mean: loss 12.0% lower, give or take 3.1%"."""
    change = phrase("lower" if gain.gain >= 0 else "higher", size=_percent(gain.gain))
    if gain.margin is None:
        return f"{phrase('too_early', rival=rival)}: loss {phrase('so_far', change=change)}"
    change = phrase("with_margin", change=change, margin=_percent(gain.margin))
    return f"{phrase('verdict', verdict=gain.verdict, rival=rival)}: loss {change}"


def _percent(share: float) -> str:
    """Close rivals differ only in the second place."""
    return _share(abs(share), f".{2 if abs(share) < 0.00995 else 1}")


def _share(share: float | None, form: str) -> str:
    """As a percentage in this form, unless a wild value has made it too long for that."""
    if share is None:
        return "-"
    return f"{share:{form}%}" if abs(share) < 1e4 else f"{100 * share:{form[:-1]}1e}%"


def left_out_words(rounds: int, lead: str = "; ") -> str:
    """The end of a line; empty if no round was left out."""
    return lead + phrase("left_out", rounds=counted(rounds, "round")) if rounds else ""


def facts_of(summary: Summary) -> dict[str, str]:
    """A summary's main lines, by heading. An empty heading continues the one above."""
    facts = {"rounds": f"{summary.rounds:,} settled, {summary.open_rounds:,} open"}
    facts["rounds"] += left_out_words(summary.left_out)
    if summary.rounds:
        ours, theirs = (number(loss / summary.rounds) for loss in (summary.loss, summary.mean_loss))
        facts["loss"] = f"{ours} a round; {PLAIN_MEAN} {theirs}"
        facts |= _verdicts(summary)
        facts |= _since(summary)
        facts |= _regret(summary)
    for state in ("paused", "pinned", "retired"):
        records = ((name, one) for name, one in summary.experts.items() if one.state == state)
        if names := [name + _at(one.pinned_weight) for name, one in records]:
            facts[state] = first_few(names)
    events = ((label, getattr(summary, field)) for field, label in _COUNTS.items())
    if counts := [f"{label} {count:,}" for label, count in events if count]:
        facts["events"] = ", ".join(counts)
    gone = [f"{counted(summary.dropped_experts, 'expert')} dropped"] * bool(summary.dropped_experts)
    if gone := gone + [f"{summary.parked_series:,} series parked"] * bool(summary.parked_series):
        facts["gone"] = ", ".join(gone)
    return facts


def _since(summary: Summary) -> dict[str, str]:
    if not (since := summary.since_change):
        return {}
    words = f"{change_in_words(since.changed)}: {counted(since.rounds, 'round')}"
    if since.against_mean:
        words += f", {verdict_on(PLAIN_MEAN, since.against_mean)}"
    elif since.rounds:
        words += f", loss {number(since.loss / since.rounds)} a round"
    return {"since": words}


def _regret(summary: Summary) -> dict[str, str]:
    regret, terms = number(summary.regret), summary.bound_terms
    if summary.estimated:
        regret = _within(summary.regret, summary.regret_margin)
        return {"regret": f"{regret} ({phrase('estimate')}: {summary.no_bound_because})"}
    regret += f" to {summary.regret_expert}"
    if summary.regret_bound is None:
        return {"regret": f"{regret} ({phrase('no_bound')}: {summary.no_bound_because})"}
    facts = {"regret": f"{regret} ({phrase('bound', bound=number(summary.regret_bound))})"}
    named = msgspec.structs.asdict(terms).items() if terms else ()
    if parts := [f"{name} {number(size)}" for name, size in named if size]:
        facts["bound"] = " + ".join(parts)
    return facts


def _within(value: float, margin: float | None) -> str:
    if margin is None:
        return number(value)
    return phrase("give_or_take", value=number(value), margin=number(float(f"{margin:.2g}")))


def _at(weight: float | None) -> str:
    return "" if weight is None else f" at {weight:g}"


def ranked_experts(summary: Summary) -> list[tuple[str, ExpertSummary]]:
    return sorted(summary.experts.items(), key=lambda pair: (pair[1].rank is None, pair[1].rank))


def most_trusted(summary: Summary) -> tuple[str, float] | None:
    """The heaviest expert and its weight, among those who are not absent."""
    return max(summary.weights_now.items(), key=itemgetter(1), default=None)


def record_in_words(record: ExpertSummary) -> tuple[str, str, str]:
    """An expert's cells under `RECORD_HEADINGS`."""
    margin = record.loss_margin and record.loss_margin / record.rounds
    return (
        _within(record.loss / record.rounds, margin) if record.rounds else "-",
        _share(None if record.relative_loss is None else record.relative_loss - 1, "+.1"),
        f"{record.coverage:.0%}",
    )


def groups_heading(groups: Groups, shown: int) -> str:
    which = f"the worst {shown:,} of {groups.total:,}" if shown < groups.total else "worst first"
    asked = f"; {groups.coverage_asked:.1%} coverage asked" if groups.coverage_asked else ""
    return f"By {groups.by}, {which}{asked}{left_out_words(groups.left_out)}"


def group_in_words(group: Group) -> tuple[str, ...]:
    """Its name, and its cells under `GROUP_HEADINGS`."""
    return (
        group.name or phrase("unnamed"),
        f"{group.rounds:,}",
        f"{group.left_out:,}",
        number(group.loss / group.rounds) if group.rounds else "-",
        _share(None if group.gain is None else -group.gain, "+z.1"),
        "-" if group.bias is None else number(group.bias),
        _share(group.coverage, ".1"),
    )


def comparison_heading(comparison: Comparison) -> str:
    rounds = counted(comparison.rounds, "round")
    own = f"; {THIS_TASK} has {comparison.own_settings}" * bool(comparison.own_settings)
    return f"{rounds}, {comparison.loss} loss{left_out_words(comparison.left_out)}{own}"


def rule_lines(comparison: Comparison) -> list[Line]:
    """The best rule first."""
    ranked = sorted(comparison.rules.items(), key=lambda pair: (pair[1].loss is None, pair[1].loss))
    return [Line(name, *_scores(standing), _against_mean(standing)) for name, standing in ranked]


def oracle_lines(comparison: Comparison) -> list[Line]:
    made_of, oracles = recipes(comparison), comparison.oracles.items()
    return [Line(_ORACLES[name], *_scores(one), made_of[name]) for name, one in oracles]


def recipes(comparison: Comparison) -> dict[str, str]:
    """What each oracle is made of."""
    return {name: _recipe(one) + _worst(one) for name, one in comparison.oracles.items()}


def _worst(standing: Standing) -> str:
    if (worst := standing.worst) is None:
        return ""
    return f"; worst series {number(worst.loss_per_round)} ({worst.series})"


def _verdicts(summary: Summary) -> dict[str, str]:
    facts = {}
    if summary.against_mean:
        facts["verdict"] = verdict_on(PLAIN_MEAN, summary.against_mean)
    if summary.against_best:
        noun = "action" if summary.estimated else "expert"
        best = f"{phrase('best', noun=noun)}, {summary.best_expert}"
        facts[""] = verdict_on(best, summary.against_best)
    if summary.scale_free:
        facts["scale-free"] = verdict_on(PLAIN_MEAN, summary.scale_free)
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
        return phrase("not_run", reason=standing.reason) if standing.reason else ""
    words, alike = str(against.verdict), standing.scale_free
    if against.margin is not None:
        change, margin = _share(against.gain, "z.1"), _share(against.margin, ".1")
        words += f" (gain {phrase('with_margin', change=change, margin=margin)})"
    return words + (f"; scale-free {alike.verdict} ({_share(alike.gain, 'z.1')})" if alike else "")


def _recipe(standing: Standing) -> str:
    if standing.weights is None:
        most = f"at most {counted(standing.switches or 0, 'switch', 'switches')}"
        return "; ".join(filter(None, [most, standing.reason]))
    if len(standing.weights) == 1:
        [name] = standing.weights
        is_absent = standing.shares and standing.shares[name] < 1 - 1e-9
        return name + f", or {PLAIN_MEAN} where it is absent" * bool(is_absent)
    heaviest = sorted((standing.shares or standing.weights).items(), key=lambda pair: -abs(pair[1]))
    shown = [f"{name} {weight:.2f}" for name, weight in heaviest if abs(weight) >= _LEAST_WEIGHT]
    return "on average " * bool(standing.shares) + first_few(shown, _WEIGHTS_NAMED)
