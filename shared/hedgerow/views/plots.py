"""A replay or a comparison as a matplotlib figure."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.schema.arrays import Floats
from hedgerow.schema.comparison import Comparison
from hedgerow.schema.phrases import number
from hedgerow.schema.summary import Summary
from hedgerow.views import wording
from hedgerow.views.curves import NAMED_EXPERTS, Curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GREY, _LIGHT_GREY = "0.45", "0.82"
_PALETTE = [f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # C7 is grey.
_NAME_CHARACTERS = 28


class Shown(NamedTuple):
    """The rows whose forecasts are drawn."""

    title: str
    kind: str
    labels: tuple[str, ...]
    rows: Any
    forecasts: Floats
    lower: Floats
    upper: Floats
    outcomes: Floats


def plot_replay(summary: Summary, curves: Curves, shown: Shown) -> "Figure":
    figure = _figure(7.5)
    forecasts, weights, gains, regret = figure.subplots(2, 2).ravel()
    if summary.against_mean:
        verdict = wording.verdict_on(wording.PLAIN_MEAN, summary.against_mean).capitalize()
        verdict += wording.left_out_words(summary.left_out)
        if summary.scale_free:
            verdict += f"\nScale-free, {wording.verdict_on(wording.PLAIN_MEAN, summary.scale_free)}"
        figure.suptitle(verdict)
    _draw_forecasts(forecasts, shown)
    _draw_weights(weights, curves)
    gains.plot(curves.rounds, curves.over_mean, label=f"over {wording.PLAIN_MEAN}")
    best = _plain(summary.best_expert or "the best expert")
    gains.plot(curves.rounds, curves.over_best, label=f"over {best}")
    regret.plot(curves.rounds, curves.regret, label="regret")
    if curves.bound:
        regret.plot(curves.rounds, curves.bound, "--", color=_GREY, label="bound")
    for axes, title in ((gains, "Cumulative gain"), (regret, "Regret")):
        axes.axhline(0, color=_GREY, linewidth=0.8)
        _finish(axes, title)
    return figure


def plot_comparison(comparison: Comparison) -> "Figure":
    figure = _figure(5)
    figure.suptitle(wording.comparison_heading(comparison))
    bars, gains = figure.subplots(1, 2, width_ratios=(2, 3))
    rules = [line.name for line in wording.rule_lines(comparison)]
    oracles = [line.name for line in wording.oracle_lines(comparison)]
    for names, standings, colour, label in (
        (rules, map(comparison.rules.__getitem__, rules), "C0", "rules"),
        (oracles, comparison.oracles.values(), _LIGHT_GREY, wording.phrase("in_hindsight")),
    ):
        losses = [np.nan if each.loss is None else each.loss_per_round for each in standings]
        drawn = bars.barh(names, np.array(losses), color=colour, label=label)
        bars.bar_label(drawn, fmt=number, padding=2, fontsize="small")
    bars.axvline(comparison.mean_loss / comparison.rounds, color=_GREY, linewidth=0.8)
    bars.invert_yaxis()
    bars.margins(x=0.2)
    _finish(bars, "Loss a round", "the line is the plain mean's")
    charted = [name for name in rules if name in comparison.curves and name != "mean"]
    for index, name in enumerate(charted):
        rounds, over_mean = comparison.curves[name]
        style = "-" if index < len(_PALETTE) else "--"
        gains.plot(rounds, over_mean, style, color=_PALETTE[index % len(_PALETTE)], label=name)
    gains.axhline(0, color=_GREY, linewidth=0.8)
    _finish(gains, f"Cumulative gain over {wording.PLAIN_MEAN}")
    return figure


def _figure(height: float) -> "Figure":
    try:
        from matplotlib import pyplot
    except ImportError:
        raise HedgerowError("plot() needs matplotlib: pip install matplotlib") from None
    return pyplot.figure(figsize=(12, height), layout="constrained")


def _draw_forecasts(axes: "Axes", shown: Shown) -> None:
    title, kind, labels, rows, forecasts, lower, upper, outcomes = shown
    if labels and kind != "quantiles":
        heaviest = np.sort(np.argsort(-np.nansum(forecasts, axis=0))[:NAMED_EXPERTS])
        chances = np.nan_to_num(forecasts)
        _stack(axes, rows, {labels[index]: chances[:, index] for index in heaviest}, step="mid")
        if kind == "probabilities":
            # A dot sits in the band of the class that came about.
            middles = chances[:, heaviest].cumsum(axis=1) - chances[:, heaviest] / 2
            dotted, came = np.nonzero(outcomes[:, np.newaxis] == heaviest)
            axes.plot(rows[dotted], middles[dotted, came], "k.", markersize=4, label="outcome")
    else:
        if labels:
            for low in range(len(labels) // 2):
                band = forecasts[:, low], forecasts[:, -1 - low]
                name = None if low else f"{labels[0]} to {labels[-1]}"
                axes.fill_between(rows, *band, color="C0", alpha=0.18, linewidth=0, label=name)
            middle = len(labels) // 2
            axes.plot(rows, forecasts[:, middle], label=f"level {labels[middle]}")
        else:
            if not np.isnan(lower).all():
                axes.fill_between(rows, lower, upper, alpha=0.2, linewidth=0, label="interval")
            axes.plot(rows, forecasts, color="C0", label="forecast")
        axes.plot(rows, outcomes, ".", color="C1", markersize=4, label="outcome")
    _finish(axes, _plain(title, 60), "row")


def _draw_weights(axes: "Axes", curves: Curves) -> None:
    weights: dict[str, Any] = curves.weights
    if all(min(each) > -1e-9 for each in weights.values()):
        _stack(axes, curves.rounds, weights, curves.other_weights)
    else:  # Negative weights cannot be stacked.
        for (name, each), colour in zip(weights.items(), _PALETTE, strict=False):
            axes.plot(curves.rounds, each, color=colour, label=_plain(name))
    _finish(axes, "Weights")


def _stack(axes: "Axes", x: Any, named: dict[str, Any], others: Any = None, **options: Any) -> None:
    if named:
        rest = [] if others is None else [others]
        labels = [*map(_plain, named), "others"]
        colours = [*_PALETTE[: len(named)], _LIGHT_GREY]
        axes.stackplot(x, *named.values(), *rest, labels=labels, colors=colours, **options)
        axes.margins(0)


def _finish(axes: "Axes", title: str, across: str = "rounds settled") -> None:
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_xlabel(across)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            ncols=3,
            frameon=False,
            fontsize="small",
        )


def _plain(name: str, most: int = _NAME_CHARACTERS) -> str:
    """matplotlib reads dollar signs as a formula, and hides a label that starts with _."""
    short = name if len(name) <= most else f"{name[: most - 1]}…"
    return " " * short.startswith("_") + short.replace("$", r"\$")
