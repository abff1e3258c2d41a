"""Accuracy of the VO2 model. Each study can be run alone:

    python benchmarks/rehab_accuracy.py [nuts] [coverage] [scores] [left-out]

`nuts` needs NumPyro, and prints the reference that tests/rehab/test_posterior.py holds.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from measure import SHARED_DATA, print_table

from physiostat import rehab
from physiostat.rehab import scores
from physiostat.rehab.breaths import read_breaths
from physiostat.rehab.patient import PatientFilter, sessions_of
from physiostat.rehab.variants import Variant

SMALL_COHORT = Path(__file__).parents[1] / "tests" / "rehab" / "fixtures" / "small_cohort.csv"


def nuts_draws(data):
    """The model written afresh, with a dense covariance for each of equally long patients."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions

    numpyro.enable_x64()
    logged = data.select(
        vt=pl.col("vt_l").log(),
        rr=pl.col("rr_per_min").log(),
        co2=pl.col("petco2_mmHg").log(),
        age=pl.col("age_y").log(),
        bmi=(pl.col("weight_kg") / pl.col("height_cm") ** 2).log(),
        gppaq="gppaq",
        sofa=pl.col("sofa").log1p(),
        y=(pl.col("vo2_ml_min") / pl.col("weight_kg")).log(),
    ).to_numpy()
    shape = (data["patient"].n_unique(), -1)
    vt, rr, co2, age, bmi, gppaq, sofa, y = (logged - logged.mean(axis=0)).T.reshape(8, *shape)
    x = np.stack([vt**0, vt, rr, co2, vt * rr, vt * co2, age, bmi, age * bmi, gppaq, sofa], axis=-1)
    times, session = (data[name].to_numpy().reshape(shape) for name in ("time_s", "session"))
    apart, together = (
        abs(times[:, :, None] - times[:, None]),
        session[:, :, None] == session[:, None],
    )

    def model():
        beta = numpyro.sample("beta", distributions.Normal(0, 10**0.5).expand([x.shape[-1]]))
        scales = numpyro.sample("scales", distributions.Exponential(np.log(100)).expand([6]))
        noise, drift, phi, level, slope, patient = scales**2
        covariance = together * (level + drift * jnp.exp(-phi * apart)) + patient
        covariance += noise * jnp.eye(vt.shape[1]) + slope * vt[:, :, None] * vt[:, None]
        numpyro.sample("y", distributions.MultivariateNormal(x @ beta, covariance), obs=y)

    start = numpyro.infer.init_to_value(values={"beta": np.zeros(11), "scales": np.full(6, 0.15)})
    kernel = numpyro.infer.NUTS(model, dense_mass=True, target_accept_prob=0.9, init_strategy=start)
    chain = numpyro.infer.MCMC(kernel, num_warmup=600, num_samples=4000, progress_bar=False)
    chain.run(jax.random.key(0))
    draws = np.hstack([chain.get_samples()[name] for name in ("beta", "scales")])
    draws[:, 0] += logged[:, -1].mean()
    draws[:, 13] **= 2
    sizes = numpyro.diagnostics.effective_sample_size(draws[None])
    divergences = chain.get_extra_fields()["diverging"].sum()
    print(f"Least effective size {sizes.min():.0f}; {divergences} divergences.\n")
    return draws


def nuts():
    draws = nuts_draws(pl.read_csv(SMALL_COHORT))
    ours = rehab.fit(SMALL_COHORT).tables()["parameters"].select("parameter", "mean", "sd").rows()
    print_table(
        ["parameter", "NUTS mean", "NUTS SD", "our mean less theirs, in SDs", "our SD over theirs"],
        [
            [name, f"{d.mean():.5f}", f"{d.std():.5f}", (mean - d.mean()) / d.std(), sd / d.std()]
            for (name, mean, sd), d in zip(ours, draws.T, strict=True)
        ],
    )


