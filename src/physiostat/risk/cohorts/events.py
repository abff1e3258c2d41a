"""The event tables behind a cohort, and the mapping that finds them in a hospital's export."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.io.columns import Column
from physiostat.io.headers import matches_among
from physiostat.io.provenance import Provenance
from physiostat.io.tables import SIMULATED, Source, Table, read_table
from physiostat.io.units import unit_key
from physiostat.risk.cohorts.checks import usable_events
from physiostat.risk.study import Strict

MAPPINGS = Path(__file__).parent / "mappings"
ORGANS = ("respiratory", "cns", "cardiovascular", "hepatic", "coagulation", "renal")
# Each test's factors to its first unit.
TEST_UNITS = {
    "triglycerides": {"mg/dL": 1.0, "mmol/L": 88.57, "g/L": 100.0},
    "wbc": dict.fromkeys(["10^9/L", "x10^9/L", "10E9/L", "x10E9/L", "G/L", "/nL"], 1.0)
    | dict.fromkeys(["K/uL", "10^3/uL", "x10^3/uL", "10E3/uL", "x10E3/uL", "10^3/mm3"], 1.0)
    | dict.fromkeys(["cells/uL", "/uL", "/mm3"], 1e-3),
    "glucose": {"mmol/L": 1.0, "mg/dL": 0.05551, "g/L": 5.551},
    "lactate": {"mmol/L": 1.0, "mEq/L": 1.0, "mg/dL": 0.111},
}
_ENDINGS = (".csv", ".csv.gz", ".tsv", ".parquet", ".xlsx")


def _key(name: str) -> Column:
    return Column(name, aliases=(f"{name}_id",), kind="text")


def _optional(*columns: Column) -> list[Column]:
    return [replace(column, required=False) for column in columns]


_PATIENT, _STAY, _ADMISSION = map(_key, ("patient", "stay", "admission"))
_START, _END, _TIME, _HOSPITAL_START = (
    Column(name, kind="datetime") for name in ("start", "end", "time", "hospital_start")
)
_AGE = Column("age_y", "y", plausible=(0, 125), takes_bounds=True)
_SEX = Column("sex", aliases=("gender",), kind="text")
_BMI = Column("bmi_kg_m2", "kg/m2", plausible=(10, 90))
_SOFA = [Column(f"sofa_{organ}", plausible=(0, 4)) for organ in ORGANS]
_FLAGS = [Column(n, kind="flag") for n in ("hypertension", "diabetes", "covid19", "authorised")]
_RATE = Column(
    "rate_mg_kg_h",
    "mg/kg/h",
    plausible=(0, 30),
    other_units={"mcg/kg/min": 0.06},
    unlabelled=("mg/kg/h",),
    typical=(0, 7),
)
_RATE_UNIT = Column("unit", aliases=("rate_unit", "rateuom"), kind="text", required=False)
_OF_A_STAY = [_ADMISSION, _key("site"), _HOSPITAL_START, _AGE, _SEX, _BMI, *_SOFA, *_FLAGS]
_VALUE = Column("value", plausible=(0, 1e5), takes_bounds=True, above_bound=1e-6)
TABLES = {
    "stays": [_PATIENT, _STAY, _START, *_optional(*_OF_A_STAY, Column("charlson"))],
    "ventilation": [_STAY, _START, _END],
    "infusions": [_STAY, _START, _END, _RATE, _RATE_UNIT],
    "labs": [_PATIENT, _TIME, _key("test"), _VALUE, *_optional(_key("unit"))],
    "patients": [_PATIENT, *_optional(_SEX, _AGE, Column("year_of_age"))],
    "admissions": [_ADMISSION, _HOSPITAL_START],
    "diagnoses": [_ADMISSION, _key("code"), Column("icd_version", plausible=(9, 10))],
    "bmi": [_PATIENT, _TIME, _BMI],
    "sofa": [_STAY, *_optional(*_SOFA)],
}
NEEDED = ("stays", "ventilation", "infusions", "labs")


class TableMapping(Strict):
    """keep: only rows with one of these values under each header.

    A table with `keep` is filtered as it streams past, so it can be of any size, but it must be
    Parquet or a plain comma-separated file.
    """

    file: str = ""
    columns: dict[str, str] = {}
    keep: dict[str, list[str]] = {}


class EventMapping(Strict):
    """tests: each test's codes, if not its name. units: its unit where a row gives none."""

    tables: dict[str, TableMapping] = {}
    tests: dict[str, list[str]] = {}
    units: dict[str, str] = {}
    admitted_from: date = date.min
    admitted_until: date = date.max


def _find(folder: Path, stem: str) -> Path | None:
    """In the folder or one below it, in any letter case."""
    for place in [folder, *sorted(path for path in folder.iterdir() if path.is_dir())]:
        wanted = place / stem
        files = {p.name.lower(): p for p in sorted(wanted.parent.glob("*")) if p.is_file()}
        for ending in ("", *_ENDINGS):
            if found := files.get(f"{wanted.name}{ending}".lower()):
                return found
    return None


