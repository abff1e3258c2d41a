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
    [
        ("time", "{}", {}),
        ("Time point", "T{}", {}),
        ("order", "visit-{}", {}),
        ("time", "T{}", {"order": "time"}),
    ],
)
def test_trending_follows_time_and_not_the_rows(simulated, header, written, columns):
    step = pl.format(written, pl.int_range(pl.len()) % 10 + 5).alias(header)
    shuffled = simulated.wide.with_columns(step).sample(fraction=1, shuffle=True, seed=0)
    found = fluids.agree(shuffled, columns=columns).agreements[0].trend.concordance
    assert found == fluids.agree(simulated.wide).agreements[0].trend.concordance


def test_labels_with_different_words_are_not_ordered_by_their_numbers(simulated):
    labels = ["5 min", "30 min", *(f"{hours} h" for hours in range(1, 9))]
    found = fluids.agree(simulated.wide.with_columns(order=pl.Series(labels * 50)))
    assert (
        found.agreements[0].trend.concordance
        == fluids.agree(simulated.wide).agreements[0].trend.concordance
    )


@pytest.fixture
def outputs():
    rng = np.random.default_rng(0)
    truth = rng.normal(5, 1, 30)
    return truth + rng.normal(0, 0.3, 30), truth


@pytest.mark.parametrize(
    ("test", "reference", "factor", "offset", "unit"),
    [
        ("CO a (mL/min)", "CO b [L/min]", 1000, 0, "L/min"),
        ("line_cmh2o", "cvp_mmHg", 1 / 0.735559, 0, "mmHg"),
        ("a:degF", "b:degC", 1.8, 32, "degC"),
        ("CO (PAC)", "CO (echo)", 1, 0, None),
    ],
)
def test_the_test_is_converted_to_the_references_unit(
    outputs, test, reference, factor, offset, unit
):
    table = {test.split(":")[0]: outputs[0] * factor + offset, reference.split(":")[0]: outputs[1]}
    found = fluids.agree(table, test=test, reference=reference).summary()
    assert found["bias"]["estimate"] == pytest.approx(np.mean(outputs[0] - outputs[1]))
    assert found["unit"] == unit


@pytest.mark.parametrize(
    ("test", "reference", "factor", "message"),
    [("ci_l_min_m2", "co_l_min", 0.5, "cannot be converted"), ("a", "b", 1000, "seem to differ")],
)
def test_units_that_cannot_be_matched_are_refused(outputs, test, reference, factor, message):
    with pytest.raises(InputError, match=message):
        fluids.agree(
            {test: outputs[0] * factor, reference: outputs[1]}, test=test, reference=reference
        )


def test_a_code_for_missing_is_no_ppv(simulated):
    coded = simulated.wide.with_columns(simulated.wide["ppv_gam"].clone().scatter(0, 999))
    assert fluids.agree(coded).provenance.left_out == {"a PPV beyond 200%": 1}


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
