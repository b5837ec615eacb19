import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.games.matrix_files import read_payoffs
from hedgerow.games.payoffs import is_constant_sum

START = 'NFG 1 R "The \\"odd\\" {one}" { "Us" "Them" }\n'
FIRST, SECOND = [[1, 0, 5], [-0.25, 3, 1]], [[2, 0, 60], [0.5, 4, 2]]
PAYOFFS = "1 2 -1/4 .5 0 0 3 4 5 6e1 1 2"
OUTCOMES = '{ { "a, b" 1, 2 } { "" -1/4,.5 }\n{"}" 5 60} { "4" 3, 4 } }\n1 2 0 4 3 1'
NAMES = '{ { "say \\"up\\"" "down" } { "x" "" "x" } }'
LABELS = ['say "up"', "down"], ["x #1", "#2", "x #3"]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "game").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return read_payoffs(tmp_path / "game")

    return read


@pytest.mark.parametrize("body", [PAYOFFS, OUTCOMES])
@pytest.mark.parametrize("comment", ["", '"Two lines,\n{ 1 2 }"'])
@pytest.mark.parametrize(("strategies", "labels"), [("{2 3}", (None, None)), (NAMES, LABELS)])
def test_both_versions(read, strategies, labels, comment, body):
    found = read(f"{START}{strategies}\n{comment}\n{body}\n")
    assert (found.matrix.tolist(), found.other.tolist()) == (FIRST, SECOND)
    assert (found.rows, found.columns) == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('NFG 1 R "" { "a" "b" "c" } { 1 1 1 } 1 2 3', "3 players; only games of two"),
        ('EFG 2 R "" { "a" "b" }\nt "" 1 "" { 1, 2 }', r"game tree \(Gambit's .efg\)"),
        ('NFG 2 R "" { "a" "b" } { 1 1 } 1 2', "version 2"),
        (START + "{ 2 1 } 1 2 3", "2 x 1 strategies need 4 payoffs, but it has 3"),
        (START + "{ 1 1 } 1 2 3", "need 2 payoffs, but it has 3"),
        (START + "{ 0 1 }", "'0 1' cannot be its numbers of strategies"),
        (START + "{ 1 } 1 2", "needs each player's number of strategies"),
        (START + "{ 1 1 } 1 2/0", "payoff 2: '2/0' has a denominator of zero"),
        (START + "{ 1 1 } 1 x", "payoff 2: 'x' is not a number"),
        (START + "{ 1 1 } 1 2 }", "only payoffs at its end"),
        (START + '{ 1 1 } "open 1 2', "quotes do not match"),
        (START + '{ 1 1 } { { "" 1 } } 1', "two payoffs in each outcome"),
        (START + '{ 1 1 } { { "" 1 2 } } 2', "no outcome '2'"),
        (START + '{ 1 1 } { { "" 1 2 } } -1', "no outcome '-1'"),
    ],
)
def test_a_bad_file_is_named(read, text, message):
    with pytest.raises(InputError, match=f"game: .*{message}"):
        read(text)


def test_a_constant_sum_allows_for_rounding_and_no_more():
    assert is_constant_sum(np.array([[0.1, 0.3, 1e6 + 0.1]]), np.array([[0.2, 0, 0.2 - 1e6]]))
    assert not is_constant_sum(np.array([[1e18, 1, 0]]), np.array([[-1e18, 1, 0]]))
