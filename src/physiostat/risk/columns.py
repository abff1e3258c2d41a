"""A model's features, and a table of them as a matrix.

In a feature matrix a number is in its feature's unit, a category is the position of its
level, and anything missing is NaN.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.provenance import Provenance
from physiostat.io.units import Conversion

# No leaf, level or limit in a saved model rests on fewer rows than this.
SMALLEST_GROUP = 10
# The numbers that databases commonly write for "not measured".
MISSING_CODES = (-1, -9, -99, -999, -9999)
_NO_AND_YES = (("0", "1"), ("no", "yes"), ("n", "y"), ("false", "true"))


@dataclass(frozen=True)
class Feature:
    """A category if it has `levels`, else a number.

    range: the plausible values, if the study file declares them; never taken from the data.
    other_units: value in `unit` = value × factor (+ offset). `column().units` has every unit.
    level_labels: what to show for each level, if not the level itself.
    missing_codes: numbers that mean "not measured".
    """

    name: str
    label: str
    unit: str = ""
    range: tuple[float, float] | None = None
    levels: tuple[str, ...] = ()
    level_labels: tuple[str, ...] = ()
    other_units: Mapping[str, Conversion] = field(default_factory=dict, hash=False)
    missing_codes: tuple[float, ...] = ()
    aliases: tuple[str, ...] = ()

    def column(self, *, required: bool = True) -> Column:
        return Column(
            self.name,
            self.unit,
            self.aliases,
            # The reader would count a missing code as implausible.
            self.range if self.range and not self.missing_codes else (-math.inf, math.inf),
            kind="text" if self.levels else "number",
            required=required,
            other_units=self.other_units,
            takes_bounds=True,
        )


def cells_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Unnamed, as polars takes a name such as `*` or `^a$` for a pattern."""
    return frame.get_column(name).alias("")


def level_keys(cells: pl.Series) -> pl.Series:
    """One spelling for a level: letter case does not count, and `1.0` is `1` but `01` is not."""
    text = cells.cast(pl.String).str.to_lowercase()
    return text.str.replace(r"^(-?(?:0|[1-9]\d*))[.,]0+$", "$1")


def _level_positions(cells: pl.Series, feature: Feature) -> np.ndarray:
    positions = {
        key: position
        for names in (feature.level_labels, feature.levels)
        for position, key in enumerate(level_keys(pl.Series(names, dtype=pl.String)))
    }
    for no, yes in _NO_AND_YES:
        if len(feature.levels) == 2 and no in positions and yes in positions:
            for other_no, other_yes in _NO_AND_YES:
                positions = {other_no: positions[no], other_yes: positions[yes]} | positions
    found = level_keys(cells).replace_strict(positions, default=None, return_dtype=pl.Float64)
    return found.to_numpy()


def _check_coding(feature: Feature, values: np.ndarray, unusable: pl.Series) -> None:
    """Refuse a column in another coding or unit, rather than impute it or misread part of it."""
    usable = values[~np.isnan(values)]
    if not feature.levels:
        if feature.range and len(unusable) > len(usable):
            raise InputError(
                f"{feature.name}: most values are outside {feature.range[0]:g} to "
                f"{feature.range[1]:g}, such as {unusable[0]:g}. Are they in another unit?"
            )
        return
    none_known = not len(usable) and unusable.n_unique() > 1
    # Under 1 and 2 for 0 and 1, one level is unknown and the other changes its meaning.
    shifted = len(feature.levels) == 2 and len(np.unique(usable)) == 1
    if none_known or (shifted and len(unusable) >= max(2, len(usable) / 10)):
        raise InputError(
            f"{feature.name} holds {str(unusable[0])[:30]!r}; the model knows "
            f"{' and '.join(feature.levels[:8])}. Recode the column, or leave such cells blank."
        )


def feature_matrix(
    frame: pl.DataFrame, features: Sequence[Feature]
) -> tuple[np.ndarray, Provenance]:
    """The matrix, with a note for each feature that had values which cannot be used."""
    matrix = np.full((frame.height, len(features)), np.nan)
    notes = []
    for values, feature in zip(matrix.T, features, strict=True):
        cells = cells_of(frame, feature.name)
        if feature.levels:
            values[:] = _level_positions(cells, feature)
            coded = level_keys(cells).is_in([f"{code:g}" for code in feature.missing_codes])
            unusable = np.isnan(values) & ~coded.fill_null(True).to_numpy()
            fault = "in a rare or unknown category"
        else:
            values[:] = cells.cast(pl.Float64).to_numpy()
            values[np.isin(values, feature.missing_codes)] = np.nan
            low, high = feature.range or (-math.inf, math.inf)
            unusable, fault = (values < low) | (values > high), f"outside {low:g} to {high:g}"
        if unusable.any():
            values[unusable] = np.nan
            _check_coding(feature, values, cells.filter(unusable))
            notes.append(
                f"{feature.name}: {unusable.sum()} of {len(values)} values were {fault} "
                "and count as missing."
            )
    return matrix, Provenance(notes=tuple(notes))
