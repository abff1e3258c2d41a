"""A study's table as arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.numbers import parse_flags
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, Table, read_table
from physiostat.io.units import text_key
from physiostat.risk.candidates import candidate_features
from physiostat.risk.columns import SMALLEST_GROUP, Feature, cells_of, feature_matrix, level_keys
from physiostat.risk.folds import Sample
from physiostat.risk.study import Study

MAX_ROWS = 1_000_000
MAX_CODED_COLUMNS = 1_000
MAX_CODED_CELLS = 50_000_000
MAX_SITES = 2_000
# The headers that are looked for where the study names none.
_SEX, _AGE = ("sex", "gender"), ("age", "agey", "ageyears")
_PATIENT = ["patientid", "subjectid", "personid", "participantid", "usubjid", "uniquepid", "mrn"]
_PATIENT += ["patientno", "patientnumber", "patid", "patient", "subject", "recordid", "id"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A row for each patient or stay, sorted by value so that the table's order changes nothing.

    row: its place among the table's rows, from 1.
    chosen: whether the user named the features, rather than offering every column.
    """

    study: Study
    features: tuple[Feature, ...]
    sample: Sample
    row: np.ndarray
    site_names: tuple[str, ...]
    sex: pl.Series | None
    age: pl.Series | None
    chosen: bool
    provenance: Provenance


def _read(
    source: Source, study: Study, columns: Mapping[str, str], categorical: Sequence[str]
) -> Table:
    roles = [name for name in (study.outcome, study.site, study.patient) if name]
    if len(set(roles)) < len(roles):
        raise InputError("outcome, site and patient must be different columns.")
    if taken := [name for name in roles if name in study.features]:
        raise InputError(f"{taken[0]!r} is the outcome, site or patient, so it is no feature.")
    declared = {name: Column(name, kind="text") for name in roles}
    for name, entry in study.features.items():
        open_kind = Column(name, "", entry.aliases, kind="text" if name in categorical else "auto")
        declared[name] = entry.feature(name).column() if entry.has_kind else open_kind
    modelled = list(declared)
    for name in () if study.features else (*categorical, *columns):
        declared.setdefault(name, Column(name, kind="text" if name in categorical else "auto"))
        modelled += [name] * (name not in modelled)
    for name in filter(None, (study.sex, study.age)):
        declared.setdefault(name, Column(name, kind="auto"))
    if study.features:
        names = {text_key(name) for name in declared}
        for (name, *aliases), named in ((_SEX, study.sex), (_AGE, study.age)):
            if not named and not names & {name, *aliases}:
                declared[name] = Column(name, "", tuple(aliases), kind="auto", required=False)
        for name in () if study.patient else (name for name in _PATIENT if name not in names):
            declared[name] = Column(name, kind="text", required=False)
    table = read_table(
        source, list(declared.values()), columns, incomplete="keep", others=not study.features
    )
    for one, other in combinations((table.matches[name] for name in modelled), 2):
        if one.position == other.position:
            raise InputError(
                f"{one.column.name!r} and {other.column.name!r} are both the column "
                f"{one.header!r}, which can serve only once."
            )
    return table


def _listed(cells: pl.Series) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells.unique().sort().head(8))


