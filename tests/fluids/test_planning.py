import numpy as np
import pytest

from physiostat import InputError, fluids
from physiostat.stats.roc import auc_interval


@pytest.fixture(scope="module")
def plans():
    return {
        "none": fluids.simulate(patients=2000, response_pct=0, response_sd_pct=0, responder_pct=0),
        "true": fluids.simulate(patients=2000),
    }


@pytest.mark.parametrize(
    ("response", "design", "published"),
    [
        ("none", "coupled", 0.73),
        ("none", "remainder", 0.26),
        ("none", "independent", 0.5),
        ("true", "coupled", 0.78),
        pytest.param(
            "true",
            "remainder",
            0.47,
            marks=pytest.mark.xfail(
                strict=True, reason="The stated model gives 0.506; studies of 2,000 have SD 0.015."
            ),
        ),
        ("true", "independent", 0.65),
    ],
)
def test_published_aucs(plans, response, design, published):
    assert plans[response].outlooks[design].auc.estimate == pytest.approx(published, abs=0.03)


def test_aucs_match_the_same_model_in_r(plans):
    # set.seed(1); n <- 1e6; b <- rnorm(n, 75, 10); r <- rnorm(n, 0.15, 0.1)
    # m <- lapply(c(0, 0.3, 0.3, 1), \(s) rnorm(n, b * (1 + s * r), 3))
    # for (k in 3:1) print(auc(m[[4]] / m[[k]] > 1.15, m[[2]] / m[[1]], direction="<"))
    found = [outlook.auc.estimate for outlook in plans["true"].outlooks.values()]
    assert found == pytest.approx([0.656, 0.5052, 0.8007], abs=0.005)


def test_power_is_how_often_such_a_study_succeeds():
    plan, rng, successes = fluids.simulate(patients=60), np.random.default_rng(5), []
    for _ in range(1000):
        baseline, mini, full, second = plan.scenario.draw(60, rng).values()
        successes.append(auc_interval(mini / baseline, full / second > 1.15).low > 0.5)
    assert plan.outlooks["independent"].power == pytest.approx(np.mean(successes), abs=0.06)
    assert plan.outlooks["independent"].false_alarms < 0.05 < plan.outlooks["coupled"].false_alarms


def test_a_scenario_with_no_responders_has_no_power():
    plan = fluids.simulate(patients=500, response_pct=0, response_sd_pct=0, error_ml=0.5)
    assert plan.summary()["auc_coupled"]["estimate"] is None
    assert plan.outlooks["coupled"].power == 0


def test_an_unknown_design_is_refused():
    with pytest.raises(InputError, match="design is 'other'"):
        fluids.simulate(design="other")
