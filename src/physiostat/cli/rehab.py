"""`physiostat rehab`."""

from pathlib import Path
from typing import Annotated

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
    option,
)
from physiostat.errors import InputError

app = command_group("Oxygen uptake and exercise intensity in ventilated patients.")

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Tables of breaths, or cart exports.")
]
Smooth = Annotated[int, option("Breaths in a trailing mean.", "1|3|5|7")]
Quality = Annotated[
    str | None, option("Keep sessions of these qualities: good,reasonable.", "LEVEL,...")
]
Petco2 = Annotated[bool, typer.Option("--petco2/--no-petco2", help="Use end-tidal CO2.")]
Weight = Annotated[float | None, option("The patient's weight.", "KG", "--weight")]
Cuts = Annotated[str, option("Where low, medium and high begin, in mL/kg/min.", "A,B,C")]
StopAt = Annotated[float, option("The P(high) that says stop.", "P")]
Calibrate = Annotated[
    float, option("Pin each session's level with its first S seconds of VO2.", "S")
]
_CUTS = "5,7.5,10"


def _cuts(text: str) -> list[float]:
    try:
        return [float(cut) for cut in comma_list(text)]
    except ValueError:
        raise InputError(
            f"--cuts is {text!r}; it must be three numbers, such as {_CUTS}."
        ) from None


@app.command()
def fit(
    files: Files,
    out: Out,
    smooth: Smooth = 1,
    quality: Quality = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also fit each rolling mean, and the better sessions.")
    ] = False,
    petco2: Petco2 = True,
    weight: Weight = None,
    cuts: Cuts = _CUTS,
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Fit the model of oxygen uptake to breaths with measured VO2."""
    from physiostat.rehab import fitting

    deliver(
        lambda: fitting.fit(
            files,
            columns=column_choices(column),
            preset=preset,
            smooth=smooth,
            quality=quality,
            compare=compare,
            petco2=petco2,
            weight_kg=weight,
            cuts=_cuts(cuts),
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def validate(
    files: Files,
    out: Out,
    smooth: Smooth = 1,
    quality: Quality = None,
    petco2: Petco2 = True,
    weight: Weight = None,
    cuts: Cuts = _CUTS,
    stop_at: StopAt = 0.2,
    calibrate: Calibrate = 180,
    forecast_after: Annotated[
        float, option("Where the predictive check's forecast begins.", "S")
    ] = 1000,
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    report: Report = True,
) -> None:
    """Score the model on each patient, left out in turn."""
    from physiostat.rehab import validation

    deliver(
        lambda: validation.validate(
            files,
            columns=column_choices(column),
            preset=preset,
            smooth=smooth,
            quality=quality,
            petco2=petco2,
            weight_kg=weight,
            cuts=_cuts(cuts),
            stop_at=stop_at,
            calibrate_s=calibrate,
            forecast_after_s=forecast_after,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
        ),
        out,
        report,
    )


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder written by 'fit'.")],
    files: Files,
    out: Out,
    calibrate: Calibrate = 0,
    earlier: Annotated[
        list[Path] | None, option("The patient's earlier sessions, with VO2. Repeatable.", "FILE")
    ] = None,
    weight: Weight = None,
    cuts: Cuts = _CUTS,
    stop_at: StopAt = 0.2,
    column: Columns = None,
    report: Report = True,
) -> None:
    """Predict VO2 and intensity for each breath, from the ventilator."""
    from physiostat.rehab import prediction

    deliver(
        lambda: prediction.predict(
            model,
            files,
            columns=column_choices(column),
            calibrate_s=calibrate,
            earlier=earlier or None,
            weight_kg=weight,
            cuts=_cuts(cuts),
            stop_at=stop_at,
        ),
        out,
        report,
    )


@app.command()
def simulate(
    out: Out,
    patients: Annotated[int, option("How many patients.", "N")] = 37,
    sessions: Annotated[
        int | None, option("Sessions in all. [default: 2.8 a patient]", "N")
    ] = None,
    breaths: Annotated[int | None, option("Breaths in all. [default: 722 a session]", "N")] = None,
    cough_rate: Annotated[float, option("The share of breaths that are coughs.", "P")] = 0.01,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Simulate an ICU cohort, with its true parameters."""
    from physiostat.rehab import simulation

    deliver(
        lambda: simulation.simulate(
            patients=patients, sessions=sessions, breaths=breaths, cough_rate=cough_rate, seed=seed
        ),
        out,
        report,
    )
