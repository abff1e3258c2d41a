"""PPV for many recordings: one table, an index, and a run that can resume."""

import hashlib
import io
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from physiostat import __version__
from physiostat.errors import InputError
from physiostat.io.monitors import MONITOR_SUFFIXES, companion_files, segment_headers
from physiostat.io.outputs import REPORT, Content, json_text, replace_results
from physiostat.io.provenance import Provenance
from physiostat.report.page import Block, Caution, KeyFigures, Links, Plot, Rows, Section
from physiostat.report.theme import BLUE, new_figure
from physiostat.result import Result
from physiostat.waveforms.analysis import ppv, settings_of
from physiostat.waveforms.ppv_result import VALIDITY, overview, status_counts
from physiostat.waveforms.windows import window_table
from physiostat.work import run_tasks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", *MONITOR_SUFFIXES)
RECORDINGS = "recordings"
_QUOTED = r"""(?<!\w)['"].*['"]"""
_DONE = "done.json"


@dataclass(frozen=True)
class _Outcome:
    """One file's windows with the summary and files of its folder, or why there are none."""

    windows: pl.DataFrame | None = None
    error: str | None = None
    provenance: Provenance = Provenance()
    to_save: tuple[dict[str, Any], dict[str, Content]] | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PpvCohortResult(Result):
    """`windows` has every file's windows; `files` has a row a file, with any `error`."""

    title = "Pulse pressure variation in a cohort"
    windows: pl.DataFrame
    files: pl.DataFrame
    reports: dict[str, str]
    resumed: int

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"windows": self.windows, "files": self.files}

    @property
    def _failed(self) -> pl.DataFrame:
        return self.files.filter(pl.col("error").is_not_null())

    def _findings(self) -> dict[str, Any]:
        failed = dict(self._failed.select("file", "error").rows())
        return {"n_files": self.files.height, "failed": failed, **overview(self.windows)}

    def _key_figures(self) -> dict[str, str]:
        facts = overview(self.windows)
        return {
            "Files read": f"{self.files.height - self._failed.height} of {self.files.height}",
            "Files with a PPV": str(self.files["median_ppv_pct"].count()),
            "Windows with a PPV": f"{facts['n_ok']:,} of {facts['n_windows']:,}",
        }

    def _headline(self) -> list[str]:
        lines = [f"{label}: {value}" for label, value in self._key_figures().items()]
        lines += [f"Kept from an earlier run: {self.resumed}"] * bool(self.resumed)
        return lines + [f"Not read: {error}" for error in self._failed["error"].head(10)]

    def _figure(self) -> "Figure":
        ppv_pct = pl.col("ppv_pct")
        spread = (
            self.windows.drop_nulls("ppv_pct")
            .group_by("file")
            .agg(
                low=ppv_pct.quantile(0.25, "linear"),
                median=ppv_pct.median(),
                high=ppv_pct.quantile(0.75, "linear"),
            )
            .sort("median", "file")
        )
        figure, axes = new_figure(height=min(1.4 + 0.22 * spread.height, 9))
        axes.hlines(range(spread.height), spread["low"], spread["high"], color=BLUE, alpha=0.5)
        axes.plot(spread["median"], range(spread.height), "o", color=BLUE)
        if spread.height <= 35:
            axes.set_yticks(range(spread.height), [name[-40:] for name in spread["file"]])
        axes.set(xlabel="PPV (%)", xlim=(0, None))
        return figure

    def _sections(self) -> list[Section]:
        opening: list[Block] = [KeyFigures(self._key_figures())]
        if self._failed.height:
            failed = self._failed.select(File="file", Reason="error")
            opening += [Caution(f"Files that could not be read: {failed.height}."), Rows(failed)]
        opening += [
            Plot(self._figure(), "Each file's median PPV, and the middle half of its windows."),
            VALIDITY,
        ]
        labels = {
            "file": "File",
            "n_windows": "Windows",
            "n_ok": "With a PPV",
            "n_af": "Irregular",
            "median_ppv_pct": "Median PPV (%)",
        }
        listing = Rows(self.files.select(*labels).rename(labels), most=500)
        return [
            Section("", opening),
            Section("Files", [listing, Links(self.reports)]),
            Section("Windows", [Rows(status_counts(self.windows))]),
        ]


