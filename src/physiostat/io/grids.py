"""A file or frame as a grid of cells, before any header or meaning is known."""

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.numbers import MISSING, decimal_mark

LINE = "__line"
SHORT = "__short"
_SEPARATORS = (",", ";", "\t", "|", " ")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_CHARACTERS = 2_000_000
_BULK_BYTES = 1_000_000


class Grid(Protocol):
    """`head` holds the first rows as text; `body` gives chosen columns from a row on.

    Body columns are named by position. `LINE` numbers the rows as an editor would, and
    `SHORT` marks lines with too few cells to be data.
    """

    @property
    def head(self) -> list[list[str]]: ...
    @property
    def sheet(self) -> str: ...
    def body(
        self, first_row: int, positions: Sequence[int], width: int, text: set[int]
    ) -> pl.DataFrame: ...


@dataclass
class FrameGrid:
    """A worksheet, whose header is among its rows, or a frame, whose header is its names."""

    frame: pl.DataFrame
    named: bool
    sheet: str = ""

    def __post_init__(self) -> None:
        rows = self.frame.head(limits.HEADER_SEARCH_ROWS).rows()
        self.head = [self.frame.columns] if self.named else []
        self.head += [["" if cell is None else str(cell).strip() for cell in row] for row in rows]

    def body(
        self, first_row: int, positions: Sequence[int], width: int, text: set[int]
    ) -> pl.DataFrame:
        return self.frame.slice(first_row - self.named).select(
            *(pl.nth(position).alias(str(position)) for position in positions),
            (pl.int_range(pl.len(), dtype=pl.UInt32) + first_row + 1).alias(LINE),
            pl.lit(False).alias(SHORT),
        )


@dataclass
class TextGrid:
    """UTF-8 text with newline line ends, split at one separator."""

    data: bytes
    separator: str
    sheet: str = ""

    def __post_init__(self) -> None:
        start = self.data[:_HEAD_CHARACTERS].decode(errors="ignore")
        reader = self._rows(io.StringIO(start))
        self.head: list[list[str]] = []
        self._lines_before = [0]
        try:
            for row in islice(reader, limits.HEADER_SEARCH_ROWS):
                if self.separator == " ":  # In "Time (s) ABP", the unit is no column.
                    row = (
                        re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", " ".join(row))
                        if row[1:] and row[0][:1].isalpha()
                        else row
                    )
                self.head.append([cell.strip() for cell in row])
                self._lines_before.append(reader.line_num)
        except csv.Error:
            pass  # Not this separator's file, or a fault that `body` reports with its line.

    def _rows(self, lines: Any) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def body(
        self, first_row: int, positions: Sequence[int], width: int, text: set[int]
    ) -> pl.DataFrame:
        if len(self.data) > _BULK_BYTES:
            bulk = self._regular_body(first_row, positions, width, text)
            if bulk is not None:
                return bulk
        schema: dict[str, Any] = {str(position): pl.String for position in positions}
        schema |= {LINE: pl.UInt32, SHORT: pl.Boolean}
        rows = self._checked_rows(self._lines_before[first_row], positions, width)
        parts = [pl.DataFrame(schema=schema)]
        while chunk := list(islice(rows, 100_000)):
            parts.append(pl.DataFrame(chunk, schema=schema, orient="row"))
        return pl.concat(parts)

    def _checked_rows(self, skip: int, positions: Sequence[int], width: int) -> Iterator[list[Any]]:
        lines = io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8", newline="")
        reader = self._rows(islice(lines, skip, None))
        last_line = self.data.count(b"\n") + 1
        line = skip
        try:
            for row in reader:
                first_line, line = line + 1, reader.line_num + skip
                if line > first_line and self._swallows_rows(row, line >= last_line - 1, width):
                    raise InputError(f"line {first_line} opens a quotation mark that runs on.")
                comment = bool(row) and row[0].startswith("# ")
                # Spaces mark no empty cell, so with one missing the others cannot be placed.
                shifted = (
                    self.separator == " "
                    and 1 < len("\t".join(row).split()) < width
                    and line < last_line
                )
                if (shifted or "".join(row[width:]).strip()) and not comment:
                    raise InputError(
                        f"line {line} has {len(row)} cells but the header has {width}. "
                        "Is there a decimal comma or an unquoted separator in it?"
                    )
                cut_off = line == last_line and len(row) < width
                short = 2 * len(row) <= width > 2 or cut_off or comment
                cells = [row[i] if i < len(row) else None for i in positions]
                yield [
                    *cells,
                    line,
                    (short or not any(cells)) and any(cell.strip(" -=_*") for cell in row),
                ]
        except csv.Error as error:
            raise InputError(f"line {line + 1} cannot be read: {error}.") from error

    def _swallows_rows(self, row: list[str], at_end: bool, width: int) -> bool:
        """Whether a cell of several lines is a stray quotation mark and the rows after it."""
        later_lines = [line for cell in row for line in cell.split("\n")[1:]]
        like_rows = sum(line.count(self.separator) >= max(width - 1, 1) for line in later_lines)
        return (
            like_rows > 1 or (at_end and row[-1].endswith("\n")) or (like_rows == 1 and width > 3)
        )

    def _regular_body(
        self, first_row: int, positions: Sequence[int], width: int, text: set[int]
    ) -> pl.DataFrame | None:
        """A large file at polars' speed; None if any line needs a closer look."""
        sample = [row for row in self.head[first_row:] if len(row) == width]
        if not sample or self.separator == " ":
            return None
        cells = pl.Series(
            [row[i] for row in sample for i in positions if i not in text], dtype=pl.String
        )
        comma = self.separator != "," and decimal_mark(cells) == ","
        number = re.compile(r"-?\d+(,\d+)?|" if comma else r"-?\d+(\.\d+)?(e[-+]?\d+)?|")
        schema: dict[str, Any] = {str(i): pl.String for i in range(width)}
        for i in set(positions) - text:
            if all(number.fullmatch(row[i]) or row[i].lower() in MISSING for row in sample):
                schema[str(i)] = pl.Float64
        skip = self._lines_before[first_row]
        lines = self.data.count(b"\n") - skip + (not self.data.endswith(b"\n"))
        limits.check_limit("cells", lines * len(positions), limits.MAX_CELLS, "Split the file.")
        stream = io.BytesIO(self.data)
        header_separators = sum(
            line.count(self.separator.encode()) for line in islice(stream, skip)
        )
        if self.data.count(self.separator.encode()) - header_separators != lines * (width - 1):
            return None
        try:
            frame = pl.read_csv(
                self.data,
                has_header=False,
                skip_lines=skip,
                separator=self.separator,
                schema=schema,
                columns=sorted(positions),
                decimal_comma=comma,
                null_values=["NA", "N/A", "?", "-", "--", "---"],
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.height != lines:
            return None
        return frame.with_row_index(LINE, skip + 1).with_columns(pl.lit(False).alias(SHORT))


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
            size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
            limits.check_limit(
                "bytes once unpacked", size, limits.MAX_WORKBOOK_BYTES, "Save it as CSV."
            )
        book = fastexcel.read_excel(content)
        sheets = (
            book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names
        )
        return [FrameGrid(sheet.to_polars(), named=False, sheet=sheet.name) for sheet in sheets]
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError("the workbook is damaged, cut short or locked with a password.") from error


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
