import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from physiostat.errors import InputError
from physiostat.gam import Adaptive, Cubic, Cyclic, Interaction, Linear, RandomIntercept, fit

EVERY_KIND = [Cubic("x", by="g"), Cyclic("z"), Linear("w"), RandomIntercept("id")]


@pytest.fixture(scope="module")
def data():
    """In R, with mgcv 1.9.4, and g and id as factors:

    i <- 0:399; u <- function(a) (i * i * a + i * 0.37) %% 1
    x <- u(0.618034); z <- u(0.414214); w <- u(0.732051); g <- i %% 2; id <- i %/% 40
    y <- sin(6*x)*(1+g) + exp(-200*(z-0.5)^2) + 0.5*w + sin(id) + x*cos(2*pi*z) + u(0.236068) - 0.5
    """
    i = np.arange(400)
    x, z, w, u = ((i * i * a + i * 0.37) % 1 for a in (0.618034, 0.414214, 0.732051, 0.236068))
    y = np.sin(6 * x) * (1 + i % 2) + np.exp(-200 * (z - 0.5) ** 2) + 0.5 * w + np.sin(i // 40)
    y += x * np.cos(2 * np.pi * z) + u - 0.5
    return pl.DataFrame({"i": i, "x": x, "z": z, "w": w, "g": i % 2, "id": i // 40, "y": y})


# Each by REML, with knots = list(z = c(0, 1)) where z is cyclic: sum(m$edf), then predict(m,
# se.fit = TRUE) at rows 2, 101 and 400.
@pytest.mark.parametrize(
    ("terms", "options", "edf", "estimate", "se", "tolerance"),
    [
        # gam(y ~ g + s(x, bs="cr", by=g) + s(z, bs="cc") + w + s(id, bs="re"))
        (
            EVERY_KIND,
            {},
            33.32497,
            [-0.662665, 2.343813, 3.266123],
            [0.151868, 0.093992, 0.100285],
            1e-4,
        ),
        # gam(y ~ g + s(x, bs="cr") + s(z, bs="cc") + ti(x, z, bs=c("cr","cc"), k=c(5,5), by=g))
        (
            [Cubic("x"), Cyclic("z"), Interaction(Cubic("x", 5), Cyclic("z", 5), by="g")],
            {},
            13.88896,
            [0.090243, 1.779739, 1.867822],
            [0.251748, 0.128953, 0.143421],
            2e-4,
        ),
        # bam(y ~ s(x, bs="cr") + s(z, bs="cc"), rho=0.4, AR.start=i %% 40 == 0, gamma=1.5)
        (
            [Cubic("x"), Cyclic("z")],
            {"ar1": 0.4, "series": "id", "gamma": 1.5},
            9.935073,
            [0.071427, 1.930311, 2.121895],
            [0.163305, 0.109070, 0.109603],
            1e-5,
        ),
        # gam(y ~ s(x, bs="cr") + s(z, bs="ad", k=25, m=5, xt=list(bs="cr")) + s(id, bs="re"))
        (
            [Cubic("x"), Adaptive("z", 25), RandomIntercept("id")],
            {},
            25.83143,
            [-0.232208, 2.706364, 2.560353],
            [0.160362, 0.138888, 0.120576],
            0.01,
        ),
        # gam(y ~ s(x, bs="cs") + s(w, bs="cs")); its penalty on a straight line is set by rounding.
        (
            [Cubic("x", shrink=True), Cubic("w", shrink=True)],
            {},
            8.616046,
            [-0.270629, 1.742087, 2.094393],
            [0.200850, 0.107054, 0.116418],
            0.04,
        ),
    ],
)
def test_against_mgcv(data, terms, options, edf, estimate, se, tolerance):
    result = fit(data, "y", terms, **options)
    predicted = result.predict(data[[1, 100, 399]])
    assert 1 + sum(result.model.edf.values()) == pytest.approx(edf, rel=tolerance)
    assert_allclose(predicted["estimate"], estimate, atol=tolerance)
    assert_allclose(predicted["se"], se, atol=tolerance)


def test_a_file_to_a_report(data, tmp_path):
    named = data.with_columns(g=pl.col("g").replace_strict({0: "<b>before", 1: "after"}))
    named[3, "w"] = None
    named.write_csv(tmp_path / "in.csv")
    terms = [*EVERY_KIND, Interaction(Cubic("x", 5), Cyclic("z", 5), by="g")]
    out = fit(tmp_path / "in.csv", "y", terms).save(tmp_path / "out")
    summary = json.loads((out / "summary.json").read_text())
    assert summary["left_out"] == {"a missing value": 1}
    assert (
        summary["effects"]["w, per unit"]["low"] < 0.5 < summary["effects"]["w, per unit"]["high"]
    )
    assert summary["random_sd"]["id"] == pytest.approx(np.sin(np.arange(10)).std(ddof=1), abs=0.05)
    fitted = pl.read_csv(out / "fitted.csv")
    parts = fitted.select(pl.sum_horizontal(pl.selectors.starts_with("f("))).to_series()
    assert_allclose(
        fitted["fitted"] - parts, summary["effects"]["intercept"]["estimate"], atol=1e-4
    )
    assert "<b>before" not in (out / "report.html").read_text(encoding="utf-8")


def test_prediction(data):
    result = fit(data, "y", EVERY_KIND)
    assert result.predict({"z": [0.5, None]}, "z")["estimate"].is_null().to_list() == [False, True]
    assert result.predict({"id": ["new"]}, "id")["estimate"].item() == 0
    curve = result.curve("z")
    assert curve["estimate"][0] == pytest.approx(curve["estimate"][-1])
    assert result.curve("x by g", 7).height == 14
    with pytest.raises(InputError, match="g is '2'"):
        result.predict({"x": [0.5], "g": [2]}, "x by g")
    with pytest.raises(InputError, match="term is 'x'"):
        result.curve("x")


def test_order_and_gaps_decide_which_residuals_are_linked(data):
    terms = [Cubic("x")]
    straight = fit(data, "y", terms, ar1="estimate")
    shuffled = fit(
        data.sample(fraction=1, shuffle=True, seed=0), "y", terms, ar1="estimate", order="i"
    )
    assert shuffled.model.ar1 == pytest.approx(straight.model.ar1)
    gapped = fit(data.filter(~pl.col("i").is_between(50, 59)), "y", terms, ar1=0.5, order="i")
    assert np.flatnonzero(gapped.starts).tolist() == [0, 50]
    assert "too narrow" in repr(fit(data, "y", terms))
    with pytest.raises(InputError, match="id repeats"):
        fit(data, "y", terms, ar1=0.5, order="id")
