import numpy as np
import polars as pl
import pytest

from physiostat import InputError, fluids


def test_the_ventilator_study_matches_r_in_all_ten_settings(study):
    result = fluids.agree(study.protocol, by=["vent_rel_vt", "vent_RR"], preset="published")
    found = result.tables()["agreement"]
    expected = study.oracle.select("n_ba", "bias_pct", "loa_lo_pct", "loa_hi_pct")
    assert np.allclose(
        found.select("n", "bias", "lower_limit", "upper_limit"), expected, atol=1e-6, rtol=0
    )
    # The dissertation's BCa interval of the bias at VT 4 mL/kg.
    assert found.select("bias_low", "bias_high").row(0) == pytest.approx((-1.17, -0.31), abs=0.04)


@pytest.mark.parametrize(
    ("header", "written", "columns"),
    [("time", "{}", {}), ("Time point", "T{}", {}), ("time", "T{}", {"order": "time"})],
)
def test_trending_follows_time_and_not_the_rows(simulated, header, written, columns):
    step = pl.format(written, pl.int_range(pl.len()) % 10 + 5).alias(header)
    shuffled = simulated.wide.with_columns(step).sample(fraction=1, shuffle=True, seed=0)
    found = fluids.agree(shuffled, columns=columns).agreements[0].trend.concordance
    assert found == fluids.agree(simulated.wide).agreements[0].trend.concordance


def test_values_about_zero_need_an_absolute_zone(simulated):
    centred = simulated.wide.with_columns(pl.col("ppv_gam", "ppv_classic") - 5)
    relative = fluids.agree(centred)
    assert "--exclusion" in repr(relative)
    assert relative.summary()["percentage_error"]["estimate"] is None
    assert fluids.agree(centred, exclusion=1).summary()["concordance"]["estimate"] > 0.7


def test_unusable_input_names_its_cause(simulated):
    with pytest.raises(InputError, match="at least 3 patients"):
        fluids.agree(simulated.wide.filter(patient=1))
    with pytest.raises(InputError, match="same column"):
        fluids.agree(simulated.wide, test="ppv_gam", reference="ppv_gam")
