import math

import numpy as np
import polars as pl
import pytest

from physiostat import InputError, fluids
from physiostat.fluids.planning import Scenario


def draw(mean=15, sd=10, design="independent", patients=20_000):
    return Scenario(mean, sd, 0.3, 3, design).draw(patients, np.random.default_rng(1))


@pytest.mark.parametrize("design", ["independent", "common"])
def test_error_alone_explains_a_study_with_no_response(design):
    result = fluids.challenge(draw(0, 0, design), responder_pct=0)
    assert result.error_pct == pytest.approx(4.1, abs=0.15)
    for score in result.scores.values():
        assert score.error_only.estimate == pytest.approx(score.auc.estimate, abs=0.012)


@pytest.mark.parametrize("design", ["independent", "common"])
def test_a_true_response_stands_clear_of_error_alone(design):
    result = fluids.challenge(draw(design=design))
    assert result.error_pct == pytest.approx(3.9, abs=0.2)
    assert all(s.auc.low > s.error_only.high + 0.05 for s in result.scores.values())


def test_error_alone_matches_volumes_whose_true_responses_are_unrelated():
    rng = np.random.default_rng(0)
    true = 75 * np.exp(rng.normal([0, 0.04, 0.14], [0, 0.03, 0.09], (30_000, 3)))
    measured = (true * np.exp(rng.normal(0, 0.04, true.shape))).T
    volumes = dict(zip(["sv_baseline", "sv_mini", "sv_full"], measured, strict=True))
    coupled = fluids.challenge(volumes, error_pct=4).scores["coupled"]
    assert coupled.error_only.estimate == pytest.approx(coupled.auc.estimate, abs=0.01)


def test_the_unbiased_design_leads_and_its_absence_is_flagged():
    assert "Independent" in repr(fluids.challenge(draw(patients=80))).splitlines()[1]
    common = fluids.challenge(draw(design="common", patients=80))
    assert "auc_independent" not in common.summary()
    assert "neither AUC is unbiased" in common.report()


def test_a_copied_second_baseline_is_not_independent():
    volumes = draw(patients=80)
    result = fluids.challenge(volumes | {"sv_baseline2": volumes["sv_mini"]})
    assert list(result.scores) == ["remainder", "coupled"]


def test_a_missing_second_baseline_costs_only_its_own_design():
    volumes = draw(patients=80)
    volumes["sv_baseline2"][:10] = math.nan
    result = fluids.challenge(volumes)
    assert [score.patients for score in result.scores.values()] == [70, 80, 80]
    assert "10 rows lack" in repr(result)


def test_a_rise_of_exactly_the_threshold_is_no_response():
    full = [69, 69, 70, 75, 60, 61]
    volumes = {"sv_baseline": [60] * 6, "sv_mini": [61, 62, 63, 64, 65, 66], "sv_full": full}
    result = fluids.challenge(volumes)
    assert result.scores["coupled"].responders == 2
    assert result.summary()["auc_remainder"]["estimate"] is None
    assert "not estimated" in result.report()


@pytest.mark.parametrize(("rows", "message"), [(3, "3 complete rows"), (9, "equal in every row")])
def test_tiny_or_constant_studies_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        fluids.challenge(
            pl.DataFrame({f"sv_{n}": [70] * rows for n in ("baseline", "mini", "full")})
        )


@pytest.fixture(scope="module")
def planned():
    return fluids.simulate(patients=500).data[:40]


def test_a_copy_of_the_baseline_does_not_pass_for_an_independent_one(planned):
    found = fluids.challenge(planned.with_columns(sv_baseline2="sv_baseline"))
    assert "independent" not in found.scores and "copies" in repr(found)


def test_a_code_for_missing_is_no_stroke_volume(planned):
    found = fluids.challenge(planned.with_columns(planned["sv_full"].clone().scatter(0, 999)))
    assert found.scores == fluids.challenge(planned[1:]).scores
    assert sum(found.provenance.left_out.values()) == 1


def test_studies_that_give_no_auc_name_their_cause(planned):
    with pytest.raises(InputError, match="not changes"):
        fluids.challenge(planned.with_columns(sv_mini=planned["sv_mini"] / planned["sv_baseline"]))
    with pytest.raises(InputError, match="0 of 40 rise"):
        fluids.challenge(planned, responder_pct=100)
    with pytest.raises(InputError, match="2 patients who respond"):
        fluids.challenge(planned.with_columns(patient=1))
