"""The channels and beat-table columns that the waveform analyses read."""

from dataclasses import replace

from physiostat.io.columns import Column

ABP = Column(
    "abp_mmHg",
    "mmHg",
    (
        "art",
        "art1",
        "abp1",
        "ibp",
        "ibp1",
        "invp1",
        "p1",
        "ap",
        "bp",
        "aline",
        "fem",
        "uap",
        "arterial",
        "arterial pressure",
        "arterial blood pressure",
        "pressure",
    ),
    plausible=(-100, 500),
    unlabelled=("mmHg", "kPa"),
    typical=(25, 220),
)
CVP = Column("cvp_mmHg", "mmHg", ("rap", "zvd", "central venous pressure"), plausible=(-50, 350))
# Only the timing of these signals is used, so their units do not matter.
ECG = Column(
    "ecg",
    aliases=("ekg", "ii", "ecg ii", "ecg1", "lead ii", "mlii", "mcl1"),
    required=False,
    any_unit=True,
)
AIRWAY_PRESSURE = Column("paw", aliases=("awp", "airway pressure"), required=False, any_unit=True)
AIRWAY_FLOW = Column("flow", aliases=("awf", "airway flow"), required=False, any_unit=True)
CO2 = Column("co2", aliases=("capno", "capnogram", "co2 wave"), required=False, any_unit=True)
IMPEDANCE = Column("resp", aliases=("impedance", "respiration"), required=False, any_unit=True)
# In order of preference.
BREATH_CHANNELS = (AIRWAY_PRESSURE, AIRWAY_FLOW, CO2, IMPEDANCE)

PP = Column("pp_mmHg", "mmHg", ("pulse pressure",), plausible=(0.1, 300), required=False)
POSITION = Column("resp_pos", aliases=("respiratory position",), plausible=(0, 1), required=False)
INTERVALS = tuple(Column(f"rr{lag}_s", "s", plausible=(0.15, 6), required=False) for lag in (0, 1))
# A table for `ppv` holds either the pressure or its beats.
PPV_TABLE = (replace(ABP, required=False), PP, POSITION, *INTERVALS, *BREATH_CHANNELS)
