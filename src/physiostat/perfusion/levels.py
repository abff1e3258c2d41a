"""Each operation's own level of demand.

A random intercept alone does not do: the first minutes, on which the regression conditions,
already reflect the level, and patients are not cooled at random. So the intercept's mean depends
on those minutes and on the mean temperature (Wooldridge's and Mundlak's terms). Each segment has
its own intercept, as the minutes lost before it would also have told of the level.
"""

import numpy as np

from physiostat.perfusion.segments import Segments

# In order of need: a small cohort uses only the first few.
LEVEL_TERMS = (
    "first_log_vo2i",
    "mean_temp",
    "opening_log_vo2i",
    "first_temp",
    "opening_temp",
    "later",
    "later_opening_log_vo2i",
    "later_opening_temp",
    "coldest_temp",
    "opening_log_oer",
    "segment_mean_temp",
    "later_first_log_vo2i",
)


def level_columns(segments: Segments, lags: int) -> np.ndarray:
    """(segments, terms). `first` is the operation's first minute, `opening` the segment's first
    modelled minute, and `later` marks the segments after an interruption."""
    starts, temp_c = segments.starts, segments.temp_c
    _, leading, owner = np.unique(
        segments.operation[starts], return_index=True, return_inverse=True
    )
    first, opening = starts[leading][owner], starts + lags
    later = (starts != first).astype(float)
    temp_sums, sizes = np.add.reduceat(temp_c, starts), segments.length[starts]
    mean_temp = (np.bincount(owner, temp_sums) / np.bincount(owner, sizes))[owner]
    first_vo2, opening_vo2 = np.log(segments.vo2i[first]), np.log(segments.vo2i[opening])
    return np.column_stack(
        [
            first_vo2,
            mean_temp,
            opening_vo2,
            temp_c[first],
            temp_c[opening],
            later,
            later * opening_vo2,
            later * temp_c[opening],
            np.minimum.reduceat(temp_c, starts[leading])[owner],
            np.log(segments.oer[opening]),
            temp_sums / sizes,
            later * first_vo2,
        ]
    )


def opening_slopes(columns: np.ndarray) -> dict[int, np.ndarray]:
    """The level columns that hold log OER at the opening minute, and their slopes in it."""
    ones, later = np.ones(len(columns)), columns[:, LEVEL_TERMS.index("later")]
    slopes = {"opening_log_vo2i": ones, "later_opening_log_vo2i": later, "opening_log_oer": ones}
    return {LEVEL_TERMS.index(name): slope for name, slope in slopes.items()}


def shrunk_intercepts(
    prior: np.ndarray, residual_sums: np.ndarray, sizes: np.ndarray, ratio: float
) -> np.ndarray:
    """Each segment's expected intercept, given its prior mean and its residuals without it."""
    return prior + ratio * (residual_sums - sizes * prior) / (1 + sizes * ratio)
