"""The result of `ppv`, and its report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.report.page import Block, Caution, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import theme
from physiostat.result import Result
from physiostat.waveforms import ppv_figures
from physiostat.waveforms.beats import OK
from physiostat.waveforms.screens import TOO_UNCERTAIN
from physiostat.waveforms.track import AF, Settings
from physiostat.waveforms.window import Window

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VALIDITY = (
    "PPV says something about fluid responsiveness only under controlled ventilation, with no "
    "breathing effort and a closed chest. It falls with tidal volume. None of this can be "
    "checked from the pressure."
)


def overview(windows: pl.DataFrame) -> dict[str, Any]:
    """Counts and medians over a table of windows."""
    ok = windows.filter(status=OK)
    return {
        "n_windows": windows.height,
        "n_ok": ok.height,
        "n_af": ok.filter(model=AF).height,
        "median_ppv_pct": ok["ppv_pct"].median(),
        "median_ppv_classic_pct": ok["ppv_classic_pct"].median(),
        "status": dict(status_counts(windows).rows()),
    }


def status_counts(windows: pl.DataFrame) -> pl.DataFrame:
    counts = windows.group_by(Status="status").len("Windows")
    return counts.sort("Windows", "Status", descending=[True, False])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PpvResult(Result):
    """`windows` and `beats` are the tables; `fitted` holds a `Window` for each row of the first."""

    title = "Pulse pressure variation"
    windows: pl.DataFrame
    beats: pl.DataFrame
    fitted: tuple[Window, ...]
    settings: Settings
    by: tuple[str, ...] = ()

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"windows": self.windows, "beats": self.beats}

    def plot_window(self, index: int) -> "Figure":
        """The four panels of the fit in row `index` of `windows`."""
        window = self._window(index)
        if window.status != OK:
            raise InputError(f"Window {index} has no fit: {window.status}.")
        with theme():
            return ppv_figures.four_panels(window, window.fit_in_full(self.settings))

    def plot_trace(self, index: int) -> "Figure":
        """The pressure and its beats in row `index` of `windows`, whatever its status."""
        with theme():
            return ppv_figures.close_up(self._window(index))

    def _window(self, index: int) -> Window:
        check_range("window", index, 0, len(self.fitted) - 1)
        return self.fitted[index]

    def _typical(self) -> int | None:
        """The row of the window with the median PPV."""
        ok = self.windows.with_row_index("__row").filter(status=OK).sort("ppv_pct", "__row")
        return ok["__row"][ok.height // 2] if ok.height else None

    def _findings(self) -> dict[str, Any]:
        findings = {
            "settings": self.settings,
            "n_beats": self.beats.height,
            **overview(self.windows),
        }
        if len(self.fitted) == 1:
            findings["ppv_pct"] = self.fitted[0].ppv_pct
        return findings

    def _key_figures(self) -> dict[str, str]:
        facts, ok = overview(self.windows), self.windows.filter(status=OK)
        figures = {"Windows with a PPV": f"{facts['n_ok']:,} of {facts['n_windows']:,}"}
        if ok.height == 1:
            only = next(window for window in self.fitted if window.status == OK)
            figures = {"PPV (%)": f"{only.ppv_pct:.1f}"} | figures
        elif ok.height:
            spread = f"{ok['ppv_pct'].quantile(0.25):.1f} to {ok['ppv_pct'].quantile(0.75):.1f}"
            figures = {
                "Median PPV": f"{facts['median_ppv_pct']:.1f}%",
                "Middle half of windows": f"{spread}%",
            } | figures
        if facts["median_ppv_classic_pct"] is not None:
            figures["Classic PPV, median"] = f"{facts['median_ppv_classic_pct']:.1f}%"
        return figures

    def _headline(self) -> list[str]:
        lines = [f"{label}: {value}" for label, value in self._key_figures().items()]
        refused = status_counts(self.windows.filter(pl.col("status") != OK)).rows()
        return lines + ["No PPV: " + "; ".join(f"{why} ({n:,})" for why, n in refused)] * bool(
            refused
        )

    def _figure(self) -> "Figure":
        if self.by:
            return ppv_figures.ranked(self.windows)
        return ppv_figures.whole_recording(self.fitted, self.windows)

    def _sections(self) -> list[Section]:
        facts = overview(self.windows)
        opening: list[Block] = [KeyFigures(self._key_figures())]
        if not facts["n_ok"]:
            opening.append(
                Caution("No window could be trusted, so there is no PPV. The reasons are below.")
            )
        if facts["n_af"]:
            opening.append(
                Caution(
                    f"The rhythm is irregular in {facts['n_af']} of the windows with a "
                    "PPV. There, the effect of the two preceding beat intervals is taken "
                    "out, and classic PPV is not given."
                )
            )
        if facts["status"].get(TOO_UNCERTAIN, 0) > facts["n_ok"]:
            opening.append(
                Caution(
                    "Many windows were too uncertain. A longer window may help, "
                    "above all in an irregular rhythm."
                )
            )
        if self.settings.published:
            opening.append(
                Caution("These are the published models, whose intervals are too narrow.")
            )
        caption = (
            "Every window with a PPV, from lowest to highest, with its interval."
            if self.by
            else "Shaded stretches are in no window with a PPV. A PPV is at its window's centre."
        )
        sections = [Section("", [*opening, Plot(self._figure(), caption), VALIDITY])]
        if (typical := self._typical()) is not None:
            sections.append(self._window_section(typical))
        return [*sections, Section("All windows", self._window_tables())]

    def _window_section(self, index: int) -> Section:
        window, row = self.fitted[index], self.windows.row(index, named=True)
        where = "".join(f"{name} {row[name]}, " for name in self.by)
        blocks: list[Block] = [
            f"The window with the median PPV: {where}{window.start_s:.0f} to {window.end_s:.0f} s. "
            f"PPV {window.ppv_pct:.1f}% from {len(window.used)} beats at "
            f"{60 / window.breath_s:.0f} breaths a minute, "
            f"with breaths taken from {window.breaths_from}."
        ]
        if window.track.pressure is not None:
            blocks.append(
                Plot(
                    self.plot_trace(index), "Pulse pressure is each peak less the trough before it."
                )
            )
        caption = (
            "Pulse pressure is split into a part that repeats with each breath and a slow trend. "
            "PPV is the height of the respiratory curve as a share of the mean pulse pressure."
        )
        return Section("One window", [*blocks, Plot(self.plot_window(index), caption)])

    def _window_tables(self) -> list[Block]:
        labels = {
            "start_s": "Start (s)",
            "n_beats": "Beats",
            "rr_per_min": "Breaths/min",
            "ppv_pct": "PPV (%)",
            "ppv_low_pct": "Low",
            "ppv_high_pct": "High",
            "ppv_classic_pct": "Classic (%)",
            "model": "Model",
            "status": "Status",
        }
        shown = self.windows.select(pl.col(*dict.fromkeys([*self.by, *labels])))
        shown = shown.with_columns(pl.col(pl.Float64).round(1))
        shown = shown.rename(
            {k: v for k, v in labels.items() if k not in self.by and v not in self.by}
        )
        return [Rows(status_counts(self.windows)), Rows(shown, "All are in windows.csv.", most=15)]
