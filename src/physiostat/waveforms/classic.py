"""Classic pulse pressure variation, from the largest and smallest beat of a breath."""

import math
from bisect import bisect_right

import numpy as np


def classic_ppv(time_s: np.ndarray, pp_mmHg: np.ndarray, breath_s: float, end_s: float) -> float:
    """The mean of 200 (max − min) / (max + min) over the last three breaths; NaN with fewer.

    From a minimum, the maximum within one breath; from that, the minimum within one breath;
    and so on until 1.2 breaths before the end. As in the study, a maximum with no smaller
    beat after it is its own minimum.
    """
    times, pressures = time_s.tolist(), pp_mmHg.tolist()
    stop_s = min(end_s - 1.2 * breath_s, times[-1])

    def one_breath_on(index: int) -> int:
        return bisect_right(times, times[index] + breath_s)

    low, variations = 0, []
    while times[low] < stop_s:
        high = max(range(low + 1, one_breath_on(low)), key=pressures.__getitem__, default=low + 1)
        low = min(range(high, one_breath_on(high)), key=pressures.__getitem__)
        largest, smallest = pressures[high], pressures[low]
        variations.append(200 * (largest - smallest) / (largest + smallest))
    return sum(variations[-3:]) / 3 if len(variations) >= 3 else math.nan
