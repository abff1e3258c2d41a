"""The web calculator: one patient's risk from a saved model, and why."""

import asyncio
from collections.abc import Mapping

import numpy as np
from htmltools import Tag, TagChild, tags
from shiny import App, Inputs, Outputs, Session, reactive, render, ui

from physiostat.app import layout
from physiostat.app.calculator_answer import answer
from physiostat.app.calculator_form import form, read_form
from physiostat.errors import InputError
from physiostat.io.models import ModelSource
from physiostat.risk.model import RiskModel, open_model

SHOWN_FIGURES = {
    "auroc": ("AUROC", ".2f"),
    "brier": ("Brier score", ".3f"),
    "calibration_slope": ("Calibration slope", ".2f"),
    "observed_over_expected": ("Observed / expected events", ".2f"),
    "sensitivity": ("Sensitivity", ".0%"),
    "specificity": ("Specificity", ".0%"),
    "ppv": ("Events in the high-risk group", ".0%"),
}


def _validation(model: RiskModel) -> Tag:
    found = model.validation
    figures = {label: format(found[name], spec) for name, (label, spec) in SHOWN_FIGURES.items()}
    if (new_site := found["auroc_new_site"]).low > 0:
        figures["AUROC to expect at a new site"] = f"{new_site.low:.2f} to {new_site.high:.2f}"
    return layout.panel(
        "How well the model did",
        tags.p(
            f"Developed on {model.rows:,} records with {model.events:,} events, and validated by "
            f"{model.validated_by}. Brackets hold 95% intervals."
        ),
        layout.key_figures(figures),
        tags.p(f"Explanations compare the patient with {model.background}.", class_="hint"),
        id="validation",
    )


def _page(model: RiskModel) -> Tag:
    simulated = layout.caution(
        tags.strong("Simulated. "),
        "This model was fitted to simulated data, and says nothing about real patients.",
    )
    return layout.page(
        model.title,
        tags.head(tags.link(rel="stylesheet", href="static/calculator.css")),
        tags.h1(model.title),
        tags.p(f"Outcome: {model.outcome}.", class_="lead"),
        simulated if model.provenance.simulated else None,
        tags.div(
            layout.panel("Patient", form(model.features)),
            layout.panel(
                "Risk",
                tags.p("Fill in what is known, then press Calculate.", id="prompt", class_="hint"),
                ui.output_ui("reply", aria_live="polite"),
                id="result",
            ),
            class_="calculator",
        ),
        _validation(model),
        scripts=("calculator.js",),
    )


def respond(model: RiskModel, fields: Mapping[str, str]) -> Tag:
    """The answer to a filled form. It repeats the form's `serial`, so a late one is not shown."""
    content: TagChild
    try:
        content = answer(model, read_form(model.features, fields))
    except InputError as error:
        content = layout.problem(error)
    return tags.div(content, data_serial=str(fields.get("serial")))


def calculator(model: ModelSource) -> App:
    """The Shiny app. Serve it with `physiostat.app.server.serve`, which adds the guards."""
    opened = open_model(model)
    # A model that cannot answer fails here, before anyone has filled in the form.
    answer(opened, np.full(len(opened.features), np.nan))

    def session(input: Inputs, output: Outputs, session: Session) -> None:
        @reactive.extended_task
        async def calculation(fields: Mapping[str, str]) -> Tag:
            return await asyncio.to_thread(respond, opened, fields)

        @reactive.effect
        def _start() -> None:
            calculation(input.patient())

        @render.ui
        def reply() -> Tag:
            return calculation.result()

    return App(_page(opened), session, static_assets=layout.STATIC)
