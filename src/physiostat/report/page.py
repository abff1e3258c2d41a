"""Self-contained HTML pages from a few kinds of block. All text is escaped."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl

from physiostat import __version__
from physiostat.report.theme import svg

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Caution:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class KeyFigures:
    """The few numbers that answer the question, formatted, by their labels."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Plot:
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Rows:
    """A table under its frame's column names. Rows past `most` are counted, not shown."""

    frame: pl.DataFrame
    caption: str = ""
    most: int = 60


@dataclass(frozen=True)
class Links:
    """Relative paths of neighbouring pages, by their labels."""

    targets: Mapping[str, str]


# A plain string is a paragraph.
Block = str | Caution | KeyFigures | Plot | Rows | Links


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def cell_text(value: Any) -> str:
    """A table cell: three significant digits, without cutting a whole number short."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
    return str(value)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("physiostat.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": svg, "cell": cell_text, "kind": lambda b: type(b).__name__}
    return environment.get_template("page.html")


def render_page(title: str, sections: Sequence[Section], simulated: bool = False) -> str:
    return _template().render(
        title=title, sections=sections, simulated=simulated, version=__version__
    )