def coverage(cohorts=200):
    covered = []
    for seed in range(cohorts):
        cohort = rehab.simulate(patients=20, breaths=8000, seed=seed)
        estimates = rehab.fit(cohort.data).parameters
        covered.append({name: estimates[name].covers(true) for name, true in cohort.truth.items()})
    shares = {
        name: 100 * value for name, value in pl.DataFrame(covered).mean().row(0, named=True).items()
    }
    rows = [*map(list, shares.items()), ["all", float(np.mean(list(shares.values())))]]
    print_table(["parameter", f"covered in {cohorts} cohorts (%)"], rows)


def true_scores(run, everyone):
    """The scores of a cohort's model in the whole population."""
    stranger = PatientFilter(run.model)
    forecast = np.hstack([stranger.forecast(one, 0.0) for one in sessions_of(run.model, everyone)])
    return scores.breath_scores(everyone, forecast, run.rule).select(scores.means()).to_dicts()[0]


def shares_covering(found, truths):
    """For each score, the percentage of cohorts' intervals that hold their true value."""
    for name in scores.SCORES:
        pairs = [(ours[name], true[name]) for ours, true in zip(found, truths, strict=True)]
        yield 100 * np.mean([one.covers(true) for one, true in pairs if np.isfinite(one.low)])


def score_coverage(cohorts=200, population=1000):
    data = rehab.simulate(patients=population, breaths=300 * population, seed=2).data
    breaths = read_breaths(data, None, weight_kg=None, petco2=True, needs_vo2=True)
    everyone = Variant.of(1, None, True, "default").prepare(breaths)[0].frame
    people, rng, rows = data.partition_by("patient"), np.random.default_rng(2), []
    for size, described in ((5, False), (14, False), (10, True), (14, True), (37, True)):
        absent = [] if described else ["age_y", "height_cm", "gppaq", "sofa"]
        found, truths, checks = [], [], []
        for _ in range(cohorts):
            cohort = pl.concat(people[i] for i in rng.choice(population, size, replace=False))
            run = rehab.validate(cohort.drop(absent), forecast_after_s=100)
            found.append(run.scores)
            truths.append(true_scores(run, everyone))
            checks.append(run.forecast_scores)
        # The predictive check rests on the patient's own breaths, so its truth is the mean.
        means = {n: np.nanmean([one[n].estimate for one in checks]) for n in scores.SCORES}
        rows.append([size, described, "left out", *shares_covering(found, truths)])
        rows.append([size, described, "check", *shares_covering(checks, [means] * cohorts)])
    print_table(["patients", "characteristics", "covered (%)", *scores.SCORES], rows)


def left_out():
    yoyo = SHARED_DATA / "breaths" / "yoyo" / "breaths.csv.gz"
    runs = {
        "Yo-Yo": rehab.validate(yoyo),
        "Yo-Yo, published": rehab.validate(yoyo, preset="published"),
        "Yo-Yo, 3-breath mean": rehab.validate(yoyo, smooth=3),
        "simulated": rehab.validate(rehab.simulate().data),
    }
    names = ["coverage_95", "coverage_50", "log_rmse", "log_bias", "accuracy", "high_sensitivity"]
    rows = [[label, *(run.scores[name].estimate for name in names)] for label, run in runs.items()]
    rows += [
        [f"{label}: after 1,000 s", *(run.forecast_scores[name].estimate for name in names)]
        for label, run in runs.items()
    ]
    print_table(["data", *names], rows)
    print_table(
        ["data", "VO2 given", *names],
        [
            [
                label,
                row["given"],
                *(f"{row[f'{name}_without']:.3f} → {row[name]:.3f}" for name in names),
            ]
            for label, run in runs.items()
            for row in run.pinning.to_dicts()
        ],
    )


if __name__ == "__main__":
    studies = {"nuts": nuts, "coverage": coverage, "scores": score_coverage, "left-out": left_out}
    for study in sys.argv[1:] or studies:
        studies[study]()
