"""Seeded problems of every kind, with series, sleepers, a newcomer and late outcomes."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow.schema.rule_catalog import BANDIT, RULES
from hedgerow.schema.table import Table

KINDS = {
    "point": {"kind": "point"},
    "binary": {"kind": "probabilities", "loss": "log"},
    "classes": {"kind": "probabilities", "classes": ["home", "draw", "away"]},
    "quantiles": {"kind": "quantiles", "levels": [0.1, 0.5, 0.9]},
    "actions": {"kind": "actions"},
}
# Those that learn from every expert's loss. The other has tests of its own.
FULL_RULES = {name: one for name, one in RULES.items() if BANDIT not in one.kinds}
RULES_AND_KINDS = [
    (rule, kind)
    for rule, listing in FULL_RULES.items()
    for kind, options in KINDS.items()
    if options["kind"] in listing.kinds
]
SERIES, DELAY = 2, 3


@dataclass(frozen=True)
class Problem:
    kind: str
    experts: list
    values: np.ndarray  # [rows, experts] or [rows, experts, labels]
    outcomes: np.ndarray

    @property
    def options(self):
        return KINDS[self.kind] | {"experts": self.experts}

    @property
    def labels(self):
        return [str(each) for each in self.options.get("classes", self.options.get("levels", []))]

    def reversed_experts(self):
        return replace(self, experts=self.experts[::-1], values=self.values[:, ::-1])

    def changed_from(self, row):
        """The same problem, but for the outcomes of this row and those after it."""
        later = np.arange(len(self.outcomes)) >= row
        if self.kind == "actions":
            return replace(self, values=np.where(later[:, None], 1 - self.values, self.values))
        return replace(self, outcomes=np.where(later, self.outcomes == 0, self.outcomes))

    def table(self):
        times = np.arange(len(self.outcomes)) // SERIES
        return Table(
            self.experts,
            list(map(str, times)),
            self.values,
            self.outcomes,
            [f"s{row % SERIES}" for row in range(len(times))],
            issued_at=times.astype(float),
            known_at=times + float(DELAY),
            kind=self.options["kind"],
            labels=tuple(self.labels),
        )

    def events(self):
        """(is it an outcome, keys, value), in the order that the table gives them."""
        rows = len(self.outcomes)
        for start in range(0, rows + DELAY * SERIES, SERIES):
            for settles, first in ((True, start - DELAY * SERIES), (False, start)):
                for row in range(first, first + SERIES) if 0 <= first < rows else ():
                    keys = {"round": row // SERIES, "series": f"s{row % SERIES}"}
                    yield settles, keys, self._outcome(row) if settles else self._said(row)

    def _said(self, row):
        return {
            name: dict(zip(self.labels, value, strict=True)) if self.labels else value
            for name, value in zip(self.experts, self.values[row].tolist(), strict=True)
            if not np.isnan(value).all()
        }

    def _outcome(self, row):
        if self.kind == "actions":
            return self._said(row)
        outcome = float(self.outcomes[row])
        return self.labels[int(outcome)] if self.kind == "classes" else outcome


def make_problem(kind, rows=120, experts=9, seed=0, asleep=0.25):
    """The first expert is the best, and the last joins half way."""
    rng = np.random.default_rng(seed)
    noise = np.linspace(0.3, 2, experts)
    if kind in ("point", "quantiles"):
        outcomes = 10 + rng.normal(size=rows)
        values = outcomes[:, None] + rng.normal(size=(rows, experts)) * noise
        if kind == "quantiles":
            values = values[..., None] + noise[:, None] * [-1.28, 0, 1.28]
    elif kind == "actions":
        outcomes, values = np.zeros(rows), rng.random((rows, experts)) * noise / 2
    else:
        classes = 2 if kind == "binary" else 3
        strength = 2 * rng.normal(size=(rows, 1, classes))
        outcomes = (strength[:, 0] + rng.gumbel(size=(rows, classes))).argmax(axis=1).astype(float)
        odds = np.exp(strength + 2 * rng.normal(size=(rows, experts, classes)) * noise[:, None])
        values = odds / odds.sum(axis=2, keepdims=True)
        values = values[..., 1] if kind == "binary" else values
    sleeping = rng.random((rows, experts)) < asleep
    sleeping[np.arange(rows), rng.integers(experts - 1, size=rows)] = False
    sleeping[: rows // 2, -1] |= asleep > 0
    values[sleeping] = np.nan
    return Problem(kind, [f"e{number}" for number in range(experts)], values, outcomes)


def play(mix, settles, keys, value):
    """Give a Mixture one event. Returns the forecast, if it asked for one."""
    if settles:
        return mix.update(value, **keys)
    if mix.settings.kind == "actions":
        return mix.choose(value, **keys)
    return mix.forecast(value, **keys)


def send(producer, kind, settles, keys, value):
    if kind == "actions":
        method = producer.losses if settles else producer.choose
    else:
        method = producer.outcome if settles else producer.predictions
    method(keys["round"], value, series=keys["series"])
