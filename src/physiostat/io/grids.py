"""A file or frame as a grid of cells, before any header or meaning is known."""

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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
FILLED = "__filled"
_SEPARATORS = (",", ";", "\t", "|", " ")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_CHARACTERS = 2_000_000
_BULK_BYTES = 1_000_000
_BLOCK_BYTES = 8_000_000
_BETWEEN_CELLS = "\x1f"


class Grid(Protocol):
    """`head` holds the first rows as text; `body` gives chosen columns from a row on.

    Body columns are named by position. `LINE` numbers the rows as an editor would, and
    `SHORT` marks lines with too few cells to be data. Where it is short or the chosen cells are
    empty, `FILLED` counts a row's cells that hold more than a rule, such as `-----`.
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
        filled = pl.lit(0) if self.named else pl.sum_horizontal(pl.all().is_not_null())
        return self.frame.slice(first_row - self.named).select(
            *(pl.nth(position).alias(str(position)) for position in positions),
            (pl.int_range(pl.len(), dtype=pl.UInt32) + first_row + 1).alias(LINE),
            pl.lit(False).alias(SHORT),
            filled.alias(FILLED),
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
        skip = self._lines_before[first_row]
        cells = (self._last_line - skip) * len(positions)
        limits.check_limit("cells", cells, limits.MAX_CELLS, "Split the file.")
        if len(self.data) > _BULK_BYTES:
            bulk = self._regular_body(first_row, positions, width, text)
            if bulk is not None:
                return bulk
        stream = io.BytesIO(self.data)
        start = sum(map(len, islice(stream, skip)))
        if self.separator == " " or self.data.find(b'"', start) >= 0:
            blocks, separator = self._unquoted_lines(stream, skip, width), _BETWEEN_CELLS
        else:
            blocks, separator = _plain_lines(stream, skip), self.separator
        return pl.concat(self._cells(block, separator, positions, width) for block in blocks)

    @cached_property
    def _last_line(self) -> int:
        return self.data.count(b"\n") + 1

    def _cells(
        self, lines: pl.DataFrame, separator: str, positions: Sequence[int], width: int
    ) -> pl.DataFrame:
        """The chosen cells of `lines`. A line whose cells cannot be placed is refused."""
        text, row, count = pl.col("text"), pl.col("row"), pl.col("row").list.len()
        lines = lines.filter(text != "").with_columns(row=text.str.split(separator))
        comment, is_last = text.str.contains("^ *# "), pl.col(LINE) == self._last_line
        mark = f"\\x{ord(separator):02x}"
        misplaced = (
            pl.when(count > width)
            .then(text)
            .str.contains(f"^(?:[^{mark}]*{mark}){{{width}}}(?s:.)*[^\\s{mark}]")
        )
        if self.separator == " ":
            # Spaces mark no empty cell, so with one missing the others cannot be placed.
            words = text.str.count_matches(f"[^\\s{mark}]+")
            misplaced |= words.is_between(2, width - 1) & ~is_last
        for line, cells in lines.filter(misplaced & ~comment).select(LINE, count).head(1).rows():
            raise InputError(
                f"line {line} has {cells} cells but the header has {width}. "
                "Is there a decimal comma or an unquoted separator in it?"
            )
        short = ((2 * count <= width) & (width > 2)) | (is_last & (count < width)) | comment
        chosen = [row.list.get(i, null_on_oob=True).alias(str(i)) for i in positions]
        empty = pl.all_horizontal(cell.fill_null("").str.strip_chars() == "" for cell in chosen)
        filled = pl.when(short | empty).then(text).str.count_matches(f"[^{mark} =_*-][^{mark}]*")
        return lines.select(*chosen, LINE, short.alias(SHORT), filled.fill_null(0).alias(FILLED))

    def _unquoted_lines(self, stream: io.BytesIO, skip: int, width: int) -> Iterator[pl.DataFrame]:
        """Blocks of rows without their quotation marks, and `_BETWEEN_CELLS` as the separator."""
        reader = self._rows(io.TextIOWrapper(stream, encoding="utf-8", newline=""))
        line, block = skip, {}
        try:
            for row in reader:
                first_line, line = line + 1, reader.line_num + skip
                if line > first_line and self._swallows_rows(
                    row, line >= self._last_line - 1, width
                ):
                    raise InputError(f"line {first_line} opens a quotation mark that runs on.")
                block[line] = _BETWEEN_CELLS.join(row)
                if len(block) * width > _BULK_BYTES:
                    yield _numbered(list(block), list(block.values()))
                    block = {}
        except csv.Error as error:
            raise InputError(f"line {line + 1} cannot be read: {error}.") from error
        yield _numbered(list(block), list(block.values()))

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
        lines = self._last_line - skip - self.data.endswith(b"\n")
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
        if (
            frame.height != lines
            or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
        ):
            return None
        return frame.with_row_index(LINE, skip + 1).with_columns(**{SHORT: False, FILLED: 0})


def _numbered(numbers: Any, lines: Any) -> pl.DataFrame:
    return pl.DataFrame({LINE: numbers, "text": lines}, {LINE: pl.UInt32, "text": pl.String})


def _plain_lines(stream: io.BytesIO, skip: int) -> Iterator[pl.DataFrame]:
    """Blocks of the lines that are left in `stream`; an empty block last."""
    while True:
        block = (stream.read(_BLOCK_BYTES) + stream.readline()).decode()
        lines = pl.Series([block]).str.split("\n")[0]
        yield _numbered(np.arange(len(lines)) + skip + 1, lines)
        skip += len(lines) - 1
        if not block:
            return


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
