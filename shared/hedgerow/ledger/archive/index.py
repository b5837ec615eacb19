"""Finds hashes among the rows of many files, in memory that does not grow with them."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from hedgerow.schema.arrays import Flags, Ints

_GROUP_SIZES = (64, 8)
_FILES_KEPT = 16
_READERS = 8
_ROW_BITS = 32


class Run:
    """Sorted hashes, each with a value."""

    def __init__(self, hashes: Ints, values: Ints) -> None:
        order = np.argsort(hashes)
        self.hashes, self.values = hashes[order], values[order]
        self._mapped: mmap.mmap | None = None

    def find(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Every match: its index among those wanted, and its value."""
        firsts = np.searchsorted(self.hashes, wanted)
        if not len(self.hashes):
            return firsts[:0], firsts[:0]
        which = np.flatnonzero(self.hashes.take(firsts, mode="clip") == wanted)
        if not len(which):
            return which, which
        counts = np.searchsorted(self.hashes, wanted[which], "right") - firsts[which]
        starts = firsts[which] - (np.cumsum(counts) - counts)
        return which.repeat(counts), self.values[starts.repeat(counts) + np.arange(counts.sum())]

    def move_to_disk(self) -> None:
        with tempfile.TemporaryFile() as file:
            file.writelines([self.hashes.data, self.values.data, bytes(16)])  # None may be empty.
            file.flush()
            self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        both = np.frombuffer(self._mapped, np.int64, 2 * len(self.hashes))
        self.hashes, self.values = both.reshape(2, -1)

    def release_pages(self) -> None:
        """The system still has them in its cache, for as long as it can spare the room."""
        if self._mapped:
            self._mapped.madvise(mmap.MADV_DONTNEED)


class FileIndex:
    """Files are numbered from 0. Neighbours that are often wanted together share a run on disk."""

    def __init__(self, hashes_of: Callable[[int], Ints]) -> None:
        self._hashes_of = hashes_of
        self._groups: dict[range, Run] = {}
        self._of_file = lru_cache(_FILES_KEPT)(
            lambda file: _run_of(range(file, file + 1), hashes_of)
        )

    def find(self, wanted: Ints, candidates: Flags) -> dict[int, Ints]:
        """By file, in order, the rows that have these hashes. Only `candidates` can have any."""
        runs = self._runs(range(len(candidates)), candidates, _GROUP_SIZES)
        found = [run.find(wanted)[1] for run in runs]
        for run in self._groups.values():
            run.release_pages()
        places = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
        files, starts = np.unique(places >> _ROW_BITS, return_index=True)
        rows = np.split(places & 2**_ROW_BITS - 1, starts[1:])
        return dict(zip(files.tolist(), rows, strict=False))

    def _runs(self, files: range, candidates: Flags, sizes: tuple[int, ...]) -> Iterator[Run]:
        if not sizes:
            yield from (self._of_file(file) for file in files if candidates[file])
            return
        for start in files[:: sizes[0]]:
            group = range(start, start + sizes[0])
            count = np.count_nonzero(candidates[group.start : group.stop])
            if group not in self._groups and group.stop <= files.stop and 2 * count > len(group):
                self._join(group)
            if count and group in self._groups:
                yield self._groups[group]
            elif count:
                yield from self._runs(
                    range(start, min(group.stop, files.stop)), candidates, sizes[1:]
                )

    def _join(self, group: range) -> None:
        with ThreadPoolExecutor(_READERS) as readers:
            loaded = dict(zip(group, readers.map(self._hashes_of, group), strict=True))
        run = _run_of(group, loaded.pop)
        run.move_to_disk()
        self._groups = {each: old for each, old in self._groups.items() if each.start not in group}
        self._groups[group] = run


def _run_of(files: range, hashes_of: Callable[[int], Ints]) -> Run:
    hashes = list(map(hashes_of, files))
    pairs = zip(files, hashes, strict=True)
    places = np.concatenate([file << _ROW_BITS | np.arange(len(each)) for file, each in pairs])
    return Run(np.concatenate(hashes), places)
