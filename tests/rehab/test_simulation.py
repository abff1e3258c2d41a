import polars as pl
import pytest

from physiostat import InputError, rehab


def test_the_default_cohort_has_the_papers_size_and_coughs():
    cohort = rehab.simulate()
    summary, breaths = cohort.summary(), cohort.data
    assert (summary["patients"], summary["sessions"], summary["breaths"]) == (37, 103, 74_332)
    assert breaths.filter("cough")["vt_l"].median() > 1.5 * breaths["vt_l"].median()
    assert 3 < (breaths["vo2_ml_min"] / breaths["weight_kg"]).median() < 7
    assert breaths.select(pl.col("time_s").diff().over("session").min()).item() > 0


def test_the_seed_decides_the_cohort():
    first, again, other = (rehab.simulate(patients=2, seed=seed).data for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    "options",
    [
        {"patients": 0},
        {"sessions": 5},
        {"breaths": 10**9},
        {"truth": {"slope": 1}},
        {"truth": {"sd_ou": -1}},
    ],
)
def test_impossible_cohorts_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        rehab.simulate(**options)
