"""A partition's share of the task's page, in the form that `hedgerow_producer.merging` takes."""

import msgspec

from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.groups import GROUPS_SHOWN, Groups
from hedgerow.views.curves import Curves, Points, curves_of
from hedgerow.views.task import Viewer


def own_groups(ledger: Ledger) -> list[Groups]:
    viewer = Viewer(ledger)
    if ledger.store.settings.partitions == 1:
        return viewer.groups()
    return [viewer.by("series", GROUPS_SHOWN), viewer.by("horizon")]


def own_curves(ledger: Ledger, rivals: tuple[str, str] | None) -> Curves:
    """With `rivals`, `over_best` is against the first of them, and `regret` against the second."""
    curves = Viewer(ledger).curves()
    if rivals:
        over = {name: _gain_over(ledger, name) or [0.0] * len(curves.rounds) for name in {*rivals}}
        curves.over_best, curves.regret = over[rivals[0]], [-gain for gain in over[rivals[1]]]
    return curves


def _gain_over(ledger: Ledger, expert: str) -> list[float] | None:
    summary = msgspec.structs.replace(ledger.summary(), best_expert=expert)
    if expert not in summary.experts:
        return None
    return curves_of(Points.of(ledger.store.learners), summary).over_best
