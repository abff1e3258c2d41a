"""A file or frame as a grid of cells, before any header or meaning is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from physiostat.io import limits

LINE = "__line"
SHORT = "__short"
FILLED = "__filled"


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
