"""Every rule on the same rounds, beside what hindsight could have done."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec

from hedgerow.backtest.engine import Advance, Replayer
from hedgerow.backtest.oracles import OracleData, hindsight
from hedgerow.backtest.suspects import without_suspects
from hedgerow.errors import InputError
from hedgerow.rules.custom_loss import CustomLoss, LossOption, split_loss
from hedgerow.schema.comparison import THIS_TASK, Comparison, Standing
from hedgerow.schema.matrices import as_table
from hedgerow.schema.phrases import UNTIMED
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.setting_changes import checked_switches
from hedgerow.schema.settings import Settings, check_comparable
from hedgerow.schema.summary import Summary
from hedgerow.schema.table import Table
from hedgerow.tables import inputs, settings_for
from hedgerow.tables.settings import SHAPING
from hedgerow.views.curves import Curves

_RULES_SHARE = 0.7  # Of the time, roughly. The oracles take the rest.
_MOST_THREADS = 4  # Each has its own forecasts.


class _Scores(NamedTuple):
    """All that is kept of a replay."""

    summary: Summary
    curves: Curves


def compare(
    predictions: Any,
    outcomes: Any = None,
    *,
    experts: Sequence[str] | None = None,
    loss: LossOption = None,
    context: Any = None,
    switches: int | None = None,
    **options: Any,
) -> Comparison:
    """Run every rule, and the hindsight oracles, on anything that `replay` takes.

    >>> result = compare([[1.0, 3.0], [1.0, 3.0]], [1.0, 3.0], switches=1)
    >>> result.rules["mean"].loss, result.oracles["expert"].loss, result.oracles["switching"].loss
    (2.0, 4.0, 0.0)
    """
    options["loss"], custom_loss = split_loss(loss)
    reading, options = inputs.split_options(options, experts)
    if inputs.is_table(predictions, outcomes, options, reading):
        options["experts"] = experts
        how = inputs.read_options(reading)
        source = inputs.read_input(predictions, outcomes, options, how, context).source
        table, notes = source.table, source.notes
    else:
        shaping = {name: options.get(name) for name in (*SHAPING, "max_experts")}
        given = inputs.read_columns_alone(predictions, outcomes, experts, shaping, context)
        table, notes = as_table(given), [UNTIMED]
    return msgspec.structs.replace(
        compare_table(table, options, switches, custom_loss), notes=notes
    )


def compare_table(
    table: Table,
    options: Mapping[str, Any],
    switches: int | None = None,
    custom_loss: CustomLoss | None = None,
    advance: Advance = lambda _share: None,
    own: Settings | None = None,
) -> Comparison:
    """A setting that only some rules take goes to those. With `own`, there is a row for a task."""
    switches, by_rule = checked_switches(switches), _settings_by_rule(table, options)
    if own:
        by_rule = {THIS_TASK: own} | by_rule
    settings = by_rule["mean"]

    def advance_rule(share: float) -> None:
        advance(share * _RULES_SHARE / len(by_rule))

    def run(name: str) -> _Scores | InputError:
        try:
            result = replayer.replay(by_rule[name], custom_loss, advance_rule)
            return _Scores(result.summary, result.curves)
        except InputError as error:
            return error

    # `auto` has left its suspects out already. Run again without them, it might find others.
    replayer = Replayer(table)
    done = {"auto": run("auto")} if "auto" in by_rule else {}
    left_out = sum(one.summary.left_out for one in done.values() if isinstance(one, _Scores))
    if left_out:
        replayer = Replayer(table := without_suspects(table, by_rule["auto"], custom_loss))
    done["mean"] = of_mean = run("mean")
    if isinstance(of_mean, InputError):
        raise of_mean  # What the mean refuses is the table's fault, and not a rule's.
    mean, past = of_mean.summary, OracleData(table, settings, custom_loss)

    twins = {THIS_TASK: own.rule} if own and by_rule.get(own.rule) == own else {}
    others = [name for name in by_rule if name not in done and name not in twins]
    # Kernels release the GIL, but a user's loss is Python, and notes its failure in one place.
    pool = ThreadPoolExecutor(1 if custom_loss else min(_MOST_THREADS, os.cpu_count() or 1))
    try:
        best = pool.submit(hindsight, past, switches)
        done.update(zip(others, pool.map(run, others), strict=True))
        oracles = {
            name: _standing(mean=mean, **one._asdict()) for name, one in best.result().items()
        }
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

    rules, curves = {}, {}
    for name in by_rule:
        if isinstance(result := done[twins.get(name, name)], InputError):
            rules[name] = _standing(None, mean, reason=str(result))
        else:
            its = result.summary
            # On a further round that only the task's `auto` suspects, it counts as the mean.
            loss = its.loss + (mean.mean_loss - its.mean_loss if its.rounds < mean.rounds else 0)
            rules[name] = _standing(
                loss, mean, against_mean=its.against_mean, scale_free=its.scale_free
            )
            curves[name] = (drawn := result.curves).rounds, drawn.over_mean
    totals = mean.rounds, mean.mean_loss
    return Comparison(settings.kind, settings.loss, *totals, rules, oracles, left_out, curves)


def _settings_by_rule(table: Table, options: Mapping[str, Any]) -> dict[str, Settings]:
    if "rule" in options:
        raise InputError("compare runs every rule, so it takes no rule")
    check_comparable(options.get("feedback"))
    suitable = {name: listing for name, listing in RULES.items() if table.kind in listing.kinds}
    particular = {setting for listing in suitable.values() for setting in listing.settings}
    by_rule = {}
    for name, listing in suitable.items():
        withheld = particular - set(listing.settings)
        own = {setting: value for setting, value in options.items() if setting not in withheld}
        settings = settings_for(table, own | {"rule": name})
        if settings.rule == name:  # For some kinds the default is another rule's alias.
            by_rule[name] = settings
    return by_rule


def _standing(loss: float | None, mean: Summary, **details: Any) -> Standing:
    if loss is None:
        return Standing(None, None, None, **details)
    ratio = loss / mean.mean_loss if mean.mean_loss > 0 else None
    return Standing(loss, loss / mean.rounds, ratio, **details)