def ppv_cohort(
    sources: Sequence[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    report: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> PpvCohortResult:
    """`ppv(file, **options)` for each file, and for every recording under each folder.

    out: each file's own results go under `out/recordings` as soon as they are ready. A later
        call takes them from there, if neither the file nor the options have changed.
    scheduler: a Dask cluster whose workers see the files under the same paths.
    """
    if options.get("resp") is not None:
        raise InputError(
            "--resp belongs to one recording. In a cohort, each file holds its own channel."
        )
    if "file" in options.get("by", ()):
        raise InputError("--by names 'file', which a cohort's table uses for the file's name.")
    settings = settings_of(**options)
    folder = None if out is None else Path(out)
    paths = _recordings([sources] if isinstance(sources, str | os.PathLike) else sources, folder)
    keys = {name: _fingerprint(path, [options, report]) for name, path in paths.items()}
    homes = {name: f"{RECORDINGS}/{_folder_name(name)}" for name in paths}
    outcomes = {}
    for name in paths if folder else ():
        if earlier := _earlier_outcome(Path(str(folder), homes[name]), keys[name]):
            outcomes[name] = earlier
    resumed, pending = len(outcomes), [name for name in paths if name not in outcomes]
    task = partial(_analyse, options=options, keep_files=folder is not None, report=report)
    results = run_tasks(
        task, [paths[name] for name in pending], label="Recordings", jobs=jobs, scheduler=scheduler
    )
    for name, outcome in zip(pending, results, strict=True):
        outcomes[name] = replace(outcome, to_save=None)
        if folder and outcome.to_save:
            _keep(folder / homes[name], outcome, keys[name])
    read = {name: windows for name in paths if (windows := outcomes[name].windows) is not None}
    if not read:
        raise InputError(
            f"None of the {len(paths)} files could be read. {outcomes[pending[0]].error}"
        )
    counts = ("n_windows", "n_ok", "n_af", "median_ppv_pct")
    facts = {name: overview(read.get(name, window_table([], settings))) for name in paths}
    files = pl.DataFrame(
        [(name, *(facts[name][count] for count in counts), outcomes[name].error) for name in paths],
        schema={
            "file": pl.String,
            **dict.fromkeys(counts[:3], pl.Int64),
            counts[3]: pl.Float64,
            "error": pl.String,
        },
        orient="row",
    )
    return PpvCohortResult(
        windows=pl.concat(
            rows.select(pl.lit(name).alias("file"), pl.all()) for name, rows in read.items()
        ),
        files=files,
        reports={name: f"{homes[name]}/{REPORT}" for name in read if folder and report},
        resumed=resumed,
        provenance=_pooled(paths, outcomes),
    )


def _pooled(paths: dict[str, Path], outcomes: dict[str, _Outcome]) -> Provenance:
    parts = {name: outcomes[name].provenance for name in paths}
    notes = [f"{name}: {note}" for name, part in parts.items() for note in part.notes]
    more = [f"{len(notes) - 20} more notes are in the files' own summaries."] * (len(notes) > 20)
    return Provenance(
        tuple(paths.values()),
        dict(sum((Counter(part.left_out) for part in parts.values()), Counter())),
        (*notes[:20], *more),
        any(part.simulated for part in parts.values()),
    )


def _recordings(sources: Sequence[str | os.PathLike[str]], out: Path | None) -> dict[str, Path]:
    """Each recording once, named by its path below the folder that all share."""
    paths = []
    for source in (Path(source).resolve() for source in sources):
        if not source.is_dir():
            paths.append(source)
            continue
        if out is not None and out.resolve() == source:
            raise InputError(f"--out is the folder of recordings, {out}. Choose another.")
        inside = sorted(
            p for p in source.rglob("*") if p.suffix.lower() in _SUFFIXES and p.is_file()
        )
        segments = {segment for path in inside for segment in segment_headers(path)}
        results = {p.parent for p in inside if p.name == "windows.csv"} - {source}
        results |= set() if out is None else {out.resolve()}
        paths += [
            p
            for p in inside
            if p not in segments and results.isdisjoint(p.parents) and not p.name.startswith(".")
        ]
    if not paths:
        raise InputError(f"No recording was found. Looked for: {', '.join(_SUFFIXES)}.")
    root = os.path.commonpath([path.parent for path in paths])
    return {path.relative_to(root).as_posix(): path for path in paths}


def _folder_name(name: str) -> str:
    readable = "".join(c if c.isalnum() or c in "-_" else "_" for c in name)[-60:]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _fingerprint(path: Path, options: object) -> str:
    stats = [part.stat() for part in (path, *companion_files(path)) if part.exists()]
    facts = [__version__, str(path), options, [(stat.st_size, stat.st_mtime_ns) for stat in stats]]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def _analyse(path: Path, options: dict[str, Any], keep_files: bool, report: bool) -> _Outcome:
    try:
        result = ppv(path, jobs=1, **options)
    except InputError as error:
        # A message may quote the file's title cells, and so a patient's name; this one is saved.
        message, quoted = re.subn(_QUOTED, "…", str(error).removeprefix(f"{path.name}: "))
        return _Outcome(
            error=f"{path.name}: {message}" + " Run it alone to see more." * bool(quoted)
        )
    to_save = (result.summary(), result.files_to_save(report)) if keep_files else None
    return _Outcome(result.windows, None, replace(result.provenance, inputs=()), to_save)


def _keep(home: Path, outcome: _Outcome, key: str) -> None:
    """The marker goes first and comes back last, so a folder with one is whole."""
    assert outcome.to_save is not None and outcome.windows is not None
    (home / _DONE).unlink(missing_ok=True)
    exact = io.BytesIO()
    outcome.windows.write_parquet(exact)
    marker = json_text({"key": key, "provenance": outcome.provenance})
    summary, files = outcome.to_save
    replace_results(home, summary, {**files, "windows.parquet": exact.getvalue(), _DONE: marker})


def _earlier_outcome(home: Path, key: str) -> _Outcome | None:
    try:
        marker = json.loads((home / _DONE).read_bytes())
        if marker["key"] != key:
            return None
        return _Outcome(
            pl.read_parquet((home / "windows.parquet").read_bytes()),
            None,
            Provenance(**marker["provenance"]),
        )
    except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
        return None
