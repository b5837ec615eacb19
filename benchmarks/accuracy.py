"""Each rule's loss over the plain mean's on folders of tables, the bounds, and how `auto` copes.

NAME.csv or NAME.csv.gz is a table, and NAME_outcomes beside it holds its outcomes if it has none.
A table of the same name in the subfolder `context` has a row of context for each round.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.backtest.engine import replay_table
from hedgerow.learning.array_losses import Scorer
from hedgerow.schema.context_columns import read_columns
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.schedule import final_outcomes
from hedgerow.tables import read_table, settings_for

WILD = 1000
COLUMNS = {
    "`auto`": {},
    "with `convex`": {"convex": True},
    **{f"`{rule}`": {"rule": rule} for rule in ("ewa", "fixed_share", "mlpol", "ridge", "median")},
    "`mlpol`, `pool`": {"rule": "mlpol", "pool": True},
}


def read_folder(folder):
    files = {path.name.partition(".")[0]: path for path in sorted(folder.glob("*.csv*"))}
    return {
        name: read_table(path, files.get(f"{name}_outcomes")).table
        for name, path in files.items()
        if not name.endswith("_outcomes")
    }


def with_context(table, path):
    rounds = pl.DataFrame({"round": list(table.rounds)})
    given = pl.read_csv(path, schema_overrides={"round": pl.String})
    context = rounds.join(given, on="round", how="left", maintain_order="left").drop("round")
    return replace(table, context=read_columns(context, len(rounds)))


def run(table, **options):
    return replay_table(table, settings_for(table, options))


def losses(table, **options):
    """Of every row, so that a rule gains nothing by calling a hard outcome suspect."""
    settings, result = settings_for(table, options), run(table, **options)
    forecasts = result.forecasts.reshape(len(table.rounds), 1, -1)
    scorer = Scorer(settings, labels=result.labels)
    return np.nan_to_num(scorer.losses(forecasts, final_outcomes(table))[:, 0])


def ratio(table, loss=None, **options):
    if table.kind not in RULES[options.get("rule", "auto")].kinds:
        return math.nan
    return losses(table, loss=loss, **options).sum() / losses(table, loss=loss, rule="mean").sum()


def intervals(table, loss=None):
    """The coverage, the least in a fifth by forecast or the top tenth, and the interval score."""
    result, outcomes = run(table, loss=loss), final_outcomes(table)
    rows = np.flatnonzero(~np.isnan(result.lower + outcomes))
    rows = rows[np.argsort(result.forecasts[rows], kind="stable")]
    lower, upper, outcomes = result.lower[rows], result.upper[rows], outcomes[rows]
    outside = np.maximum(lower - outcomes, 0) + np.maximum(outcomes - upper, 0)
    parts = [*np.array_split(outside == 0, 5), np.array_split(outside == 0, 10)[-1]]
    score = np.mean(upper - lower + outside * 2 / (1 - result.summary.coverage_asked))
    return np.mean(outside == 0), min(part.mean() for part in parts), score


def wild_costs(table, most, loss=None, seed=0):
    """The most that a prediction, and then an outcome, times WILD adds to the other rows' loss.

    That is beside having no value there at all.
    """
    rng, outcomes = np.random.default_rng(seed), final_outcomes(table)
    keys = np.char.add(list(table.series or [""] * len(outcomes)), list(table.rounds))

    def cost(field, place, rows):
        totals = []
        for factor in (WILD, np.nan):
            values = getattr(table, field).copy()
            values[place] *= factor
            totals.append(losses(replace(table, **{field: values}), loss=loss)[~rows].sum())
        return totals[0] / totals[1] - 1

    def sample(places):
        """The first few, which are the hardest to judge, and others at random."""
        first = most // 4
        return [*places[:first], *rng.permutation(places[first:])[: most - first]]

    cells = sample(np.argwhere(~np.isnan(table.predictions)))
    rounds = (keys == keys[row] for row in sample(np.flatnonzero(np.nan_to_num(outcomes))))
    return (
        max(cost("predictions", tuple(cell), np.arange(len(keys)) == cell[0]) for cell in cells),
        max(cost("outcomes", rows, rows) for rows in rounds),
    )


def undelayed(table):
    """Each round is forecast when its last horizon was, and its final outcome comes at once."""
    if table.issued_at is None:
        return table
    rounds = pl.DataFrame({"issued": table.issued_at, "round": list(table.rounds)})
    last = pl.struct(pl.col("issued").max().over("round"), "round")
    places = rounds.select(last.rank("dense")).to_series().to_numpy() * 1.0
    times = {"issued_at": places, "known_at": places + 0.5, "reports": None}
    return replace(table, outcomes=final_outcomes(table), **times)


def bounds(table, loss=None):
    """Regret and bound as shares of the loss, under `auto` and `ewa`, and what delay adds."""
    auto, ewa = (run(table, loss=loss, rule=rule).summary for rule in ("auto", "ewa"))
    prompt = run(undelayed(table), loss=loss, rule="ewa").summary
    shares = (size / one.loss for one in (auto, ewa) for size in (one.regret, one.regret_bound))
    return *(f"{each:z.3f}" for each in shares), f"{ewa.regret_bound / prompt.regret_bound:.3g}"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_ratios(label, ratios):
    print_row(label, *("" if math.isnan(each) else f"{each:.3f}" for each in ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--absolute", default="", help="tables to score by the absolute loss: a,b")
    parser.add_argument("--places", type=int, default=12, help="wild values to try in each table")
    options = parser.parse_args()
    loss_of = dict.fromkeys(options.absolute.split(","), "absolute").get
    tables, told = {}, {}
    for folder in options.folders:
        tables |= (found := read_folder(folder))
        for path in folder.glob("context/*.csv*"):
            name = path.name.partition(".")[0]
            told[name] = with_context(found[name], path)

    print_head("", *COLUMNS)
    ratios = []
    for name, table in tables.items():
        ratios.append([ratio(table, loss_of(name), **each) for each in COLUMNS.values()])
        print_ratios(f"`{name}`", ratios[-1])
    print_ratios("Geometric mean", np.exp(np.log(ratios).mean(axis=0)))
    for name, table in told.items():
        with_it = [ratio(table, loss_of(name), convex=convex) for convex in (False, True)]
        print_ratios(f"`{name}`, with context", with_it + [math.nan] * (len(COLUMNS) - 2))

    print_head("", "`auto`'s regret", "Its bound", "`ewa`'s regret", "Its bound", "Over undelayed")
    for name, table in tables.items():
        print_row(f"`{name}`", *bounds(table, loss_of(name)))

    print_head("", "Covered", "Worst part", "Interval score", "A wild prediction", "A wild outcome")
    for name, table in tables.items():
        if table.kind == "point":
            covered, worst, score = intervals(table, loss_of(name))
            costs = (f"{each:.1%}" for each in wild_costs(table, options.places, loss_of(name)))
            print_row(f"`{name}`", f"{covered:.1%}", f"{worst:.1%}", f"{score:.4g}", *costs)


if __name__ == "__main__":
    main()
