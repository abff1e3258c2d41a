"""The tasks that the app offers. The command line has further options."""

from dataclasses import replace

from physiostat import risk
from physiostat.app import examples
from physiostat.app.tasks import MODEL, SOURCE, Option, Slot, Task
from physiostat.fluids import columns as fluid
from physiostat.io.columns import Column
from physiostat.io.signals import TIME
from physiostat.perfusion import columns as pump
from physiostat.rehab import columns as breath
from physiostat.waveforms import columns as wave

AREAS = {
    "waveforms": "Pressure waveforms",
    "fluids": "Fluid responsiveness",
    "rehab": "Rehabilitation on the ventilator",
    "perfusion": "Cardiopulmonary bypass",
    "risk": "Risk models",
}

_MONITOR = "A table, or a VitalDB, EDF or WFDB record (choose its .hea and .dat together)."
_RESP = Slot("resp", "Inspiration times, or a respiratory signal", flag="--resp")
_RECORDINGS = Slot(
    SOURCE, "The recordings", "folder", hint="Tables, VitalDB, EDF or WFDB.", folder="recordings"
)
_EVENTS = Slot(
    "events",
    "The hospital's event tables",
    "folder",
    hint="Files named stays, ventilation, infusions and labs, and any optional tables.",
    folder="events",
)
_STUDY = Slot(SOURCE, "The study's table")
_MODEL = Slot(MODEL, "A fitted model", "model")
_BREATHS = Slot(SOURCE, "Tables of breaths", "files", hint="One table, or a cart's exports.")
_PUMP = Slot(SOURCE, "Pump records", "files", hint="One long table, or a file an operation.")
_PATIENTS = Slot("patients", "Height, weight and age by operation", flag="--patients")

_PRESET = Option(
    "preset", "--preset", "Method", "Best available", "choice", {"published": "As published"}
)
_RR = Option("rr_per_min", "--rr", "Ventilator rate (/min)", "from the signals")
_SPAN = (Option("start_s", "--start", "Start (s)"), Option("end_s", "--end", "End (s)"))
_WINDOWS = (
    Option("window_s", "--window", "Window (s)", 30),
    Option("step_s", "--step", "Step between windows (s)", 10),
    _RR,
    Option(
        "model",
        "--model",
        "Rhythm",
        "Judge each window",
        "choice",
        {"sinus": "Sinus", "af": "Atrial fibrillation"},
    ),
    _PRESET,
)
_BY = Option("by", "--by", "Analyse separately by", kind="headers")
_WEIGHT = Option("weight_kg", "--weight", "Weight (kg)", "from the file")
_STOP = Option("stop_at", "--stop-at", "Stop when P(high) reaches", 0.2)
_REHAB_FIT = (
    Option("smooth", "--smooth", "Breaths in a trailing mean", 1, "whole"),
    _WEIGHT,
    _PRESET,
    Option("petco2", "--no-petco2", "Do without end-tidal CO2", kind="off"),
)
_ALGORITHMS = {
    "logistic": "Logistic regression",
    "svm": "Support vector machine",
    "forest": "Random forest",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "network": "Neural network",
}
_ABP = replace(wave.ABP, required=False)


def _features(model: str) -> list[Column]:
    return [feature.column() for feature in risk.open_model(model).features]


