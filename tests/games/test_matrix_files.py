import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy import io, sparse

from hedgerow import InputError
from hedgerow.games.matrix_files import Payoffs, aligned, read_payoffs
from hedgerow.games.payoffs import dense
from hedgerow.tables import ReadOptions

MATRIX = [[1.5, -2, 0], [4, 0.25, 6]]
ROWS, COLUMNS = ["up", "down"], ["a", "b", "c"]


@pytest.fixture
def read(tmp_path):
    def read(content=None, labels=None, **reading):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / "game").write_bytes(data)
        found = read_payoffs(tmp_path / "game", ReadOptions(**reading), labels)
        return dense(found.matrix).tolist(), found.rows, found.columns

    return read


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("1.5,-2,0\n4,.25,6", None, None),
        ("\ufeff1.5, -2, 0,\r\n\r\n4, 25%, 6,\r\n,,,\r\n", None, None),
        ("1,5;\u22122;0\n4;0,25;6\n", None, None),
        ("# saved by numpy\n  1.5e0  -2   0\n  4   0.25  6 \n", None, None),
        ("1,5 -2 0\n4 0,25 6\n", None, None),
        ("1.5\t-2\t0\r4\t0.25\t6\r", None, None),
        ('"1,5",-2,0\n4,"0,25",6', None, None),
        ("[[1.5, -2, 0],\n [4, 0.25, 6]]", None, None),
        ("[1.5, -2, 0]\n[4, 0.25, 6]\n", None, None),
        (gzip.compress(b"1.5,-2,0\n4,.25,6", mtime=0), None, None),
        ("a,b,c\n1.5,-2,0\n4,.25,6", None, COLUMNS),
        ("up,1.5,-2,0\ndown,4,.25,6", ROWS, None),
        (",a,b,c\nup,1.5,-2,0\ndown,4,.25,6", ROWS, COLUMNS),
        ("Payoffs, by move\n\nus;a;b;c\nup;1,5;-2;0\ndown;4;0,25;6", ROWS, COLUMNS),
        ("Payoffs,,,\nus,a,b,c\nup,1.5,-2,0\ndown,4,.25,6", ROWS, COLUMNS),
        ('"a" "b" "c"\n"up" 1.5 -2 0\n"down" 4 0.25 6', ROWS, COLUMNS),
        ("        a     b  c\nup    1.5 -2.00  0\ndown  4.0  0.25  6", ROWS, COLUMNS),
        (",0,1,2\n0,1.5,-2,0\n1,4,.25,6", ["0", "1"], ["0", "1", "2"]),
        ("model,2020,2021,2022\nup,1.5,-2,0\ndown,4,.25,6", ROWS, ["2020", "2021", "2022"]),
        ('x,none,b,c\n"up, far",1.5,-2,0\nNA,4,.25,6', ["up, far", "NA"], ["none", "b", "c"]),
        ("none,1.5,-2,0\ndown,4,.25,6", ["none", "down"], None),
        ("none,b,c\n1.5,-2,0\n4,.25,6", None, ["none", "b", "c"]),
        ('{"x":"up","a":1.5,"b":-2,"c":0}\n{"x":"down","a":4,"b":0.25,"c":6}', ROWS, COLUMNS),
    ],
)
def test_a_matrix_as_people_save_it(read, text, rows, columns):
    assert read(text) == (MATRIX, rows, columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", ([[7]], None, None)),
        ("1\n2", ([[1], [2]], None, None)),
        ("a\n1\n2", ([[1], [2]], None, ["a"])),
        ("up,1,2", ([[1, 2]], ["up"], None)),
        (",a\nup,1\ndown,2", ([[1], [2]], ROWS, ["a"])),
        ("0,1\n1,0", ([[0, 1], [1, 0]], None, None)),
    ],
)
def test_the_smallest_matrices(read, text, expected):
    assert read(text) == expected


def test_stored_formats(read, tmp_path):
    path = tmp_path / "game"
    for save in (np.save, np.savez, io.mmwrite):
        with path.open("wb") as file:
            save(file, np.array(MATRIX))
        assert read() == (MATRIX, None, None)
    for save in (sparse.save_npz, io.mmwrite):
        with path.open("wb") as file:
            save(file, sparse.csr_array(MATRIX))
        assert read() == (MATRIX, None, None)
        with path.open("wb") as file:
            save(file, sparse.eye_array(10**5, format="csr"))
        assert read_payoffs(path).matrix.nnz == 10**5
    frame = pl.DataFrame(MATRIX, COLUMNS, orient="row").insert_column(0, pl.Series("us", ROWS))
    for save in (frame.write_parquet, frame.write_json):
        save(path)
        assert read() == (MATRIX, ROWS, COLUMNS)


