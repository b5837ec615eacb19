"""The event rules again, slowly and with dicts, to check the kernels against."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Round:
    opened: int
    values: dict = field(default_factory=dict)
    forecast: float | None = None
    closed: bool = False
    learnt: bool = False

    @property
    def awake(self):
        return {name: value for name, value in self.values.items() if value is not None}


class Model:
    """Fixed-rate EWA under square loss, with no limits."""

    def __init__(self, eta, experts=(), deadline=None, pool=False, backfill=False):
        self.eta, self.declared, self.pool, self.backfill = eta, experts, pool, backfill
        self.deadline_ms = deadline and 1000 * deadline
        self.regrets = defaultdict(Counter)
        self.rounds, self.outcomes, self.finals = {}, {}, {}
        self.seen, self.ever_known = set(), set()
        self.counts = Counter()

    def apply(self, event, now):
        for key, round in self.rounds.items():
            if self.deadline_ms and not round.closed and now - round.opened >= self.deadline_ms:
                self.close(key)
        if event["type"] == "tick":
            return
        name = (event.get("series", ""), event["round"])
        if event["type"] == "outcome":
            self.settle(name, event["value"], event.get("revise", False))
        elif event["type"] == "void":
            if name not in self.ever_known:
                self.counts["rejected"] += 1
            elif name in self.outcomes:
                self.seen.add((name, self.outcomes.pop(name)))
        else:
            values = event.get("values") or {event["expert"]: event["value"]}
            self.predict((*name, event.get("horizon", "")), values, "values" in event, now)

    def predict(self, key, values, complete, now):
        round, known = self.rounds.get(key), key[:2] in self.outcomes
        if round is None and (self.backfill or not known):
            round = self.rounds[key] = Round(now)
        repeated = round and values.items() <= round.values.items()
        if round is None or round.closed:
            mark = (key, frozenset(values.items()))
            if not repeated and mark not in self.seen:
                self.seen.add(mark)
                self.counts["late"] += 1
                if round and known and self.backfill:
                    newcomers = {name: x for name, x in values.items() if name not in round.awake}
                    round.values |= newcomers
                    self.learn(key, {name: x for name, x in newcomers.items() if x is not None})
            return
        if repeated and not complete:
            return
        round.values |= values
        regrets = self.learner(key)
        lead = max((regrets[name] for name in round.awake), default=0)
        weights = {name: math.exp(self.eta * (regrets[name] - lead)) for name in round.awake}
        blended = sum(weights[name] * value for name, value in round.awake.items())
        round.forecast = blended / sum(weights.values()) if weights else None
        answered = self.declared and set(self.declared) <= set(round.values)
        if complete or answered or (known and not self.declared and not self.deadline_ms):
            self.close(key)

    def settle(self, name, value, revise):
        previous = self.outcomes.get(name)
        if value == previous or (not revise and (name, value) in self.seen):
            return
        if previous is not None and not revise:
            self.counts["rejected"] += 1
            return
        horizons = [key for key in self.rounds if key[:2] == name]
        if previous is not None:
            self.seen.add((name, previous))
        elif not horizons:
            self.counts["unmatched"] += 1
        self.outcomes[name] = value
        self.ever_known.add(name)
        for key in horizons:
            self.close(key)

    def close(self, key):
        round = self.rounds[key]
        round.closed, self.finals[key] = True, round.forecast
        if key[:2] in self.outcomes and not round.learnt:
            round.learnt = True
            self.learn(key, round.awake)

    def learn(self, key, values):
        forecast, outcome = self.rounds[key].forecast, self.outcomes[key[:2]]
        for name, value in values.items() if forecast is not None else ():
            self.learner(key)[name] += (forecast - outcome) ** 2 - (value - outcome) ** 2

    def learner(self, key):
        return self.regrets[None if self.pool else (key[0], key[2])]

    def scores(self):
        """The number of rounds, their loss, and the regret against each expert."""
        count, loss, regrets = 0, 0.0, Counter()
        for key, round in self.rounds.items():
            if round.closed and key[:2] in self.outcomes and round.forecast is not None:
                outcome = self.outcomes[key[:2]]
                ours = (round.forecast - outcome) ** 2
                count, loss = count + 1, loss + ours
                for name, value in round.awake.items():
                    regrets[name] += ours - (value - outcome) ** 2
        return count, loss, dict(regrets)
