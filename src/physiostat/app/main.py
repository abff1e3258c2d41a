"""`physiostat app`: one page, whose parts follow each visitor's `Visit`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from htmltools import TagChild
from shiny import App, Inputs, Outputs, Session, reactive, render
from starlette.applications import Starlette
from starlette.routing import Mount

from physiostat.app import forms, jobs, pages
from physiostat.app.layout import STATIC
from physiostat.app.routes import visit_routes
from physiostat.app.visit import Visit
from physiostat.app.worker import Workers

MAX_VISITORS = 40
_PROGRESS_EVERY_S = 0.25


def build_app(max_upload_mb: float) -> Starlette:
    visits: dict[str, Visit] = {}
    workers = Workers(jobs.prepare)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        workers.start_spare()
        try:
            yield
        finally:
            await workers.stop()

    attend = partial(_attend, visits, partial(Visit, workers, max_upload_mb))
    shiny_app = App(pages.whole_page(max_upload_mb), attend, static_assets=STATIC)
    return Starlette(routes=[*visit_routes(visits), Mount("/", shiny_app)], lifespan=lifespan)


def _attend(
    visits: dict[str, Visit],
    new_visit: Callable[[], Visit],
    input: Inputs,
    output: Outputs,
    session: Session,
) -> None:
    if len(visits) >= MAX_VISITORS:

        @reactive.effect
        async def _refuse() -> None:
            reason = f"{MAX_VISITORS} pages are open already. Close one first."
            await session.send_custom_message("refused", {"reason": reason})
            await session.close()

    else:
        visits[session.id] = new_visit()
        session.on_ended(partial(_leave, visits, session.id))
        _follow(visits[session.id], input, output, session)


async def _leave(visits: dict[str, Visit], name: str) -> None:
    await visits.pop(name).end()


def _follow(visit: Visit, input: Inputs, output: Outputs, session: Session) -> None:
    address = f"visit/{session.id}"
    # A part is drawn again only when its value is another object, so typing survives a run.
    shown_inputs, shown_outcome = reactive.value(visit.inputs), reactive.value(visit.outcome)

    # Shiny serves all visitors under one lock, which only an extended task does not hold.
    @reactive.extended_task
    async def act(action: dict[str, Any]) -> None:
        await visit.act(action)

    @reactive.extended_task
    async def stop() -> None:
        await visit.stop_running()

    @reactive.effect
    @reactive.event(input.action)
    def _take_action() -> None:
        if input.action()["do"] in ("stop", "open"):
            stop()
        if input.action()["do"] != "stop":
            act(input.action())

    @reactive.effect
    async def _show_state() -> None:
        is_busy = act.status() == "running"
        if act.status() == "error":
            act.result()
        if not is_busy:
            shown_inputs.set(visit.inputs)
            shown_outcome.set(visit.outcome)
        else:
            reactive.invalidate_later(_PROGRESS_EVERY_S)
        label, done, total = visit.progress
        state = {"busy": is_busy, "running": visit.is_running, "problem": visit.problem}
        await session.send_custom_message(
            "state", state | {"label": label, "done": done, "total": total}
        )

    @output(suspend_when_hidden=False)
    @render.ui
    def steps() -> TagChild:
        inputs, task = shown_inputs(), visit.task
        if task is None:
            return None
        return forms.steps(task, inputs, visit.form, address, visit.fitted_model(task).is_dir())

    @output(suspend_when_hidden=False)
    @render.ui
    def results() -> TagChild:
        outcome, task = shown_outcome(), visit.task
        if outcome is None or task is None:
            return None
        return pages.results(task, outcome, address)
