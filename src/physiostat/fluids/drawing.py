"""Pieces of figures that several reports share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from physiostat.report.theme import BLUE, GREY
from physiostat.stats.estimate import Estimate
from physiostat.stats.roc import RocCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_intervals(
    axes: "Axes",
    estimates: Sequence[Estimate],
    rows: Sequence[float],
    colour: str = BLUE,
    label: str | None = None,
) -> None:
    """Points with horizontal intervals."""
    axes.hlines(rows, [e.low for e in estimates], [e.high for e in estimates], color=colour)
    axes.plot([e.estimate for e in estimates], rows, "o", color=colour, label=label)


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    """Label rows 0, 1, … from the top."""
    axes.set_yticks(range(len(names)), [name[:50] for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def dodge(position: int, count: int) -> float:
    """The offset that keeps one of `count` series apart within a row."""
    return (position - (count - 1) / 2) * min(0.22, 0.7 / count)


def draw_rocs(axes: "Axes", curves: Sequence[tuple[str, RocCurve, str]]) -> None:
    """Each curve comes with its label and colour."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for name, curve, colour in curves:
        axes.plot(1 - curve.specificity, curve.sensitivity, color=colour, label=name)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(loc="lower right")
