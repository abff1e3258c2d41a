"""The peer: the ventilator model written plainly in NumPyro. Prints its diagnostics as JSON."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
from numpyro.diagnostics import summary
from numpyro.infer import MCMC, NUTS

CHAINS = 4


def model(method, settings, patient, ppv):
    intercept = numpyro.sample("intercept", dist.Normal(2.3, 1).expand([2]))
    effects = numpyro.sample("effects", dist.Normal(0, 2).expand([2, 6]))
    scale_intercept = numpyro.sample("scale_intercept", dist.Normal(0, 1.5).expand([2]))
    scale_effects = numpyro.sample("scale_effects", dist.Normal(0, 1.5).expand([2, 6]))
    patient_sd = numpyro.sample("patient_sd", dist.HalfNormal(1.5))
    alpha = numpyro.sample("alpha", dist.Normal(0, patient_sd).expand([int(patient.max()) + 1]))
    mean = intercept[method] + (effects[method] * settings).sum(1) + alpha[patient]
    scale = scale_intercept[method] + (scale_effects[method] * settings).sum(1)
    numpyro.sample("ppv", dist.StudentT(4, jnp.exp(mean), jnp.exp(scale)), obs=ppv)


if __name__ == "__main__":
    numpyro.set_host_device_count(CHAINS)
    rows = (
        pl.read_csv(sys.argv[1], null_values="NA", infer_schema_length=None)
        .unpivot(["PPV_gam", "PPV_classic"], index=["id", "vent_rel_vt", "vent_RR"])
        .drop_nulls()
    )
    levels = [rows["vent_rel_vt"] == vt for vt in (8, 6, 4)]
    levels += [rows["vent_RR"] == rr for rr in (17, 24, 31)]
    run = MCMC(
        NUTS(model), num_warmup=1000, num_samples=1000, num_chains=CHAINS, progress_bar=False
    )
    run.run(
        jax.random.PRNGKey(0),
        (rows["variable"] == "PPV_classic").to_numpy().astype(int),
        np.column_stack(levels).astype(float),
        np.unique(rows["id"], return_inverse=True)[1],
        rows["value"].to_numpy(),
    )
    sites = summary(run.get_samples(group_by_chain=True)).values()
    min_ess = min(float(np.min(site["n_eff"])) for site in sites)
    max_rhat = max(float(np.max(site["r_hat"])) for site in sites)
    print(json.dumps({"min_ess": min_ess, "max_rhat": max_rhat}))
