"""The columns of a table of breaths."""

from dataclasses import replace

from physiostat.io.columns import Column

# Cells outside these ranges are missing. `breaths.SCREEN` then takes out artefacts.
COLUMNS = (
    Column("patient", aliases=("patient id", "subject", "subject id"), kind="text", required=False),
    Column("session", aliases=("session id",), kind="text", required=False),
    Column("time_s", "s", ("t", "elapsed time"), kind="time"),
    Column(
        "vo2_ml_min",
        "mL/min",
        ("V'O2", "oxygen uptake"),
        (0, 20_000),
        unlabelled=("mL/min", "L/min"),
        typical=(80, 7000),
    ),
    Column(
        "vt_l",
        "L",
        ("Vt BTPS", "Vte", "tidal volume"),
        (0, 10),
        unlabelled=("L", "mL"),
        typical=(0.1, 4),
    ),
    Column("rr_per_min", "1/min", ("Rf", "BF", "AF", "respiratory rate", "resp rate"), (0, 1000)),
    Column(
        "petco2_mmHg",
        "mmHg",
        ("etCO2", "end-tidal CO2"),
        (0, 150),
        unlabelled=("mmHg", "kPa"),
        typical=(15, 90),
    ),
    Column("weight_kg", "kg", ("body weight", "mass"), (20, 400), required=False, in_preamble=True),
    # Where no weight is given, a cart's VO2 per kg reveals it.
    Column("vo2_per_kg", required=False),
    Column("age_y", "y", (), (1, 120), required=False, in_preamble=True, takes_bounds=True),
    Column(
        "height_cm",
        "cm",
        (),
        (100, 250),
        required=False,
        unlabelled=("cm", "m"),
        typical=(100, 250),
        in_preamble=True,
    ),
    Column("gppaq", kind="text", required=False),
    Column("sofa", aliases=("SOFA score",), plausible=(0, 24), required=False),
    Column("quality", aliases=("session quality",), kind="text", required=False),
)
PREDICT_COLUMNS = tuple(
    replace(column, required=False) if column.name == "vo2_ml_min" else column for column in COLUMNS
)
GPPAQ_LEVELS = {"inactive": 1, "moderately inactive": 2, "moderately active": 3, "active": 4}
QUALITIES = ("good", "reasonable", "poor")
