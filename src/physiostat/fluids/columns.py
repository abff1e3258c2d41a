"""The columns of fluid-responsiveness studies."""

import re
from collections.abc import Sequence
from dataclasses import replace

from physiostat.io.columns import Column

PATIENT = Column(
    "patient", kind="text", aliases=("id", "patient id", "subject", "subject id", "record id")
)
ANY_PATIENT = replace(PATIENT, required=False)


def _stroke_volume(name: str, *aliases: str, required: bool = True) -> Column:
    # Only ratios are used, so stroke index, VTI or cardiac output serve as well.
    spellings = (f"{name}_ml", *aliases)
    return Column(name, "", spellings, (0.01, 50_000), required=required, any_unit=True)


CHALLENGE = (
    _stroke_volume("sv_baseline", "baseline", "sv0", "sv_pre", "sv_before"),
    _stroke_volume("sv_mini", "mini", "sv100", "sv_mfc"),
    _stroke_volume("sv_full", "full", "sv500", "sv_post", "sv_after"),
    _stroke_volume("sv_baseline2", "baseline2", "sv100b", "sv_mini2", required=False),
    ANY_PATIENT,
)

SETTINGS = (
    PATIENT,
    Column("vt_ml_per_kg", "mL/kg", ("vt", "tidal volume", "vent_rel_vt"), (1, 30)),
    Column("rr_per_min", "1/min", ("respiratory rate", "vent_rr"), (1, 120)),
)
METHOD = Column("method", kind="text", aliases=("ppv method",), required=False)
MAX_PPV_PCT = 200
PPV = Column("ppv_pct", "%", ("pulse pressure variation",), (0, MAX_PPV_PCT), required=False)
VENTILATOR = (*SETTINGS, METHOD, PPV)

RESPONDER = Column(
    "responder",
    kind="flag",
    aliases=("fluid_responder", "outcome"),
    flag_words={"r": 1.0, "responder": 1.0, "nr": 0.0}
    | {f"non{gap}responder": 0.0 for gap in ("", " ", "-", "_")},
)
PREDICT = (RESPONDER, ANY_PATIENT)

TIME = Column("time_s", "s", kind="time", required=False)
ORDER = Column("order", kind="text", aliases=("time point", "sequence"), required=False)
AGREE = (
    Column("test", aliases=("test method", "ppv_gam", "ppv_pct"), any_unit=True),
    Column(
        "reference",
        aliases=("ref", "reference method", "ppv_classic", "ppv_classic_pct"),
        any_unit=True,
    ),
    ANY_PATIENT,
    TIME,
    ORDER,
)

_NOT_A_METHOD = {"low", "high", "lo", "hi", "lower", "upper", "se", "sd", "ci", "method", "status"}


def ppv_headers(headers: Sequence[str]) -> dict[str, str]:
    """The headers that hold a PPV, by method: `PPV_gam` gives `gam`, and a bare PPV gives ``."""
    found = {}
    for header in headers:
        words = re.findall(r"[^\W_]+", header.casefold())
        if "ppv" in words and not _NOT_A_METHOD & set(words):
            method = "_".join(w for w in words if w not in ("ppv", "pct", "percent", "fraction"))
            found[header if method in found else method] = header
    return found
