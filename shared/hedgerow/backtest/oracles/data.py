"""The scored rounds of a table, as the arrays that every oracle works on."""

import copy
from typing import Any, Self

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.array_losses import Scorer
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.schedule import final_outcome_rows, final_outcomes, issued_rows
from hedgerow.schema.settings import Settings
from hedgerow.schema.table import Table


class OracleData:
    """Rounds sorted by key (a series and horizon), and within a key in forecast order."""

    def __init__(
        self, table: Table, settings: Settings, custom_loss: CustomLoss | None = None
    ) -> None:
        self.settings, self.scorer = settings, Scorer(settings, custom_loss)
        rows, keys = issued_rows(table)
        by_key = np.argsort(keys, kind="stable")
        rows, keys = rows[by_key], keys[by_key]
        outcomes = final_outcomes(table)[rows]
        if table.kind == "actions":  # Losses are outcomes, so a revision replaces them.
            rows = final_outcome_rows(table)[rows]
        predictions = self.scorer.usable(np.atleast_3d(table.predictions)[rows])
        losses = self.scorer.losses(predictions, outcomes)
        awake = ~np.isnan(losses)
        scored, present = awake.any(axis=1), awake.any(axis=0)
        if not scored.any():
            raise InputError("no round has both a usable prediction and an outcome to score it by")

        self.experts = [table.experts[place] for place in np.flatnonzero(present)]
        self.keys, self.outcomes = keys[scored], outcomes[scored]
        self._table, self._rows = table, rows[scored]
        kept = np.ix_(scored, present)
        self.awake, self.losses = awake[kept], losses[kept]
        self._presence = self.awake.astype(np.float64)
        # By round, component and expert, with zero for asleep, so that a blend is one product.
        values = np.where(self.awake[:, :, np.newaxis], predictions[kept], 0)
        self.values: Floats = np.ascontiguousarray(values.transpose(0, 2, 1))
        self._stacked = self.values.reshape(-1, len(self.experts))

    def series(self) -> tuple[list[str], Ints]:
        """The names of the series, and each round's index into them."""
        names = self._table.series or [""] * len(self._table.rounds)
        _, firsts, keys = np.unique(self.keys, return_index=True, return_inverse=True)
        numbers: dict[str, int] = {}
        rows = self._rows[firsts].tolist()
        by_key = [numbers.setdefault(names[row], len(numbers)) for row in rows]
        return list(numbers), np.array(by_key)[keys]

    def subset(self, rounds: Flags) -> Self:
        part = copy.copy(self)
        for name in ("keys", "outcomes", "awake", "losses", "values", "_presence", "_rows"):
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
        """The forecasts of fixed weights, renormalised in each round over the awake experts."""
        sums = (self._stacked @ weights).reshape(len(self.outcomes), -1)
        return sums / (self._presence @ weights)[:, np.newaxis]

    def shares(self, weights: Floats) -> Floats | None:
        """What `blend` gives each expert, on average over the rounds. None if nobody sleeps."""
        if self.awake.all():
            return None
        given: Floats = (1 / (self._presence @ weights)) @ self._presence * weights
        return given / len(self.outcomes)

    def imputed_shares(self, weights: Floats) -> Floats | None:
        """`shares`, where a sleeper's weight goes to the mean of those who are awake."""
        if self.awake.all():
            return None
        spare = (weights.sum() - self._presence @ weights) / self._presence.sum(axis=1)
        given: Floats = self._presence.sum(axis=0) * weights + spare @ self._presence
        return given / len(self.outcomes)

    def gradient(self, weights: Floats, forecasts: Floats, slopes: Floats) -> Floats:
        """The loss's gradient in the weights, given its slopes at the blended forecasts."""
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

    def imputed(self) -> Floats:
        """Predictions by round, expert and component. A sleeper gets the awake experts' mean."""
        mean = self.blend(np.ones(len(self.experts)))[:, np.newaxis]
        return np.where(self.awake[:, :, np.newaxis], self.values.transpose(0, 2, 1), mean)
