"""Grouping by codes gives what grouping the values themselves does."""

import numpy as np
import polars as pl
import pytest

from hedgerow.schema.codes import combined, ranks_of, sorted_rows
from hedgerow.schema.texts import Texts, grouped, joined


def random_column(rng, count):
    numbers = rng.integers(rng.choice([1, 3, 50, 10**6]), size=count)
    column = pl.Series(np.sort(numbers) if rng.random() < 0.3 else numbers)
    column = column.set(pl.Series(rng.random(count) < rng.choice([0, 0.2])), None)
    forms = column, column / 2, column.cast(pl.Date), column.cast(pl.String), column * 2**40
    return forms[rng.integers(len(forms))]


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_groups_are_numbered_by_first_appearance(count):
    rng = np.random.default_rng(count)
    for _ in range(100):
        columns = [random_column(rng, count) for _ in range(rng.integers(1, 5))]
        rows, firsts = list(zip(*(one.to_physical() for one in columns), strict=True)), {}
        for place, row in enumerate(rows):
            firsts.setdefault(row, (len(firsts), place))
        groups, found = grouped(*columns)
        assert groups.tolist() == [firsts[row][0] for row in rows]
        assert found.tolist() == [place for _, place in firsts.values()]


@pytest.mark.parametrize("most", [2, 300, 10**9])
def test_codes_sort_as_their_values_do(most):
    first, second = np.random.default_rng(most).integers(-most, most, (2, 100_000))
    order = sorted_rows(combined([ranks_of(first), ranks_of(second / 2)]))
    assert (order == np.lexsort((second, first))).all()


def test_texts_that_are_respelt_alike_become_one():
    texts = Texts.of(["a", "A", "b", "a"]).respelt(lambda some: some.str.to_uppercase())
    assert grouped(joined(texts, ["B", "c"]))[0].tolist() == [0, 0, 1, 0, 1, 2]
    assert texts.gather(np.array([0, 1, 3])).unique().to_list() == ["A"]
