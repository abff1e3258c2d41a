"""`physiostat fluids`."""

from pathlib import Path
from typing import Annotated

import typer

from physiostat import fluids
from physiostat.cli.options import (
    Columns,
    Out,
    Preset,
    Report,
    Seed,
    column_choices,
    comma_list,
    command_group,
    deliver,
    option,
)

app = command_group("Fluid-responsiveness studies.")


File = Annotated[Path, typer.Argument(metavar="FILE", help="The study's table.")]
By = Annotated[str | None, option("Analyse each group of these columns.", "COL,…")]
Patients = Annotated[int, option("Patients in the study.", "N")]
ResponderPct = Annotated[float, option("A responder's stroke volume rises by more than this %.")]


@app.command()
def challenge(
    file: File,
    out: Out,
    responder_pct: ResponderPct = 15.0,
    error_pct: Annotated[
        float | None, option("SD of one measurement, in %. [default: from the data]")
    ] = None,
    column: Columns = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Score a mini-fluid challenge, beside what error alone would give.

    FILE has sv_baseline, sv_mini, sv_full and, for the unbiased design, sv_baseline2: a second
    measurement after the mini-challenge.
    """
    options = {"responder_pct": responder_pct, "error_pct": error_pct, "seed": seed}
    deliver(lambda: fluids.challenge(file, columns=column_choices(column), **options), out, report)


@app.command()
def simulate(
    out: Out,
    patients: Patients = 100,
    response_pct: Annotated[float, option("Mean true response to all the fluid, in %.")] = 15.0,
    response_sd_pct: Annotated[float, option("Its SD between patients.")] = 10.0,
    mini_share: Annotated[float, option("Share of it that the mini-challenge gives.")] = 0.3,
    error_ml: Annotated[float, option("SD of one measurement, on about 75 mL.")] = 3.0,
    responder_pct: ResponderPct = 15.0,
    design: Annotated[
        str, option("'independent' measures a second baseline.", "independent|common")
    ] = "independent",
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Plan a mini-fluid challenge study, and write a simulated one."""
    deliver(
        lambda: fluids.simulate(
            patients=patients,
            response_pct=response_pct,
            response_sd_pct=response_sd_pct,
            mini_share=mini_share,
            error_ml=error_ml,
            responder_pct=responder_pct,
            design=design,
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def predict(
    file: File,
    out: Out,
    predictors: Annotated[
        str | None, option("Columns to assess. [default: every PPV column]", "COL,…")
    ] = None,
    outcome: Annotated[
        str | None, option("Column of the response. [default: responder]", "COL")
    ] = None,
    outcomes: Annotated[
        Path | None, option("Take the outcome from this table, by patient.", "FILE")
    ] = None,
    responder_above: Annotated[
        float | None, option("The outcome is a number; a responder is above this.")
    ] = None,
    lower: Annotated[
        str | None, option("Predictors whose low values speak for a response.", "COL,…")
    ] = None,
    by: By = None,
    column: Columns = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """ROC curves, thresholds and grey zones for predictors of a response."""
    deliver(
        lambda: fluids.predict(
            file,
            predictors=comma_list(predictors),
            outcome=outcome,
            outcomes=outcomes,
            responder_above=responder_above,
            lower=comma_list(lower),
            by=comma_list(by),
            columns=column_choices(column),
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def agree(
    file: File,
    out: Out,
    test: Annotated[str | None, option("Column of the method under test.", "COL[:UNIT]")] = None,
    reference: Annotated[
        str | None, option("Column of the reference method.", "COL[:UNIT]")
    ] = None,
    by: By = None,
    exclusion_pct: Annotated[float, option("Trending ignores changes under this %.")] = 15.0,
    exclusion: Annotated[
        float | None, option("The same in the measurement's unit, for absolute changes.")
    ] = None,
    resamples: Annotated[int, option("Bootstrap resamples.", "N")] = 4000,
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Bland-Altman limits, percentage error and trending of two methods."""
    deliver(
        lambda: fluids.agree(
            file,
            test=test,
            reference=reference,
            by=comma_list(by),
            exclusion_pct=exclusion_pct,
            exclusion=exclusion,
            resamples=resamples,
            columns=column_choices(column),
            preset=preset,
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def sample_size(
    out: Out,
    auc: Annotated[float, option("The AUC that you expect.")] = 0.8,
    power: Annotated[float, option("Chance of showing it to be above 0.5.")] = 0.9,
    alpha: Annotated[float, option("Two-sided significance level.")] = 0.05,
    responder_share: Annotated[float, option("Share of patients who respond.")] = 0.5,
    dropout_share: Annotated[float, option("Share who cannot be analysed.")] = 0.0,
    report: Report = True,
) -> None:
    """The patients needed to show that an AUC is above 0.5."""
    shares = {"responder_share": responder_share, "dropout_share": dropout_share}
    deliver(lambda: fluids.sample_size(auc=auc, power=power, alpha=alpha, **shares), out, report)


@app.command()
def ventilator(
    file: File,
    out: Out,
    methods: Annotated[str | None, option("Methods to fit. [default: all]", "NAME,…")] = None,
    reference_vt: Annotated[
        float | None, option("Ratios are to this VT. [default: 10, or the largest]")
    ] = None,
    reference_rr: Annotated[
        float | None, option("Ratios are to this rate. [default: 10, or the lowest]")
    ] = None,
    draws: Annotated[int, option("Draws from each of four chains.", "N")] = 2000,
    column: Columns = None,
    preset: Preset = "default",
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """How tidal volume and rate change PPV: a Bayesian mixed model.

    FILE has patient, vt_ml_per_kg and rr_per_min, with either method and ppv_pct, or a column
    for each method, such as ppv_gam and ppv_classic.
    """
    deliver(
        lambda: fluids.ventilator(
            file,
            columns=column_choices(column),
            methods=comma_list(methods),
            reference_vt=reference_vt,
            reference_rr=reference_rr,
            draws=draws,
            preset=preset,
            seed=seed,
        ),
        out,
        report,
    )


@app.command()
def convert(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From 'fluids ventilator'.")],
    out: Out,
    ppv: Annotated[float, option("The measured PPV, in %.")],
    vt: Annotated[float, option("Tidal volume at the measurement, in mL/kg.")],
    rr: Annotated[float, option("Breaths a minute at the measurement.")],
    to_vt: Annotated[float | None, option("[default: the model's reference]")] = None,
    to_rr: Annotated[float | None, option("[default: the model's reference]")] = None,
    method: Annotated[str | None, option("How the PPV was measured.", "NAME")] = None,
    to_method: Annotated[str | None, option("[default: the same method]", "NAME")] = None,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Convert a PPV to that expected at another ventilator setting."""
    measured = {"ppv_pct": ppv, "vt": vt, "rr": rr, "method": method}
    wanted = {"to_vt": to_vt, "to_rr": to_rr, "to_method": to_method}
    deliver(lambda: fluids.convert(model, **measured, **wanted, seed=seed), out, report)


@app.command()
def simulate_ventilator(
    out: Out,
    patients: Patients = 50,
    patient_sd: Annotated[float, option("SD of log PPV between patients.")] = 0.5,
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Write a simulated study for 'ventilator', 'predict' and 'agree'."""
    options = {"patients": patients, "patient_sd": patient_sd, "seed": seed}
    deliver(lambda: fluids.simulate_ventilator(**options), out, report)


@app.command()
def venous_return(
    out: Out,
    volume_ml: Annotated[float, option("Stressed volume of veins and atrium.")] = 1050.0,
    venous_compliance: Annotated[float, option("In mL/mmHg.")] = 110.0,
    atrial_compliance: Annotated[float, option("In mL/mmHg.")] = 20.0,
    resistance: Annotated[float, option("To venous return, in mmHg per L/min.")] = 1.2,
    output_l_min: Annotated[
        float | None, option("A constant cardiac output. [default: a Frank-Starling curve]")
    ] = None,
    max_output_l_min: Annotated[float, option("Plateau of the Frank-Starling curve.")] = 10.0,
    half_pressure: Annotated[float, option("Atrial mmHg at half the plateau.")] = 3.0,
    start_atrial_ml: Annotated[
        float | None, option("Atrial volume at time 0. [default: equal pressures]")
    ] = None,
    bolus_ml: Annotated[float, option("Fluid given; negative for a bleed.")] = 250.0,
    bolus_start_s: Annotated[float, option("When it starts.")] = 30.0,
    bolus_duration_s: Annotated[float, option("How long it takes.")] = 60.0,
    duration_s: Annotated[float | None, option("[default: until 30 s after the bolus]")] = None,
    report: Report = True,
) -> None:
    """The two-compartment model of venous return, with a fluid bolus."""
    deliver(
        lambda: fluids.venous_return(
            volume_ml=volume_ml,
            venous_compliance_ml_mmHg=venous_compliance,
            atrial_compliance_ml_mmHg=atrial_compliance,
            resistance_mmHg_min_l=resistance,
            output_l_min=output_l_min,
            max_output_l_min=max_output_l_min,
            half_pressure_mmHg=half_pressure,
            start_atrial_ml=start_atrial_ml,
            bolus_ml=bolus_ml,
            bolus_start_s=bolus_start_s,
            bolus_duration_s=bolus_duration_s,
            duration_s=duration_s,
        ),
        out,
        report,
    )
