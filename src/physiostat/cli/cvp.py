"""`physiostat cvp`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from physiostat.cli.options import (
    Columns,
    Out,
    Preset,
    Report,
    Seed,
    column_choices,
    command_group,
    deliver,
)
from physiostat.errors import InputError

top_level = command_group("")


@top_level.command()
def cvp(
    file: Annotated[
        Path, typer.Argument(help="A table with time_s and cvp_mmHg, or a monitor's file.")
    ],
    out: Out,
    qrs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="QRS times, an ECG or an arterial pressure."),
    ] = None,
    resp: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Inspiration times or a respiratory signal.")
    ] = None,
    rr: Annotated[
        float | None, typer.Option(metavar="N", help="The ventilator's steady rate, per minute.")
    ] = None,
    start: Annotated[float | None, typer.Option(metavar="S", help="Start, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(metavar="S", help="End, in seconds.")] = None,
    compare: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="START END", help="A second section to compare with the first."),
    ] = None,
    preset: Preset = "default",
    adaptive: Annotated[
        bool | None,
        typer.Option(
            "--adaptive/--no-adaptive",
            help="Let the respiratory part turn sharply in places. [default: as the preset]",
        ),
    ] = None,
    ar1: Annotated[
        str | None,
        typer.Option(
            metavar="R|estimate",
            help="Correlation of neighbouring residuals. [default: estimate; published: 0]",
        ),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="G", help="Above 1, smooth more. [default: 1; published: 5]"),
    ] = None,
    column: Columns = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Split a venous pressure into cardiac and respiratory parts."""
    from physiostat.waveforms.venous import analysis

    deliver(
        lambda: analysis.cvp(
            file,
            qrs=qrs,
            resp=resp,
            rr_per_min=rr,
            start_s=start,
            end_s=end,
            compare_s=compare,
            columns=column_choices(column),
            preset=preset,
            adaptive=adaptive,
            ar1=_correlation(ar1),
            gamma=gamma,
            seed=seed,
        ),
        out,
        report,
    )


def _correlation(text: str | None) -> Any:
    try:
        return text if text in (None, "estimate") else float(str(text))
    except ValueError:
        raise InputError(f"--ar1 is {text!r}; it must be 'estimate' or a correlation.") from None
