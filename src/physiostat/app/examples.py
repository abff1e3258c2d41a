"""Simulated input for the tasks, by slot. A mapping of names to content is a folder."""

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


def risk_cohort() -> Example:
    return {SOURCE: risk.simulate(2000).data}


def risk_patients() -> Example:
    options = {"config": "propofol", "algorithms": ["logistic"], "trials": 2, "folds": 3, "jobs": 1}
    model = risk.develop(risk.simulate(2000).data, **options).model
    return {MODEL: model.saved().files(), SOURCE: risk.simulate(200, 1, seed=1).data}
