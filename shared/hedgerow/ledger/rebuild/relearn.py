"""Runs a rule over a task's corrected history, in passes, without touching the task.

Each round is forecast when it really was, and learnt when its first outcome really came. A pass
takes up where the last one stopped, so the task's owner has only the newest rounds left to do.
"""

import math
from collections.abc import Callable
from typing import Self

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.jit import copy, entry, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.rounds import ROUND_FILLS, Rounds, round_at
from hedgerow.learning.state import KEY, Learning
from hedgerow.learning.steps import issue, settle
from hedgerow.ledger.reading import open_items, round_of, settled_items
from hedgerow.ledger.rebuild.rescore import rescore
from hedgerow.ledger.shadow_rounds import Shadows, new_shadow_table, shadows_in
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints, Record, Records, new_record
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.storage.envelope import FORMAT, format_of, seal, unseal
from hedgerow.storage.row_table import RowTable

_CURSOR = np.dtype([(name, "<i8") for name in ("issued", "settled", "free", "experts")])
_NO_SLOT = -1
_LAST_WORDS = 64
# This much goes as one value, and up to twice it in one commit. Redis takes 512 MiB and 1 GiB.
_MOST_BYTES, _ROW_OVERHEAD = 480 * 2**20, 128
_STRIDE = 50_000  # Rounds between reports of progress.


class _Packed(msgspec.Struct):
    before: Settings
    settings: Settings
    start: int
    position: int
    last_words: bytes = msgspec.field(name="seal")
    labels: tuple[str, ...]
    experts: int
    scored_experts: int
    tables: list[bytes | None]
    numbers: list[bytes]
    any_size: bool


