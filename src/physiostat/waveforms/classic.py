"""Classic pulse pressure variation, from the largest and smallest beat of a breath."""

import math
from bisect import bisect_right

import numpy as np


def classic_ppv(time_s: np.ndarray, pp_mmHg: np.ndarray, breath_s: float) -> float:
    """The mean of 200 (max − min) / (max + min) over the last three breaths.

    From a minimum, the maximum within one breath; from that, the minimum within one breath;
    and so on while 1.2 breaths remain. NaN if there are fewer than three such pairs.
    """
    times, pressures = time_s.tolist(), pp_mmHg.tolist()

    def within_a_breath(index: int) -> range:
        return range(index + 1, bisect_right(times, times[index] + breath_s))

    low = min([0, *within_a_breath(0)], key=pressures.__getitem__)
    variations = []
    while times[low] < times[-1] - 1.2 * breath_s:
        high = max(within_a_breath(low), key=pressures.__getitem__, default=low + 1)
        if high == len(times) - 1:
            break
        low = min(within_a_breath(high), key=pressures.__getitem__, default=high + 1)
        variations.append(
            200 * (pressures[high] - pressures[low]) / (pressures[high] + pressures[low])
        )
    return sum(variations[-3:]) / 3 if len(variations) >= 3 else math.nan
