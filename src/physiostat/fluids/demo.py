"""Every fluids analysis, on simulated studies."""

from collections.abc import Iterator

from physiostat.fluids.circulation import venous_return
from physiostat.fluids.comparison import agree
from physiostat.fluids.conversion import convert
from physiostat.fluids.mini_challenge import challenge
from physiostat.fluids.planning import simulate
from physiostat.fluids.power import sample_size
from physiostat.fluids.prediction import predict
from physiostat.fluids.ventilator_fit import ventilator
from physiostat.fluids.ventilator_simulation import simulate_ventilator
from physiostat.result import Result


def run(seed: int) -> Iterator[tuple[str, Result]]:
    plan = simulate(seed=seed)
    yield "simulate", plan
    yield "challenge", challenge(plan.data, seed=seed)
    study = simulate_ventilator(seed=seed)
    yield "predict", predict(study.wide.filter(vt_ml_per_kg=10), seed=seed)
    yield "agree", agree(study.wide, seed=seed)
    yield "sample-size", sample_size()
    yield "venous-return", venous_return()
    fit = ventilator(study.data, seed=seed)
    yield "ventilator", fit
    yield "convert", convert(fit, ppv_pct=7, vt=6, rr=24, method="gam", seed=seed)
