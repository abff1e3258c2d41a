"""The figures and report of the ventilator model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from physiostat.fluids import ventilator_model as model
from physiostat.fluids.drawing import dodge, draw_intervals, name_rows
from physiostat.fluids.ventilator_data import INTERCEPT
from physiostat.report.page import Block, KeyFigures, Plot, Rows, Section
from physiostat.report.theme import BLUE, COLOURS, GREY, INK, band, new_figure
from physiostat.stats.estimate import Z95, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from physiostat.fluids.ventilator_fit import VentilatorResult

# The 50%, 2.5% and 97.5% points of |N(0, 1)|.
_HALF_NORMAL = np.array([0.6745, 0.03134, 2.2414])


def _term_name(term: str) -> str:
    if term == INTERCEPT:
        return "At the reference"
    return f"VT {term[2:]} mL/kg" if term.startswith("vt") else f"Rate {term[2:]}/min"


def _by_term(ratios: Mapping[Any, Estimate], caption: str) -> Rows:
    """A row a term, and a column for each method or pair of methods."""
    rows: dict[str, dict[str, str]] = {}
    for (*methods, term), ratio in ratios.items():
        rows.setdefault(term, {"Setting": _term_name(term)})[" / ".join(methods)] = f"{ratio:.2f}"
    return Rows(pl.DataFrame(list(rows.values())), caption)


def effects_figure(fit: "VentilatorResult") -> "Figure":
    effects, methods = fit.effects, fit.study.terms.methods
    terms = list(dict.fromkeys(term for _, term in effects))
    figure, axes = new_figure(height=1.2 + 0.4 * len(terms))
    for position, method in enumerate(methods):
        own = {term: ratio for (m, term), ratio in effects.items() if m == method}
        rows = [terms.index(term) + dodge(position, len(methods)) for term in own]
        draw_intervals(axes, list(own.values()), rows, COLOURS[position], method)
    axes.axvline(1, color=GREY, linestyle=":")
    name_rows(axes, [_term_name(term) for term in terms])
    axes.set_xlabel("Ratio of PPV to that at the reference setting")
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def _prior_figure(fit: "VentilatorResult") -> "Figure":
    terms, posterior = fit.study.terms, fit.posterior
    prior_mean, prior_sd = model.mean_prior(terms)
    priors = [Estimate.from_se(m, sd) for m, sd in zip(prior_mean, prior_sd, strict=True)]
    scale_prior = Estimate(0, -Z95 * model.LOG_SCALE_SD, Z95 * model.LOG_SCALE_SD)
    names = [f"{method}: {_term_name(term)}" for method, term in terms.names]
    figure, panels = new_figure(1, 2, height=1.3 + 0.2 * len(names), sharey=True)
    for axes, before, draws, name in (
        (panels[0], priors, posterior.log_mean, "Coefficient of log PPV"),
        (panels[1], [scale_prior] * len(names), posterior.log_scale, "Coefficient of log scale"),
    ):
        rows = np.arange(len(names))
        draw_intervals(axes, before, list(rows - 0.17), GREY, "Prior")
        after = [Estimate.from_draws(column) for column in draws.T]
        draw_intervals(axes, after, list(rows + 0.17), BLUE, "Posterior")
        axes.set_xlabel(name)
    name_rows(panels[0], names)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _predictive_figure(fit: "VentilatorResult") -> "Figure":
    study = fit.study
    figure, (spread, medians) = new_figure(1, 2, height=3.5)
    # Bins centred on whole numbers, as monitors round PPV.
    top = np.quantile(study.ppv_pct, 0.998)
    width = max(1, np.ceil(top / 30))
    edges = np.arange(-0.5 - width, top + 2 * width, width)
    centres = (edges[1:] + edges[:-1]) / 2
    counts = [np.histogram(replicate, edges)[0] for replicate in fit.replicates]
    middle, low, high = np.quantile(counts, [0.5, 0.025, 0.975], axis=0)
    band(spread, centres, middle, low, high, GREY, "Model")
    spread.plot(centres, np.histogram(study.ppv_pct, edges)[0], "o", color=INK, label="Observed")
    spread.set(xlabel="PPV (%)", ylabel="Values", title="All values")
    spread.legend()
    for colour, method in zip(COLOURS, study.terms.methods, strict=False):
        members = [study.cell == cell for cell in (study.cells["method"] == method).arg_true()]
        expected = [Estimate.from_draws(np.median(fit.replicates[:, m], axis=1)) for m in members]
        observed = [np.median(study.ppv_pct[member]) for member in members]
        draw_intervals(medians, expected, observed, colour, method)
    medians.axline((float(observed[0]), float(observed[0])), slope=1, color=GREY, linestyle=":")
    medians.set(xlabel="Model's median PPV (%)", ylabel="Observed (%)", title="Each setting")
    medians.legend()
    return figure


def sections(fit: "VentilatorResult") -> list[Section]:
    terms, checks, effects = fit.study.terms, fit.diagnostics, fit.effects
    reference = f"VT {terms.reference_vt:g} mL/kg and {terms.reference_rr:g} breaths/min"
    furthest = {(method, term[:2]): (method, term) for method, term in effects}
    key = {
        f"{method}: PPV ratio at {_term_name(term)}": f"{effects[method, term]:.2f}"
        for method, term in list(furthest.values())[:6]
    }
    typical = ", ".join(f"{m} {ppv:.1f}%" for m, ppv in fit.reference_ppv_pct.items())
    answer: list[Block] = [
        KeyFigures(key),
        f"From {fit.study.ppv_pct.size:,} values in {fit.study.patients} patients. Ratios are to "
        f"{reference}, where the median patient's PPV is: {typical}.",
        Plot(effects_figure(fit), "Posterior medians and 95% intervals. 0.5 means half the PPV."),
        _by_term(effects, "To change both VT and rate, multiply their ratios."),
    ]
    found = [Section("Answer", answer)]
    if contrasts := fit.contrasts:
        caption = (
            "One method's ratio over the other's; at 1 the setting affects them alike. "
            "The first row compares their PPVs at the reference."
        )
        found.append(Section("Contrasts between methods", [_by_term(contrasts, caption)]))
    scatter = "The residual scale at the reference, in PPV points, and its ratio at other settings."
    sampler = {
        "Largest R-hat (at most 1.01)": f"{checks.max_rhat:.3f}",
        f"Smallest effective sample of {checks.draws:,} draws": f"{checks.min_ess:,.0f}",
        "Divergences": str(checks.divergences),
        "Values in their 95% predictive interval": f"{fit.predictive_coverage:.0%}",
    }
    predictive = Plot(
        _predictive_figure(fit),
        "The data beside data sets drawn from the fitted model (95% ranges). Points far from "
        "the band, or bars that miss the dotted line, show what the model does not capture.",
    )
    priors = Plot(
        _prior_figure(fit),
        "Medians and 95% intervals. A posterior much narrower than its prior is set by the data. "
        "The SD of log PPV between patients went from "
        f"{Estimate(*model.PATIENT_SD_SCALE * _HALF_NORMAL):.2f} to "
        f"{Estimate.from_draws(fit.posterior.patient_sd):.2f}.",
    )
    return [
        *found,
        Section("Scatter of single values", [_by_term(fit.scales, scatter)]),
        Section("Checks", [KeyFigures(sampler), predictive, priors]),
    ]