def test_workbooks(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "game") as book:
        bare, labelled = book.add_worksheet("bare"), book.add_worksheet("labelled")
        labelled.write(0, 1, "Our payoffs")
        labelled.write_row(2, 2, COLUMNS)
        for place, row in enumerate(MATRIX):
            bare.write_row(place, 0, [value / 3 for value in row])
            labelled.write_row(3 + place, 1, [ROWS[place], *row])
    np.testing.assert_allclose(read(sheet="bare")[0], np.array(MATRIX) / 3, rtol=1e-15)
    assert read(sheet="labelled") == (MATRIX, ROWS, COLUMNS)
    with pytest.raises(InputError, match="choose one with --sheet"):
        read()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (" \n,,\n", "it is empty"),
        ("a,b\n", "labels, but no numbers"),
        ("1,2\n3\n", "ragged: line 1 has 2 cells, but line 2 has 1"),
        ("1,2\n\n3,4,5\n", "ragged: line 3 has 3 cells, but line 1 has 2"),
        ("[[1, 2], [3]]", "ragged"),
        ("[[1, 2", "not a JSON array"),
        ("1,2\n3,inf\n", "line 2, column 2: 'inf' is not a finite number"),
        ("nan,2\n3,4\n", "line 1, column 1: 'nan' is not a finite number"),
        ("NA,2\n3,4\n", "line 1, column 1: 'NA' is not a number"),
        (",2\n3,4\n", "line 1, column 1 is empty"),
        ("1,,3\n4,5,6\n", "line 1, column 2 is empty"),
        ("1,x\n3,4\n", "line 1, column 2: 'x' is not a number"),
        ("1,x,2\n3,4,5\n", "line 1, column 2: 'x' is not a number"),
        ("1,2\nx,4\n5,6\n", "line 2, column 1: 'x' is not a number"),
        ("x,2,7\n3,4,1\n5,0,2", "line 1, column 1: 'x' is not a number"),
        (",a,b\nup,1,2\ndown,3,oops", "line 3, column 3: 'oops'"),
        (",a,a\nup,1,2", "2 columns are labelled 'a'"),
        ("1,234;2\n3;4", "may have decimals or thousands"),
        ("0,1,2\n.5,.1,.2\n.3,.9,.4", "first row counts up from 0"),
        ("0,1,2\n5,1,2\n3,9,4\n1,1,7", "first row counts up from 0"),
        ("price,1,2,3\nup,5,1,2", "first row counts up from 1"),
        ("café,1\nb,2".encode("cp1252"), "name its encoding"),
        (b"\x93NUMPY\x01", "cannot be read as one matrix"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named(read, text, message):
    with pytest.raises(InputError, match=f"game: .*{message}"):
        read(text)


def test_flags_settle_what_is_ambiguous(read):
    assert read("0,1,2\n.5,1,2", labels="columns") == ([[0.5, 1, 2]], None, ["0", "1", "2"])
    assert read("0,1,2\n.5,1,2", labels="none")[0] == [[0, 1, 2], [0.5, 1, 2]]
    assert read("1,234;2", decimal=",")[0] == [[1.234, 2]]
    assert read("é,1\nb,2".encode("utf-16"), encoding="utf-16")[1] == ["é", "b"]


def test_a_second_matrix_is_matched_by_its_labels():
    matrix = np.array(MATRIX)
    first = Payoffs(matrix, ROWS, COLUMNS)
    for second in [
        Payoffs(matrix),
        Payoffs(matrix[::-1, ::-1], ROWS[::-1], COLUMNS[::-1]),
        Payoffs(matrix.T[::-1], COLUMNS[::-1], ROWS),
    ]:
        assert aligned(first, second)[1].tolist() == MATRIX
    with pytest.raises(InputError, match="no row 'down'"):
        aligned(first, Payoffs(matrix, ["up", "left"], COLUMNS))
    with pytest.raises(InputError, match="2 x 3 and 3 x 2"):
        aligned(first, Payoffs(matrix.T))


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("3/2,-2,0\n8/2,1/4,6", None, None),
        ("+3/2,-4/2,0/7\n4,0.25,6", None, None),
        ("1 1/2, - 6 / 3, 0\n4, 1/ 4, -6/-1", None, None),
        ("3 / 2  -2  0\n4  1 / 4  6", None, None),
        ("1½;\u22122/1;0\n4;0,5/2;6,0", None, None),
        ('"3\u20442",-2,0\n4,¼,6', None, None),
        ('[["3/2", -2, 0], [4, "1/4", 6]]', None, None),
        ("a,b,c\n3/2,-2,0\n4/1,1/4,6", None, COLUMNS),
        ("up,3/2,-2/1,0/1\ndown,4,1/4,6", ROWS, None),
        ('{"a":"3/2","b":-2,"c":0}\n{"a":4,"b":"1/4","c":6}', None, COLUMNS),
        ("1/2/2024,3/2,-2,0\n1/3/2024,4,1/4,6", ["1/2/2024", "1/3/2024"], None),
        ("model,a,b,c\n1/2,3/2,-2,0\n1/3,4,1/4,6", ["1/2", "1/3"], COLUMNS),
        (",1/2,1/3,1/4\n1/2,3/2,-2,0\n1/3,4,1/4,6", ["1/2", "1/3"], ["1/2", "1/3", "1/4"]),
        ("A / B,3/2,-2,0\nw/o,4,1/4,6", ["A / B", "w/o"], None),
    ],
)
def test_fractions(read, text, rows, columns):
    assert read(text) == (MATRIX, rows, columns)


def test_the_sign_of_a_mixed_number_covers_its_fraction(read):
    assert read("-1 1/2,-2¾")[0] == [[-1.5, -2.75]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1/0,2\n1/3,4", "line 1, column 1: '1/0' has a denominator of zero"),
        ('[[1, "0/0"]]', "row 1, column 2: '0/0' has a denominator of zero"),
        ("1,2\n3,1/2/3", "'1/2/3' is not a number"),
        ("1,000/3;2\n3;4", "may have decimals or thousands"),
        ("mix,a,b\n60/40,1,2\n70/30,3,4", "first column, from 60/40 on, may hold labels"),
        ("2022/23,2023/24\n1,2\n3,4", "first row, from 2022/23 on, may hold labels"),
        ("01/02,1,2\n01/03,3,4", "--labels"),
    ],
)
def test_a_bad_or_ambiguous_fraction_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
