"""Tables that can be read, but cannot be what they say. Rows are in order of session and time."""

from collections.abc import Sequence

import polars as pl

from physiostat.errors import InputError
from physiostat.rehab.sessions import SESSION

# The usual time from one row to the next. Outside this, time is in another unit.
_SPACING_S = (0.3, 300.0)
# People take up 3 to 6% of the gas they breathe, and air holds only this much oxygen.
_MOST_EXTRACTED = 0.21


def check_not_interleaved(frame: pl.DataFrame, sessions: pl.DataFrame) -> None:
    """Two recordings under one name: time restarts rarely, yet sorting by it mixes the rows."""
    row, time, hops = pl.col("row"), pl.col("time_s"), pl.col("hops")
    mixed = (
        frame.drop_nulls("time_s")
        .filter(((time.diff() != 0) | (pl.col("series").diff() != 0)).fill_null(True))
        .group_by("series", maintain_order=True)
        .agg(
            pl.len(), hops=(row < row.shift()).sum(), restarts=(time.sort_by(row).diff() < 0).sum()
        )
        .filter(hops > 10 * pl.col("restarts"), hops > pl.col("len") / 10)
    )
    if len(named := sessions[mixed["series"]].drop_nulls(SESSION)):
        raise InputError(
            f"Time starts again within session {named['session'][0]!r} of patient "
            f"{named['patient'][0]!r}, so it seems to hold more than one recording. Give each its "
            "own name, or name the columns: --column patient=HEADER, --column session=HEADER."
        )


def check_units(frame: pl.DataFrame, file_names: Sequence[str]) -> None:
    """Minutes would pass for seconds, and a resting patient's mL/kg/min for L/min."""
    gap_s = pl.col("elapsed_s").diff()
    extracted = pl.col("vo2_ml_min") / (1000 * pl.col("vt_l") * pl.col("rr_per_min"))
    usual = (
        frame.select(
            "file", pl.when(gap_s > 0).then(gap_s), pl.when(extracted.is_finite()).then(extracted)
        )
        .group_by("file", maintain_order=True)
        .median()
    )
    for file, spacing_s, share in usual.rows():
        if spacing_s and not _SPACING_S[0] <= spacing_s <= _SPACING_S[1]:
            raise InputError(
                f"{file_names[file]}: rows are {spacing_s:,.2f} s apart, so they are not breaths. "
                "If time is in another unit, give it: --column time_s=HEADER:"
                f"{'min' if spacing_s < 1 else 'ms'}."
            )
        if share and share > _MOST_EXTRACTED:
            raise InputError(
                f"{file_names[file]}: VO2 is {share:.0%} of tidal volume × rate, more oxygen than "
                "air holds. Check their units: VO2 must be the whole body's, not per kg."
            )
