"""`physiostat perfusion`."""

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

app = command_group("Oxygen extraction on cardiopulmonary bypass.")


def _option(text: str, *names: str, metavar: str = "X") -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="One long pump record, or a file an operation."),
]
Patients = Annotated[
    Path | None,
    _option("A table with a row an operation: height, weight, age, groups.", metavar="FILE"),
]
_HUFNER = _option("Oxygen that haemoglobin carries, in mL/g.", "--hufner")


@app.command()
def simulate(
    out: Out,
    operations: Annotated[int, _option("How many operations.", metavar="N")] = 200,
    minutes: Annotated[int, _option("Their mean length.", metavar="N")] = 120,
    k: Annotated[float, _option("The true k.")] = 0.03,
    q10: Annotated[float, _option("The true Q10.")] = 2.4,
    demand_sd: Annotated[float, _option("SD of log demand between patients.")] = 0.25,
    sensor_sd: Annotated[float, _option("SD of SvO2 noise, in points.")] = 0.5,
    variance_sd: Annotated[float, _option("SD of log sigma between patients.")] = 0.2,
    feedback: Annotated[float, _option("Share of flow added a point of SvO2 under 75%.")] = 0.0,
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
    lags: Annotated[str, _option("Minutes of history.", metavar="N|auto")] = "7",
    max_lags: Annotated[int, _option("The longest history to compare.", metavar="N")] = 20,
    by: Annotated[str | None, _option("Also fit each group of this column.", metavar="COL")] = None,
    patients: Patients = None,
    age_weight: Annotated[
        bool, typer.Option("--age-weight", help="Let demand depend on age and weight.")
    ] = False,
    spline: Annotated[
        bool, typer.Option("--spline", help="Let demand follow a spline of temperature.")
    ] = False,
    split: Annotated[float, _option("Temperature between the two bands, in C.")] = 28.0,
    sensor_sd: Annotated[
        float | None, _option("SD of SvO2 noise, in points. [default: estimated]")
    ] = None,
    folds: Annotated[int, _option("Folds of cross-validation.", metavar="N")] = 10,
    repeats: Annotated[int, _option("Repeats of cross-validation.", metavar="N")] = 10,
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
    model: Annotated[Path | None, _option("A fit, to compare with demand.", metavar="DIR")] = None,
    threshold: Annotated[float, _option("Of DO2i, in mL/min/m2.")] = 280.0,
    tolerance: Annotated[float, _option("Gap to demand that makes a period, in percent.")] = 25.0,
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
    plan: Annotated[Path | None, _option("A table of times and settings.", metavar="FILE")] = None,
    ci: Annotated[float | None, _option("Step to this flow, in L/min/m2.")] = None,
    hb: Annotated[float | None, _option("Step to this Hb, in g/dL.")] = None,
    sao2: Annotated[float | None, _option("Step to this SaO2, in percent.")] = None,
    temp: Annotated[float | None, _option("Step to this temperature, in C.")] = None,
    minutes: Annotated[int | None, _option("How long to follow.", metavar="N")] = None,
    age: Annotated[float | None, _option("In years, for a model with age and weight.")] = None,
    weight: Annotated[float | None, _option("In kg, for a model with age and weight.")] = None,
    oer: Annotated[float, _option("Extraction at which a flow meets demand.")] = 0.25,
    runs: Annotated[int, _option("Noisy runs behind the bands.", metavar="N")] = 500,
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
    hours: Annotated[float, _option("How long after surgery to look.")] = 48.0,
    column: Columns = None,
    report: Report = True,
) -> None:
    """Stage acute kidney injury, for `fit --patients stages.csv --by kdigo`."""
    from physiostat.perfusion import kidney

    deliver(lambda: kidney.kdigo(file, hours=hours, columns=column_choices(column)), out, report)