def _kept_rows(source: Source, mapping: TableMapping, declared: Sequence[Column]) -> pl.DataFrame:
    if not isinstance(source, str | os.PathLike):
        rows = pl.DataFrame(source).lazy()
    elif Path(source).suffix.lower() == ".parquet":
        rows = pl.scan_parquet(Path(source).resolve(), glob=False)
    else:
        rows = pl.scan_csv(Path(source).resolve(), infer_schema=False, glob=False)
    rows = rows.filter(pl.col(h).cast(pl.String).is_in(kept) for h, kept in mapping.keep.items())
    headers = list(enumerate(rows.collect_schema().names()))
    wanted = {
        match.position
        for column in (*declared, SIMULATED)
        for match in matches_among(column, headers, mapping.columns.get(column.name))
    }
    return rows.select(pl.nth(sorted(wanted)) if wanted else pl.all()).collect(engine="streaming")


def _without_rate_units(table: Table) -> Table:
    """All rates were read in one unit, so rows that name their own must agree with it."""
    if "unit" not in table.frame:
        return table
    read_as = _RATE.known_unit(table.matches[_RATE.name].unit) or _RATE.unit
    for unit in table.frame["unit"].drop_nulls().unique().sort():
        if "/" in unit and _RATE.units.get(_RATE.known_unit(unit) or "") != _RATE.units[read_as]:
            raise InputError(
                f"some rows have the unit {unit[:30]!r}, but the rates were read as {read_as}. "
                "Convert them to one unit, and name it in the rate's header."
            )
    return replace(table, frame=table.frame.drop("unit"))


def _read(name: str, source: Source, mapping: TableMapping) -> Table:
    inputs = (Path(source),) if isinstance(source, str | Path) else ()
    try:
        source = _kept_rows(source, mapping, TABLES[name]) if mapping.keep else source
        table = read_table(source, TABLES[name], mapping.columns)
        table = _without_rate_units(table) if name == "infusions" else table
    except (InputError, pl.exceptions.PolarsError, OSError) as error:
        # Here a mapping, not an option, names the columns.
        message = str(error).splitlines()[0].replace("--column ", f"tables.{name}.columns.")
        raise InputError(f"{name}: {message}") from None
    left_out = {f"{name}: {why}": count for why, count in table.provenance.left_out.items()}
    return replace(table, provenance=replace(table.provenance, inputs=inputs, left_out=left_out))


def _in_our_units(labs: pl.DataFrame, mapping: EventMapping) -> pl.DataFrame:
    """The four tests, under their names."""
    names = {code.lower(): test for test in TEST_UNITS for code in mapping.tests.get(test, [test])}
    labs = labs.with_columns(
        pl.col("test").str.to_lowercase().replace_strict(names, default=None),
        unit=pl.col("unit") if "unit" in labs else pl.lit(None, pl.String),
    ).drop_nulls("test")
    if "triglycerides" not in labs["test"]:
        raise InputError("labs: no test is triglycerides. Give its codes as tests.triglycerides.")
    parts = []
    for (test, written), rows in labs.group_by("test", "unit", maintain_order=True):
        unit = written or mapping.units.get(test, "")
        factors = {unit_key(name): factor for name, factor in TEST_UNITS[test].items()}
        if unit_key(unit) not in factors:
            raise InputError(
                f"labs: {test} has the unit {unit!r}; it must be one of "
                f"{', '.join(TEST_UNITS[test])}. Give it in a unit column, or as "
                f"units.{test} in the mapping."
            )
        parts.append(rows.with_columns(pl.col("value") * factors[unit_key(unit)]))
    return pl.concat(parts)


def read_events(
    source: str | Path | Mapping[str, Source], mapping: EventMapping
) -> tuple[dict[str, pl.DataFrame], Provenance]:
    """The tables that are there, from a folder or by name."""
    for name in [*mapping.tables, *(source if isinstance(source, Mapping) else ())]:
        check_choice("table", name, TABLES)
    for name in [*mapping.tests, *mapping.units]:
        check_choice("test", name, TEST_UNITS)
    if not isinstance(source, Mapping) and not Path(source).is_dir():
        raise InputError(f"{source} is not a folder of event tables.")
    tables, provenance, zoned = {}, Provenance(), dict[bool, str]()
    for name in TABLES:
        own = mapping.tables.get(name, TableMapping())
        stem = own.file or name
        found = source.get(name) if isinstance(source, Mapping) else _find(Path(source), stem)
        if found is not None:
            table = _read(name, found, own)
            tables[name], provenance = table.frame, provenance + table.provenance
            timed = table.frame.select(pl.col(pl.Datetime)).columns if name != "bmi" else []
            zoned |= {column in table.zoned: f"{name}.{column}" for column in timed}
        elif name in NEEDED:
            raise InputError(
                f"There is no table of {name} ({stem}.csv). Name it in a --mapping file; "
                "for MIMIC-IV, use --mapping mimic4."
            )
    if len(zoned) > 1:
        raise InputError(
            f"{zoned[True]} has a UTC offset and {zoned[False]} has none, so they cannot be "
            "compared. Give offsets in every table or in none."
        )
    labs = _in_our_units(tables["labs"], mapping)
    provenance = provenance.leaving_out("labs: another test", tables["labs"].height - labs.height)
    if absent := [test for test in TEST_UNITS if test not in labs["test"]]:
        provenance = provenance.noting(
            f"labs: no test is {' or '.join(absent)}. If it has another name, give that as "
            f"tests.{absent[0]} in the mapping."
        )
    tables, left_out = usable_events(tables | {"labs": labs})
    return tables, provenance + left_out
