"""`physiostat risk`."""

import shutil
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

app = command_group("Multi-site clinical risk models.")
RESUME = ".resume"

Table = Annotated[Path, typer.Argument(metavar="FILE", help="A table with one row a patient.")]


def _option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description)


@app.command()
def cohort(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds the event tables.")],
    out: Out,
    mapping: Annotated[
        str | None, _option("TOML", "Where each table and column is, or 'mimic4'.")
    ] = None,
    gap_h: Annotated[float, _option("HOURS", "The longest pause within one infusion.")] = 1.0,
    preset: Preset = "default",
    report: Report = True,
) -> None:
    """Build the propofol cohort, one row a patient, from event tables."""
    from physiostat.risk.cohorts.building import cohort

    deliver(lambda: cohort(folder, mapping=mapping, gap_h=gap_h, preset=preset), out, report)


@app.command()
def develop(
    file: Table,
    out: Out,
    outcome: Annotated[str | None, _option("COL", "The column to predict.")] = None,
    site: Annotated[str | None, _option("COL", "Sites, which are held out whole.")] = None,
    features: Annotated[
        str | None, _option("COL,…", "Candidate features. [default: every other column]")
    ] = None,
    config: Annotated[str | None, _option("TOML", "A study file, or 'propofol'.")] = None,
    event: Annotated[
        str | None, _option("VALUE,…", "Outcome values that are the event. [default: yes, 1]")
    ] = None,
    patient: Annotated[str | None, _option("COL", "Keep each patient in one fold.")] = None,
    categorical: Annotated[str | None, _option("COL,…", "Numbers that are codes.")] = None,
    algorithms: Annotated[
        str | None,
        _option("NAME,…", "Of logistic, svm, forest, lightgbm, xgboost, network. [default: all]"),
    ] = None,
    trials: Annotated[int | None, _option("N", "Trials an algorithm. [default: 20]")] = None,
    folds: Annotated[int | None, _option("N", "Inner folds. [default: 5]")] = None,
    max_missing: Annotated[
        float | None, _option("SHARE", "Drop features missing more often. [default: 0.5]")
    ] = None,
    sensitivity: Annotated[
        float | None, _option("SHARE", "Set the threshold for this. [default: Youden's index]")
    ] = None,
    stack: Annotated[
        bool | None, typer.Option("--stack/--best", help="Average the algorithms, or take one.")
    ] = None,
    one_site_at_a_time: Annotated[
        bool, typer.Option("--one-site-at-a-time", help="Even with more than five sites.")
    ] = False,
    background: Annotated[
        str | None,
        _option(
            "marginals|ctgan", "How the calculator's private rows are made. [default: marginals]"
        ),
    ] = None,
    epsilon: Annotated[float, _option("E", "Their privacy budget, 0.1 to 10.")] = 3.0,
    delta: Annotated[float, _option("D", "The chance that the budget is exceeded.")] = 1e-6,
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    report: Report = True,
) -> None:
    """Develop a model and validate it on held-out sites. Run it again to resume."""
    from physiostat.risk.development import develop

    deliver(
        lambda: develop(
            file,
            outcome=outcome,
            site=site,
            features=comma_list(features),
            config=config,
            event=comma_list(event),
            patient=patient,
            categorical=comma_list(categorical),
            columns=column_choices(column),
            preset=preset,
            algorithms=comma_list(algorithms) or None,
            trials=trials,
            folds=folds,
            max_missing=max_missing,
            sensitivity=sensitivity,
            stack=stack,
            one_site_at_a_time=one_site_at_a_time,
            background=background,
            epsilon=epsilon,
            delta=delta,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            resume=out / RESUME,
        ),
        out,
        report,
    )
    shutil.rmtree(out / RESUME)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")],
    file: Table,
    out: Out,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="Copy this column to the output.")
    ] = None,
    column: Columns = None,
    report: Report = True,
) -> None:
    """Score a table with a saved model. Blank cells are allowed."""
    from physiostat.risk.prediction import predict

    choices = column_choices(column)
    deliver(lambda: predict(model, file, columns=choices, id_column=id_column), out, report)


@app.command()
def simulate(
    out: Out,
    patients: Annotated[int, _option("N", "Patients in all.")] = 3922,
    sites: Annotated[int, _option("N", "Sites, of falling size.")] = 4,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Simulate a propofol cohort, with each patient's true risk."""
    from physiostat.risk.simulation import simulate

    deliver(lambda: simulate(patients, sites, seed=seed), out, report)
