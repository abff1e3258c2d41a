"""The home page, and a task's results."""

from urllib.parse import quote

from htmltools import Tag, TagList, head_content, tags
from shiny import ui

from physiostat.app.catalogue import AREAS, TASKS
from physiostat.app.jobs import Outcome
from physiostat.app.layout import caution, page, panel
from physiostat.app.tasks import MODEL, Task
from physiostat.app.visit import MAX_FILES
from physiostat.io.outputs import REPORT

_SIMULATED = "The data or the model is simulated, so nothing below speaks of real patients."
_OUTDATED = "You have changed the form since this run. Run it again to use the changes."
_VIEW_TITLES = {
    "windows": "Scroll through the recording",
    "replay": "Replay a session",
    "response": "Move the settings",
}


def whole_page(max_upload_mb: float) -> Tag:
    return page(
        "physiostat",
        head_content(tags.link(rel="stylesheet", href="static/app.css")),
        tags.p(
            tags.span(
                "The connection has closed, and your files have been deleted.", id="why-gone"
            ),
            " ",
            tags.a("Start again", href="./"),
            id="gone",
            class_="problem",
            role="alert",
            hidden=True,
        ),
        _home(),
        tags.div(
            tags.a("← All analyses", href="#", class_="back"),
            ui.output_ui("steps"),
            _status(),
            ui.output_ui("results"),
            id="task",
            hidden=True,
            data_max_upload_mb=f"{max_upload_mb:g}",
            data_max_files=MAX_FILES,
        ),
        scripts=("chart.js", "views.js", "app.js"),
    )


def _home() -> Tag:
    return tags.div(
        tags.h1("What would you like to find out?"),
        tags.p(
            "Choose an analysis, then try its example or open your own file. Your files go no "
            "further than the computer that runs physiostat, and are deleted when you close "
            "this page.",
            class_="lead",
        ),
        *(
            tags.section(
                tags.h2(title),
                tags.div(*(_card(t) for t in TASKS.values() if t.area == area), class_="cards"),
            )
            for area, title in AREAS.items()
        ),
        id="home",
    )


def _card(task: Task) -> Tag:
    badge = tags.span("Live", class_="badge") if task.view else None
    title = tags.strong(task.title, badge)
    return tags.a(title, tags.span(task.question), href=f"#{task.key}", data_task=task.key)


def _status() -> Tag:
    return tags.div(
        tags.p(id="problem", class_="problem", role="alert", hidden=True),
        tags.div(
            tags.div(tags.span(id="doing", role="status"), tags.progress(aria_labelledby="doing")),
            tags.button("Stop", type="button", class_="btn quiet", data_do="stop"),
            id="progress",
            hidden=True,
        ),
    )


def results(task: Task, outcome: Outcome, address: str) -> TagList:
    folder = f"{address}/files/{task.out}"
    tables = [tags.a(name, href=f"{folder}/{quote(name)}", download=True) for name in outcome.files]
    users = [t for t in TASKS.values() if t.area == task.area and t.slot(MODEL)]
    uses = [tags.a(user.title, href=f"#{user.key}") for user in users if outcome.has_model]
    named = "".join(slot.folder for slot in task.slots)
    place = f"in a folder in it named {named}" if named else "in it"
    view = tags.div(id="view", data_view=task.view)
    return TagList(
        panel(
            "Results",
            tags.div(caution(_OUTDATED), id="outdated", hidden=True),
            caution(tags.strong("Simulated. "), _SIMULATED) if outcome.is_simulated else None,
            tags.div(
                tags.a(
                    "Download everything (.zip)",
                    href=f"{address}/download",
                    download=True,
                    class_="btn btn-primary",
                ),
                tags.a(
                    "Open the report to print",
                    href=f"{folder}/{REPORT}",
                    target="_blank",
                    class_="btn quiet",
                ),
                class_="row-of",
            ),
            tags.p("Tables:", *tables, class_="links") if tables else None,
            tags.p("Use this model:", *uses, class_="links") if uses else None,
            tags.h3("To repeat this run in a terminal"),
            tags.div(
                tags.code(outcome.command, id="command"),
                tags.button("Copy", type="button", class_="btn quiet", id="copy"),
                class_="command",
            ),
            tags.p(
                f"Unpack the download, put your own files {place}, and run it there.", class_="hint"
            ),
            id="outcome",
            tabindex="-1",
        ),
        panel(_VIEW_TITLES[task.view], view) if task.view else None,
        tags.iframe(
            src=f"{folder}/{REPORT}", title="Report", id="report", sandbox="allow-same-origin"
        ),
    )
