"""Keeps a task's recent figures. It reads each round at most once, after the kernels have run."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.learning.state import IN_TIME
from hedgerow.ledger.history.records import NEVER, History
from hedgerow.ledger.monitoring.disagreement import EXPERT
from hedgerow.ledger.monitoring.gaps import ATTENDANCE, WATCHED, Gaps, find_gaps, watched_series
from hedgerow.ledger.monitoring.pace import Pace
from hedgerow.ledger.monitoring.repetition import RUN
from hedgerow.ledger.monitoring.window import NUMBERS, STEP, STEPS, Window, read_records
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats, Ints, as_records, size_of
from hedgerow.schema.recent import Recent
from hedgerow.schema.summary import FEWEST_MISSED
from hedgerow.storage.row_table import enlarged

_STEPS_READ = 128  # Of a long batch. Earlier ones would hardly count.
_FEWEST_EARLIER_STEPS = 5  # For a usual loss.
_FEWEST_STEPS, _FEWEST_INTERVALS = 10, 30  # For coverage.
_PART = "state"
_FIELDS = NUMBERS, STEP, EXPERT, RUN, ATTENDANCE  # The last three have a row for each expert.
_FEEDING_MS = 3600 * 1000
_STALLED_STEPS = 10  # Of predictions with no outcome, at the least, before those have stopped.


class _Marks(msgspec.Struct, array_like=True):
    """How things stood at earlier commits."""

    first_ms: int = 0
    fed_ms: int = 0
    settled: int = 0  # Rounds. When that last rose,
    waiting: int = 0  # this many had no outcome,
    most_open: int = 0  # and this many had been open at once.


class _Saved(msgspec.Struct):
    position: int
    rescorings: int
    paces: tuple[Pace, Pace]
    ids: bytes
    arrays: list[bytes]
    recent: Recent
    marks: _Marks
    gaps: tuple[bytes, bytes]


class _Words(NamedTuple):
    history: History
    base: int
    stop: int
    fits: bool  # Whether its columns and components mean what the task's now do.


class Monitor:
    """Its figures depend a little on how the log was cut, so no score rests on them."""

    def __init__(self) -> None:
        self.recent: Recent | None = None
        self._position = self._rescorings = 0
        self._predictions, self._outcomes = Pace(), Pace()
        self._marks = _Marks()
        self._owners, self._misses = np.zeros((0, 2), np.int64), np.zeros((0, 0), np.int8)
        shapes = zip((1, STEPS, 0, 0, 0), map(size_of, _FIELDS), strict=True)
        self._bind(np.zeros(0, np.int64), list(map(np.zeros, shapes)))

    def note_block(self, steps: int, time_ms: int) -> None:
        """One that settles several steps, in the task's first hour, is taken for its history."""
        marks = self._marks
        if steps >= FEWEST_MISSED and time_ms - (marks.first_ms or time_ms) < _FEEDING_MS:
            marks.fed_ms = time_ms

    def catch_up(self, store: Store, ignored: Collection[str] = ()) -> None:
        """Read what is new in the history. Experts who are `ignored` are compared with no one."""
        learners, rescorings = store.learners, int(store.counts["rescorings"])
        if self._ids.tobytes() != learners.ids.tobytes():
            self._fit(learners.ids)
        self._watch(store)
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
        earlier, self.recent = self.recent, self._summarise(learners.experts)
        if store.settings.is_bandit:
            self.recent.mean_loss = None
        has_settled = self._mark(store)
        self._find_stalls(store, self.recent)
        self.recent.is_sampled = len(store.symbols.keys) > WATCHED + 1
        if earlier and not has_settled:
            self.recent.gaps, self.recent.watched_series = earlier.gaps, earlier.watched_series
        elif len(self._owners):
            keys, step = store.symbols.keys, int(window.numbers["step"])
            self.recent.gaps = list(find_gaps(window.gaps, keys, learners.experts, step))
            if self.recent.gaps or store.settings.partitions > 1:
                self.recent.watched_series = watched_series(window.gaps, keys, step)

    def changes(self) -> dict[str, bytes]:
        if self.recent is None:
            return {}
        ids, *arrays = (each.tobytes() for each in (self._ids, *self._arrays))
        paces = self._predictions, self._outcomes
        gaps = self._owners.tobytes(), self._misses.tobytes()
        read = self._position, self._rescorings
        saved = _Saved(*read, paces, ids, arrays, self.recent, self._marks, gaps)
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
            self._marks, ids = saved.marks, np.frombuffer(saved.ids, "<i8")
            self._owners = np.frombuffer(saved.gaps[0], "<i8").reshape(-1, 2).copy()
            misses = np.frombuffer(saved.gaps[1], np.int8)
            self._misses = misses.reshape(len(self._owners), len(ids)).copy()
            self._bind(ids, arrays)

    def _bind(self, ids: Ints, arrays: list[Floats]) -> None:
        self._ids, self._arrays = ids.copy(), arrays
        numbers, steps, experts, runs, attendance = map(as_records, arrays, _FIELDS)
        gaps = Gaps(self._owners, self._misses, attendance)
        self._window = Window(numbers[0], steps, experts, runs, gaps, *np.zeros((2, len(ids))))

    def _fit(self, ids: Ints) -> None:
        """Give rows to exactly these experts. Both lists of ids rise."""
        arrays = self._arrays[:2]
        for before in self._arrays[2:]:
            arrays.append(np.zeros((len(ids), before.shape[1])))
            arrays[-1][np.isin(ids, self._ids)] = before[np.isin(self._ids, ids)]
        misses = np.zeros((len(self._owners), len(ids)), np.int8)
        misses[:, np.isin(ids, self._ids)] = self._misses[:, np.isin(self._ids, ids)]
        self._misses = misses
        self._bind(ids, arrays)

    def _watch(self, store: Store) -> None:
        """Make places for the keys. One alone has no gaps, unless other partitions have more."""
        places = min(len(store.symbols.keys), WATCHED)
        if len(self._owners) < places and (places > 2 or store.settings.partitions > 1):
            self._owners = enlarged(self._owners, (places, 2))
            self._misses = enlarged(self._misses, (places, len(self._ids)))
            self._bind(self._ids, self._arrays)

    def _mark(self, store: Store) -> bool:
        """Returns whether a round has been settled since the last time."""
        marks, totals = self._marks, store.learners.totals
        marks.first_ms = marks.first_ms or int(store.counts["now_ms"])
        settled = int(totals["learnt"] + totals["unscored"])
        if has_settled := settled != marks.settled:
            marks.settled, marks.waiting = settled, _waiting(store)
            marks.most_open = int(store.counts["most_open"])
        return has_settled

    def _find_stalls(self, store: Store, recent: Recent) -> None:
        """One of the two may stop while the other goes on, which shows long before any gap does."""
        if not recent.rounds:
            return
        a_step, numbers = math.ceil(recent.rounds / recent.steps), self._window.numbers
        opened = _waiting(store) - self._marks.waiting
        if opened >= max(_STALLED_STEPS * a_step, 2 * self._marks.most_open):
            recent.outcomes.lacking = opened
        series = min(a_step, len(store.symbols.series_numbers))
        is_live = numbers["bare_ms"] > self._marks.fed_ms and not store.settings.backfill
        if is_live and numbers["bare_outcomes"] >= FEWEST_MISSED * series:
            counts = store.learners.learning.expert_counts
            if counts.last_seen_ms[counts.last_answer == IN_TIME].max() <= numbers["bare_ms"]:
                recent.predictions.lacking = int(numbers["bare_outcomes"])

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
        rounds, loss, mean_loss, size, _ = self._arrays[1].sum(axis=0).tolist()
        steps, usual = int(numbers["steps"]), 0.0
        if steps >= STEPS + _FEWEST_EARLIER_STEPS:
            usual = rounds * numbers["earlier_size"] / max(1, numbers["earlier_rounds"])
        has_coverage = steps >= _FEWEST_STEPS and numbers["intervals"] >= _FEWEST_INTERVALS
        disagreement, repetition = (
            dict(zip(experts, found.tolist(), strict=True))
            for found in (self._window.disagreements, self._window.repetitions)
        )
        judged = [name for name in experts if math.isfinite(disagreement[name])]
        is_live = numbers["calm_steps"] >= _FEWEST_STEPS
        live_ms = int(numbers["outcome_ms"] - numbers["rushed_ms"]) * is_live
        calm = self._window.steps[(steps + 1 - FEWEST_MISSED) % STEPS]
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
            predictions=self._predictions.arrivals(live_ms),
            outcomes=self._outcomes.arrivals(live_ms),
            calm_ms=int(calm["began_ms"]),
            fed_ms=self._marks.fed_ms,
        )


def _waiting(store: Store) -> int:
    return int(store.open.queue["count"] + store.counts["expired"])
