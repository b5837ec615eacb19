"""Refuses a workbook that would take far more memory than its size suggests.

fastexcel fills the whole rectangle around a sheet's values, whatever its dimension tag says, and
copies a shared string into each cell. It cannot be stopped part way, so the XML is looked at first.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.raw import errors_from
from hedgerow.tables.sources.streams import blocks_of, whole

_TAG = r"<(?:[\w.-]+:)?"
_SHORT_STRING = 256  # Bytes, with its tags. A copy takes little more than its cell does anyway.
_CELLS_A_COLUMN = 4_000  # Even an empty column takes as long to load as this many cells.
_END = r"</(?:[\w.-]+:)?"
# A row's tag, or a cell's tag with the start of any content.
_ROW_OR_CELL = rf"{_TAG}(?:row|c)(?:\s[^>]*)?/?>(?:\s*{_TAG}(?:v|f|is)\b)?"


def check_zip(data: bytes, free: int = limits.FREE_BYTES) -> None:
    """Checks the sizes that the members state, beyond which `zipfile` does not read."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = sorted((one.file_size, one.filename) for one in archive.infolist())
    with errors_from(sizes[-1][1] if sizes else ""):
        limits.check_inflation(sum(size for size, _ in sizes), len(data), free)


def check_workbook(data: bytes, wanted: str | None) -> None:
    """Looks at the sheet that is wanted if there is one of that name, or else at all."""
    try:
        check_zip(data)
        _check_sheets(data, wanted)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ElementTree.ParseError,
    ) as error:
        raise InputError(f"it cannot be read as a workbook ({error})") from None


def _check_sheets(data: bytes, wanted: str | None) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = _sheets(archive)
        sheets = {wanted: sheets[wanted]} if wanted in sheets else sheets
        lengths = pl.Series(dtype=pl.UInt32)
        for member in archive.infolist():
            if member.filename.lower().endswith("sharedstrings.xml"):
                with errors_from(member.filename):
                    lengths = _string_lengths(_xml(archive, member))
            elif member not in sheets.values():
                with archive.open(member) as file:  # A false size fails the checksum at the end.
                    sum(map(len, blocks_of(file)))
        for name, member in sheets.items():
            with errors_from(f"sheet {name}"):
                xml = _xml(archive, member)
                if not _is_plainly_compact(xml):
                    _check_rectangle(_values(xml), others=len(sheets) > 1)
                _check_copies(xml, lengths, len(data))