class Relearner:
    """`learners` is the rule's state, and `shadows` its forecasts for the rounds still open."""

    def __init__(self, store: Store, settings: Settings, *, any_size: bool = False) -> None:
        """`any_size` is for one that has to happen, and whose result is not sent as an entry."""
        self.before, self.settings = store.settings, settings
        self._custom_loss, self._any_size = store.custom_loss, any_size
        self._start = self._position = int(store.history.log["tail"])
        self._last_words = b""  # Of the history, by which the next pass knows its task.
        self._shape(store.symbols.labels.names)

    def catch_up(
        self,
        store: Store,
        *,
        last: bool = False,
        progress: Callable[[float], None] = lambda _: None,
    ) -> tuple[Records, Records]:
        """Learn what the store has settled since. Returns those items, and the open ones.

        After the `last` pass, each open item has the shadow in its own position.
        """
        self._check_history(store)
        if not self._any_size:
            self._check_size(store)
        if store.symbols.labels.names != self.learners.labels:  # So nothing was ever predicted.
            self._shape(store.symbols.labels.names)
        head, settled = int(store.history.log["head"]), settled_items(store, self._position)
        waiting = open_items(store)
        if not last:  # The others could get a new prediction and still seem to be of this time.
            waiting = waiting[waiting["issued"] < head]
        self._run(store, np.concatenate([settled, waiting]), len(settled), progress)
        if self.scorer:
            rescore(self.scorer, store, self._start, self._position)
        self._position, self._last_words = head, _words_before(store, head)
        return settled, waiting

    def pack(self) -> bytes:
        tables = [table.pack(np.arange(n)) if n else None for table, n in self._tables()]
        document = msgspec.msgpack.encode(
            _Packed(
                self.before,
                self.settings,
                self._start,
                self._position,
                self._last_words,
                self.learners.labels,
                len(self.learners.experts),
                len(self.scorer.experts) if self.scorer else 0,
                tables,
                [record.tobytes() for record in self._records()],
                self._any_size,
            )
        )
        return seal(document)

    @classmethod
    def unpack(cls, document: bytes, store: Store) -> Self:
        """Raises InputError unless it is what `pack` gave for this task."""
        try:
            body = unseal(document)
            if format_of(document) < FORMAT:
                raise InputError("an earlier version of Hedgerow made this rebuild; run it again")
            packed = msgspec.msgpack.decode(body, type=_Packed)
            settings = make_settings(**msgspec.structs.asdict(packed.settings))
            self = cls(store, settings, any_size=packed.any_size)
            if store.settings not in (packed.before, self.settings):
                raise InputError("another rebuild changed the settings meanwhile; run it again")
            self.before = packed.before
            self._start, self._position, self._last_words = (
                packed.start,
                packed.position,
                packed.last_words,
            )
            self._check_history(store)
            self._shape(packed.labels)
            self.learners.reserve((), store.symbols.experts[: packed.experts])
            if self.scorer:
                self.scorer.reserve((), store.symbols.experts[: packed.scored_experts])
            for (table, _), segment in zip(self._tables(), packed.tables, strict=True):
                table.restore({1: segment} if segment else {})
            for record, stored in zip(self._records(), packed.numbers, strict=True):
                record.base[0] = np.frombuffer(stored, record.dtype)[0]
        except InputError:
            raise
        except (ValueError, KeyError, IndexError, StateError) as error:
            raise InputError(f"not a valid rebuild: {error}") from None
        return self

    def _shape(self, labels: tuple[str, ...]) -> None:
        settings, before = self.settings, self.before
        self.learners = Learners(settings, labels, self._custom_loss)
        self.shadows = new_shadow_table(self.learners)
        same_loss = (settings.loss, settings.level) == (before.loss, before.level)
        self.scorer = None if same_loss else Learners(settings, labels)

    def _tables(self) -> list[tuple[RowTable, int]]:
        """Each with the number of its rows in use."""
        learners, scorer = self.learners, self.scorer
        whole = [*learners.pooled.tables.values(), learners.keys, self.shadows]
        whole += [scorer.scores, scorer.timeline, scorer.keys] if scorer else []
        return [(learners.table, learners.count), *((table, len(table)) for table in whole)]

    def _records(self) -> list[Record]:
        scorer = self.scorer
        of_scorer = [scorer.totals, scorer.clock, scorer.timeline_clock] if scorer else []
        return [self.learners.totals, *of_scorer]

    def _check_size(self, store: Store) -> None:
        of_learners, of_a_round = store.symbols.check_settings(self.settings)
        of_a_round += _ROW_OVERHEAD + store.state.open.ids[0].nbytes
        of_open = int(store.open.queue["count"]) * of_a_round  # Their shadows take as much again.
        of_a_key = _ROW_OVERHEAD + KEY.itemsize * (2 if self.scorer else 1)
        if of_learners + of_open + of_a_key * len(store.symbols.keys) > _MOST_BYTES:
            raise InputError(
                f"the weights would take {of_learners >> 20:,} MiB and the open rounds"
                f" {of_open >> 20:,}, and a rebuild swaps in at most {_MOST_BYTES >> 20}; try a"
                " smaller rule, or pool"
            )

    def _check_history(self, store: Store) -> None:
        if self._position < store.history.log["tail"]:
            raise InputError(
                "the task filled its whole history while the rebuild ran; run it again when the"
                " task is less busy"
            )
        beyond = self._position > store.history.log["head"]
        if beyond or not self._last_words.endswith(_words_before(store, self._position)):
            raise InputError("the task was replaced while the rebuild ran")

    def _run(
        self, store: Store, items: Records, settled: int, progress: Callable[[float], None]
    ) -> None:
        """The settled items come first."""
        learners, keys = self.learners, store.symbols.series_of_keys
        learners.context_size = store.learners.context_size
        learners.reserve(keys, learners.experts)
        learners.fit_rounds(self.shadows)
        slots = self._slots_held(items)
        fresh = np.flatnonzero(slots == _NO_SLOT)
        times = np.maximum(items["issued"][fresh], self._position)
        order = np.lexsort((items["experts_at_issue"][fresh], times))
        due = np.searchsorted(items["settled"][:settled], times[order])  # Settled before each.
        held = len(self.shadows)
        self.shadows.reserve(held + int((np.arange(1, len(due) + 1) - due).max(initial=0)))
        free, cursor = np.arange(len(self.shadows))[::-1].copy(), new_record(_CURSOR)
        cursor["free"] = len(self.shadows) - held
        fixed = store.state, items, fresh[order], due
        while True:
            shadows = shadows_in(self.shadows, learners.width)
            if _relearn(learners.learning, shadows, *fixed, settled, slots, free, cursor):
                break
            if cursor["experts"] > len(learners.experts):
                learners.reserve(keys, store.symbols.experts[: cursor["experts"]])
            progress(int(cursor["settled"]) / max(1, settled))
        kept = {name: column[slots[settled:]] for name, column in self.shadows.columns.items()}
        self.shadows = RowTable(kept, ROUND_FILLS)

    def _slots_held(self, items: Records) -> Ints:
        """Where each item's shadow is, if an earlier pass made one that still stands."""
        tags, slots = self.shadows.columns["tags"], np.full(len(items), _NO_SLOT)
        old = np.flatnonzero(items["issued"] < self._position)
        if len(tags):
            order, wanted = np.argsort(tags), items["tag"][old]
            found = order[np.searchsorted(tags[order], wanted) % len(tags)]
            slots[old] = np.where(tags[found] == wanted, found, _NO_SLOT)
        return slots


