"""Simulated input for the tasks, by slot. A mapping of names to content is a folder."""

from datetime import datetime

import numpy as np
import polars as pl

from physiostat import fluids, perfusion, rehab, risk, waveforms
from physiostat.app.tasks import MODEL, SOURCE
from physiostat.io.outputs import Content

Example = dict[str, Content]


def recording() -> Example:
    return {SOURCE: waveforms.simulate(duration_s=600, artefacts=True).data}


def short_recording() -> Example:
    return {SOURCE: waveforms.simulate(duration_s=45).data}


def recordings() -> Example:
    made = (waveforms.simulate(duration_s=120, ppv_pct=5 * n, seed=n) for n in range(1, 5))
    return {SOURCE: {f"simulated-{n}.csv": one.data for n, one in enumerate(made, start=1)}}


def challenge_study() -> Example:
    return {SOURCE: fluids.simulate().data}


def ventilator_study() -> Example:
    return {SOURCE: fluids.simulate_ventilator().wide}


def responder_study() -> Example:
    return {SOURCE: fluids.simulate_ventilator().wide.filter(vt_ml_per_kg=10, rr_per_min=10)}


def ventilator_model() -> Example:
    fitted = fluids.ventilator(fluids.simulate_ventilator(patients=20).data, draws=1000)
    return {MODEL: fitted.files_to_save(report=False)["model"]}


def rehab_cohort() -> Example:
    return {SOURCE: rehab.simulate(patients=12).data}


def rehab_session() -> Example:
    model = rehab.fit(rehab.simulate(patients=12).data).model
    return {MODEL: model.saved().files(), SOURCE: rehab.simulate(patients=1, seed=1).data}


def pump_records() -> Example:
    return {SOURCE: perfusion.simulate(100).data}


def pump_model() -> Example:
    return {MODEL: perfusion.example_model().saved().files()}


def pump_cases() -> Example:
    return {SOURCE: perfusion.simulate(4).data, **pump_model()}


def creatinines(count: int = 60) -> Example:
    rng, hours = np.random.default_rng(0), np.array([-12, 6, 24, 48])
    baseline, log_rise = rng.lognormal(-0.1, 0.2, (count, 1)), rng.exponential(0.35, (count, 1))
    mg_dl = baseline * np.exp(log_rise * (hours / 24).clip(0, 1))
    rows = {
        "operation": np.repeat(np.arange(1, count + 1), len(hours)),
        "time_h": np.tile(hours, count),
        "creatinine_mg_dl": mg_dl.ravel().round(2),
        "age_y": np.repeat(rng.integers(40, 85, count), len(hours)),
    }
    return {SOURCE: pl.DataFrame(rows).with_columns(simulated=True)}


def hospital_events(count: int = 200) -> Example:
    rng = np.random.default_rng(0)
    drawn = {
        "age_y": rng.integers(15, 90, count),
        "hours": rng.integers(12, 150, count),
        "rate_mg_kg_h": rng.uniform(0.5, 4, count).round(1),
        "value": rng.lognormal(5.4, 0.5, count).round(),
    }
    start = pl.lit(datetime(2024, 1, 1, 8)) + pl.duration(days="stay")
    stays = pl.DataFrame(drawn).with_row_index("stay", 1)
    stays = stays.with_columns(
        patient="stay",
        start=start,
        end=start + pl.duration(hours="hours"),
        time=start + pl.duration(days=3),
        test=pl.lit("triglycerides"),
        unit=pl.lit("mg/dL"),
        simulated=True,
    )
    headers = {
        "stays": ("patient", "stay", "start", "age_y"),
        "ventilation": ("stay", "start", "end"),
        "infusions": ("stay", "start", "end", "rate_mg_kg_h"),
        "labs": ("patient", "time", "test", "value", "unit"),
    }
    return {"events": {f"{n}.csv": stays.select(*own, "simulated") for n, own in headers.items()}}


def risk_cohort() -> Example:
    return {SOURCE: risk.simulate(2000).data}


def risk_patients() -> Example:
    options = {"config": "propofol", "algorithms": ["logistic"], "trials": 1, "folds": 2, "jobs": 1}
    model = risk.develop(risk.simulate(2000, 2).data, **options).model
    return {MODEL: model.saved().files(), SOURCE: risk.simulate(200, 1, seed=1).data}
