"""The names that a rebuild has met, and the learners that it keeps for them.

It numbers them itself, since the task's numbers say nothing of those that have come and gone.
"""

from collections.abc import Collection

import msgspec
import numpy as np
import polars as pl

from hedgerow.learning.learners import Learners
from hedgerow.learning.state import FIRST_KEY
from hedgerow.ledger.shadow_rounds import new_shadow_table
from hedgerow.ledger.store import Store
from hedgerow.ledger.symbols import KEY_SHIFT, Symbols
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Ints
from hedgerow.schema.settings import Settings
from hedgerow.storage.row_table import RowTable


class Roster:
    """`shadows` has the rule's forecasts for rounds not yet learnt. `scorer` is for a new loss."""

    def __init__(
        self,
        settings: Settings,
        labels: tuple[str, ...],
        custom_loss: CustomLoss | None,
        scores: bool,
    ) -> None:
        # Those who are declared today may not have been at first.
        self.symbols = Symbols(msgspec.structs.replace(settings, experts=()))
        self.learners = Learners(settings, labels, custom_loss)
        self.scorer = Learners(settings, labels, custom_loss) if scores else None
        self.shadows = new_shadow_table(self.learners)

    def fit(self, like: Learners | None = None) -> None:
        """Shape the learners for the names, and for the context and roles of the task's."""
        symbols, learners = self.symbols, self.learners
        if like:
            learners.context_size = like.context_size
            for each in filter(None, (learners, self.scorer)):
                each.pins = None if like.pins is None else {}
        learners.reserve(symbols.series_of_keys, symbols.experts, symbols.ids)
        learners.fit_rounds(self.shadows)
        if self.scorer:
            self.scorer.keys.reserve(len(symbols.keys))  # It needs no learner for each.
            self.scorer.reserve((), symbols.experts, symbols.ids)

    def keys_of(self, rows: pl.DataFrame) -> Ints:
        """Those that are new join."""
        symbols, named = self.symbols, rows.select("series", "horizon").rows()
        if new := symbols.add_keys(named)[1]:
            self.learners.pooled.reassign(new, symbols.series_of_keys)
            self.fit()
        codes = (symbols.codes[horizon][series] for series, horizon in named)
        return np.fromiter(codes, np.int64, len(named)) >> KEY_SHIFT

    def release(self, experts: Collection[str], series: Collection[str]) -> None:
        """Free the places of some that will not be met again."""
        symbols = self.symbols
        numbers = [
            symbols.series_numbers[name] for name in series if name in symbols.series_numbers
        ]
        if numbers:
            keys, owners = symbols.keys_in_use()
            gone = np.setdiff1d(numbers, owners[keys == FIRST_KEY])  # As in `dropping`.
            self.learners.clear(gone, keys := keys[np.isin(owners, gone)])
            if self.scorer:
                self.scorer.keys.clear(keys)
            symbols.remove_series(gone.tolist(), keys.tolist())
        if experts:
            symbols.remove_experts(experts)
            self.fit()

    def ids_in(self, store: Store) -> Ints:
        """The id that each expert has in the task, or -1."""
        ids = dict(zip(store.symbols.experts, store.symbols.ids, strict=True))
        return np.array([ids.get(name, -1) for name in self.symbols.experts], np.int64)

    def key_pairs(self, store: Store) -> tuple[Ints, Ints]:
        """The keys that both have: ours, and the task's. The whole task's comes first."""
        ours = self.symbols.keys_in_use()[0]
        keys = (store.symbols.key_of(*self.symbols.keys[key]) for key in ours.tolist())
        theirs = np.fromiter(keys, np.int64, len(ours))
        return np.append(0, ours[theirs > 0]), np.append(0, theirs[theirs > 0])

    def copy_into(self, store: Store, learners: Learners, names: Collection[str]) -> None:
        """Write these tables into learners that are shaped for the task's names."""
        ids, by_key = self.ids_in(store), self.key_pairs(store)
        served = by_key if not learners.settings.pool else (np.array([0, FIRST_KEY]),) * 2
        owners = (
            np.asarray(each.pooled.series_of_keys)[keys[1:]]
            for each, keys in zip((self.learners, learners), served, strict=True)
        )
        rows: dict[str, tuple[Ints, ...]] = dict.fromkeys(learners.tables_by_key(), by_key)
        rows["series"] = tuple(np.unique(np.stack(list(owners)), axis=1))
        sources, targets = self.learners.learnt_tables(), learners.learnt_tables()
        for name in names:
            whole = np.arange(min(len(sources[name]), len(targets[name])))
            copy_rows(sources[name], targets[name], *rows.get(name, (whole, whole)), ids=ids)


def copy_rows(source: RowTable, target: RowTable, *rows: Ints, ids: Ints) -> None:
    """From the first `rows` to the second. `ids` are the target's for the source's experts."""
    target.put(rows[1], source.take(rows[0]), ids)
    target.changed[rows[1]] = True
