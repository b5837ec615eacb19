"""The arrays behind a task's learners and scores."""

import math
from collections.abc import Sequence
from importlib import import_module

import numpy as np

from hedgerow.jit.decorators import address_of
from hedgerow.jit.simd import padded_width
from hedgerow.jit.structs import pinned
from hedgerow.learning.answers import VALUES_AT
from hedgerow.learning.array_loop import add_weights
from hedgerow.learning.conformal import first_stretch
from hedgerow.learning.metrics.recent_weights import new_recent
from hedgerow.learning.metrics.scores import CLOCK, Scores, hand_out, new_score_table
from hedgerow.learning.metrics.timeline import TIMELINE_CLOCK, Timeline, new_timeline_table
from hedgerow.learning.state import FIRST_LANE, LANE, LAST_STEP, TALLIES, TOTALS, Learning
from hedgerow.learning.steps import issue_step, settle_step
from hedgerow.rules.custom_loss import OwnLoss
from hedgerow.rules.interface import NOTES, Lesson, Round, Rule, Setup, State
from hedgerow.rules.losses import make_loss
from hedgerow.schema.arrays import Ints, aligned_zeros, new_record
from hedgerow.schema.rule_catalog import RULES
from hedgerow.schema.settings import Settings
from hedgerow.storage.row_table import Copies, RowTable, enlarged

# A task's weights are averaged over at most this many learners, so that a commit stays cheap.
_SAMPLED_LEARNERS = 256


def rule_of(settings: Settings) -> Rule:
    rule: Rule = import_module(RULES[settings.rule].module).RULE
    return rule


