"""A ventilator study, long or wide, as the arrays that the model needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.fluids.columns import PPV, SETTINGS, VENTILATOR, ppv_headers
from physiostat.fluids.groups import patient_codes
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, locate_columns, read_table

MAX_VALUES = 100_000
MAX_PATIENTS = 2_000
MAX_METHODS = 8
MAX_LEVELS = 15
MIN_PATIENTS = 3
INTERCEPT = "intercept"
CELL = ("method", "vt_ml_per_kg", "rr_per_min")
_PAPER_REFERENCE = 10.0


@dataclass(frozen=True)
class Terms:
    """The coefficients as (method, term), such as ("gam", "vt8"), against a reference setting."""

    names: tuple[tuple[str, str], ...]
    reference_vt: float
    reference_rr: float

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(method for method, _ in self.names))

    @property
    def is_intercept(self) -> np.ndarray:
        return np.array([term == INTERCEPT for _, term in self.names])

    def levels(self, method: str, factor: str) -> list[float]:
        """The values of `vt` or `rr` at which `method` was measured, the reference first."""
        own = [float(t[2:]) for m, t in self.names if m == method and t.startswith(factor)]
        return [self.reference_vt if factor == "vt" else self.reference_rr, *own]

    def row(self, method: str, vt: float, rr: float) -> np.ndarray:
        """The design row of one method at one setting."""
        active = (INTERCEPT, f"vt{vt:g}", f"rr{rr:g}")
        return np.array([m == method and term in active for m, term in self.names], dtype=float)


@dataclass(frozen=True)
class Study:
    """Each value has a `patient` and a `cell`: its row in `cells`, a method at a setting."""

    ppv_pct: np.ndarray
    patient: np.ndarray
    cell: np.ndarray
    cells: pl.DataFrame
    terms: Terms

    @property
    def patients(self) -> int:
        return int(self.patient.max()) + 1

    @cached_property
    def design(self) -> np.ndarray:
        """cells × coefficients"""
        return np.array([self.terms.row(*cell) for cell in self.cells.iter_rows()])


def read_long(
    source: Source, columns: Mapping[str, str], methods: Sequence[str]
) -> tuple[pl.DataFrame, Provenance]:
    """One row a value. A table with no `method` column has a PPV column for each method."""
    headers, found = locate_columns(source, VENTILATOR)
    wide, has_method = ppv_headers(headers), "method" in columns or bool(found["method"])
    if has_method and len(wide) == 1 and not found["ppv_pct"]:
        columns = {"ppv_pct": next(iter(wide.values())), **columns}
    if "method" in columns or "ppv_pct" in columns or (has_method and found["ppv_pct"]):
        frame, provenance = _read_methods_in_rows(source, columns, methods, has_method)
    else:
        if not wide:
            read_table(source, [*SETTINGS, replace(PPV, required=True)], columns)
            wide = {"": found["ppv_pct"][0].header}
        frame, provenance = _read_methods_in_columns(source, columns, methods, wide)
    # The priors are for percent, and no study's PPV stays under 1% in every patient.
    is_fraction = pl.col("ppv_pct").max().over("method").is_between(0, 1, closed="right")
    for method in frame.filter(is_fraction)["method"].unique(maintain_order=True):
        provenance = provenance.noting(
            f"No PPV of {method} is over 1, so they were read as fractions."
        )
    return frame.with_columns(pl.col("ppv_pct") * (1 + 99 * is_fraction)), provenance


def _read_methods_in_rows(
    source: Source, columns: Mapping[str, str], methods: Sequence[str], has_method: bool
) -> tuple[pl.DataFrame, Provenance]:
    declared = [replace(c, required=c.name != "method" or has_method) for c in VENTILATOR]
    table = read_table(source, declared, columns)
    frame = table.frame if has_method else table.frame.with_columns(method=pl.lit("ppv"))
    frame = frame.with_columns(pl.col("method").str.to_lowercase())
    for method in methods:
        check_choice("method", method, frame["method"].unique(maintain_order=True).to_list())
    kept = frame.filter(pl.col("method").is_in(methods)) if methods else frame
    return kept, table.provenance.leaving_out("another method", frame.height - kept.height)


def _read_methods_in_columns(
    source: Source, columns: Mapping[str, str], methods: Sequence[str], wide: Mapping[str, str]
) -> tuple[pl.DataFrame, Provenance]:
    # In the output of `physiostat ppv`, the bare PPV beside the classic one is the GAM's.
    bare = "gam" if "classic" in wide and "gam" not in wide else "ppv"
    wide = {method or bare: header for method, header in wide.items()}
    for method in methods:
        check_choice("method", method, wide)
    keys = {f"PPV by {method}": method for method in methods or wide}
    check_limit("methods", len(keys), MAX_METHODS, "Choose some with --methods.")
    table = read_table(
        source,
        [*SETTINGS, *(replace(PPV, name=key) for key in keys)],
        {**columns, **{key: wide[method] for key, method in keys.items()}},
    )
    provenance = table.provenance.noting(
        "Methods: " + ", ".join(f"{method} from {wide[method]}" for method in keys.values()) + "."
    )
    for key, method in keys.items():
        provenance = provenance.leaving_out(f"no {method} value", table.frame[key].null_count())
    frame = table.frame.unpivot(
        index=[c.name for c in SETTINGS], variable_name="method", value_name="ppv_pct"
    )
    return frame.drop_nulls("ppv_pct").with_columns(pl.col("method").replace(keys)), provenance


def arrange(frame: pl.DataFrame, reference_vt: float | None, reference_rr: float | None) -> Study:
    """By default the reference is 10 mL/kg and 10/min, or else the largest VT and lowest rate."""
    check_limit("PPV values", frame.height, MAX_VALUES)
    patients = frame["patient"].n_unique()
    check_limit("patients", patients, MAX_PATIENTS)
    if patients < MIN_PATIENTS:
        raise InputError(f"PPVs come from {patients} patients; the model needs {MIN_PATIENTS}.")
    if patients == frame.height:
        raise InputError(
            "Each patient has one PPV, so scatter cannot be told from differences between "
            "patients. The model needs patients who were measured at several settings."
        )
    frame = frame.with_columns(pl.col(CELL[1:]).round(2))
    methods = frame["method"].unique(maintain_order=True).to_list()
    check_limit("methods", len(methods), MAX_METHODS, "Choose some with --methods.")
    vts, rrs = sorted(set(frame[CELL[1]]), reverse=True), sorted(set(frame[CELL[2]]))
    for name, levels in zip(CELL[1:], (vts, rrs), strict=True):
        advice = "Give the ventilator's settings, not measured values."
        check_limit(f"levels of {name}", len(levels), MAX_LEVELS, advice)
    if len(vts) == len(rrs) == 1:
        raise InputError(
            "Every PPV is at the same ventilator setting; there is nothing to compare."
        )
    vt, rr = (
        _reference("reference_vt", reference_vt, vts),
        _reference("reference_rr", reference_rr, rrs),
    )
    names = []
    for method in methods:
        own = frame.filter(pl.col("method") == method)
        if own["ppv_pct"].n_unique() == 1:
            raise InputError(f"Every PPV of the method {method!r} is {own['ppv_pct'][0]:g}.")
        own_terms = [INTERCEPT]
        own_terms += [f"vt{level:g}" for level in vts if level != vt and level in own[CELL[1]]]
        own_terms += [f"rr{level:g}" for level in rrs if level != rr and level in own[CELL[2]]]
        names += [(method, term) for term in own_terms]
    # Sorted, so that the order of the rows cannot change the draws.
    frame = frame.sort(pl.col("method").cast(pl.Enum(methods)), *CELL[1:], "patient", "ppv_pct")
    study = Study(
        ppv_pct=frame["ppv_pct"].to_numpy(),
        patient=patient_codes(frame),
        cell=frame.select(pl.struct(CELL).rle_id()).to_series().to_numpy().astype(np.intp),
        cells=frame.select(CELL).unique(maintain_order=True),
        terms=Terms(tuple(names), vt, rr),
    )
    for method in methods:
        block = study.design[:, [m == method for m, _ in names]]
        if np.linalg.matrix_rank(block) < block.shape[1]:
            raise InputError(
                f"For the method {method!r}, the effects of VT and rate cannot be told apart: the "
                f"two change only together, or it lacks the reference VT {vt:g} or rate {rr:g}. "
                "Choose other --methods, --reference-vt or --reference-rr."
            )
    return study


def _reference(parameter: str, chosen: float | None, levels: Sequence[float]) -> float:
    if chosen is None:
        return _PAPER_REFERENCE if _PAPER_REFERENCE in levels else levels[0]
    check_choice(parameter, chosen, levels)
    return float(chosen)
