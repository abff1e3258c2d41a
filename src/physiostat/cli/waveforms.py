"""`physiostat ppv` and `physiostat waveforms`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from physiostat.cli.options import (
    Columns,
    Jobs,
    Out,
    Preset,
    Report,
    Scheduler,
    Seed,
    column_choices,
    comma_list,
    command_group,
    deliver,
)
from physiostat.errors import InputError

top_level = command_group("")
app = command_group("Simulated monitor recordings.")


@top_level.command()
def ppv(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="A waveform or beat table; several, or a folder, for a cohort."
        ),
    ],
    out: Out,
    resp: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Inspiration times, or a respiratory signal."),
    ] = None,
    rr: Annotated[
        float | None, typer.Option(metavar="N", help="The ventilator's breaths a minute.")
    ] = None,
    window: Annotated[
        str, typer.Option(metavar="S|all", help="A window's length in seconds.")
    ] = "30",
    step: Annotated[
        float, typer.Option(metavar="S", help="Seconds from one window to the next.")
    ] = 10.0,
    start: Annotated[
        float | None, typer.Option(metavar="S", help="Where the first window begins.")
    ] = None,
    end: Annotated[
        float | None, typer.Option(metavar="S", help="Where the last window ends.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COL,...", help="Columns that tell a table's recordings apart."),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="auto|sinus|af", help="'auto' chooses by each window's rhythm.")
    ] = "auto",
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    report: Report = True,
) -> None:
    """Pulse pressure variation from arterial pressure."""
    from physiostat import waveforms

    try:
        window_s = "all" if window.lower() == "all" else float(window)
    except ValueError:
        raise InputError(f"--window is {window!r}; it must be seconds or 'all'.") from None
    options: dict[str, Any] = {
        "resp": resp,
        "rr_per_min": rr,
        "window_s": window_s,
        "step_s": step,
        "start_s": start,
        "end_s": end,
        "by": comma_list(by),
        "model": model,
        "columns": column_choices(column),
        "preset": preset,
        "seed": seed,
        "jobs": jobs,
    }
    if len(files) == 1 and not files[0].is_dir() and scheduler is None:
        deliver(lambda: waveforms.ppv(files[0], **options), out, report)
    else:
        options |= {"out": out, "report": report, "scheduler": scheduler}
        deliver(lambda: waveforms.ppv_cohort(files, **options), out, report)


@app.command()
def simulate(
    out: Out,
    duration: Annotated[float, typer.Option(metavar="S", help="Length in seconds.")] = 300.0,
    rate: Annotated[float, typer.Option(metavar="HZ", help="Samples a second.")] = 125.0,
    ppv: Annotated[float, typer.Option(metavar="PCT", help="The true PPV.")] = 12.0,
    heart_rate: Annotated[float, typer.Option(metavar="N", help="Beats a minute.")] = 76.0,
    rr: Annotated[float, typer.Option(metavar="N", help="Breaths a minute.")] = 14.0,
    rhythm: Annotated[str, typer.Option(metavar="sinus|af", help="The heart's rhythm.")] = "sinus",
    artefacts: Annotated[
        bool, typer.Option("--artefacts", help="Add a flush and a zeroing.")
    ] = False,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Simulate arterial and venous pressure, ECG and airway pressure."""
    from physiostat import waveforms

    deliver(
        lambda: waveforms.simulate(
            duration_s=duration,
            rate_hz=rate,
            ppv_pct=ppv,
            heart_rate=heart_rate,
            rr_per_min=rr,
            rhythm=rhythm,
            artefacts=artefacts,
            seed=seed,
        ),
        out,
        report,
    )
