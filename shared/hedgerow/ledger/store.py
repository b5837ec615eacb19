"""Owns the ledger's arrays, and grows them for new names and for batches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from hedgerow.learning.groups import KeySums
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import note_change
from hedgerow.ledger.archive.files import Readable, Upload
from hedgerow.ledger.archive.parked import Parked
from hedgerow.ledger.archive.sealed import LONGEST_MS, Sealed
from hedgerow.ledger.change_log import ChangeLog
from hedgerow.ledger.history.records import NEVER
from hedgerow.ledger.history.segments import HistoryBuffer
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.new_classes import add_components, renew_memos
from hedgerow.ledger.open_rounds import OpenTable
from hedgerow.ledger.publishing import Outbox, new_outbox, post_rows, take_json
from hedgerow.ledger.room import Room
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.ledger.round_id import new_round_id
from hedgerow.ledger.shadow_rounds import new_shadow_table, shadows_in
from hedgerow.ledger.state import COUNTS, CURSOR, RECALLED, SERIES, LedgerState, Policy, Recalled
from hedgerow.ledger.statuses import STATUSES
from hedgerow.ledger.symbols import Key, Symbols
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Ints, new_record
from hedgerow.schema.changes import Add, Change, Changed, Rebuild
from hedgerow.schema.context import FIRST_NAMED
from hedgerow.schema.labels import takes_new_classes
from hedgerow.schema.settings import Settings
from hedgerow.storage.row_table import RowTable, enlarged

_OUTBOX_CELLS = 2**16
_NOTHING_RECALLED = Recalled(
    np.zeros(0, np.int64), np.zeros(0, RECALLED), *np.zeros((3, 0, 0), np.int64)
)


class Store:
    """`state` is replaced whenever an array is, so read it afresh for each kernel."""

    state: LedgerState
    open: OpenTable
    _outbox: Outbox
    _fitted: tuple[int, ...] | None  # The counts of names that `state` is for.

    def __init__(
        self,
        settings: Settings,
        custom_loss: CustomLoss | None = None,
        archive: Readable | None = None,
    ) -> None:
        self.settings, self.custom_loss = settings, custom_loss
        self.counts, self.symbols = new_record(COUNTS), Symbols(settings)
        self.history = HistoryBuffer()
        self.sealed = Sealed(settings, self.history, archive)
        self.parked, self.change_log = Parked(archive), ChangeLog(self.sealed.renames)
        self.parked_sums: dict[str, list[float]] = {}  # See `KeySums`.
        self.series = RowTable({"series": np.zeros(1, SERIES)})
        self.statuses = np.zeros(STATUSES, np.int64)
        self._round_id, self.cursor = new_round_id(), new_record(CURSOR)
        self._recalled = _NOTHING_RECALLED
        self._final: list[bytes] = []
        self.replaced: set[str] = set()  # Groups whose saved parts are out of use.
        self.learners = learners = Learners(settings, self.symbols.labels.names, custom_loss)
        self.open, self.shadows = OpenTable(learners), new_shadow_table(learners)
        self._outbox = new_outbox(self.open.open, 0, 0)
        self.refit()

    @property
    def room(self) -> Room:
        has_roles = self.change_log.pins is not None
        return Room(self.settings, self.symbols, int(self.counts["most_open"]), has_roles)

    @property
    def recent(self) -> Stretch:
        """The history that is not sealed. Use it before the next event."""
        return Stretch(self.history.words, int(self.history.log["base"]), self.symbols.names)

    def key_sums(self) -> KeySums:
        return KeySums.of(self.learners, self.symbols.keys, self.parked_sums)

    def uploads(self) -> list[Upload]:
        """What waits to go to the archive, in order."""
        return (
            self.sealed.uploads() + self.parked.uploads() if self.sealed.archive is not None else []
        )

    @property
    def holds_too_much(self) -> bool:
        """Whether what waits for the archive has passed `history_bytes`."""
        return self.sealed.is_full or self.parked.held_bytes > self.settings.history_bytes

    @contextmanager
    def changing_names(self) -> Iterator[Symbols]:
        """Afterwards the arrays fit the experts and context. No limit is checked."""
        self._empty_outbox()
        try:
            yield self.symbols
        finally:
            self._fit()

    def add_keys(self, keys: Iterable[Key]) -> list[int]:
        """Returns the numbers of the series that are new. No limit is checked."""
        symbols, table = self.symbols, self.series
        series, new = symbols.add_keys(keys)
        moved = self.learners.fit_keys(symbols.series_of_keys, new) or len(symbols.series) > len(
            table
        )
        if series:
            table.reserve(len(symbols.series))
            table.columns["series"]["hash"][series] = name_hashes(symbols.series[n] for n in series)
            table.changed[series] = True
        if new:  # Those of format 1 have their own numbers, which are above 0.
            ids = [-symbols.horizons[symbols.keys[key][1]] for key in new]
            self.learners.keys.columns["lanes"]["id"][new] = ids
            self.learners.keys.changed[new] = True
        if moved or len(symbols.horizons) > self.state.policy.horizons:
            self.rebind()
        return series

    def seal(self) -> None:
        hashes = self.series.columns["series"]["hash"]
        self.sealed.seal(self.symbols.names, hashes, int(self.counts["now_ms"]))
        self._recalled = _NOTHING_RECALLED
        self.rebind()

    def recall(self, recalled: Recalled) -> None:
        self._recalled = recalled
        self.state = replace(self.state, recalled=recalled, sieve=self.sealed.sieve)

    def reserve_record(self, words: int) -> None:
        if len(self.history.words) >= self.sealed.piece_words:
            self.seal()
        self.history.reserve(words, 1)
        if self.history.history is not self.state.history:
            self.rebind()

    def record(self, change: Change | Add | Rebuild, sender: str = "") -> None:
        """Add a change to the log, which gives the experts their states."""
        learners = self.learners
        when = self.counts["now_ms"], learners.totals["rounds"], learners.clock["step"]
        changed = Changed(change, int(when[0]), int(when[1]), int(when[2]), sender)
        self.change_log.add(changed, int(self.history.log["head"]))
        if changed.alters_forecasts:
            note_change(learners.learning.scores)
        self.refit()

    def set_settings(self, settings: Settings) -> None:
        """Only those that are `LIVE` may differ. What is in use stays, whatever the limits."""
        if settings.experts != self.settings.experts:
            self.symbols.save_whole()
        self.settings = self.sealed.settings = settings
        self.symbols.labels.grows = takes_new_classes(settings)
        self.learners.restate(settings, self.learners.labels)
        self.refit()
        self.seal()

    def rename(self, old: str, new: str, settings: Settings) -> None:
        """The history is sealed first, so that all of it from here on has the new name."""
        self.seal()
        self.symbols.rename_expert(old, new)
        self.counts["rewrites"] += 1
        self.set_settings(settings)

    def set_labels(self, names: tuple[str, ...]) -> None:
        """The first, or more classes. The history is sealed, since its records must be alike."""
        self.seal()
        self.counts["rewrites"] += self.symbols.labels.settled
        self.symbols.labels.settle(names)
        self.learners.restate(self.settings, names)
        for table in (self.open.table, self.shadows):
            add_components(self.learners, table)
        self.refit()
        if len(rows := self.open.in_order()):
            held = self.open.open.rows[rows]
            renew_memos(self.learners, self.open.table, rows, held["key"])
            held = held[held["shadow"] > 0]
            renew_memos(self.learners, self.shadows, held["shadow"] - 1, held["key"])

    def refit(self) -> None:
        """Shape the arrays for all that the task has now."""
        self._empty_outbox()
        self._fitted = None
        self._fit()

    def replace(self, learners: Learners, open: OpenTable, shadows: RowTable) -> None:
        """Go on under a rebuilt rule."""
        self._empty_outbox()
        context = self.open.table.columns["context"]  # The open rounds keep their rows.
        open.table.columns["context"] = enlarged(context, (len(open.table), 0), np.nan)
        self.settings = self.sealed.settings = learners.settings
        self.learners, self.open, self.shadows = learners, open, shadows
        self.replaced |= {*learners.learnt_tables(), "open", "shadows"}
        self.rebind()

    def drop_spent_shadows(self) -> None:
        if len(self.shadows) and not self.counts["shadowed"]:
            self.shadows = new_shadow_table(self.learners)
            self.replaced.add("shadows")
            self.rebind()

    def take_final(self) -> list[bytes]:
        """The forecasts that became final since the last call, as runs of JSON array items."""
        self._empty_outbox()
        final, self._final = self._final, []
        return final

    def take_provisional(self) -> list[bytes]:
        """The provisional forecasts that changed since the last call."""
        open, learners = self.state.open, self.learners
        if not len(rows := open.unpublished.nonzero()[0]):
            return []
        open.unpublished[rows] = False
        outbox = new_outbox(open, len(rows), learners.output_size(weights=True))
        post_rows(outbox, learners.learning, open, rows[np.argsort(open.rows["order"][rows])])
        return [take_json(outbox, learners, self.symbols, final=False)]

    def rebind(self, events: int = 0) -> None:
        """Point the kernels at the present arrays, with room for at least one more event."""
        settings, learners, spare = self.settings, self.learners, self.learners.learning.spare
        horizons, output_size = (
            max(1, len(self.symbols.horizons)),
            learners.output_size(weights=True),
        )
        self._empty_outbox()
        for table in (self.open.table, self.shadows):
            learners.fit_rounds(table)
        with suppress(AttributeError):
            del self.state  # It would keep every old column while the table grows.
        self.open.reserve(int(self.cursor["id_words"]))
        room = max(
            len(self._outbox.keys), min(events, _OUTBOX_CELLS // output_size), 4 + 2 * horizons
        )
        self._outbox = new_outbox(self.open.open, room, output_size)
        self.state = LedgerState(
            policy=Policy(
                awaited=self._awaited(),
                deadline_ms=round(1000 * (settings.deadline or 0)),
                backfill=settings.backfill,
                refuses_lone_losses=settings.kind == "actions" and not settings.feedback,
                seed=settings.seed or 0,
                max_open=self.room.open_rounds(),
                history_words=settings.history_bytes // 8,
                piece_words=self.sealed.piece_words,
                piece_ms=NEVER if self.sealed.archive is None else LONGEST_MS,
                experts=len(learners.experts),
                joined=self.symbols.joined,
                horizons=horizons,
            ),
            learning=learners.learning,
            open=self.open.open,
            shadows=shadows_in(self.shadows),
            history=self.history.history,
            sieve=self.sealed.sieve,
            recalled=self._recalled,
            series=self.series.columns["series"],
            changed_series=self.series.changed,
            tokens=np.array(self.symbols.tokens, np.int64),
            outbox=self._outbox,
            round_id=self._round_id,
            cursor=self.cursor,
            counts=self.counts,
            statuses=self.statuses,
            faults=np.zeros(learners.width, np.int64),
            stand_in=replace(spare, forecast=spare.forecast.copy(), extras=spare.extras.copy()),
            unused_output=np.zeros(learners.output_size()),
        )

    def _fit(self) -> None:
        symbols, learners = self.symbols, self.learners
        names = len(symbols.context)
        if self._fitted == (sizes := (len(symbols.experts), symbols.joined, names)):
            return
        self._fitted, self._recalled, before = sizes, _NOTHING_RECALLED, learners.ids
        learners.context_size, learners.pins = FIRST_NAMED + names, self.change_log.pins
        learners.renames = self.sealed.renames
        self.history.history = replace(
            self.history.history, components=learners.components, context_names=names
        )
        learners.reserve(symbols.series_of_keys, symbols.experts, symbols.ids)
        counts, new = (
            learners.learning.expert_counts,
            np.flatnonzero(~np.isin(learners.ids, before)),
        )
        counts.first_turn[new] = counts.last_turn[new] = self.counts["turn"]
        counts.heard_step[new] = learners.clock["step"]
        self.rebind()

    def _awaited(self) -> Ints:
        columns, unweighted = self.symbols.columns, self.change_log.unweighted
        names = (name for name in self.settings.experts if name not in unweighted)
        return np.array([columns[name] for name in names if name in columns], np.int64)

    def _empty_outbox(self) -> None:
        if self._outbox.filled[0]:
            self._final.append(take_json(self._outbox, self.learners, self.symbols, final=True))
