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


@pytest.mark.parametrize(("rows", "message"), [(3, "3 complete rows"), (9, "0 of 9 rise")])
def test_tiny_or_constant_studies_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        fluids.challenge(
            pl.DataFrame({f"sv_{n}": [70] * rows for n in ("baseline", "mini", "full")})
        )
