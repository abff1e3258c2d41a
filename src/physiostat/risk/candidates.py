"""Which of a table's columns can be features, and the kind of each that is undeclared."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from physiostat.errors import InputError, check_choice
from physiostat.risk.columns import MISSING_CODES, SMALLEST_GROUP, Feature, cells_of, level_keys
from physiostat.risk.study import Declared, Study

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|mrn|ssn|cpr)$|(patient|subject|stay|record|hospital|ward|unique.?)id$"
    r"|^(patient|subject)([\W_]*(no|nr|number|name))?$|^(first|last|sur|full)?[\W_]*name$)"
    r"|[a-z]I[Dd]$|^(index|row|Unnamed: 0)$"
)


def _is_identifier(name: str, cells: pl.Series, patient: np.ndarray) -> bool:
    """By its name, or as whole numbers that no two of many patients share."""
    if _IDENTIFIER.search(name):
        return True
    if not cells.dtype.is_numeric() or not (cells % 1 == 0).all():
        return False
    pairs = pl.DataFrame({"value": cells, "patient": patient}).drop_nulls().unique()
    return pairs.height >= 10 * SMALLEST_GROUP and pairs["value"].n_unique() > 0.99 * pairs.height


def _common_levels(cells: pl.Series, patient: np.ndarray) -> tuple[str, ...]:
    """The levels, less the rare ones: a saved model names its levels, and must name no patient."""
    counted = (
        pl.DataFrame({"key": level_keys(cells), "text": cells, "patient": patient})
        .drop_nulls()
        .group_by("key")
        .agg(pl.col("text").min(), pl.col("patient").n_unique())
        .filter(pl.col("patient") >= SMALLEST_GROUP)
        .sort("key")
    )
    return tuple(counted["text"])


def _category(feature: Feature, cells: pl.Series, patient: np.ndarray) -> Feature | None:
    codes = [f"{code:g}" for code in feature.missing_codes]
    levels = tuple(level for level in _common_levels(cells, patient) if level not in codes)
    is_free_text = cells.drop_nulls().n_unique() > max(cells.count() / SMALLEST_GROUP, 10)
    return None if len(levels) < 2 or is_free_text else replace(feature, levels=levels)


def _missing_code(values: np.ndarray) -> float | None:
    """A repeated −1 or −999 that lies apart from the measurements, as in APACHE tables."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3 or distinct[0] not in MISSING_CODES or counts[0] < 3:
        return None
    code, others = float(distinct[0]), distinct[1:]
    if code == -1 and (len(others) < 3 or (others[0] == 0 and (others % 1 == 0).all())):
        return None  # A point on a scale.
    return code if others[0] >= (code / 2 if code <= -99 else 0) else None


def _number(feature: Feature, cells: pl.Series, notes: list[str]) -> Feature:
    values = cells.drop_nulls().to_numpy()
    if not feature.missing_codes and (code := _missing_code(values)):
        feature = replace(feature, missing_codes=(code,))
        rows = np.sum(values == code)
        notes.append(f"{feature.name}: {code:g} was read as not measured ({rows} rows).")
    is_flag = set(np.unique(values)) - set(feature.missing_codes) == {0, 1}
    return replace(feature, levels=("0", "1")) if is_flag else feature


def candidate_features(
    frame: pl.DataFrame, study: Study, categorical: Sequence[str], patient: np.ndarray
) -> tuple[list[Feature], list[str]]:
    """The features, and anything to tell the user. Columns in `categorical` must be text."""
    roles = (study.outcome, study.site, study.patient)
    offered = study.features or {name: Declared() for name in frame.columns if name not in roles}
    for name in categorical:
        check_choice("categorical", name, offered)
    found: dict[str, Feature | None] = {}
    notes: list[str] = []
    for name, entry in offered.items():
        feature, cells = entry.feature(name), cells_of(frame, name)
        if not study.features and name not in categorical and _is_identifier(name, cells, patient):
            found[name] = None
        elif entry.has_kind:
            found[name] = feature
        elif cells.dtype.is_numeric():
            found[name] = _number(feature, cells, notes)
        else:
            found[name] = _category(feature, cells, patient)
    if unusable := [name for name, feature in found.items() if not feature]:
        notes.append(
            f"Not used, as they are identifiers, free text or one category: {', '.join(unusable)}."
        )
    if len(unusable) == len(found):
        raise InputError(" ".join(["No column can serve as a feature.", *notes]))
    return list(filter(None, found.values())), notes
