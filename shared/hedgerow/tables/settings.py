"""Reconciles the user's settings with the kind and labels that a table's columns imply."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from hedgerow.schema.labels import takes_new_classes
from hedgerow.schema.setting_values import plain_options
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.schema.table import Table
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import is_long

SHAPING = ("kind", "loss", "classes", "levels", "feedback")  # These say how to read values.
_LABEL_COLUMNS = {"probabilities": "class", "quantiles": "quantile"}


class Known(NamedTuple):
    """What a task has met so far. Only for a task may a table have no outcomes, or only those."""

    experts: Collection[str] = ()
    horizons: Sequence[str] = ()

    @property
    def needs_horizons(self) -> bool:
        return bool(self.horizons) and "" not in self.horizons


def asked_kind(options: Mapping[str, Any]) -> str | None:
    """The kind that the settings give or imply. The pinball loss alone leaves it open."""
    asked = plain_options({name: options.get(name) for name in SHAPING})
    return None if asked in ({}, {"loss": "pinball"}) else make_settings(**asked).kind


def declared_for(
    cells: Cells, options: Mapping[str, Any], *, odds: bool, has_predictions: bool = True
) -> Settings:
    """Settings that hold only the kind to read the cells as, and any declared labels."""
    implied = [kind for kind, name in _LABEL_COLUMNS.items() if name in cells and is_long(cells)]
    if len(implied) > 1:
        cells.fail("it has both a class and a quantile column")
    asked = {name: options.get(name) for name in SHAPING}
    if known := options.get("known_classes"):
        own = cells["class"].drop_nulls().unique(maintain_order=True) if implied else ()
        asked["classes"] = list(dict.fromkeys([*known, *own]))
    for kind in implied:
        if asked["kind"] not in (None, kind):
            cells.fail(f"its {_LABEL_COLUMNS[kind]} column makes it {kind}, not {asked['kind']}")
        asked["kind"] = kind
    if odds and asked["kind"] not in (None, "probabilities"):
        cells.fail(f"odds are for probabilities, not {asked['kind']}")
    declared = make_settings(**asked | ({"kind": "probabilities"} if odds else {}))
    if not implied and has_predictions and (declared.kind == "quantiles" or declared.classes):
        column = _LABEL_COLUMNS[declared.kind]
        example = "ETS-lo-80 or ETS_q0.1" if column == "quantile" else f"ETS_{declared.classes[0]}"
        cells.fail(
            f"for {declared.kind} it needs the columns expert, {column} and value,"
            f" or columns named like {example}"
        )
    return declared


def options_for_task(
    settings: Settings, labels: Sequence[str], known: Known | None = None
) -> dict[str, Any]:
    """How to read a table for a task that has these classes or levels so far."""
    options: dict[str, Any] = {"kind": settings.kind, "known": known}
    if takes_new_classes(settings):
        return options | {"known_classes": labels if len(labels) > 1 else ()}
    return options | {"levels" if settings.kind == "quantiles" else "classes": labels}


def knowing(options: Mapping[str, Any], experts: Collection[str]) -> dict[str, Any]:
    """The options for a later piece of a table, which is not asked about these experts again."""
    known: Known = options.get("known") or Known()
    return {**options, "known": known._replace(experts={*known.experts, *experts})}


def table_options(table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options, completed with the table's kind and labels."""
    # A prior or limits given as a sequence follow the table's experts, which stay undeclared.
    plain = plain_options({**options, "experts": table.experts})
    labels = "levels" if table.kind == "quantiles" else "classes"
    return plain | {"experts": options.get("experts"), "kind": table.kind, labels: table.labels}


def settings_for(table: Table, options: Mapping[str, Any]) -> Settings:
    settings = make_settings(**table_options(table, options))
    settings.check_experts(table.experts)
    return settings
