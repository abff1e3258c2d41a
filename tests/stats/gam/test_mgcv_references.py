"""Against fits made by mgcv 1.9.4. Each reference's JSON names its model."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from physiostat.stats.gam.fit import fit_gam
from physiostat.stats.gam.terms import Adaptive, Cubic, Cyclic, Interaction

CYCLE = {"resp_pos": np.linspace(0, 1, 1001)}


def ppv_pct(fit):
    return 100 * np.ptp(fit.predict(CYCLE, "resp_pos")) / fit.intercept


def smoothing_parameters(fit):
    return np.concatenate(list(fit.sp.values()))


@pytest.mark.parametrize("k", [10, 15])
def test_the_papers_ppv_window(shared, columns_of, k):
    stem = f"waveforms/ppv_sample/oracle/ppv_k{k}"
    expected = json.loads((shared / f"{stem}.json").read_text())
    beats, curves = columns_of(f"{stem}_fitted.csv"), columns_of(f"{stem}_curves.csv")
    fit = fit_gam(beats, beats["pp_mmHg"], [Cyclic("resp_pos", k), Cubic("time_s")])
    assert_allclose(fit.predict(beats), beats["fitted_mmHg"], atol=1e-5)
    assert_allclose(smoothing_parameters(fit), list(expected["sp"].values()), rtol=1e-3)
    assert fit.edf == pytest.approx(expected["edf"], abs=1e-3)
    assert fit.scale == pytest.approx(expected["scale"], rel=1e-4)
    for term in fit.edf:
        assert_allclose(fit.predict(curves, term), curves[f"f_{term}"], atol=1e-4)
        assert_allclose(fit.standard_error(curves, term), curves[f"se_{term}"], rtol=1e-3)
    draws = fit.draws(5000, np.random.default_rng(0))
    ppv = 100 * np.ptp(draws @ fit.design(curves, "resp_pos").T, axis=1) / draws[:, 0]
    assert_allclose(np.quantile(ppv, [0.025, 0.975]), expected["ci95_pct"], atol=0.04)


@pytest.mark.parametrize(
    ("name", "floors", "column", "least"),
    [
        ("ppv_k10_refit", (0, 0), "ppv_full_cycle_pct", 505),
        ("ppv_k10_minsp_refit", (2, 10), "ppv_pct", 503),
        ("ppv_k10_minsp_refit", (2, 10), "published_gam_pct", 490),
    ],
)
def test_the_ventilator_studys_507_windows(shared, name, floors, column, least):
    keys = ("id", "vt_ml_per_kg", "rr_per_min")
    beats = pl.read_csv(shared / "ventilator_study/beats_digitised.csv", infer_schema_length=None)
    windows = beats.filter(pl.col("excluded").is_null()).partition_by(keys, as_dict=True)
    terms = [Cyclic("resp_pos", min_sp=floors[0]), Cubic("time_s", min_sp=floors[1])]
    agree = 0
    for row in pl.read_csv(shared / f"ventilator_study/oracle/{name}.csv").iter_rows(named=True):
        window = windows[tuple(row[key] for key in keys)].drop_nulls("resp_pos").to_dict()
        agree += abs(ppv_pct(fit_gam(window, window["pp_mmHg"], terms)) - row[column]) < 0.02
    assert agree >= least


def test_atrial_fibrillation(columns_of):
    beats = columns_of("waveforms/atrial_fibrillation/beats.csv")
    beats |= columns_of("waveforms/atrial_fibrillation/oracle/plain_fitted.csv")
    terms = [Cyclic("resp_pos"), Cubic("rr0_s"), Cubic("rr1_s"), Cubic("time_s")]
    fit = fit_gam(beats, beats["pp_mmHg"], terms)
    assert_allclose(fit.predict(beats), beats["fitted_mmHg"], atol=5e-3)


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "plain_additive",
        "plain_ar1",
        "plain_ar1_gamma5",
        "author_base",
        "author_adaptive",
        "author_adaptive_ar1",
    ],
)
def test_cvp(shared, columns_of, name):
    folder = "waveforms/cvp_sample/oracle"
    expected = json.loads((shared / folder / f"{name}.json").read_text())
    data = columns_of(f"{folder}/input_30s.csv")
    k = (40, 30, 40, 30) if "author" in name else (20, 15, 10, 8)
    terms = {
        "cardiac": Cubic("cardiac_s", k[0]),
        "resp": Cyclic("resp_pos", k[1]),
        "interaction": Interaction(Cubic("cardiac_s", k[2]), Cyclic("resp_pos", k[3])),
        "trend": Cubic("time_s"),
    }
    if "adaptive" in name:
        terms["resp"] = Adaptive("resp_pos", 60, ends=(0, 1))
    terms = {part: terms[part] for part in expected["edf"]}
    fit = fit_gam(
        data, data["cvp_mmHg"], list(terms.values()), gamma=expected["gamma"], ar1=expected["rho"]
    )
    fitted, curves = (columns_of(f"{folder}/{name}_{kind}.csv") for kind in ("fitted", "curves"))
    assert fit.converged
    assert len(fit.coef) == expected["n_coef"]
    assert_allclose(fit.predict(data), fitted["fitted_mmHg"], atol=1e-3)
    for part, term in terms.items():
        assert_allclose(fit.predict(data, term.name), fitted[f"{part}_mmHg"], atol=1e-3)
        assert fit.edf[term.name] == pytest.approx(expected["edf"][part], rel=0.01)
        if part != "interaction":
            se = fit.standard_error(curves, term.name)
            assert_allclose(se, curves[f"{part}_se_mmHg"], rtol=0.02, atol=5e-4)
    # Those at either extreme are not determined.
    sp = np.array(list(expected["sp"].values()))
    settled = (sp > 2e-3) & (sp < 1e5)
    assert_allclose(smoothing_parameters(fit)[settled], sp[settled], rtol=0.05)
