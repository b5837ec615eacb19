"""A kernel that is used wrongly gives the right answer or an error, in either mode."""

from typing import Any

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.jit import Struct, across, entry, named_fields, pointer_to
from hedgerow.jit.mode import MODE, choose_mode
from hedgerow.schema.arrays import float_fields

PAIR = float_fields("first", "second")


class Job(Struct):
    row: Any
    function: Any


def add_up(row):
    total = 0.0
    for index in across(row):
        total += row[index]
    return total


summed = entry(add_up)


@entry
def summed_by_pointer(job):
    return job.function(job.row)


@entry
def second_of(row):
    return named_fields(PAIR, row).second


@entry
def item_at(row, index):
    return row[index]


@pytest.mark.parametrize("length", [0, 7, 12])
def test_across_refuses_a_row_that_is_not_padded(length):
    pointer = pointer_to(add_up, np.ones(8))
    assert summed(np.ones(16)) == summed_by_pointer(Job(np.ones(16), pointer)) == 16
    with pytest.raises(IndexError, match="padded_width"):
        summed(np.ones(length))
    with pytest.raises(IndexError, match="padded_width"):
        summed_by_pointer(Job(np.ones(length), pointer))


def test_an_entry_follows_the_types_of_each_call():
    assert summed(np.full(16, 0.5)) == 8
    assert summed(np.ones(16, np.int64)) == summed(np.ones(16, np.float32)) == 16
    assert summed(np.arange(16.0)[::2]) == 56


def test_a_pointer_refuses_arguments_of_other_types():
    with pytest.raises(ValueError, match="mismatch of argument types"):
        summed_by_pointer(Job(np.ones(8, np.int64), pointer_to(add_up, np.ones(8))))


def test_a_row_must_be_long_enough_for_its_names():
    assert second_of(np.array([1.0, 2.0, 3.0])) == 2
    with pytest.raises(ValueError, match="size"):
        second_of(np.ones(1))


def test_a_bound_call_keeps_its_arrays_and_sees_them_change():
    row = np.ones(8)
    call = summed_by_pointer.bind(Job(row, pointer_to(add_up, row)))
    row[0] = 3
    del row
    reused = [np.zeros(8) for _ in range(100)]
    assert (call(), np.sum(reused)) == (10, 0)


def test_a_negative_index_counts_from_the_end():
    assert item_at(np.arange(3.0), -1) == 2


@pytest.mark.skipif(MODE != "plain", reason="only plain mode checks indexes")
def test_plain_mode_checks_every_index():
    with pytest.raises(IndexError):
        item_at(np.arange(3.0), 3)


@pytest.mark.parametrize(
    ("asked", "version", "mode"),
    [
        (None, "0.68.1", "fast"),
        ("plain", "0.68.1", "plain"),
        (None, "0.64.0", "plain"),
        (None, "0.69.0", "plain"),
        ("", "0.680.0", "plain"),
    ],
)
def test_only_the_tested_numba_gets_fast_mode(asked, version, mode):
    assert choose_mode(asked, version) == mode


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="HEDGEROW_JIT must be plain or unset"):
        choose_mode("quick", "0.68.1")
