"""Runs a rule over a task's corrected history, in passes, without touching the task.

A pass takes up where the last one stopped, so the task's owner has only the newest rounds left.
"""

from collections.abc import Callable
from typing import Self

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.learning.state import KEY
from hedgerow.ledger.archive.life import Settled
from hedgerow.ledger.rebuild.learning_pass import LearningPass
from hedgerow.ledger.rebuild.roster import Roster
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints, Record
from hedgerow.schema.setting_changes import LIVE
from hedgerow.schema.settings import Settings, make_settings
from hedgerow.storage.envelope import FORMAT, format_of, seal, unseal
from hedgerow.storage.row_table import RowTable

_LAST_WORDS = 64
# This much goes as one value, and up to twice it in one commit. Redis takes 512 MiB and 1 GiB.
_MOST_BYTES, _ROW_OVERHEAD = 480 * 2**20, 128


class _Packed(msgspec.Struct):
    before: Settings
    settings: Settings
    position: int
    origin: int
    rewrites: int
    last_words: bytes
    labels: tuple[str, ...]
    names: bytes
    tables: list[bytes | None]
    numbers: list[bytes]


class Relearner:
    """`roster` has the rule's state, and its forecasts for the rounds still open."""

    def __init__(self, store: Store, settings: Settings, *, migrating: bool = False) -> None:
        """One that is `migrating` always scores, and may be of any size, since it is never sent."""
        self.before, self.settings = store.settings, settings
        self._custom_loss, self._migrating = store.custom_loss, migrating
        # By these two the next pass knows its task.
        self._position, self._origin, self._last_words = 0, 0, b""
        self._rewrites = int(store.counts["rewrites"])
        self._shape(store.symbols.labels.names)

    def catch_up(
        self,
        store: Store,
        *,
        last: bool = False,
        progress: Callable[[float], None] = lambda _: None,
    ) -> tuple[Settled, Ints]:
        """Learn what the store has settled since. Returns that, and the open rows with shadows."""
        self._check_history(store)
        if not self._migrating:
            self._check_size(store)
        if store.symbols.labels.names != self.roster.learners.labels:  # So nothing was predicted.
            self._shape(store.symbols.labels.names)
        one = LearningPass(self.roster, store, self._position)
        waiting = one.run(last=last, progress=progress)
        self._position, self._origin = int(store.history.log["head"]), int(store.counts["origin"])
        self._last_words = _words_before(store, self._position)
        return one.settled, waiting

    def pack(self) -> bytes:
        roster = self.roster
        packed = _Packed(
            self.before,
            self.settings,
            self._position,
            self._origin,
            self._rewrites,
            self._last_words,
            roster.learners.labels,
            roster.symbols.pack(),
            [table.pack(np.arange(n)) if n else None for table, n in self._tables()],
            [record.tobytes() for record in self._records()],
        )
        return seal(msgspec.msgpack.encode(packed))

    @classmethod
    def unpack(cls, document: bytes, store: Store) -> Self:
        """Raises InputError unless it is what `pack` gave for this task."""
        try:
            body = unseal(document)
            if format_of(document) < FORMAT:
                raise InputError("an earlier version of Hedgerow made this rebuild; run it again")
            packed = msgspec.msgpack.decode(body, type=_Packed)
            _check_rewrites(store, packed.rewrites)
            self = cls(store, _with_live(packed, store.settings))
            if _without_live(store.settings) not in map(
                _without_live, (packed.before, self.settings)
            ):
                raise InputError("another rebuild changed the settings meanwhile; run it again")
            self.before, self._position = packed.before, packed.position
            self._origin, self._last_words = packed.origin, packed.last_words
            self._check_history(store)
            self._shape(packed.labels)
            self.roster.symbols.restore({1: packed.names})
            self.roster.fit(store.learners)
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
        scores = self._migrating or (settings.loss, settings.level) != (before.loss, before.level)
        self.roster = Roster(settings, labels, self._custom_loss, scores)
        self.roster.fit()

    def _tables(self) -> list[tuple[RowTable, int]]:
        """Each with the number of its rows in use."""
        learners, scorer = self.roster.learners, self.roster.scorer
        whole = [*learners.pooled.tables.values(), learners.keys, self.roster.shadows]
        whole += [scorer.scores, scorer.timeline, scorer.keys] if scorer else []
        return [(learners.table, learners.count), *((table, len(table)) for table in whole)]

    def _records(self) -> list[Record]:
        scorer = self.roster.scorer
        of_scorer = [scorer.totals, scorer.clock, scorer.timeline_clock] if scorer else []
        return [self.roster.learners.totals, *of_scorer]

    def _check_size(self, store: Store) -> None:
        symbols, room = store.symbols, store.room._replace(settings=self.settings)
        room._replace(most_open=len(symbols.horizons)).check_experts(0)
        experts = len(symbols.experts)
        of_learners = room.learnt_bytes(experts, len(symbols.keys), len(symbols.series))
        of_a_round = room.round_bytes(experts) + _ROW_OVERHEAD + store.state.open.ids[0].nbytes
        of_open = int(store.open.queue["count"]) * of_a_round  # Their shadows take as much again.
        of_a_key = _ROW_OVERHEAD + KEY.itemsize * (2 if self.roster.scorer else 1)
        if of_learners + of_open + of_a_key * len(symbols.keys) > _MOST_BYTES:
            raise InputError(
                f"the weights would take {of_learners >> 20:,} MiB and the open rounds"
                f" {of_open >> 20:,}, and a rebuild swaps in at most {_MOST_BYTES >> 20}; try a"
                " smaller rule, or pool"
            )

    def _check_history(self, store: Store) -> None:
        _check_rewrites(store, self._rewrites)
        if 0 < self._position < store.sealed.numbers["forgotten_to"]:
            raise InputError(
                "the task filled its whole history while the rebuild ran; run it again when the"
                " task is less busy"
            )
        if (
            self._origin not in (0, store.counts["origin"])
            or self._position > store.history.log["head"]
            or not self._last_words.endswith(_words_before(store, self._position))
        ):
            raise InputError("the task was replaced while the rebuild ran")


def _check_rewrites(store: Store, rewrites: int) -> None:
    if rewrites != store.counts["rewrites"]:
        raise InputError(
            "an expert was renamed or added, or a class joined, while the rebuild ran; run it again"
        )


def _without_live(settings: Settings) -> Settings:
    return msgspec.structs.replace(settings, **dict.fromkeys(LIVE, 0))


def _with_live(packed: _Packed, present: Settings) -> Settings:
    """A setting that was changed while the rebuild ran stays so, unless the rebuild changes it."""
    options = msgspec.structs.asdict(packed.settings)
    kept = (name for name in LIVE if options[name] == getattr(packed.before, name))
    return make_settings(**options | {name: getattr(present, name) for name in kept})


def _words_before(store: Store, position: int) -> bytes:
    stop = max(0, position - int(store.history.log["base"]))
    return store.history.words[max(0, stop - _LAST_WORDS) : stop].tobytes()
