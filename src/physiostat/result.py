"""What every analysis returns: the same few accessors, and the same files on disk."""

import html
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from physiostat import __version__
from physiostat.io.models import SavedModel
from physiostat.io.outputs import REPORT, Content, plain, write_results
from physiostat.io.provenance import Provenance
from physiostat.report.page import Block, Rows, Section, render_page
from physiostat.report.theme import theme

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    """Subclasses are frozen dataclasses, with `repr=False, eq=False`, that fill in the hooks."""

    title: ClassVar[str]
    provenance: Provenance = field(default_factory=Provenance)

    @abstractmethod
    def _findings(self) -> dict[str, Any]:
        """This analysis's part of `summary.json`. Estimates, arrays and frames may stand in it."""

    @abstractmethod
    def _headline(self) -> list[str]:
        """A few lines for the terminal."""

    @abstractmethod
    def _figure(self) -> "Figure":
        """The main figure."""

    @abstractmethod
    def _sections(self) -> list[Section]:
        """The report, without the account of the input."""

    def _saved_model(self) -> SavedModel | None:
        return None

    def _other_files(self) -> dict[str, Content]:
        return {}

    def tables(self) -> dict[str, pl.DataFrame]:
        """The tables that `save` writes, by file name without `.csv`."""
        return {}

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        source = self.provenance
        return plain(
            {
                "analysis": self.title,
                "physiostat": __version__,
                "simulated": source.simulated,
                **self._findings(),
                "inputs": [path.name for path in source.inputs],
                "left_out": source.left_out,
                "notes": source.notes,
            }
        )

    def plot(self) -> "Figure":
        """The main figure, as a Matplotlib figure."""
        with theme():
            figure = self._figure()
            if self.provenance.simulated:
                figure.supxlabel("Simulated data", x=0.995, ha="right", fontsize=8, color="grey")
            return figure

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        with theme():
            sections = [*self._sections(), *self._input_section()]
            return render_page(self.title, sections, self.provenance.simulated)

    def files_to_save(self, report: bool = True) -> dict[str, Content]:
        """What `save` writes beside the summary, by name."""
        files: dict[str, Content] = {f"{name}.csv": rows for name, rows in self.tables().items()}
        files |= self._other_files()
        if model := self._saved_model():
            files["model"] = model.files()
        if report:
            files[REPORT] = self.report()
        return files

    def save(self, out: str | os.PathLike[str], *, report: bool = True) -> Path:
        """Write `summary.json`, the tables, any model and `report.html` into the folder `out`."""
        write_results(Path(out), self.summary(), self.files_to_save(report), self.provenance.inputs)
        return Path(out)

    def _input_section(self) -> list[Section]:
        source = self.provenance
        blocks: list[Block] = [*source.notes]
        if names := [path.name for path in source.inputs]:
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            blocks.insert(0, f"Read from {', '.join(names[:12])}{more}.")
        if source.left_out:
            counts = {"Left out": list(source.left_out), "Count": list(source.left_out.values())}
            blocks.append(Rows(pl.DataFrame(counts)))
        return [Section("Input", blocks)] if blocks else []

    def __repr__(self) -> str:
        source = self.provenance
        lines = [*self._headline(), *source.notes]
        if source.left_out:
            counts = (f"{reason} ({count:,})" for reason, count in source.left_out.items())
            lines.append("Left out: " + "; ".join(counts))
        title = self.title + (" (simulated data)" if source.simulated else "")
        return "\n  ".join([title, *lines])

    def _repr_html_(self) -> str:
        page = html.escape(self.report())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'