def _outcome(cells: pl.Series, name: str, event: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """With a note if several values count as no event, as one of them may mean unknown."""
    if event:
        keys, wanted = level_keys(cells), level_keys(pl.Series(event))
        if not set(wanted) <= set(keys):
            raise InputError(f"event is {', '.join(event)}; {name!r} holds {_listed(cells)}.")
        is_event = keys.is_in(wanted.to_list())
        note = f"{name}: these count as no event: {_listed(cells.filter(~is_event))}."
        return is_event.to_numpy() * 1.0, [note] * (keys.filter(~is_event).n_unique() > 1)
    flags = parse_flags(cells)
    if flags.has_nulls():
        raise InputError(
            f"The outcome {name!r} holds {_listed(cells)}, not just yes and no. "
            "Say which values are the event with --event VALUE[,VALUE]."
        )
    return flags.to_numpy(), []


def _numbered(cells: pl.Series) -> np.ndarray:
    """From 0 in sorted order. Each blank gets a number of its own."""
    ranks = cells.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    return np.where(ranks < 0, len(ranks) + np.arange(len(ranks)), ranks)


def _sites(cells: pl.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's site, and their names. A site in two letter cases must be held out as one."""
    spellings = pl.DataFrame({"key": level_keys(cells), "name": cells})
    names = spellings.select(pl.col("name").min().over("key")).to_series()
    check_limit("sites", names.n_unique(), MAX_SITES, "Is --site the right column?")
    return _numbered(names), tuple(names.unique().sort())


def _repeating_patients(
    frame: pl.DataFrame, study: Study, site: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """A column with a usual name for the patient in which patients repeat, and their numbers."""
    free = [n for n in frame.columns if n not in (study.outcome, study.site, *study.features)]
    for name in (name for key in _PATIENT for name in free if text_key(name) == key):
        cells = cells_of(frame, name)
        patient = _numbered(cells)
        pairs = pl.DataFrame({"site": site, "patient": patient}).unique()
        shared = pairs.with_columns(pl.col("patient").is_duplicated()).group_by("site")
        rates = shared.agg(pl.col("patient").mean(), pl.len())
        if rates.filter(pl.col("patient") > 0.5, pl.col("len") >= SMALLEST_GROUP).height:
            patient = patient * MAX_SITES + site  # Each site numbers its own patients.
        if cells.n_unique() > 2 * SMALLEST_GROUP and len(np.unique(patient)) < len(patient):
            return name, patient
    return None


def _subgroup_column(frame: pl.DataFrame, named: str, usual: Collection[str]) -> pl.Series | None:
    names = [named] if named else [name for name in frame.columns if text_key(name) in usual]
    return cells_of(frame, names[0]) if names else None


def read_dataset(
    source: Source,
    study: Study,
    columns: Mapping[str, str] | None = None,
    categorical: Sequence[str] = (),
) -> Dataset:
    if not study.outcome:
        raise InputError("No outcome is named. Give --outcome COLUMN, or a study file with one.")
    table = _read(source, study, columns or {}, categorical)
    frame, provenance = table.frame, table.provenance
    check_limit("rows", frame.height, MAX_ROWS)
    needed = {"outcome unknown": study.outcome, "no site": study.site, "no patient": study.patient}
    row = np.arange(1, frame.height + 1)
    for reason, name in needed.items():
        if name:
            provenance = provenance.leaving_out(reason, cells_of(frame, name).null_count())
            row = row[cells_of(frame, name).is_not_null().to_numpy()]
            frame = frame.filter(cells_of(frame, name).is_not_null())
    if frame.is_empty():
        raise InputError("No row has a known outcome and site.")
    y, notes = _outcome(cells_of(frame, study.outcome), study.outcome, study.event)
    site, site_names = (
        _sites(cells_of(frame, study.site)) if study.site else (np.zeros_like(row), ("all",))
    )
    patient = _numbered(cells_of(frame, study.patient)) if study.patient else row
    if not study.patient and (found := _repeating_patients(frame, study, site)):
        study, patient = study.model_copy(update={"patient": found[0]}), found[1]
        notes.append(
            f"Patients repeat in {table.matches[study.patient].header!r}, so each one's rows "
            "stay on one side of every split."
        )
    features, feature_notes = candidate_features(frame, study, categorical, patient)
    width = sum(max(1, len(feature.levels) - 1) for feature in features)
    check_limit("columns after one-hot coding", width, MAX_CODED_COLUMNS, "Name --features.")
    check_limit("cells after one-hot coding", width * len(y), MAX_CODED_CELLS, "Name --features.")
    x, faults = feature_matrix(frame, features)
    order = np.lexsort((patient, y, *x.T, site))
    level_counts = np.array([len(feature.levels) for feature in features])
    sex, age = _subgroup_column(frame, study.sex, _SEX), _subgroup_column(frame, study.age, _AGE)
    patient = patient[order] if study.patient else np.arange(len(y))
    return Dataset(
        study=study,
        features=tuple(features),
        sample=Sample(x[order], y[order], patient, level_counts, site[order]),
        row=row[order],
        site_names=site_names,
        sex=None if sex is None else sex.gather(order),
        age=age.gather(order) if age is not None and age.dtype.is_numeric() else None,
        chosen=bool(study.features),
        provenance=provenance.noting(*notes, *feature_notes) + faults,
    )
