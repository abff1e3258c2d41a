import polars as pl
import pytest
from polars.testing import assert_frame_equal

from physiostat import InputError, rehab


@pytest.mark.parametrize("smooth", [1, 3])
def test_stream_gives_what_predict_gives(cohort, newcomer, smooth):
    model = rehab.fit(cohort.data, smooth=smooth)
    first, second = newcomer.partition_by("session")
    stream = rehab.Stream(
        model, **first.select("weight_kg", "age_y", "height_cm", "gppaq", "sofa").row(0, named=True)
    )
    inputs = ["time_s", "vt_l", "rr_per_min", "petco2_mmHg"]
    for breath in first.select(*inputs, "vo2_ml_min").rows():
        stream.update(*breath)
    stream.new_session(sofa=second["sofa"][0])
    early = pl.when(pl.col("time_s") - pl.col("time_s").min() < 120).then("vo2_ml_min")
    streamed = pl.DataFrame(
        [vars(stream.update(*b)) for b in second.select(*inputs, early).rows()],
        infer_schema_length=None,
    )
    expected = rehab.predict(model, second, calibrate_s=120, earlier=first).breaths
    assert streamed["status"].n_unique() > 1
    assert_frame_equal(streamed, expected.select(streamed.columns), check_dtypes=False)


def test_bad_breaths(fitted):
    stream = rehab.Stream(fitted)
    assert stream.update(1, 0.5, 20).status == "petco2_mmHg missing or unreadable"
    assert stream.update(2, 500, 20, 40).p_high is None
    assert stream.update(3, 3.0, 20, 40).outside_training == "vt_l"
    with pytest.raises(InputError, match="new_session"):
        stream.update(0, 0.5, 20, 40)
    with pytest.raises(InputError, match="weight"):
        stream.update(4, 0.5, 20, 40, vo2_ml_min=300)
    with pytest.raises(InputError, match="height_cm is 1.7"):
        rehab.Stream(fitted, height_cm=1.7)
