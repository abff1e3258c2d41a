import numpy as np
import polars as pl
import pytest

from physiostat import InputError, fluids


@pytest.fixture(scope="module")
def one_setting(simulated):
    return simulated.wide.filter(vt_ml_per_kg=10)


def test_the_ventilator_study_matches_proc_in_all_ten_settings(study):
    result = fluids.predict(study.protocol, outcomes=study.responses, by=["vent_rel_vt", "vent_RR"])
    for method, threshold in [("gam", 7.9), ("classic", 11.4)]:
        found = result.tables()["roc"].filter(predictor=f"PPV_{method}")
        expected = study.oracle.select("n_roc", pl.col(f"^auc_{method}.*$"))
        assert np.allclose(
            found.select("n", "auc", "auc_low", "auc_high"), expected, atol=1e-6, rtol=0
        )
        assert round(found["threshold"][-1], 1) == threshold
    assert result.provenance.left_out["no outcome for the patient"] == 20


def test_a_lower_predictor_mirrors_a_higher_one(one_setting):
    table = one_setting.with_columns(mirror=-pl.col("ppv_gam"))
    result = fluids.predict(table, predictors=["ppv_gam", "mirror"], lower="mirror")
    up, down = result.accuracies
    assert (down.auc, down.sensitivity) == (up.auc, up.sensitivity)
    assert (down.threshold.estimate, down.grey_low) == (-up.threshold.estimate, -up.grey_high)
    assert result.comparisons[0].p_value == 1


def test_a_numeric_outcome_is_cut(one_setting):
    cut = fluids.predict(one_setting, outcome="sv_response_pct", responder_above=10)
    assert cut.accuracies == fluids.predict(one_setting).accuracies


def test_repeated_rows_of_a_patient_do_not_narrow_the_intervals(one_setting):
    once, thrice = (fluids.predict(pl.concat([one_setting] * n)).accuracies[0] for n in (1, 3))
    assert thrice.auc.low == pytest.approx(once.auc.low)
    assert thrice.threshold == once.threshold


def test_a_group_without_responders_is_named_and_the_rest_analysed(one_setting):
    quiet = one_setting.with_columns(site=pl.lit("b"), responder=False)
    loud = one_setting.with_columns(site=pl.lit("a"))
    result = fluids.predict(pl.concat([loud, quiet]), by="site")
    assert {accuracy.group["site"] for accuracy in result.accuracies} == {"a"}
    assert "No AUC for ppv_gam (site b)" in repr(result)


def test_a_constant_predictor_is_named_beside_the_answer(one_setting):
    result = fluids.predict(one_setting.with_columns(ppv_gam=5.0))
    told = "No AUC for ppv_gam: every value is 5."
    assert told in result.summary()["notes"]
    page = result.report()
    assert page.index(told) < page.index("<svg")


def test_a_code_for_missing_is_no_ppv(one_setting):
    coded = one_setting.with_columns(one_setting["ppv_gam"].clone().scatter([0, 1], [999, -999]))
    found = fluids.predict(coded, predictors="ppv_gam")
    assert found.accuracies == fluids.predict(one_setting[2:], predictors="ppv_gam").accuracies
    assert sum(found.provenance.left_out.values()) == 2


def test_a_useless_predictor_has_no_threshold():
    table = {"ppv": [4, 3, 2, 1, 0.5], "responder": [0, 0, 0, 1, 1]}
    result = fluids.predict(table)
    assert result.summary()["predictors"][0]["threshold"]["estimate"] is None
    assert "not estimated" in result.report()


def test_unusable_input_names_its_cause(one_setting):
    with pytest.raises(InputError, match="flat: every value is 1"):
        fluids.predict(one_setting.with_columns(flat=1.0), predictors="flat")
    with pytest.raises(InputError, match="both the outcome and a predictor"):
        fluids.predict(one_setting, predictors="responder")
    with pytest.raises(InputError, match="responder_above is nan"):
        fluids.predict(one_setting, responder_above=np.nan)
    with pytest.raises(InputError, match="--predictors"):
        fluids.predict(one_setting.drop("ppv_gam", "ppv_classic"))
    with pytest.raises(InputError, match="two different outcomes"):
        fluids.predict(one_setting, outcomes={"patient": [1, 1], "responder": [0, 1]})
    with pytest.raises(InputError, match="no column was found for .*'nope'"):
        fluids.predict(one_setting, predictors="nope")


@pytest.mark.parametrize(("yes", "no"), [("R", "NR"), ("Responder", "Non-responder")])
def test_outcomes_in_the_fields_own_words(yes, no):
    table = {"ppv": [4, 6, 12, 9, 14, 18], "responder": [no, no, no, yes, yes, yes]}
    assert fluids.predict(table).accuracies[0].auc.estimate == pytest.approx(8 / 9)
