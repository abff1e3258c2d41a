"""Pulse pressure variation from one recording or beat table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from physiostat.errors import InputError, check_range
from physiostat.io.columns import Column
from physiostat.io.monitors import is_monitor_file
from physiostat.io.provenance import Provenance
from physiostat.io.signals import TIME, Recording, read_channels, signal_of
from physiostat.io.sources import is_path
from physiostat.io.tables import Source, locate_columns, source_name
from physiostat.waveforms.breaths import Breaths, breath_channels, breaths_in, read_breaths
from physiostat.waveforms.columns import ABP, BREATH_CHANNELS, INTERVALS, POSITION, PP, PPV_TABLE
from physiostat.waveforms.ppv_result import PpvResult
from physiostat.waveforms.track import Settings, Track, track_of_beats, track_of_pressure
from physiostat.waveforms.windows import analyse_windows, window_bounds, window_table

_BREATH_NAMES = [column.name for column in BREATH_CHANNELS]


def ppv(
    source: Source,
    *,
    resp: Source | None = None,
    rr_per_min: float | None = None,
    window_s: float | Literal["all"] = 30.0,
    step_s: float = 10.0,
    start_s: float | None = None,
    end_s: float | None = None,
    by: Sequence[str] = (),
    model: str = "auto",
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    seed: int = 0,
    jobs: int | None = None,
) -> PpvResult:
    """PPV with its interval over sliding windows.

    source: arterial pressure (`time_s, abp_mmHg`), or beats (`time_s, pp_mmHg[, resp_pos]`).
    resp: inspiration times, or a respiratory signal. With neither this nor `rr_per_min`, breaths
        come from a respiratory channel of `source`, or else from the pressure alone.
    by: columns that split a table into separate recordings.
    model: `sinus`, `af`, or `auto` to choose by each window's rhythm.
    """
    settings = settings_of(window_s, step_s, rr_per_min, model, preset, seed)
    if resp is not None and rr_per_min is not None:
        raise InputError("Give either --resp or --rr, not both.")
    for name, bound_s in (("start", start_s), ("end", end_s)):
        check_range(name, bound_s or 0, -1e12, 1e12)
    if start_s is not None and end_s is not None and not start_s < end_s:
        raise InputError(f"start is {start_s:g} and end is {end_s:g}; start must come first.")
    by, chosen = list(dict.fromkeys([by] if isinstance(by, str) else by)), dict(columns or {})
    if resp is not None:
        chosen = {name: choice for name, choice in chosen.items() if name not in _BREATH_NAMES}
    recording = _read(source, by, chosen, with_breaths=resp is None and rr_per_min is None)
    breaths = None if resp is None else read_breaths(resp, recording, columns or {})
    provenance = recording.provenance + (breaths.provenance if breaths else Provenance())

    keys, tracks, spans = [], [], []
    for key, part in _parts(recording, by):
        try:
            track, left_out = _track(
                part, breaths, settings, bool(set(chosen) & set(_BREATH_NAMES))
            )
        except InputError as error:
            where = "".join(f"{name} {value}: " for name, value in zip(by, key, strict=True))
            raise InputError(f"{where}{error}") from None
        provenance += left_out
        first_s, last_s = track.extent_s
        from_s = first_s if start_s is None else max(start_s, first_s)
        to_s = last_s if end_s is None else min(end_s, last_s)
        if from_s >= to_s and not by:
            raise InputError(
                f"--start and --end leave nothing: "
                f"the recording runs from {first_s:g} to {last_s:g} s."
            )
        bounds = window_bounds(from_s, max(to_s, from_s), settings)
        keys += [key] * len(bounds)
        spans += [(track, *pair) for pair in bounds]
        tracks.append((key, track))
    windows = analyse_windows(spans, settings, jobs)
    table = window_table(windows, settings)
    if by:
        labels = pl.DataFrame(keys, schema=dict.fromkeys(by, pl.String), orient="row")
        table = labels.hstack(table.drop(by, strict=False))
    return PpvResult(
        windows=table,
        beats=pl.concat(
            _beat_table(track, dict(zip(by, key, strict=True))) for key, track in tracks
        ),
        fitted=tuple(windows),
        settings=settings,
        by=tuple(by),
        provenance=provenance,
    )


def settings_of(
    window_s: float | Literal["all"] = 30.0,
    step_s: float = 10.0,
    rr_per_min: float | None = None,
    model: str = "auto",
    preset: str = "default",
    seed: int = 0,
    **_: object,
) -> Settings:
    """The checked settings among the options of `ppv`."""
    return Settings(
        None if window_s == "all" else window_s, step_s, rr_per_min, model, preset, seed
    )


def _read(source: Source, by: list[str], chosen: dict[str, str], with_breaths: bool) -> Recording:
    if reserved := set(by) & {
        TIME.name,
        "status",
        "model",
        "ppv_pct",
        *(c.name for c in PPV_TABLE),
    }:
        raise InputError(
            f"--by names {reserved.pop()!r}, a column of the analysis itself. Rename it."
        )
    monitor = is_path(source) and is_monitor_file(Path(str(source)))
    declared = [ABP] if monitor else [c for c in PPV_TABLE if c not in (*BREATH_CHANNELS, POSITION)]
    if with_breaths:
        declared += breath_channels(chosen) + [POSITION] * (not monitor)
    if PP.name in chosen:
        declared = [column for column in declared if column.name != ABP.name]
    recording = read_channels(
        source, declared, chosen, by=[Column(name, kind="text") for name in by]
    )
    if recording.table is not None and not {ABP.name, PP.name} & set(recording.table.columns):
        headers = ", ".join(map(repr, locate_columns(source, [TIME])[0][:40]))
        raise InputError(
            f"{source_name(source)}: no column was found for abp_mmHg (a waveform) or pp_mmHg "
            f"(beats). The columns are {headers}. Name one with --column abp_mmHg=HEADER."
        )
    return recording


def _parts(recording: Recording, by: list[str]) -> list[tuple[tuple[object, ...], Recording]]:
    if not by or recording.table is None:
        return [((), recording)]
    names = [name for name in (ABP.name, *_BREATH_NAMES) if name in recording.table]
    return [
        (
            key,
            replace(recording, table=rows, signals={name: signal_of(rows, name) for name in names}),
        )
        for key, rows in recording.table.partition_by(by, as_dict=True).items()
    ]


def _track(
    part: Recording, breaths: Breaths | None, settings: Settings, named_breaths: bool
) -> tuple[Track, Provenance]:
    guessed = breaths is None and not named_breaths
    rows_are_beats = (
        part.table is not None
        and PP.name in part.table
        and bool((part.table[TIME.name].diff() > 0.2).mode().all())
    )
    if ABP.name in part.signals and not rows_are_beats:
        breaths = breaths or breaths_in(part.signals)
        return track_of_pressure(part.signals[ABP.name], breaths, settings, guessed), Provenance()
    assert part.table is not None
    names = [c.name for c in (TIME, PP, POSITION, *INTERVALS) if c.name in part.table]
    beats = part.table.select(names)
    if not beats[PP.name].count():
        raise InputError("The beat table holds no pulse pressure.")
    track = track_of_beats(beats, breaths, settings)
    counts = Provenance().leaving_out("a beat with no pp_mmHg", beats[PP.name].null_count())
    if POSITION.name in beats:
        unplaced = beats[POSITION.name].is_null() & beats[PP.name].is_not_null()
        counts = counts.leaving_out("a beat with no resp_pos", int(unplaced.sum()))
    return track, counts


def _beat_table(track: Track, labels: dict[str, object]) -> pl.DataFrame:
    beats = track.beats.drop("rr1_s", "breath_s", strict=False)
    rest = pl.exclude("time_s", "pp_mmHg", *labels)
    rounded = beats.with_columns(pl.col(pl.Float64).fill_nan(None).round(6))
    return rounded.select(
        *(pl.lit(v, pl.String).alias(name) for name, v in labels.items()), "time_s", "pp_mmHg", rest
    )
