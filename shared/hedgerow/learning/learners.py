"""The arrays behind a task's learners and scores."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.arrays import new_record
from hedgerow.kernels import address_of
from hedgerow.learning.losses import Loss
from hedgerow.learning.steps import (
    MEAN,
    OURS,
    THEIRS,
    TOTALS,
    Learning,
    add_weights,
    issue_step,
    settle_step,
)
from hedgerow.learning.vectors import LANES
from hedgerow.rows import LAST_COLUMN, RowTable, enlarged
from hedgerow.rules import RULES
from hedgerow.rules.interface import Evidence, Lesson, Round, Rule, State
from hedgerow.settings import LOSSES, Settings
from hedgerow.summary import ExpertSummary, Summary

# A task's weights are averaged over at most this many learners, so that a commit stays cheap.
_SAMPLED_LEARNERS = 256


def padded_width(experts: int) -> int:
    """Columns for this many experts, and at least one to spare.

    It depends on nothing else, so sums round the same way however the events were batched.
    """
    width = LANES
    while width <= experts:
        width += LANES * max(1, width // 64)
    return width


class Learners:
    """One row of rule state for each learner, and the scores of the whole task."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rule: Rule = import_module(RULES[settings.rule].module).RULE
        self.levels = np.array([settings.level or 0.5])  # A point forecast has one component.
        self.width = padded_width(0)
        self.count = 1
        self.table = RowTable(
            {
                "shared": np.zeros((1, self.rule.shared)),
                "by_expert": np.zeros((1, self.rule.by_expert, self.width)),
                "seen": np.zeros((1, self.width), np.bool_),
                "learnt_at": np.zeros(1, np.int64),
            },
            fills={"by_expert": LAST_COLUMN},
        )
        self.totals = new_record(TOTALS)
        self.scores: dict[str, NDArray[Any]] = {
            "losses": np.zeros((2, 2, 1)),
            "expert_losses": np.zeros((2, 2, self.width)),
            "expert_rounds": np.zeros(self.width, np.int64),
        }
        self.learning = self._bind()

    def reserve(self, learners: int, experts: int) -> None:
        """Make room for this many learners and experts."""
        self.count = learners
        self.width = padded_width(experts)
        self.table.reserve(learners)
        self.table.widen(self.width, "by_expert", "seen")
        for name in ("expert_losses", "expert_rounds"):
            array = self.scores[name]
            self.scores[name] = enlarged(array, (*array.shape[:-1], self.width))
        self.learning = self._bind()

    def weights(self, experts: Sequence[str], learner: int | None = None) -> dict[str, float]:
        """One learner's weights now, or their average over the learners."""
        summed = np.zeros(self.width)
        if learner is None:
            first = min(1, self.count - 1)
            stride = math.ceil(self.count / _SAMPLED_LEARNERS)
            add_weights(self.learning, first, self.count, stride, summed)
            if stride > 1 and not summed.any():
                add_weights(self.learning, first, self.count, 1, summed)
        else:
            add_weights(self.learning, learner, learner + 1, 1, summed)
        weights = summed.tolist()[: len(experts)]
        if not any(weights):
            weights = [1.0] * len(experts)
        total = sum(weights)
        return {name: weight / total for name, weight in zip(experts, weights, strict=True)}

    def summary(self, experts: Sequence[str], *, restated: bool = False) -> Summary:
        """The scores so far. `restated` says that an outcome was revised or withdrawn."""
        losses = self.scores["losses"].sum(axis=(1, 2)).tolist()
        by_expert = self.scores["expert_losses"].sum(axis=1).tolist()
        records = {
            name: ExpertSummary(rounds, theirs, ours - theirs)
            if rounds
            else ExpertSummary(0, 0.0, 0.0)
            for name, rounds, ours, theirs in zip(
                experts,
                self.scores["expert_rounds"].tolist(),
                by_expert[OURS],
                by_expert[THEIRS],
                strict=False,
            )
        }
        summary = Summary(
            weights=self.weights(experts),
            experts=records,
            unscored=int(self.totals["unscored"]),
        )
        if scored := [record for record in records.values() if record.rounds]:
            summary.rounds = int(self.totals["rounds"])
            summary.loss, summary.mean_loss = losses[OURS], losses[MEAN]
            summary.regret = max(record.regret for record in scored)
            bound = self._regret_bound(scored, restated)
            summary.regret_bound = None if isinstance(bound, str) else bound
            summary.no_bound_because = bound if isinstance(bound, str) else None
        return summary

    def _regret_bound(self, scored: list[ExpertSummary], restated: bool) -> float | str:
        totals = self.totals
        evidence = Evidence(
            best_loss=min(record.loss for record in scored),
            largest_loss=float(totals["largest_loss"]),
            experts=len(scored),
            learners=int(totals["learners"]),
            slack=float(totals["slack"]),
        )
        bound = self.rule.regret_bound(self.settings, evidence)
        if isinstance(bound, str):
            return bound
        if restated:
            return "an outcome was revised or withdrawn after it had been learnt"
        if min(record.rounds for record in scored) < totals["rounds"]:
            return "an expert was asleep in some rounds"
        if totals["delayed"]:
            return "an outcome came after the next forecast"
        return bound

    def _bind(self) -> Learning:
        settings, rule, components = self.settings, self.rule, len(self.levels)
        given = [getattr(settings, name) for name in RULES[settings.rule].settings]
        values, regrets = np.array(given, np.float64), np.zeros(self.width)
        loss = Loss(LOSSES.index(settings.loss), self.levels, settings.gradient)
        state = State(self.table.columns["shared"][0], self.table.columns["by_expert"][0])
        round = Round(
            predictions=np.full((components, self.width), np.nan),
            awake=np.zeros(self.width, np.bool_),
            weights=np.zeros(self.width),
            forecast=np.zeros(components),
            memo=np.zeros(rule.memo),
        )
        arguments = values, state, state, round
        learning = Learning(
            predict=address_of(rule.predict, *arguments, any_order=True),
            update=address_of(
                rule.update, *arguments, Lesson(regrets, regrets, 0.0, 0.0, loss), any_order=True
            ),
            issue=0,
            settle=0,
            settings=values,
            updates_pooled=rule.updates_pooled,
            loss=loss,
            changed=self.table.changed,
            totals=self.totals,
            spare=round,
            their_losses=np.zeros(self.width),
            regrets=regrets,
            **self.table.columns,
            **self.scores,
        )
        return learning._replace(
            issue=address_of(issue_step, learning, 0, round),
            settle=address_of(settle_step, learning, 0, round, 0.0, 0, 0),
        )