_TASKS = (
    Task(
        "ppv",
        "waveforms.ppv",
        "Pulse pressure variation",
        "PPV with its interval, window by window, from an arterial pressure.",
        (Slot(SOURCE, "An arterial pressure, or a table of beats", hint=_MONITOR), _RESP),
        (TIME, *wave.PPV_TABLE),
        (*_WINDOWS, *_SPAN, _BY),
        examples.recording,
        view="windows",
    ),
    Task(
        "ppv",
        "waveforms.ppv_cohort",
        "PPV in many recordings",
        "The same analysis for a cohort, gathered in one table.",
        (_RECORDINGS,),
        (TIME, *wave.PPV_TABLE),
        _WINDOWS,
        examples.recordings,
        takes_out=True,
        name="ppv-cohort",
    ),
    Task(
        "cvp",
        "waveforms.cvp",
        "Venous pressure waveform",
        "Split a central venous pressure into its cardiac and respiratory parts.",
        (
            Slot(SOURCE, "A venous pressure", hint=_MONITOR),
            Slot("qrs", "QRS times, an ECG or an arterial pressure", flag="--qrs"),
            _RESP,
        ),
        (TIME, wave.CVP, wave.ECG, _ABP, *wave.BREATH_CHANNELS),
        (*_SPAN, _RR, _PRESET),
        examples.short_recording,
    ),
    Task(
        "fluids challenge",
        "fluids.challenge",
        "Mini-fluid challenge",
        "Does a small bolus predict the response, beyond what error alone would give?",
        (_STUDY,),
        fluid.CHALLENGE,
        (
            Option("responder_pct", "--responder-pct", "A responder rises by over (%)", 15),
            Option("error_pct", "--error-pct", "SD of one measurement (%)", "from the data"),
        ),
        examples.challenge_study,
    ),
    Task(
        "fluids predict",
        "fluids.predict",
        "Predictors of a response",
        "ROC curves, thresholds and grey zones.",
        (_STUDY, Slot("outcomes", "Outcomes by patient, in another table", flag="--outcomes")),
        (fluid.ANY_PATIENT,),
        (
            Option("outcome", "--outcome", "Outcome", "The responder column", "header"),
            Option("responder_above", "--responder-above", "If a number, responders are above"),
            Option("predictors", "--predictors", "Predictors", "every PPV column", "headers"),
            Option(
                "lower", "--lower", "Predictors whose low values mean a response", kind="headers"
            ),
            _BY,
        ),
        examples.responder_study,
    ),
    Task(
        "fluids agree",
        "fluids.agree",
        "Agreement of two methods",
        "Bland–Altman limits, percentage error and trending.",
        (_STUDY,),
        fluid.AGREE,
        (
            Option("exclusion_pct", "--exclusion-pct", "Trending ignores changes under (%)", 15),
            _PRESET,
            _BY,
        ),
        examples.ventilator_study,
    ),
    Task(
        "fluids ventilator",
        "fluids.ventilator",
        "Ventilator settings and PPV",
        "How much do tidal volume and rate change PPV?",
        (_STUDY,),
        fluid.VENTILATOR,
        (
            Option(
                "reference_vt",
                "--reference-vt",
                "Reference tidal volume (mL/kg)",
                "10, or the largest",
            ),
            Option("reference_rr", "--reference-rr", "Reference rate (/min)", "10, or the lowest"),
            _PRESET,
        ),
        examples.ventilator_study,
    ),
    Task(
        "fluids convert",
        "fluids.convert",
        "Convert a PPV",
        "What would it have been at another ventilator setting?",
        (replace(_MODEL, label="A model of ventilator settings and PPV"),),
        options=(
            Option("ppv_pct", "--ppv", "Measured PPV (%)", required=True),
            Option("vt", "--vt", "At tidal volume (mL/kg)", required=True),
            Option("rr", "--rr", "At rate (/min)", required=True),
            Option("method", "--method", "By this method of the model", kind="text"),
            Option("to_vt", "--to-vt", "To tidal volume (mL/kg)", "the reference"),
            Option("to_rr", "--to-rr", "To rate (/min)", "the reference"),
        ),
        example=examples.ventilator_model,
        example_form={"ppv_pct": ["7"], "vt": ["6"], "rr": ["24"], "method": ["gam"]},
    ),
    Task(
        "fluids sample-size",
        "fluids.sample_size",
        "Sample size",
        "How many patients does it take to show that a predictor works?",
        options=(
            Option("auc", "--auc", "Expected AUC", 0.8),
            Option("power", "--power", "Power", 0.9),
            Option("alpha", "--alpha", "Two-sided significance level", 0.05),
            Option("responder_share", "--responder-share", "Share who respond", 0.5),
            Option("dropout_share", "--dropout-share", "Share who drop out", 0),
        ),
    ),
    Task(
        "fluids venous-return",
        "fluids.venous_return",
        "Venous return",
        "What a bolus or a bleed does in a two-compartment circulation.",
        options=(
            Option("volume_ml", "--volume-ml", "Stressed volume (mL)", 1050),
            Option("bolus_ml", "--bolus-ml", "Bolus (mL; negative for a bleed)", 250),
            Option("bolus_duration_s", "--bolus-duration-s", "Given over (s)", 60),
            Option("max_output_l_min", "--max-output-l-min", "Highest cardiac output (L/min)", 10),
        ),
    ),
    Task(
        "rehab fit",
        "rehab.fit",
        "Fit a model of oxygen uptake",
        "Learn VO2 from the ventilator's variables, in sessions where it was measured.",
        (_BREATHS,),
        breath.COLUMNS,
        _REHAB_FIT,
        examples.rehab_cohort,
    ),
    Task(
        "rehab validate",
        "rehab.validate",
        "Validate the model",
        "How well is each patient predicted from the others?",
        (_BREATHS,),
        breath.COLUMNS,
        (_STOP, *_REHAB_FIT),
        examples.rehab_cohort,
    ),
    Task(
        "rehab predict",
        "rehab.predict",
        "Exercise intensity",
        "How hard was the patient working, breath by breath?",
        (_MODEL, _BREATHS, Slot("earlier", "Earlier sessions with VO2", "files", "--earlier")),
        breath.PREDICT_COLUMNS,
        (_WEIGHT, Option("calibrate_s", "--calibrate", "Calibrate on the first (s)", 0), _STOP),
        examples.rehab_session,
        view="replay",
    ),
    Task(
        "perfusion fit",
        "perfusion.fit",
        "Fit a model of oxygen demand",
        "Demand by temperature, and how fast extraction adapts.",
        (_PUMP, _PATIENTS),
        pump.RECORD,
        (
            Option("lags", "--lags", "Minutes of history", 7, "whole"),
            Option("by", "--by", "Also fit each group of this column", kind="text"),
            _PRESET,
            Option("age_weight", "--age-weight", "Let demand depend on age and weight", kind="on"),
        ),
        examples.pump_records,
    ),
    Task(
        "perfusion review",
        "perfusion.review",
        "Review cases",
        "Oxygen delivery and extraction over time, and time under a threshold.",
        (_PUMP, replace(_MODEL, flag="--model"), _PATIENTS),
        pump.RECORD,
        (Option("threshold", "--threshold", "DO2i threshold (mL/min/m²)", 280),),
        examples.pump_cases,
    ),
    Task(
        "perfusion whatif",
        "perfusion.whatif",
        "What if?",
        "Move flow, haemoglobin and temperature, and watch the response.",
        (_MODEL,),
        options=(
            Option("ci_l_min_m2", "--ci", "New flow (L/min/m²)"),
            Option("hb_g_dl", "--hb", "New haemoglobin (g/dL)", "unchanged"),
            Option("temp_c", "--temp", "New temperature (°C)", "unchanged"),
            Option("age_y", "--age", "Age (years)", "if the model uses it"),
            Option("weight_kg", "--weight", "Weight (kg)", "if the model uses it"),
        ),
        example=examples.pump_model,
        view="response",
    ),
    Task(
        "perfusion kdigo",
        "perfusion.kdigo",
        "Kidney injury",
        "The KDIGO stage after each operation, from creatinine and urine.",
        (Slot(SOURCE, "Creatinine and urine, by hours after surgery"),),
        pump.KIDNEY,
        (Option("hours", "--hours", "Look this long after surgery (h)", 48),),
        examples.creatinines,
    ),
    Task(
        "risk cohort",
        "risk.cohort",
        "Build the propofol cohort",
        "One row a patient, from tables of stays, infusions and laboratory results.",
        (_EVENTS,),
        options=(Option("gap_h", "--gap-h", "Longest pause in an infusion (h)", 1), _PRESET),
        example=examples.hospital_events,
    ),
    Task(
        "risk develop",
        "risk.develop",
        "Develop a risk model",
        "Compare algorithms, and validate the best on sites that it has not seen.",
        (Slot(SOURCE, "A table with one row a patient"),),
        options=(
            Option("config", "--config", "Study", "Your own", "choice", {"propofol": "Propofol"}),
            Option("outcome", "--outcome", "Outcome", kind="header"),
            Option("event", "--event", "Its value that is the event", "yes or 1", "texts"),
            Option("site", "--site", "Site", kind="header"),
            Option("patient", "--patient", "Patient's identifier", kind="header"),
            Option("trials", "--trials", "Trials an algorithm", "20", "whole"),
            Option("folds", "--folds", "Inner folds", "5", "whole"),
            _PRESET,
            Option("features", "--features", "Features", "every other column", "headers"),
            Option("categorical", "--categorical", "Numbers that are codes", kind="headers"),
            Option("algorithms", "--algorithms", "Algorithms", "all", "choices", _ALGORITHMS),
        ),
        example=examples.risk_cohort,
        example_form={
            "outcome": ["hypertriglyceridaemia"],
            "site": ["site"],
            "patient": ["patient_id"],
            "trials": ["3"],
            "folds": ["3"],
            "algorithms": ["logistic", "lightgbm"],
        },
    ),
    Task(
        "risk predict",
        "risk.predict",
        "Score patients",
        "Each patient's risk, from a model that has been developed.",
        (_MODEL, Slot(SOURCE, "A table with one row a patient")),
        _features,
        (Option("id_column", "--id", "Copy this column to the results", kind="header"),),
        examples.risk_patients,
    ),
)
TASKS = {task.key: task for task in _TASKS}
