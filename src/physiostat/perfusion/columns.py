"""The columns of pump records, patient lists, plans and kidney records."""

from dataclasses import replace

from physiostat.io.columns import Column


def _saturation(name: str, aliases: tuple[str, ...], lowest: float) -> Column:
    return Column(
        name,
        "%",
        aliases,
        (lowest, 100),
        required=False,
        unlabelled=("%", "fraction"),
        typical=(20, 100),
    )


OPERATION = Column(
    "operation",
    aliases=("operation id", "op", "op id", "case", "case id", "surgery id", "icustay id", "id"),
    kind="text",
    required=False,
)
# A patient may have several operations, so this stands in only where no column names those.
PATIENT = Column("patient", aliases=("patient id", "subject"), kind="text", required=False)
MINUTE_HEADERS = ("minute", "minutes", "min")
TIME = Column(
    "time_min",
    "min",
    (*MINUTE_HEADERS, "t", "clock", "clock time", "timestamp", "date time", "elapsed time"),
    kind="time",
)
CI = Column(
    "ci_l_min_m2",
    "L/min/m2",
    ("cardiac index", "flow index", "indexed flow", "pump index"),
    (-0.2, 8),
    required=False,
)
FLOW = Column(
    "flow_l_min",
    "L/min",
    ("pump flow", "arterial flow", "art flow", "blood flow", "q"),
    (-0.2, 12),
    required=False,
    unlabelled=("L/min", "mL/min"),
    typical=(0.1, 9),
)
HB = Column(
    "hb_g_dl",
    "g/dL",
    ("hgb", "thb", "haemoglobin", "hemoglobin"),
    (1, 26),
    required=False,
    other_units={"mmol/L": 1.6114},
    unlabelled=("g/dL", "g/L", "mmol/L"),
    typical=(4, 15),
)
HCT = Column(
    "hct_pct",
    "%",
    ("haematocrit", "hematocrit", "pcv"),
    (3, 80),
    required=False,
    other_units={"L/L": 100.0},
    unlabelled=("%", "fraction"),
    typical=(10, 65),
)
SAO2 = _saturation("sao2_pct", ("arterial saturation", "art sat", "arterial so2"), 20)
SPO2 = _saturation("spo2_pct", (), 20)
SVO2 = _saturation("svo2_pct", ("venous saturation", "ven sat", "venous so2"), 1)
TEMP = Column(
    "temp_c",
    "degC",
    ("temperature", "core temp", "core temperature", "body temperature", "patient temperature"),
    (5, 43),
    required=False,
    unlabelled=("degC", "degF"),
    typical=(12, 42),
)
HEIGHT = Column(
    "height_cm",
    "cm",
    ("length",),
    (20, 230),
    required=False,
    unlabelled=("cm", "m"),
    typical=(30, 210),
    in_preamble=True,
)
WEIGHT = Column("weight_kg", "kg", (), (0.3, 300), required=False, in_preamble=True)
BSA = Column("bsa_m2", "m2", ("body surface area",), (0.05, 3.5), required=False, in_preamble=True)
AGE = Column("age_y", "y", (), (0, 110), required=False, in_preamble=True)

BODY = (HEIGHT, WEIGHT, BSA, AGE)
RECORD = (OPERATION, PATIENT, TIME, CI, FLOW, HB, HCT, SAO2, SPO2, SVO2, TEMP, *BODY)
PATIENTS = (replace(OPERATION, required=True, aliases=(*OPERATION.aliases, "patient")), *BODY)

# What the perfusionist sets, in the order of the model's exogenous terms.
SETTINGS = ("ci_l_min_m2", "hb_g_dl", "sao2_pct", "temp_c")
SETTING_LABELS = ("Flow", "Hb", "SaO2", "Temperature")
PLAN_SETTINGS = (replace(CI, plausible=(0.05, 8)), HB, SAO2, TEMP)
PLAN = (TIME, *PLAN_SETTINGS)

KIDNEY = (
    PATIENTS[0],
    Column("time_h", "h", ("hour", "hours")),
    Column(
        "creatinine_mg_dl",
        "mg/dL",
        ("creat", "scr", "serum creatinine"),
        (0.05, 30),
        required=False,
        other_units={"umol/L": 1 / 88.4},
        unlabelled=("mg/dL", "umol/L"),
        typical=(0.1, 6),
    ),
    Column("urine_ml", "mL", ("urine output", "urine volume"), (0, 20_000), required=False),
    Column("dialysis", aliases=("rrt", "krt"), kind="flag", required=False),
    replace(AGE, required=True),
    WEIGHT,
    HEIGHT,
)
