"""Delimited text as a grid of cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.grids import FILLED, LINE, SHORT
from physiostat.io.numbers import MISSING, decimal_mark

_HEAD_CHARACTERS = 2_000_000
_BULK_BYTES = 1_000_000
_BLOCK_BYTES = 8_000_000
_BETWEEN_CELLS = "\x1f"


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
