"""The rounds that were scored, as the oracles need them."""

import copy
from typing import Any, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.array_losses import Scorer
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.schedule import final_outcomes, issued_rows, settling_rows
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table


class Past:
    """Each series and horizon in turn, with its rounds in the order in which they were forecast."""

    def __init__(
        self, table: Table, settings: Settings, custom_loss: CustomLoss | None = None
    ) -> None:
        self.settings, self.scorer = settings, Scorer(settings, custom_loss)
        rows, lanes = issued_rows(table)
        by_lane = np.argsort(lanes, kind="stable")
        rows, lanes = rows[by_lane], lanes[by_lane]
        outcomes = final_outcomes(table)[rows]
        if table.kind == "actions":  # Losses are outcomes, so a revision replaces them.
            rows = settling_rows(table)[rows]
        predictions = self.scorer.usable(np.atleast_3d(table.predictions)[rows])
        losses = self.scorer.losses(predictions, outcomes)
        awake = ~np.isnan(losses)
        scored, present = awake.any(axis=1), awake.any(axis=0)
        if not scored.any():
            raise InputError("no round has both a usable prediction and an outcome to score it by")

        self.experts = [table.experts[place] for place in np.flatnonzero(present)]
        self.lanes, self.outcomes = lanes[scored], outcomes[scored]
        self._table, self._rows = table, rows[scored]
        kept = np.ix_(scored, present)
        self.awake, self.losses = awake[kept], losses[kept]
        self._presence = self.awake.astype(np.float64)
        # By round, component and expert, with zero for asleep, so that a blend is one product.
        values = np.where(self.awake[:, :, np.newaxis], predictions[kept], 0)
        self.values: Floats = np.ascontiguousarray(values.transpose(0, 2, 1))
        self._stacked = self.values.reshape(-1, len(self.experts))

    def series(self) -> tuple[list[str], Ints]:
        """Their names, and the number of each round's."""
        names = self._table.series or [""] * len(self._table.rounds)
        _, firsts, lanes = np.unique(self.lanes, return_index=True, return_inverse=True)
        numbers: dict[str, int] = {}
        by_lane = [
            numbers.setdefault(name, len(numbers))
            for name in map(names.__getitem__, self._rows[firsts].tolist())
        ]
        return list(numbers), np.array(by_lane)[lanes]

    def only(self, rounds: Flags) -> Self:
        part = copy.copy(self)
        for name in ("lanes", "outcomes", "awake", "losses", "values", "_presence", "_rows"):
            setattr(part, name, getattr(self, name)[rounds])
        part._stacked = part.values.reshape(-1, len(self.experts))
        return part

    def loss(self, forecasts: Floats) -> float:
        """The summed loss of forecasts given by round and component."""
        return float(self.loss_by_round(forecasts).sum())

    def loss_by_round(self, forecasts: Floats) -> Floats:
        return self.scorer.losses(forecasts[:, np.newaxis], self.outcomes)[:, 0]

    def slopes(self, forecasts: Floats) -> Floats:
        return self.scorer.slopes(forecasts, self.outcomes)

    def blend(self, weights: Floats) -> Floats:
        """The forecasts of fixed weights, scaled in each round to sum to 1 over those awake."""
        sums = (self._stacked @ weights).reshape(len(self.outcomes), -1)
        return sums / (self._presence @ weights)[:, np.newaxis]

    def gradient(self, weights: Floats, forecasts: Floats, slopes: Floats) -> Floats:
        """Of a loss by the weights, given its slopes at their blend."""
        slopes = slopes / (self._presence @ weights)[:, np.newaxis]
        toward: Floats = slopes.ravel() @ self._stacked
        away: Floats = (slopes * forecasts).sum(axis=1) @ self._presence
        return toward - away

    def gradients(self, weights: Floats, forecasts: Floats, slopes: Floats, sums: Any) -> Floats:
        """`gradient` for each row of `sums`, a sparse matrix that weighs the rounds."""
        slopes = slopes / (self._presence @ weights)[:, np.newaxis]
        toward = np.einsum("rc,rce->re", slopes, self.values)
        toward -= (slopes * forecasts).sum(axis=1)[:, np.newaxis] * self._presence
        return np.asarray(sums @ toward)

    def filled(self) -> Floats:
        """By round, expert and component, with a sleeper given the mean of those awake."""
        mean = self.blend(np.ones(len(self.experts)))[:, np.newaxis]
        return np.where(self.awake[:, :, np.newaxis], self.values.transpose(0, 2, 1), mean)
