"""Each rule's loss over the plain mean's on a folder of tables, and how `auto` takes wild values.

NAME.csv or NAME.csv.gz is a table, and NAME_outcomes beside it holds its outcomes if it has none.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from hedgerow.backtest.engine import replay_table
from hedgerow.backtest.oracles import OracleData, hindsight
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.schedule import final_outcomes
from hedgerow.tables import read_table, settings_for

WILD = 1000


def read_folder(folder):
    files = {path.name.partition(".")[0]: path for path in sorted(folder.glob("*.csv*"))}
    return {
        name: read_table(path, files.get(f"{name}_outcomes")).table
        for name, path in files.items()
        if not name.endswith("_outcomes")
    }


def run(table, **options):
    return replay_table(table, settings_for(table, options))


def ratio(table, **options):
    if table.kind not in RULES[options["rule"]].kinds:
        return math.nan
    summary = run(table, **options).summary
    return summary.loss / summary.mean_loss


def best_expert_ratio(table):
    past = OracleData(table, settings_for(table, {}))
    return hindsight(past)["expert"].loss / run(table, rule="mean").summary.mean_loss


def wild_changes(table, most, seed=0):
    """The most that a prediction, and then an outcome, times WILD moves the other rows' loss."""
    rng, outcomes = np.random.default_rng(seed), final_outcomes(table)
    keys = np.array(
        [
            f"{s}\0{r}"
            for s, r in zip(table.series or [""] * len(outcomes), table.rounds, strict=True)
        ]
    )
    clean = np.nan_to_num((run(table).forecasts - outcomes) ** 2)

    def change(spoilt, rows):
        losses = np.nan_to_num((run(spoilt).forecasts - outcomes) ** 2)
        return abs(losses[~rows].sum() / clean[~rows].sum() - 1)

    def sample(places):
        """The first few, which are the hardest to judge, and others at random."""
        first = most // 4
        return [*places[:first], *rng.permutation(places[first:])[: most - first]]

    by_prediction = by_outcome = 0.0
    for row, expert in sample(np.argwhere(~np.isnan(table.predictions))):
        predictions = table.predictions.copy()
        predictions[row, expert] *= WILD
        rows = np.arange(len(keys)) == row
        by_prediction = max(by_prediction, change(replace(table, predictions=predictions), rows))
    for row in sample(np.flatnonzero(np.nan_to_num(outcomes))):
        rows = keys == keys[row]
        spoilt = replace(table, outcomes=np.where(rows, WILD * table.outcomes, table.outcomes))
        by_outcome = max(by_outcome, change(spoilt, rows))
    return by_prediction, by_outcome


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_ratios(label, ratios):
    figures = [*ratios, np.exp(np.log(ratios).mean())]
    print_row(label, *("" if math.isnan(each) else f"{each:.3f}" for each in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--places", type=int, default=400, help="wild values to try in each table")
    options = parser.parse_args()
    tables = read_folder(options.folder)

    print_row("", *tables, "geometric mean")
    print_row(*["---"] * (len(tables) + 2))
    print_ratios("`auto`", [ratio(table, rule="auto") for table in tables.values()])
    print_ratios("`auto`, `convex`", [ratio(t, rule="auto", convex=True) for t in tables.values()])
    for rule in [rule for rule in RULES if rule not in ("auto", "mean")]:
        for pool in (False,) if rule == "median" else (False, True):
            ratios = [ratio(table, rule=rule, pool=pool) for table in tables.values()]
            print_ratios(f"`{rule}`" + ", `pool`" * pool, ratios)
    print_ratios("best expert, in hindsight", list(map(best_expert_ratio, tables.values())))

    points = {name: table for name, table in tables.items() if table.kind == "point"}
    print()
    print_row("`auto`", *points)
    print_row(*["---"] * (len(points) + 1))
    print_row("90% intervals cover", *(f"{run(t).summary.coverage:.1%}" for t in points.values()))
    changes = [wild_changes(table, options.places) for table in points.values()]
    for what, worst in zip(("prediction", "outcome"), zip(*changes, strict=True), strict=True):
        print_row(f"A wild {what} moves the loss by", *(f"{each:.2%}" for each in worst))


if __name__ == "__main__":
    main()
