"""A study's table as arrays, with the kind of each undeclared feature worked out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.io.columns import Column
from physiostat.io.limits import check_limit
from physiostat.io.numbers import parse_flags
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source, read_table
from physiostat.io.units import text_key
from physiostat.risk.columns import SMALLEST_GROUP, Feature, cells_of, feature_matrix, level_keys
from physiostat.risk.folds import Sample
from physiostat.risk.study import Declared, Study

MAX_ROWS = 1_000_000
MAX_CODED_COLUMNS = 1_000
MAX_CODED_CELLS = 50_000_000
MAX_SITES = 2_000
_MISSING_CODES = (-1, -9, -99, -999, -9999)
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|mrn|ssn|cpr)$|(patient|subject|stay|record|hospital|ward|unique.?)id$"
    r"|^(patient|subject)([\W_]*(no|nr|number|name))?$|^(first|last|sur|full)?[\W_]*name$)"
    r"|[a-z]I[Dd]$|^(index|row|Unnamed: 0)$"
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A row for each patient or stay.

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


def _declared_columns(study: Study, columns: Mapping[str, str]) -> list[Column]:
    roles = [name for name in (study.outcome, study.site, study.patient) if name]
    if len(set(roles)) < len(roles):
        raise InputError("outcome, site and patient must be different columns.")
    if taken := [name for name in roles if name in study.features]:
        raise InputError(f"{taken[0]!r} is the outcome, site or patient, so it is no feature.")
    declared = {name: Column(name, kind="text") for name in roles}
    for name, entry in study.features.items():
        known = entry.levels or entry.unit or entry.range
        open_kind = Column(name, aliases=entry.aliases, kind="auto")
        declared[name] = entry.feature(name).column() if known else open_kind
    for name in filter(None, (study.sex, study.age, *(() if study.features else columns))):
        declared.setdefault(name, Column(name, kind="auto"))
    return list(declared.values())


def _outcome(frame: pl.DataFrame, name: str, event: Sequence[str]) -> np.ndarray:
    cells = cells_of(frame, name)
    found = ", ".join(repr(cell[:30]) for cell in cells.unique().sort().head(8))
    if event:
        keys, wanted = level_keys(cells), level_keys(pl.Series(event))
        if not set(wanted) <= set(keys):
            raise InputError(f"event is {', '.join(event)}; {name!r} holds {found}.")
        return keys.is_in(wanted.to_list()).cast(pl.Float64).to_numpy()
    flags = parse_flags(cells)
    if flags.has_nulls():
        raise InputError(
            f"The outcome {name!r} holds {found}, not just yes and no. "
            "Say which values are the event with --event VALUE[,VALUE]."
        )
    return flags.to_numpy()


def _common_levels(cells: pl.Series) -> tuple[str, ...]:
    """The levels, less the rare ones: a saved model names its levels, and must name no patient."""
    counted = (
        pl.DataFrame({"key": level_keys(cells), "text": cells.cast(pl.String)})
        .drop_nulls()
        .group_by("key")
        .agg(pl.col("text").min(), pl.len())
        .filter(pl.col("len") >= SMALLEST_GROUP)
        .sort("key")
    )
    return tuple(counted["key" if cells.dtype.is_numeric() else "text"])


def _inferred(feature: Feature, cells: pl.Series, is_category: bool) -> tuple[Feature | None, str]:
    """The feature with its kind, or None if it cannot be one; and anything to tell the user."""
    present = cells.drop_nulls()
    if is_category or not cells.dtype.is_numeric():
        codes = [f"{code:g}" for code in feature.missing_codes]
        levels = tuple(level for level in _common_levels(present) if level not in codes)
        if len(levels) < 2 or present.n_unique() > max(len(present) / SMALLEST_GROUP, 10):
            return None, ""
        return replace(feature, levels=levels), ""
    values, note = present.to_numpy(), ""
    negative, others = values[values < 0], np.unique(values[values >= 0])
    # A lone −1 below measurements that are otherwise positive is a code, as in APACHE tables.
    is_code = len(negative) >= 3 and np.ptp(negative) == 0 and negative[0] in _MISSING_CODES
    if is_code and not feature.missing_codes and len(others) > 2:
        whole_scale = negative[0] == -1 and others[0] == 0 and (others % 1 == 0).all()
        if not whole_scale:
            feature = replace(feature, missing_codes=(float(negative[0]),))
            note = (
                f"{feature.name}: {negative[0]:g} was read as not measured ({len(negative)} rows)."
            )
    if set(np.unique(values)) - set(feature.missing_codes) == {0, 1}:
        feature = replace(feature, levels=("0", "1"))
    return feature, note


def _features(
    frame: pl.DataFrame, study: Study, categorical: Sequence[str]
) -> tuple[list[Feature], list[str]]:
    roles = (study.outcome, study.site, study.patient)
    offered = study.features or {name: Declared() for name in frame.columns if name not in roles}
    for name in categorical:
        check_choice("categorical", name, offered)
    features, notes, unusable = [], list[str](), []
    for name, entry in offered.items():
        feature: Feature | None = entry.feature(name)
        if not study.features and _IDENTIFIER.search(name):
            feature = None
        elif not (entry.levels or entry.unit or entry.range):
            feature, note = _inferred(
                entry.feature(name), cells_of(frame, name), name in categorical
            )
            notes += filter(None, [note])
        if feature:
            features.append(feature)
        else:
            unusable.append(name)
    if unusable:
        notes.append(
            f"Not used, as they are identifiers, free text or one category: {', '.join(unusable)}."
        )
    if not features:
        raise InputError(" ".join(["No column can serve as a feature.", *notes]))
    return features, notes


def _subgroup_column(frame: pl.DataFrame, named: str, usual: Sequence[str]) -> pl.Series | None:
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
    declared = _declared_columns(study, columns or {})
    if study.features:
        names = {text_key(column.name) for column in declared}
        spare = [("sex", "gender"), ("age", "agey", "ageyears")]
        declared += [
            Column(name, aliases=tuple(aliases), kind="auto", required=False)
            for name, *aliases in spare
            if not getattr(study, name) and not names & {name, *aliases}
        ]
    table = read_table(source, declared, columns, incomplete="keep", others=not study.features)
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
    y = _outcome(frame, study.outcome, study.event)
    features, notes = _features(frame, study, categorical)
    width = sum(max(1, len(feature.levels) - 1) for feature in features)
    check_limit("columns after one-hot coding", width, MAX_CODED_COLUMNS, "Name --features.")
    check_limit("cells after one-hot coding", width * len(y), MAX_CODED_CELLS, "Name --features.")
    x, faults = feature_matrix(frame, features)
    sites = cells_of(frame, study.site) if study.site else pl.repeat("all", len(y), eager=True)
    check_limit("sites", sites.n_unique(), MAX_SITES, "Is --site the right column?")
    patient = (
        cells_of(frame, study.patient).rank("dense").to_numpy()
        if study.patient
        else np.arange(len(y))
    )
    site = sites.rank("dense").to_numpy().astype(np.int64) - 1
    level_counts = np.array([len(feature.levels) for feature in features])
    age = _subgroup_column(frame, study.age, ("age", "agey", "ageyears"))
    return Dataset(
        study=study,
        features=tuple(features),
        sample=Sample(x, y, patient.astype(np.int64), level_counts, site),
        row=row,
        site_names=tuple(sites.unique().sort()),
        sex=_subgroup_column(frame, study.sex, ("sex", "gender")),
        age=age if age is not None and age.dtype.is_numeric() else None,
        chosen=bool(study.features),
        provenance=provenance.noting(*notes) + faults,
    )
