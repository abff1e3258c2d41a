"""Tables whose columns the user names, split into groups."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, Table, read_table
from physiostat.stats.estimate import Estimate

MAX_ROWS = 200_000
MAX_GROUPS = 200
Group = Mapping[str, str]


def as_names(names: str | Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else names or []))


def keys(by: Sequence[str]) -> list[str]:
    """Names for the `by` columns that clash with no other, and read well in a message."""
    return [f"group {header}" for header in by]


def read_grouped(
    source: Source, declared: Sequence[Column], chosen: Mapping[str, str], by: Sequence[str]
) -> Table:
    """The declared columns, and the `by` columns as text under their `keys`."""
    headers = dict(zip(keys(by), by, strict=True))
    labels = [Column(key, kind="text") for key in headers]
    table = read_table(
        source, [*declared, *labels], {**chosen, **headers}, clock_restarts_by=["patient"]
    )
    check_limit("rows", table.frame.height, MAX_ROWS)
    return table


def drop_unnamed_patients(
    frame: pl.DataFrame, provenance: Provenance
) -> tuple[pl.DataFrame, Provenance]:
    """Rows with a `patient`. With no such column, each row is its own patient."""
    if "patient" not in frame or not frame["patient"].count():
        note = "No column names the patient, so each row was taken as a different patient."
        return frame.with_columns(patient=pl.int_range(pl.len())), provenance.noting(note)
    unnamed = frame["patient"].null_count()
    return frame.drop_nulls("patient"), provenance.leaving_out("patient missing", unnamed)


def patient_codes(frame: pl.DataFrame) -> np.ndarray:
    return frame["patient"].rank("dense").to_numpy().astype(np.intp) - 1


def split(frame: pl.DataFrame, by: Sequence[str]) -> list[tuple[Group, pl.DataFrame]]:
    """The groups, in numerical order where their labels are numbers."""
    names = keys(by)
    if not names:
        return [({}, frame)]
    check_limit("groups", frame.select(names).n_unique(), MAX_GROUPS, "Group by fewer columns.")
    order = [part for key in names for part in (pl.col(key).cast(float, strict=False), pl.col(key))]
    parts = frame.sort(order, maintain_order=True).partition_by(names)
    return [(dict(zip(by, part.select(names).row(0), strict=True)), part) for part in parts]


def label(group: Group) -> str:
    return ", ".join(f"{name} {value}" for name, value in group.items()) or "All"


def flat_table(records: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    """A row a record: its `group` first, and each estimate as `x`, `x_low` and `x_high`."""
    rows = []
    for record in records:
        row: dict[str, object] = {}
        for name, value in record.items():
            if isinstance(value, Estimate):
                row |= {name: value.estimate, f"{name}_low": value.low, f"{name}_high": value.high}
            elif name != "group":
                row[name] = value
        group = record.get("group", {})
        assert isinstance(group, Mapping)
        rows.append({f"group_{k}" if k in row else k: v for k, v in group.items()} | row)
    return pl.DataFrame(rows, infer_schema_length=None)
