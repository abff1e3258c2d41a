import numpy as np
import polars as pl

from physiostat import rehab


def test_no_prediction_is_drawn_where_there_were_no_breaths(fitted, session):
    paused = session.with_columns(pl.col("time_s") + 300 * (pl.int_range(pl.len()) >= 50))
    for breaths, breaks in ((session, 0), (paused, 1)):
        line = rehab.predict(fitted, breaths).plot().axes[0].lines[0]
        assert np.isnan(line.get_xydata()[:, 1]).sum() == breaks
