"""Ectopic beats and irregular rhythm, from the intervals between beats."""

import numpy as np
import polars as pl

from physiostat.waveforms.beats import LONGEST_BEAT_S, OK

EARLY, AFTER_EARLY, AFTER_PAUSE = "ectopic", "after an ectopic beat", "after a pause"
PP_OUTLIER = "pulse pressure outlier"


def with_intervals(beats: pl.DataFrame) -> pl.DataFrame:
    """Add `rr0_s` and `rr1_s`, the two intervals before each beat, unless they are given."""
    if "rr0_s" not in beats:
        interval = pl.col("time_s").diff()
        sound = (pl.col("status").shift() == OK) & (interval <= LONGEST_BEAT_S)
        beats = beats.with_columns(rr0_s=pl.when(sound).then(interval))
    return beats if "rr1_s" in beats else beats.with_columns(rr1_s=pl.col("rr0_s").shift())


def mark_ectopics(beats: pl.DataFrame, published: bool) -> pl.DataFrame:
    """Add `rhythm`: `ok`, or why a beat of a regular rhythm is left out.

    The paper's rule on pulse pressure also cuts true beats once PPV nears 30%, so the default
    screens residuals after the fit instead.
    """

    def usual(name: str) -> pl.Expr:
        return pl.col(name).rolling_median(10 if published else 11, center=True, min_samples=1)

    ratio = pl.col("rr0_s") / usual("rr0_s")
    early = (ratio < (0.9 if published else 0.85)).fill_null(False)
    rule = pl.when(early).then(pl.lit(EARLY)).when(early.shift()).then(pl.lit(AFTER_EARLY))
    if published:
        far = (pl.col("pp_mmHg") / usual("pp_mmHg") - 1).abs() > 0.15
        rule = rule.when(far).then(pl.lit(PP_OUTLIER))
    else:
        # An ectopic beat too weak to show leaves only its pause.
        rule = rule.when(ratio > 1.3).then(pl.lit(AFTER_PAUSE))
    return beats.with_columns(rhythm=rule.otherwise(pl.lit(OK)))


def is_irregular(intervals_s: np.ndarray) -> bool:
    """Whether many intervals differ from the last, as in fibrillation, not a few ectopics."""
    changes = np.abs(np.diff(np.log(intervals_s)))
    changes = changes[np.isfinite(changes)]
    return len(changes) >= 8 and int(np.count_nonzero(changes > 0.09)) > 0.4 * len(changes)


def filling_terms(rr0_s: np.ndarray, rr1_s: np.ndarray) -> np.ndarray:
    """Smooth functions of the two preceding intervals, (beats, 5), centred."""
    last, before = (np.log(rr) - np.log(rr).mean() for rr in (rr0_s, rr1_s))
    terms = np.column_stack([last, last**2, last**3, before, before**2])
    return terms - terms.mean(axis=0)
