"""`physiostat risk`."""

import shutil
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

app = command_group("Multi-site clinical risk models.")
RESUME = ".resume"

Table = Annotated[Path, typer.Argument(metavar="FILE", help="A table with one row a patient.")]


@app.command()
def cohort(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds the event tables.")],
    out: Out,
    mapping: Annotated[
        str | None, option("Where each table and column is, or 'mimic4'.", "TOML")
    ] = None,
    gap_h: Annotated[float, option("The longest pause within one infusion.", "HOURS")] = 1.0,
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
    outcome: Annotated[str | None, option("The column to predict.", "COL")] = None,
    site: Annotated[str | None, option("Sites, which are held out whole.", "COL")] = None,
    features: Annotated[
        str | None, option("Candidate features. [default: every other column]", "COL,…")
    ] = None,
    config: Annotated[str | None, option("A study file, or 'propofol'.", "TOML")] = None,
    event: Annotated[
        str | None, option("Outcome values that are the event. [default: yes, 1]", "VALUE,…")
    ] = None,
    patient: Annotated[str | None, option("Keep each patient in one fold.", "COL")] = None,
    categorical: Annotated[str | None, option("Numbers that are codes.", "COL,…")] = None,
    algorithms: Annotated[
        str | None,
        option("Of logistic, svm, forest, lightgbm, xgboost, network. [default: all]", "NAME,…"),
    ] = None,
    trials: Annotated[int | None, option("Trials an algorithm. [default: 20]", "N")] = None,
    folds: Annotated[int | None, option("Inner folds. [default: 5]", "N")] = None,
    max_missing: Annotated[
        float | None, option("Drop features missing more often. [default: 0.5]", "SHARE")
    ] = None,
    sensitivity: Annotated[
        float | None, option("Set the threshold for this. [default: Youden's index]", "SHARE")
    ] = None,
    stack: Annotated[
        bool | None, typer.Option("--stack/--best", help="Average the algorithms, or take one.")
    ] = None,
    one_site_at_a_time: Annotated[
        bool, typer.Option("--one-site-at-a-time", help="Even with more than five sites.")
    ] = False,
    background: Annotated[
        str | None,
        option(
            "How the calculator's private rows are made. [default: marginals]", "marginals|ctgan"
        ),
    ] = None,
    epsilon: Annotated[float, option("Their privacy budget, 0.1 to 10.", "E")] = 3.0,
    delta: Annotated[float, option("The chance that the budget is exceeded.", "D")] = 1e-6,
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
    patients: Annotated[int, option("Patients in all.", "N")] = 3922,
    sites: Annotated[int, option("Sites, of falling size.", "N")] = 4,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Simulate a propofol cohort, with each patient's true risk."""
    from physiostat.risk.simulation import simulate

    deliver(lambda: simulate(patients, sites, seed=seed), out, report)
