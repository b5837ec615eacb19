import gzip
import io
from datetime import date

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError
from hedgerow.games.matrix_files import read_payoffs
from hedgerow.tables import ReadOptions, read_pieces, read_table

FRAME = pl.DataFrame(
    {"date": [date(2024, 1, 1), date(2024, 1, 2)], "y": [1, 2], "a": [1.234, None]}
).with_columns(series=pl.lit("06", pl.Categorical))


def saved(frame, **how):
    frame.write_ipc(file := io.BytesIO(), **how)
    return file.getvalue()


@pytest.mark.parametrize(("compression", "pack"), [("lz4", bytes), ("uncompressed", gzip.compress)])
def test_arrow_is_read_with_its_types(tmp_path, compression, pack):
    (path := tmp_path / "in").write_bytes(pack(saved(FRAME, compression=compression)))
    table = read_table(path).table
    assert (table.rounds, table.series) == (["2024-01-01", "2024-01-02"], ["06", "06"])
    np.testing.assert_equal(table.predictions, [[1.234], [np.nan]])
    assert [len(piece) for piece in read_pieces(path, ReadOptions(), 32)] == [1, 1]
    path.write_bytes(saved(FRAME.select("date", "y")))
    assert read_payoffs(path).matrix.tolist() == [[1], [2]]


@pytest.mark.parametrize("kept", [10, 300, -30])
def test_a_cut_file_is_refused(tmp_path, kept):
    (tmp_path / "in").write_bytes(saved(FRAME)[:kept])
    with pytest.raises(InputError, match="in: it cannot be read as Arrow"):
        read_table(tmp_path / "in")


def test_a_stream_is_named_as_one(tmp_path):
    FRAME.write_ipc_stream(tmp_path / "in")
    with pytest.raises(InputError, match="in: it is an Arrow stream"):
        read_table(tmp_path / "in")
