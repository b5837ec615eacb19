"""The arrays behind a task's learners and scores."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module

import numpy as np

from hedgerow.jit import padded_width
from hedgerow.learning.key_weights import add_weights
from hedgerow.learning.metrics.scores import CLOCK, new_score_table, scores_in, split_shared
from hedgerow.learning.metrics.timeline import TIMELINE_CLOCK, new_timeline_table, timeline_in
from hedgerow.learning.outputs import HEAD_SIZE
from hedgerow.learning.pooling import PooledTables
from hedgerow.learning.roles import CONTROL_ROWS
from hedgerow.learning.rounds import round_columns, round_table, rounds_in
from hedgerow.learning.rule_pointers import rule_pointers
from hedgerow.learning.sampling import name_order
from hedgerow.learning.state import FIRST_KEY, KEY, TOTALS, ExpertCounts, Learning
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.rules.interface import Rule, Setup, States
from hedgerow.rules.losses import make_loss
from hedgerow.schema.arrays import Floats, Ints, aligned_zeros, new_record, size_of
from hedgerow.schema.changes import Renamed
from hedgerow.schema.context import FIRST_NAMED
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.settings import NO_BOUND, Settings
from hedgerow.storage.row_table import RowTable, enlarged


def rule_of(settings: Settings) -> Rule:
    return _rule_in(RULES[settings.rule].module)


@cache
def _rule_in(module: str) -> Rule:
    rule: Rule = import_module(module).RULE
    return rule


class Learners:
    """One row of rule state for each learner, and the scores of the whole task.

    The tables' columns have their stored names. `learning` has them as the kernels name them.
    """

    def __init__(
        self,
        settings: Settings,
        labels: tuple[str, ...],
        custom_loss: CustomLoss | None = None,
    ) -> None:
        self.settings, self.labels, self.custom_loss = settings, labels, custom_loss
        self.rule = rule = rule_of(settings)
        self.loss = make_loss(settings, labels, custom_loss)
        self.components = max(1, len(labels))
        self.coverage = settings.coverage if settings.kind == "point" else 0.0
        self.width = width = padded_width(0)
        # Change these two, and then call `reserve`. Until there are pins, rounds have no roles.
        self.context_size = FIRST_NAMED
        self.pins: Mapping[str, float] | None = None
        self.renames: Sequence[Renamed] = ()  # For `draw_actions`.
        self.table = RowTable(
            {
                "shared": np.zeros((1, size_of(rule.scalars))),
                "by_expert": aligned_zeros((1, rule.rows, width)),
                "by_pair": np.zeros((1, width * rule.pairs, width * rule.pairs)),
                "seen": np.zeros((1, width), np.bool_),
                "learnt_at": np.zeros(1, np.int64),
            },
            {"by_expert": 1, "by_pair": 2, "seen": 1},
        )
        self.pooled = PooledTables(rule, self.coverage, width)
        self.keys = RowTable({"lanes": np.zeros(1, KEY)})
        self.scores = new_score_table(width)
        self.timeline, self.timeline_clock = new_timeline_table(width), new_record(TIMELINE_CLOCK)
        self.totals, self.clock = new_record(TOTALS), new_record(CLOCK)
        self.expert_counts = np.zeros((len(ExpertCounts.__annotations__), width), np.int64)
        self.experts: list[str] = []
        self.ids = np.zeros(0, np.int64)
        self._setup = self._set_up()
        self.reserve((), [])

    def reserve(
        self, keys: Sequence[int], experts: Sequence[str], ids: Sequence[int] | Ints | None = None
    ) -> None:
        """Make room for these keys, each given as its series' number, and exactly these experts.

        Their `ids` rise, and are needed only if any has ever left.
        """
        self.has_room_for(keys)
        self.keys.reserve(max(len(keys), self.count))
        self.table.reserve(self.count)
        self.pooled.reserve(keys, len(self.keys), self.context_size)
        wanted = np.arange(len(experts)) if ids is None else np.array(ids, np.int64)
        if not np.array_equal(wanted, self.ids) or list(experts) != self.experts:
            self._set_experts(list(experts), wanted)
        self.learning = self._bind()

    def restate(self, settings: Settings, labels: tuple[str, ...]) -> None:
        """Take settings or classes that need no relearning. Call `reserve` next."""
        self.settings, self.labels, self.components = settings, labels, max(1, len(labels))
        self.loss = make_loss(settings, labels, self.custom_loss)
        self._setup = self._set_up()

    def fit_keys(self, keys: Sequence[int], new: Sequence[int]) -> bool:
        """Take new keys, which may have been another series'. Returns whether arrays moved."""
        self.pooled.reassign(new, keys)
        if moved := not self.has_room_for(keys):
            self.reserve(keys, self.experts, self.ids)
        return moved

    def clear(self, series: Ints, keys: Ints) -> None:
        """Free their rows for others."""
        of_series = self.pooled.tables["series"]
        of_series.clear(series[series < len(of_series)])
        for table in self.tables_by_key().values():
            table.clear(keys)

    def has_room_for(self, keys: Sequence[int]) -> bool:
        """Count these keys, and say whether they fit without `reserve`."""
        self.count = FIRST_KEY + 1 if self.settings.pool else max(len(keys), FIRST_KEY + 1)
        fits = self.count <= len(self.table) and len(keys) <= len(self.keys)
        return self.pooled.has_room_for(keys) and fits

    def learnt_tables(self) -> dict[str, RowTable]:
        """What a rebuild replaces, by stored name."""
        return {"learners": self.table, "lanes": self.keys, **self.pooled.tables}

    def tables_by_key(self) -> dict[str, RowTable]:
        """Those with a row for each key."""
        own = {} if self.settings.pool else {"learners": self.table}
        return own | {"lanes": self.keys, "errors": self.pooled.tables["errors"]}

    def fit_rounds(self, table: RowTable) -> None:
        """Shape a table of rounds for the present experts and context."""
        table.set_experts(self.ids, self.width)
        table.widen(self.context_size, "context")
        table.widen(self.rule.memo_size(self.components, self.context_size), "memo")
        if self.pins is not None:
            table.widen(CONTROL_ROWS, "control")
            table.widen(self.components, "own_forecast")

    def output_size(self, *, weights: bool = False) -> int:
        """The length of a row for `write_output`. For actions it always has the weights."""
        wanted = weights or self.settings.kind == "actions"
        return HEAD_SIZE + self.components + len(self.experts) * wanted

    def weights(self, key: int | None = None, absent: Sequence[int] = ()) -> dict[str, float]:
        """One key's weights now, or their average over the keys, with these columns asleep."""
        summed, asleep = np.zeros(self.width), np.zeros(self.width, np.bool_)
        if absent:
            asleep[absent] = True
        if key is None or self.settings.pool:
            count = add_weights(self.learning, FIRST_KEY, self.count - FIRST_KEY, asleep, summed)
        else:
            count = add_weights(self.learning, key, 1, asleep, summed)
        weights = summed / count if count else self._setup.prior / max(1, len(self.experts))
        return dict(zip(self.experts, weights.tolist(), strict=False))

    def last_steps(self) -> Ints:
        """The last step in which each expert took part, or 0."""
        own = self.learning.expert_counts.last_step[: len(self.experts)]
        return np.maximum(own, int(self.timeline_clock["last_full_step"]))

    def round_columns(self, rows: int) -> dict[str, Floats]:
        return round_columns(self.rule, self.components, self.width, rows, self.context_size)

    def _set_experts(self, experts: list[str], ids: Ints) -> None:
        split_shared(self.scores, len(self.experts))
        ExpertCounts(*self.expert_counts).last_step[: len(self.experts)] = self.last_steps()
        self.timeline_clock["last_full_step"] = 0
        self.width = padded_width(len(experts))
        for table in (*self.learnt_tables().values(), self.scores, self.timeline):
            table.set_experts(ids, self.width)
        staying = self.expert_counts[:, np.flatnonzero(np.isin(self.ids, ids))]
        self.expert_counts = enlarged(staying, (0, self.width))
        self.experts, self.ids = experts, ids
        self._setup = self._set_up()

    def _set_up(self) -> Setup:
        settings, rule, count = self.settings, self.rule, len(self.experts)
        prior, lower, upper = aligned_zeros((3, self.width))
        prior[:count] = upper[:count] = 1.0
        if settings.prior and count:
            prior[:count] = list(map(settings.prior_of, self.experts))
            prior /= prior.sum() / count
        if count and (settings.lower, settings.upper) != (None, None):
            lower[:count], upper[:count] = zip(*map(settings.limits_of, self.experts), strict=True)
        eta, alpha, penalty = (
            math.nan if given is None else given
            for given in (settings.eta, settings.alpha, settings.penalty)
        )
        scratch = aligned_zeros((rule.scratch + self.width * rule.pairs, self.width))
        forget, convex = settings.forget, settings.convex
        floor = -math.inf if settings.floor == NO_BOUND else settings.floor
        ceiling = math.inf if settings.ceiling in (None, NO_BOUND) else settings.ceiling
        bounds = math.nan if floor is None else float(floor), float(ceiling)
        # The priors of those who were dropped are not kept, so each counts as the largest.
        total = count + (self.ids.max(initial=-1) + 1 - count) * prior.max()
        odds = math.log(total / prior[:count].min()) if count else 0.0
        numbers = eta, alpha, penalty, forget, convex, *bounds, count, odds
        return Setup(*numbers, prior, lower, upper, self.loss, scratch)

    def _bind(self) -> Learning:
        rule, width, columns = self.rule, self.width, self.table.columns
        revealed, their_losses, costs, summed_losses = aligned_zeros((4, width))
        self.fit_rounds(table := round_table(self.round_columns(1)))
        spare, pins = rounds_in(table), np.full(width, np.nan)
        spare.predictions.fill(np.nan)
        if self.pins:
            pins[: len(self.experts)] = [self.pins.get(name, np.nan) for name in self.experts]
        own = States(
            columns["shared"], columns["by_expert"], columns["by_pair"], self.table.changed
        )
        pooled, bins, intervals = self.pooled.bind(self.context_size)
        predict, update = rule_pointers(rule, self._setup, own, pooled, spare)
        levels = list(map(float, self.labels)) if self.settings.kind == "quantiles" else []
        return Learning(
            setup=self._setup,
            predict=predict,
            update=update,
            pool=self.settings.pool,
            middle=levels.index(0.5) if 0.5 in levels else 0,
            finds_outliers=rule.finds_outliers,
            has_bound=rule.why_no_bound(self.settings) is None,
            pins=pins,
            name_order=name_order(self.experts if self.loss.bandit else [], self.renames),
            own=own,
            pooled=pooled,
            series_of_keys=self.pooled.series_of_keys,
            bins=bins,
            intervals=intervals,
            seen=columns["seen"],
            learnt_at=columns["learnt_at"],
            keys=self.keys.columns["lanes"],
            changed_keys=self.keys.changed,
            totals=self.totals,
            scores=scores_in(self.scores, self.clock),
            timeline=timeline_in(self.timeline, self.timeline_clock),
            expert_counts=ExpertCounts(*self.expert_counts),
            spare=spare,
            revealed=revealed,
            their_losses=their_losses,
            costs=costs,
            touched=np.zeros(1),
            summed_losses=summed_losses,
        )
