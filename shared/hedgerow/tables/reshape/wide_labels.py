"""Makes a long table of a wide one whose columns are each a model's level or class."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import polars as pl

from hedgerow.schema.phrases import first_few
from hedgerow.schema.setting_values import plain_options
from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.expert_names import class_of, level_of
from hedgerow.tables.parse.numbers import without_markers
from hedgerow.tables.reshape.wide import as_long, expert_columns


def with_labels(
    cells: Cells, outcomes: Cells, kind: str | None, options: Mapping[str, Any], *, odds: bool
) -> Cells:
    """The same cells if their columns have no labels."""
    names = expert_columns(cells)
    if kind == "quantiles":
        return _as_long(cells, "quantile", _levels(names))
    if kind not in (None, "probabilities"):
        return cells
    declared = plain_options({"classes": options.get("classes") or options.get("known_classes")})
    seen = Counter(declared.get("classes", ())) or _outcome_classes(outcomes, numbered=bool(kind))
    long = _as_long(cells, "class", _classes(names, seen))
    if long is not cells and not odds and (long["value"] > 1).mean() == 1:
        cells.fail("its values are all above 1; if they are decimal odds, give --odds")
    return long


def _levels(names: list[str]) -> dict[str, tuple[str, Any]]:
    """A model's own column is its median, unless it has another."""
    found = {name: pair for name in names if (pair := level_of(name))}
    models, pairs = {model for model, _ in found.values()}, set(found.values())
    found |= {name: (name, 0.5) for name in models if name in names and (name, 0.5) not in pairs}
    return {name: found[name] for name in names if name in found}


def _outcome_classes(outcomes: Cells, *, numbered: bool) -> Counter[str]:
    """How often each class is the outcome. Empty if the outcomes are numbers, or 0 and 1."""
    if "outcome" not in outcomes:
        return Counter()
    numbers, texts = (
        outcomes["outcome"],
        outcomes.get(OUTCOME_TEXT),
    )
    if texts is not None and 2 * numbers.count() < texts.count():
        return Counter(without_markers(texts, ()).drop_nulls())
    if numbered and (numbers > 1).any():
        return Counter(numbers.drop_nulls().cast(pl.String).str.strip_suffix(".0"))
    return Counter()


def _classes(names: list[str], seen: Counter[str]) -> dict[str, tuple[str, Any]]:
    """The classes are the set of endings that covers most outcomes, and that most models have."""
    spelt = {label.lower(): label for label in seen} | {label: label for label in seen}
    split = {name: class_of(name, seen) for name in names} if seen else {}
    split = {name: (model, spelt.get(label, label)) for name, (model, label) in split.items()}
    endings: dict[str, set[str]] = defaultdict(set)
    for model, label in split.values():
        endings[model].add(label)
    sets = Counter(frozenset(own) for model, own in endings.items() if model and len(own) > 1)

    def rank(classes: frozenset[str]) -> tuple[int, int, int]:
        return sum(seen[name] for name in classes), sets[classes], len(classes)

    classes = max(sets, key=rank, default=frozenset())
    if 2 * rank(classes)[0] <= seen.total():
        return {}
    return {
        name: pair
        for name, pair in split.items()
        if pair[0] and endings[pair[0]] >= classes and pair[1] in classes
    }


def _as_long(cells: Cells, role: str, labelled: dict[str, tuple[str, Any]]) -> Cells:
    if not labelled:
        return cells
    if others := [name for name in expert_columns(cells) if name not in labelled]:
        warning = f"Left out the columns that give no {role}: {first_few(others)}."
        cells = cells.drop(*others).with_warning(warning)
    experts, labels = zip(*labelled.values(), strict=True)
    return as_long(cells, pl.DataFrame({"expert": experts, role: labels}))
