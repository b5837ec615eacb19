"""All that a task's page shows, in one document that needs no worker."""

from typing import Any

import msgspec

from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.calibration import Calibration
from hedgerow.schema.groups import Groups
from hedgerow.schema.queries import MOST_ROUNDS
from hedgerow.schema.summary import Summary
from hedgerow.views.captions import Captions, captions_of
from hedgerow.views.change_words import marks_of
from hedgerow.views.curves import Curves
from hedgerow.views.series import Track

_NUMBERS = 1_600_000  # Some 7 MB in a file.
_FEWEST_ROUNDS = 100
_MOST_TRACKS = 2000


class Report(msgspec.Struct):
    """To stay small it has the latest rounds only, and of many series only the first."""

    settings: dict[str, Any]
    summary: Summary
    captions: Captions
    curves: Curves
    tracks: list[Track]
    series: int  # How many series and horizons there are in all.
    groups: list[Groups]
    calibration: Calibration
    marks: list[tuple[int, str]]


def report_of(ledger: Ledger) -> Report:
    """The ledger must be drained."""
    from hedgerow.views.task import Viewer  # Loads polars.

    ledger.update_recent()
    store, summary, viewer = ledger.store, ledger.summary(), Viewer(ledger)
    series, components = store.symbols.key_count, store.learners.components
    taking_part = sum(each.coverage for each in summary.experts.values()) or len(summary.experts)
    rounds = _NUMBERS / (8 + components + taking_part * (3 + components))
    count = round(min(max(rounds / max(1, series), min(rounds, _FEWEST_ROUNDS), 1), MOST_ROUNDS))
    held = summary.rounds + summary.left_out + summary.open_rounds
    usual = max(1, min(count, held / max(1, series)))
    keys = min(series, _MOST_TRACKS, max(1, round(rounds / usual)))
    first = store.symbols.keys_in_use()[0][:keys].tolist()
    tracks = viewer.explained_tracks([store.symbols.keys[key] for key in first], count)
    settings = msgspec.structs.asdict(store.settings)
    return Report(
        settings,
        summary,
        captions_of(summary, settings),
        viewer.curves(),
        tracks,
        series,
        viewer.groups(),
        viewer.calibration(),
        marks_of(store.change_log.last()),
    )
