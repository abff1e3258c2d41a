"""One look for every figure. Matplotlib is imported only when something is drawn."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A939B", "#1F2933"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY, INK)
BAND_ALPHA = 0.22
_DENSE_POINTS = 1500

_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E9ECEF",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "physiostat",
    "text.parse_math": False,  # A "$" in a user's label is text.
}
# Matplotlib's settings are global, so threads take turns.
_drawing = threading.RLock()


@contextmanager
def theme() -> Iterator[None]:
    """Figures are built and rendered inside this."""
    import matplotlib
    from cycler import cycler

    style: Any = _STYLE | {"axes.prop_cycle": cycler(color=COLOURS)}
    with _drawing, matplotlib.rc_context(style), warnings.catch_warnings():
        # The browser sets the text, with fonts that Matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Margins(NamedTuple):
    """Where the panels end, as shares of the figure, and the gaps between them."""

    left: float
    bottom: float
    right: float
    top: float
    wspace: float = 0.2
    hspace: float = 0.2


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    height: float = 3.2,
    width: float = 9.0,
    margins: Margins | None = None,
    **options: Any,
) -> "tuple[Figure, Any]":
    """A figure, sized in inches, and its axes. `options` go to `Figure.subplots`.

    margins: for a figure whose labels hardly vary. Measuring them takes half the drawing time.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout=None if margins else "constrained")
    if margins:
        figure.subplots_adjust(*margins)
    return figure, figure.subplots(rows, columns, **options)


def band(
    axes: "Axes",
    x: Any,
    centre: Any,
    low: Any,
    high: Any,
    colour: str = BLUE,
    label: str | None = None,
) -> None:
    """A line within its interval."""
    axes.fill_between(x, low, high, color=colour, alpha=BAND_ALPHA, linewidth=0)
    axes.plot(x, centre, color=colour, label=label)


def log_axis(axes: "Axes", which: Literal["x", "y"]) -> None:
    """A logarithmic axis with plain numbers on it."""
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def svg(figure: "Figure") -> str:
    """The figure as an inline `<svg>`, with dense layers as pixels to keep it small."""
    for axes in figure.axes:
        for line in axes.lines:
            if len(line.get_xydata()) > _DENSE_POINTS:  # type: ignore[arg-type]
                line.set_rasterized(True)
        for layer in axes.collections:
            points = len(layer.get_offsets()) + sum(map(len, layer.get_paths()))  # type: ignore[arg-type]
            if points > _DENSE_POINTS:
                layer.set_rasterized(True)
    text = io.StringIO()
    with theme():
        if engine := figure.get_layout_engine():  # Left to `savefig`, this costs a second drawing.
            engine.execute(figure)
            figure.set_layout_engine(None)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=130, metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
