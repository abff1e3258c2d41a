"""`physiostat perfusion`."""

from pathlib import Path
from typing import Annotated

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
    option,
)

app = command_group("Oxygen extraction on cardiopulmonary bypass.")


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="One long pump record, or a file an operation."),
]
Patients = Annotated[
    Path | None,
    option("A table with a row an operation: height, weight, age, groups.", "FILE"),
]
_HUFNER = option("Oxygen that haemoglobin carries, in mL/g.", "X", "--hufner")


@app.command()
def simulate(
    out: Out,
    operations: Annotated[int, option("How many operations.", "N")] = 200,
    minutes: Annotated[int, option("Their mean length.", "N")] = 120,
    k: Annotated[float, option("The true k.")] = 0.03,
    q10: Annotated[float, option("The true Q10.")] = 2.4,
    demand_sd: Annotated[float, option("SD of log demand between patients.")] = 0.25,
    sensor_sd: Annotated[float, option("SD of SvO2 noise, in points.")] = 0.5,
    variance_sd: Annotated[float, option("SD of log sigma between patients.")] = 0.2,
    feedback: Annotated[float, option("Share of flow added a point of SvO2 under 75%.")] = 0.0,
    interruptions: Annotated[bool, typer.Option(help="Arrests, gaps and dropouts.")] = True,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Simulate a paediatric cohort with known parameters."""
    from physiostat.perfusion import simulation

    deliver(
        lambda: simulation.simulate(
            operations,
            minutes=minutes,
            k=k,
            q10=q10,
            demand_sd=demand_sd,
            sensor_sd_pct=sensor_sd,
            variance_sd=variance_sd,
            feedback=feedback,
            interruptions=interruptions,
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def fit(
    files: Files,
    out: Out,
    preset: Preset = "default",
    lags: Annotated[str, option("Minutes of history.", "N|auto")] = "7",
    max_lags: Annotated[int, option("The longest history to compare.", "N")] = 20,
    by: Annotated[str | None, option("Also fit each group of this column.", "COL")] = None,
    patients: Patients = None,
    age_weight: Annotated[
        bool, typer.Option("--age-weight", help="Let demand depend on age and weight.")
    ] = False,
    spline: Annotated[
        bool, typer.Option("--spline", help="Let demand follow a spline of temperature.")
    ] = False,
    split: Annotated[float, option("Temperature between the two bands, in C.")] = 28.0,
    sensor_sd: Annotated[
        float | None, option("SD of SvO2 noise, in points. [default: estimated]")
    ] = None,
    folds: Annotated[int, option("Folds of cross-validation.", "N")] = 10,
    repeats: Annotated[int, option("Repeats of cross-validation.", "N")] = 10,
    hufner: Annotated[float, _HUFNER] = 1.34,
    column: Columns = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Fit GARIX+: oxygen demand by temperature, and how fast extraction adapts."""
    from physiostat.perfusion import fitting

    deliver(
        lambda: fitting.fit(
            files,
            columns=column_choices(column),
            preset=preset,
            lags=lags,
            max_lags=max_lags,
            by=by,
            patients=patients,
            age_weight=age_weight,
            spline=spline,
            split_c=split,
            sensor_sd_pct=sensor_sd,
            folds=folds,
            repeats=repeats,
            hufner_ml_g=hufner,
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def review(
    files: Files,
    out: Out,
    model: Annotated[Path | None, option("A fit, to compare with demand.", "DIR")] = None,
    threshold: Annotated[float, option("Of DO2i, in mL/min/m2.")] = 280.0,
    tolerance: Annotated[float, option("Gap to demand that makes a period, in percent.")] = 25.0,
    own_level: Annotated[
        bool,
        typer.Option("--own-level/--typical-level", help="Whose demand a case is set against."),
    ] = True,
    patients: Patients = None,
    hufner: Annotated[float | None, _HUFNER] = None,
    column: Columns = None,
    report: Report = True,
) -> None:
    """Review cases: DO2i, VO2i and OER over time, and time under a threshold."""
    from physiostat.perfusion import cases

    deliver(
        lambda: cases.review(
            files,
            model=model,
            threshold=threshold,
            tolerance_pct=tolerance,
            own_level=own_level,
            columns=column_choices(column),
            patients=patients,
            hufner_ml_g=hufner,
        ),
        out,
        report,
    )


@app.command()
def whatif(
    model: Annotated[Path, typer.Argument(help="The folder of a fit.")],
    out: Out,
    plan: Annotated[Path | None, option("A table of times and settings.", "FILE")] = None,
    ci: Annotated[float | None, option("Step to this flow, in L/min/m2.")] = None,
    hb: Annotated[float | None, option("Step to this Hb, in g/dL.")] = None,
    sao2: Annotated[float | None, option("Step to this SaO2, in percent.")] = None,
    temp: Annotated[float | None, option("Step to this temperature, in C.")] = None,
    minutes: Annotated[int | None, option("How long to follow.", "N")] = None,
    age: Annotated[float | None, option("In years, for a model with age and weight.")] = None,
    weight: Annotated[float | None, option("In kg, for a model with age and weight.")] = None,
    oer: Annotated[float, option("Extraction at which a flow meets demand.")] = 0.25,
    runs: Annotated[int, option("Noisy runs behind the bands.", "N")] = 500,
    column: Columns = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """The response to a plan or a step, and the flow that meets demand."""
    from physiostat.perfusion import scenario

    deliver(
        lambda: scenario.whatif(
            model,
            plan,
            ci_l_min_m2=ci,
            hb_g_dl=hb,
            sao2_pct=sao2,
            temp_c=temp,
            minutes=minutes,
            age_y=age,
            weight_kg=weight,
            oer=oer,
            runs=runs,
            columns=column_choices(column),
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def kdigo(
    file: Annotated[Path, typer.Argument(help="Creatinine and urine by hours after surgery.")],
    out: Out,
    hours: Annotated[float, option("How long after surgery to look.")] = 48.0,
    column: Columns = None,
    report: Report = True,
) -> None:
    """Stage acute kidney injury, for `fit --patients stages.csv --by kdigo`."""
    from physiostat.perfusion import kidney

    deliver(lambda: kidney.kdigo(file, hours=hours, columns=column_choices(column)), out, report)
