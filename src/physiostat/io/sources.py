"""Opening a file or frame, within the size limits."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.delimited import TextGrid
from physiostat.io.grids import FrameGrid, Grid

_SEPARATORS = (",", ";", "\t", "|", " ")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def open_grids(source: Any) -> list[Grid]:
    """Each way to see `source` as a grid: a frame, every worksheet, or every separator."""
    if not is_path(source):
        return [FrameGrid(_as_frame(source), named=True)]
    content = read_bytes(Path(source))
    if content.startswith(b"PAR1"):
        return [FrameGrid(_parquet(content), named=True)]
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _worksheets(content)
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0)
    # Not `best()`: it takes UTF-8 with one "−" or "µ" in it for Windows-1252.
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise InputError(
            "this is not a text table (UTF-8, UTF-16 or Windows-1252), xlsx or Parquet."
        )
    text = str(match)
    del match, matches, content  # A day's waveform is hundreds of megabytes a copy.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    data = text.encode()
    return [TextGrid(data, separator) for separator in _SEPARATORS]


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip, within the size limit."""
    try:
        limits.check_limit("bytes", path.stat().st_size, limits.MAX_BYTES, "Split the file.")
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            check_unpacked_size(content)
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip file is damaged or cut short ({error}).") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from error
    if not content or content.isspace():
        raise InputError("the file is empty.")
    return content


def check_unpacked_size(packed: bytes) -> None:
    """Refuse gzip data that unpacks past the limit, without holding it in memory."""
    size = 0
    with gzip.open(io.BytesIO(packed)) as stream:
        while block := stream.read(1 << 24):
            size += len(block)
            limits.check_limit("bytes once unpacked", size, limits.MAX_BYTES, "Split the file.")


def _parquet(content: bytes) -> pl.DataFrame:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        cells = scan.select(pl.len()).collect().item() * len(scan.collect_schema())
        limits.check_limit("cells", cells, limits.MAX_CELLS, "Split the file.")
        return scan.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"the Parquet file is damaged or cut short ({error}).") from error


def _worksheets(content: bytes) -> list[Grid]:
    import fastexcel

    try:
        if content.startswith(b"PK"):
            _check_workbook_size(zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        sheets = (
            book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names
        )
        return [FrameGrid(sheet.to_polars(), named=False, sheet=sheet.name) for sheet in sheets]
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError) as error:
        raise InputError("the workbook is damaged, cut short or locked with a password.") from error


def _check_workbook_size(book: zipfile.ZipFile) -> None:
    """A sheet is read as a full rectangle, so one far-off cell can take all the memory."""
    size = sum(part.file_size for part in book.infolist())
    limits.check_limit("bytes once unpacked", size, limits.MAX_WORKBOOK_BYTES, "Save it as CSV.")
    for name in (name for name in book.namelist() if name.startswith("xl/worksheets/")):
        # The stated extent counts cells that are only formatted, which cost nothing.
        stated = re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)', book.open(name).read(4000))
        if stated and _extent(stated)[1] <= limits.MAX_SHEET_CELLS:
            continue
        filled = re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', book.read(name))
        corner, cells = _extent(cell.groups() for cell in filled)
        advice = f"It reaches to {corner}: delete any stray cells, or save it as CSV."
        limits.check_limit("cells in a sheet", cells, limits.MAX_SHEET_CELLS, advice)


def _extent(places: Iterable[tuple[bytes, ...]]) -> tuple[str, int]:
    """The far corner of cells given as (column letters, row), and the area up to it."""
    last_rows = {b"A": b"0"} | {column: row for column, row in places}  # noqa: C416
    letters, rows = max(last_rows, key=lambda c: (len(c), c)), max(map(int, last_rows.values()))
    columns = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return f"{letters.decode()}{rows}", columns * rows


def _as_frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names:
        return pl.from_numpy(source)
    if not isinstance(source, Mapping) and not hasattr(source, "iloc"):
        raise InputError(
            f"it is a {type(source).__name__}; give a path, a polars or pandas frame, "
            "or a dict of arrays."
        )
    try:
        return pl.DataFrame({str(name): _as_series(values) for name, values in source.items()})
    except pl.exceptions.ShapeError as error:
        raise InputError("its columns differ in length.") from error


def _as_series(values: Any) -> Any:
    """Through NumPy or lists, as polars would need pyarrow for pandas' own types."""
    if hasattr(values, "iloc"):
        if isinstance(values.dtype, np.dtype) and values.dtype != object:
            return values.to_numpy()
        values = values.astype(object).where(values.notna(), None).tolist()
    return values if np.isscalar(values) else pl.Series(values, strict=False)