def _words_before(store: Store, position: int) -> bytes:
    log = store.history.log
    start = max(position - _LAST_WORDS, log["tail"])
    return store.history.history.words[start - log["base"] : position - log["base"]].tobytes()


@entry
def _relearn(
    learning: Learning,
    shadows: Shadows,
    state: LedgerState,
    items: Records,
    to_issue: Ints,
    due: Ints,
    settled: int,
    slots: Ints,
    free: Ints,
    cursor: Record,
) -> bool:
    """Returns False when it needs `cursor.experts` experts, and now and then besides."""
    for _ in range(2 * _STRIDE):
        issuing = cursor.issued < len(to_issue) and due[cursor.issued] <= cursor.settled
        if not issuing and cursor.settled == settled:
            return True
        index = to_issue[cursor.issued] if issuing else cursor.settled
        item = items[index]
        cursor.experts = item.experts_at_issue if issuing else item.experts_at_outcome
        if cursor.experts > learning.setup.experts:
            return False
        if issuing:
            cursor.free -= 1
            slots[index] = free[cursor.free]
            _issue(learning, state, item, shadows.rounds, slots[index])
            shadows.tags[slots[index]] = item.tag
            shadows.issued_learnt[slots[index]] = learning.totals.learnt
            cursor.issued += 1
        else:
            if learning.setup.loss.given:
                losses = round_of(state, item).predictions[0]
                copy(losses[: len(learning.revealed)], learning.revealed)
            issued_at = shadows.issued_learnt[slots[index]]
            settle(learning, item.key, shadows.rounds, slots[index], item.outcome, 1, issued_at)
            free[cursor.free] = slots[index]
            cursor.free += 1
            cursor.settled += 1
    return False


@kernel
def _issue(
    learning: Learning, state: LedgerState, item: Record, shadows: Rounds, slot: int
) -> None:
    """Forecast the item afresh in a shadow, which may have fewer columns than the task's."""
    round = round_at(shadows, slot)
    issued = round_of(state, item)
    given, width = issued.predictions, len(round.weights)
    copy(issued.context, round.context)
    for component in range(len(given)):
        copy(given[component, :width], round.predictions[component])
    if learning.setup.loss.given:  # Only which actions were available, and not their losses.
        for action in range(width):
            if not math.isnan(round.predictions[0, action]):
                round.predictions[0, action] = 0.0
    issue(learning, item.key, shadows, slot)