def _xml(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> pl.Series:
    with archive.open(member) as file:
        return pl.Series([whole(blocks_of(file)).decode(errors="replace")])


def _string_lengths(xml: pl.Series) -> pl.Series:
    lengths: pl.Series = xml.str.extract_all(rf"(?s){_TAG}si(?:\s*/>|\b.*?{_END}si>)")[
        0
    ].str.len_bytes()
    stated = xml.str.extract(r"""uniqueCount\s*=\s*["']\+?(\d+)""").cast(pl.Float64)[0] or 0
    if limits.is_too_spread(stated, len(lengths)):  # Room for them is reserved on trust.
        raise InputError(f"it claims {stated:,.0f} strings, but has {len(lengths):,}")
    return lengths


def _sheets(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Each sheet's member, by the sheet's name."""
    members = {
        PurePosixPath(one.filename.replace("\\", "/").lower()): one for one in archive.infolist()
    }

    def attributes(name: str, tag: str) -> Iterator[dict[str, str]]:
        for path, member in members.items():
            if path.name == name:
                with archive.open(member) as file:
                    for element in ElementTree.parse(file).iterfind(f".//{{*}}{tag}"):
                        yield {key.rpartition("}")[2]: value for key, value in element.items()}

    targets = {
        link.get("Id"): link.get("Target", "").lower().lstrip("/")
        for link in attributes("workbook.xml.rels", "Relationship")
    }
    return {
        sheet.get("name", ""): member
        for sheet in attributes("workbook.xml", "sheet")
        if (target := targets.get(sheet.get("id")))
        for path, member in members.items()
        if f"/{path}".endswith(f"/{target}")
    }


def _is_plainly_compact(xml: pl.Series) -> bool:
    """The usual case, found quickly: the dimension tag is modest, and no cell is beyond it."""
    corner = xml.str.head(4096).str.extract(r'<dimension ref="\w+:([A-Z]{1,2}[1-9]\d{0,6})"', 1)[0]
    if corner is None:
        return False
    letters = corner.rstrip("0123456789")
    digits = corner.removeprefix(letters)
    # It is rounded up, as AB1234 is to AZ1999, so that a short pattern can test a cell.
    width = _column_number(letters[0].ljust(len(letters), "Z"))
    height = int(digits[0].ljust(len(digits), "9"))
    column = rf"[A-{letters[0]}]?[A-Z]{{0,{len(letters) - 1}}}"
    row = rf"[0-{digits[0]}]?[0-9]{{0,{len(digits) - 1}}}"
    within, cells, values = (
        xml.str.count_matches(pattern)[0]
        for pattern in (f'<c r="{column}{row}"', r"[<:]c[\s>]", "</v>")
    )
    return within == cells and not limits.is_too_spread(height * width, values)


def _values(xml: pl.Series) -> pl.DataFrame:
    """The row and column of each cell that holds something, from 1."""
    tag, place = pl.col("tag"), pl.col("place")
    tags: pl.DataFrame = (
        xml.str.extract_all(_ROW_OR_CELL)[0]
        .to_frame("tag")
        .select(
            is_row=tag.str.contains(rf"^{_TAG}row"),
            filled=~tag.str.ends_with(">"),
            place=tag.str.extract(r"""\sr\s*=\s*["'](\w+)"""),
        )
    )
    tags = tags.with_columns(
        letters=place.str.strip_chars_end("0123456789"),
        row=place.str.extract(r"\d+$", 0).cast(pl.Int64, strict=False),
    )
    numbers = {one: _column_number(one) for one in tags["letters"].drop_nulls().unique()}
    is_row, row = pl.col("is_row"), pl.col("row")
    column = pl.col("letters").replace_strict(numbers, default=None, return_dtype=pl.Int64)

    def counted_on(stated: pl.Expr, steps: pl.Expr) -> pl.Expr:
        """A row or cell that does not state its place follows the one before."""
        return (stated - steps).forward_fill().fill_null(0) + steps

    return tags.select(
        "filled",
        row=row.fill_null(counted_on(pl.when(is_row).then(row), is_row.cum_sum())),
        column=counted_on(pl.when(is_row).then(0).otherwise(column), (~is_row).cum_sum()),
    ).filter("filled")


def _check_rectangle(values: pl.DataFrame, *, others: bool) -> None:
    if not len(values):
        return
    rows, columns = values["row"].to_numpy(), values["column"].to_numpy()
    height, width = int(rows.max()), int(columns.max() - columns.min()) + 1
    unused = width - values["column"].n_unique()
    if not limits.is_too_spread(height * width + unused * _CELLS_A_COLUMN, len(values)):
        return
    far = int((rows / np.median(rows) * columns / np.median(columns)).argmax())
    advice = "clear it" + ", or choose another sheet with --sheet" * others
    raise InputError(
        f"cell {_column_letters(int(columns[far]))}{rows[far]} stretches it to {height:,} rows by"
        f" {width:,} columns, nearly all empty; {advice}"
    )


def _check_copies(xml: pl.Series, lengths: pl.Series, size: int) -> None:
    """`lengths` are those of the shared strings."""
    if not len(lengths) or lengths.to_numpy().max() <= _SHORT_STRING:
        return
    uses = xml.str.extract_all(rf"""\st\s*=\s*["']s["'][^>]*>\s*{_TAG}v>\s*\d+""")[0]
    places = uses.str.extract(r"\d+$", 0).cast(pl.UInt32, strict=False)
    copied = lengths.cast(pl.Int64).gather(places.filter(places < len(lengths))).sum()
    with errors_from("its shared text"):
        limits.check_inflation(int(copied), size)


def _column_number(letters: str) -> int:
    return sum((ord(one) - 64) * 26**power for power, one in enumerate(letters.upper()[::-1][:7]))


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return _column_letters(before) + chr(65 + last) if number > 0 else ""