class Learners:
    """One row of rule state for each learner, and the scores of the whole task."""

    def __init__(
        self,
        settings: Settings,
        labels: tuple[str, ...],
        own_loss: OwnLoss | None = None,
        recent_bytes: int = 0,
        *,
        for_ledger: bool = True,
    ) -> None:
        self._for_ledger = for_ledger  # Otherwise the steps that it calls need not be compiled.
        self.settings, self.labels, self.own_loss = settings, labels, own_loss
        self.rule = rule = rule_of(settings)
        self.loss = make_loss(settings, labels, own_loss.addresses if own_loss else (0, 0))
        self.components = max(1, len(labels))
        self.coverage = settings.coverage if settings.kind == "point" else 0.0
        self.width = width = padded_width(0)
        self.table = RowTable(
            {
                "shared": np.zeros((1, rule.shared)),
                "by_expert": aligned_zeros((1, rule.by_expert, width)),
                "by_pair": np.zeros((1, width * rule.by_pair, width * rule.by_pair)),
                "seen": np.zeros((1, width), np.bool_),
                "learnt_at": np.zeros(1, np.int64),
            },
            fills={"by_expert": Copies(1), "by_pair": Copies(2)},
        )
        self.pooled = RowTable(
            {
                "shared": np.zeros((1, rule.pooled)),
                "by_expert": aligned_zeros((1, rule.pooled_by_expert, width)),
            },
            fills={"by_expert": Copies(1)},
        )
        self.lanes = RowTable({"lanes": np.zeros(1, LANE)})
        self.scores = new_score_table(width)
        self.timeline, self.timeline_clock = new_timeline_table(width), new_record(TIMELINE_CLOCK)
        self.recent, self._recent_bytes = new_recent(recent_bytes, width), recent_bytes
        self.totals, self.clock = new_record(TOTALS), new_record(CLOCK)
        self.totals["stretch"] = first_stretch(self.coverage)
        self.tallies = np.zeros((TALLIES, width), np.int64)
        self.experts: list[str] = []
        self._setup = self._set_up()
        self.reserve(0, [])

    def reserve(self, lanes: int, experts: Sequence[str], least_width: int = 0) -> None:
        """Make room for this many lanes, counting the pooled one, and for these experts."""
        self.take_lanes(lanes)
        self.width = width = max(padded_width(len(experts)), least_width)
        self.lanes.reserve(max(lanes, self.count))
        self.table.reserve(self.count)
        self.table.widen(width, "by_expert", "seen")
        self.table.widen(width * self.rule.by_pair, "by_pair", axes=2)
        self.pooled.widen(width, "by_expert")
        self.scores.widen(width, "by_expert")
        self.timeline.widen(width, "regrets", "weights")
        if self.recent.weights.shape[1] != width:
            self.recent = new_recent(self._recent_bytes, width, self.recent)
        self.tallies = enlarged(self.tallies, (TALLIES, width))
        if len(experts) != len(self.experts):
            hand_out(self.scores, len(self.experts))
            self.tallies[LAST_STEP, : len(self.experts)] = self.last_steps()
            self.timeline_clock["last_full_step"] = 0
            self.experts = list(experts)
            self._setup = self._set_up()
        self.learning = self._bind()
        self.pinned = pinned(self.learning)

    def take_lanes(self, lanes: int) -> bool:
        """Count this many lanes. Returns whether there is room for them without `reserve`."""
        self.count = FIRST_LANE + 1 if self.settings.pool else max(lanes, FIRST_LANE + 1)
        return lanes <= len(self.lanes) and self.count <= len(self.table)

    def answer_size(self, *, weights: bool = False) -> int:
        """The length of a row for `write_answer`. For actions the weights are the answer."""
        wanted = weights or self.settings.kind == "actions"
        return VALUES_AT + self.components + len(self.experts) * wanted

    def weights(self, lane: int | None = None) -> dict[str, float]:
        """One lane's weights now, or their average over the lanes."""
        summed = np.zeros(self.width)
        if lane is None or self.settings.pool:
            stride = math.ceil(self.count / _SAMPLED_LEARNERS)
            count = add_weights(self.pinned, FIRST_LANE, self.count, stride, summed)
            count = count or add_weights(self.pinned, FIRST_LANE, self.count, 1, summed)
        else:
            count = add_weights(self.pinned, lane, lane + 1, 1, summed)
        weights = summed / count if count else self._setup.prior / max(1, len(self.experts))
        return dict(zip(self.experts, weights.tolist(), strict=False))

    def last_steps(self) -> Ints:
        """The last step in which each expert took part, or 0."""
        own: Ints = self.tallies[LAST_STEP, : len(self.experts)]
        return np.maximum(own, int(self.timeline_clock["last_full_step"]))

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
        return Setup(
            0,
            0,
            eta,
            alpha,
            penalty,
            settings.forget,
            settings.convex,
            count,
            prior,
            lower,
            upper,
            self.loss,
            scratch=aligned_zeros((rule.scratch + self.width * rule.by_pair, self.width)),
        )

    def _bind(self) -> Learning:
        rule, width, columns = self.rule, self.width, self.table.columns
        revealed, their_losses, costs, summed_losses, presence, weights = aligned_zeros((6, width))
        round = Round(
            predictions=enlarged(np.empty((0, 0)), (self.components, width), np.nan),
            presence=presence,
            weights=weights,
            forecast=np.zeros(self.components),
            notes=np.zeros(NOTES),
            memo=np.zeros(rule.memo_size(self.components)),
            marks=aligned_zeros((rule.marks, width)),
        )
        shared, by_expert = self.pooled.columns.values()
        pooled = State(shared[0], by_expert[0], np.zeros((0, 0)))
        arguments = self._setup, pooled, pooled, round
        lesson = Lesson(costs, 0.0, their_losses, 0.0, False)
        setup = self._setup._replace(
            predict=address_of(rule.predict, *arguments),
            update=address_of(rule.update, *arguments, lesson),
        )
        learning = Learning(
            issue=0,
            settle=0,
            setup=setup,
            coverage=self.coverage,
            pool=self.settings.pool,
            guards=rule.guards,
            has_bound=rule.regret_bound is not None,
            changed=self.table.changed,
            pooled=pooled,
            changed_pooled=self.pooled.changed,
            lanes=self.lanes.columns["lanes"],
            changed_lanes=self.lanes.changed,
            totals=self.totals,
            scores=Scores(self.clock, changed=self.scores.changed, **self.scores.columns),
            timeline=Timeline(
                self.timeline_clock, changed=self.timeline.changed, **self.timeline.columns
            ),
            recent=self.recent,
            tallies=self.tallies,
            spare=round,
            revealed=revealed,
            their_losses=their_losses,
            costs=costs,
            summed_losses=summed_losses,
            **columns,
        )
        if not self._for_ledger:
            return learning
        return learning._replace(
            issue=address_of(issue_step, learning, 0, round),
            settle=address_of(settle_step, learning, 0, round, 0.0, 0, 0),
        )
