"""Turns the keys' sums into scores by series or by horizon."""

from collections.abc import Mapping, Sequence
from itertools import count, islice
from operator import itemgetter
from typing import NamedTuple, Self, get_args

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.learning.state import FIRST_KEY
from hedgerow.learning.summarise import coverage_asked
from hedgerow.schema.arrays import Floats, Records
from hedgerow.schema.groups import By, Group, Groups

_ROUNDING = 1e-12  # Of the task's loss.


class KeySums(NamedTuple):
    """The sums of a task's keys, which this does not copy: use it before more is learnt."""

    keys: Sequence[tuple[str, str]]  # The series and horizon of each, from number 0.
    rows: Records
    has_bias: bool
    has_mean: bool
    coverage_asked: float | None
    parked: Mapping[str, list[float]]  # By horizon, the KEY_SUMS of series that have no keys now.

    @classmethod
    def of(
        cls,
        learners: Learners,
        keys: Sequence[tuple[str, str]],
        parked: Mapping[str, list[float]] | None = None,
    ) -> Self:
        known = _has_bias(learners), not learners.settings.is_bandit
        return cls(keys, learners.learning.keys, *known, coverage_asked(learners), parked or {})

    def by(self, by: By, limit: int | None = None) -> Groups:
        """The `limit` worst, or all."""
        if by not in get_args(By):
            raise InputError(f'scores are by "series" or by "horizon", not {by!r}')
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise InputError(f"limit must be a whole number from 1 up, not {limit!r}")
        names, sums = self._summed(get_args(By).index(by))
        rounds, left_out = sums["rounds"], sums["left_out"]
        loss, mean_loss, bias = (  # What a withdrawn outcome leaves is only rounding.
            np.where(rounds, sums[name] + sums[f"{name}_rounding"], 0.0)
            for name in ("loss", "mean_loss", "bias")
        )
        gain = _ratio(mean_loss - loss, abs(mean_loss))
        # Where the mean lost nothing, any real loss is the worst there is.
        unbounded = np.where(loss > _ROUNDING * abs(loss).sum(), -np.inf, 0.0)
        order = np.lexsort((mean_loss - loss, np.where(mean_loss, gain, unbounded), rounds == 0))
        order = order[(rounds + left_out)[order] > 0]
        shown = order[:limit]
        optional = (
            np.where(self.has_mean, mean_loss, np.nan),
            gain,
            _ratio(bias, rounds * self.has_bias),
            _ratio(sums["covered"], sums["intervals"]),
        )
        groups = map(
            Group,
            map(names.__getitem__, shown.tolist()),
            *(column[shown].astype(np.int64).tolist() for column in (rounds, left_out)),
            loss[shown].tolist(),
            *(
                np.where(np.isnan(each[shown]), np.array(None), each[shown]).tolist()
                for each in optional
            ),
        )
        return Groups(by, list(groups), len(order), int(left_out.sum()), self.coverage_asked)

    def _summed(self, part: int) -> tuple[list[str], dict[str, Floats]]:
        """The names in this part of the keys, and the KEY_SUMS of each."""
        by_key = list(map(itemgetter(part), islice(self.keys, FIRST_KEY, None)))
        parked = self.parked if part else {}
        by_key += parked
        numbers = dict(zip(dict.fromkeys(by_key), count()))
        groups = np.fromiter(map(numbers.__getitem__, by_key), np.int64, len(by_key))
        rows, sums = self.rows[FIRST_KEY : len(self.keys)], {}
        for place, name in enumerate(KEY_SUMS.names or ()):
            amounts = np.append(rows[name], [each[place] for each in parked.values()])
            sums[name] = np.bincount(groups, amounts).astype(float)
        return list(numbers), sums


def _has_bias(learners: Learners) -> bool:
    """Whether some part of the forecast aims at the outcome itself."""
    if learners.settings.kind == "quantiles":
        return bool(learners.labels) and float(learners.labels[learners.learning.middle]) == 0.5
    return not (learners.loss.classes or learners.loss.given)


def _ratio(amounts: Floats, sizes: Floats) -> Floats:
    return amounts / np.where(sizes, sizes, np.nan)
