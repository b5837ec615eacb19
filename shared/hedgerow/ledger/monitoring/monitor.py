"""Keeps a task's recent figures. It reads each round at most once, after the kernels have run."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.ledger.history.records import NEVER, History
from hedgerow.ledger.monitoring.disagreement import EXPERT
from hedgerow.ledger.monitoring.pace import Pace
from hedgerow.ledger.monitoring.repetition import RUN
from hedgerow.ledger.monitoring.window import NUMBERS, STEP, STEPS, Window, read_records
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats, Ints, as_records, size_of
from hedgerow.schema.recent import Recent

_STEPS_READ = 128  # Of a long batch. Earlier ones would hardly count.
_FEWEST_EARLIER_STEPS = 5  # For a usual loss.
_FEWEST_STEPS, _FEWEST_INTERVALS = 10, 30  # For coverage.
_PART = "state"
_FIELDS = NUMBERS, STEP, EXPERT, RUN  # Of the arrays. The last two have a row for each expert.


class _Saved(msgspec.Struct):
    position: int
    rescorings: int
    paces: tuple[Pace, Pace]
    ids: bytes
    arrays: list[bytes]
    recent: Recent


class _Words(NamedTuple):
    history: History
    base: int
    stop: int
    fits: bool  # Whether its columns and components mean what the task's now do.


class Monitor:
    """Its figures depend a little on how the log was cut, so only a worker calls `catch_up`."""

    def __init__(self) -> None:
        self.recent: Recent | None = None
        self._position = self._rescorings = 0
        self._predictions, self._outcomes = Pace(), Pace()
        shapes = zip((1, STEPS, 0, 0), map(size_of, _FIELDS), strict=True)
        self._bind(np.zeros(0, np.int64), list(map(np.zeros, shapes)))

    def catch_up(self, store: Store, ignored: Collection[str] = ()) -> None:
        """Read what is new in the history. Experts who are `ignored` are compared with no one."""
        learners, rescorings = store.learners, int(store.counts["rescorings"])
        if self._ids.tobytes() != learners.ids.tobytes():
            self._fit(learners.ids)
        if self._rescorings != rescorings:  # The losses are now in other units.
            self._rescorings = rescorings
            for array in self._arrays:
                array.fill(0.0)
        window, first_step = self._window, int(learners.clock["step"]) - _STEPS_READ
        window.experts["ignored"] = [name in ignored for name in learners.experts]
        for history, base, stop, fits in self._unread(store):
            start, since = max(base, self._position), first_step if fits else NEVER
            read_records(window, learners.learning, history, base, start, stop, since)
            self._position = stop
        self._predictions.note(int(learners.learning.expert_counts.last_seen_ms.max()))
        self._outcomes.note(int(window.numbers["outcome_ms"]))
        self.recent = self._summarise(learners.experts)

    def changes(self) -> dict[str, bytes]:
        if self.recent is None:
            return {}
        ids, *arrays = (each.tobytes() for each in (self._ids, *self._arrays))
        paces = self._predictions, self._outcomes
        saved = _Saved(self._position, self._rescorings, paces, ids, arrays, self.recent)
        return {_PART: msgspec.msgpack.encode(saved)}

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Load what `changes` gave."""
        if _PART in parts:
            saved = msgspec.msgpack.decode(parts[_PART], type=_Saved)
            self._position, self._rescorings = saved.position, saved.rescorings
            (self._predictions, self._outcomes), self.recent = saved.paces, saved.recent
            arrays = [
                np.frombuffer(stored, "<f8").reshape(-1, empty.shape[1]).copy()
                for stored, empty in zip(saved.arrays, self._arrays, strict=True)
            ]
            self._bind(np.frombuffer(saved.ids, "<i8"), arrays)

    def _bind(self, ids: Ints, arrays: list[Floats]) -> None:
        self._ids, self._arrays = ids.copy(), arrays
        numbers, steps, experts, runs = map(as_records, arrays, _FIELDS)
        self._window = Window(numbers[0], steps, experts, runs, *np.zeros((2, len(ids))))

    def _fit(self, ids: Ints) -> None:
        """Give rows to exactly these experts. Both lists of ids rise."""
        arrays = self._arrays[:2]
        for before in self._arrays[2:]:
            arrays.append(np.zeros((len(ids), before.shape[1])))
            arrays[-1][np.isin(ids, self._ids)] = before[np.isin(self._ids, ids)]
        self._bind(ids, arrays)

    def _unread(self, store: Store) -> Iterator[_Words]:
        history, learners = store.history.history, store.learners
        for piece in store.sealed.pieces:
            if piece.span.stop > self._position:
                span, words, components = piece.span, piece.stretch.words, piece.stretch.components
                numbers = words.view(np.float64)
                sealed = replace(history, words=words, numbers=numbers, components=components)
                fits = span.experts == learners.experts[: len(span.experts)]
                fits &= tuple(span.labels) == learners.labels
                yield _Words(sealed, span.start, span.stop, fits)
        yield _Words(history, int(history.log["base"]), int(history.log["head"]), True)

    def _summarise(self, experts: Sequence[str]) -> Recent:
        numbers = dict(zip(NUMBERS.names or (), self._window.numbers.item(), strict=True))
        rounds, loss, mean_loss, size = self._arrays[1].sum(axis=0).tolist()
        steps, usual = int(numbers["steps"]), 0.0
        if steps >= STEPS + _FEWEST_EARLIER_STEPS:
            usual = rounds * numbers["earlier_size"] / max(1, numbers["earlier_rounds"])
        has_coverage = steps >= _FEWEST_STEPS and numbers["intervals"] >= _FEWEST_INTERVALS
        disagreement, repetition = (
            dict(zip(experts, found.tolist(), strict=True))
            for found in (self._window.disagreements, self._window.repetitions)
        )
        judged = [name for name in experts if math.isfinite(disagreement[name])]
        return Recent(
            steps=min(steps, STEPS),
            rounds=int(rounds),
            loss=loss,
            mean_loss=mean_loss,
            gain=(mean_loss - loss) / size if size else None,
            excess_loss=(loss - mean_loss) / usual if usual else None,
            worse_steps=int(numbers["worse_steps"]),
            coverage=numbers["covered"] / numbers["intervals"] if has_coverage else None,
            disagreement={name: disagreement[name] for name in judged},
            repetition={name: repetition[name] for name in judged},
            predictions=self._predictions.arrivals(),
            outcomes=self._outcomes.arrivals(),
        )
