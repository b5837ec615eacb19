"""What a task's page says in words of Python's, the same live and in a report."""

from collections.abc import Mapping
from typing import Any

import msgspec

from hedgerow.schema.setting_changes import tuning_of
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow.views.change_words import change_in_words, listed_changes, settings_in_words
from hedgerow.views.wording import most_trusted


class Captions(msgspec.Struct):
    favourite: tuple[str, float] | None
    changes: list[tuple[str, str]]
    last_change: str | None  # That of the summary's `since_change`.
    tuning: str  # The settings that are not the rule's defaults.


def captions_of(summary: Summary, settings: Mapping[str, Any]) -> Captions:
    """The settings are empty if the stored ones cannot be read."""
    since = summary.since_change
    tuning = tuning_of(msgspec.convert(settings, Settings)) if settings else {}
    last_change = change_in_words(since.changed) if since else None
    return Captions(
        most_trusted(summary), listed_changes(summary), last_change, settings_in_words(tuning)
    )
