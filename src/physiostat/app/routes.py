"""A visitor's uploads, downloads and live view, under the secret name of the Shiny session."""

from collections.abc import Awaitable, Callable, Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from physiostat.app import jobs
from physiostat.app.tasks import Task
from physiostat.app.visit import Visit
from physiostat.app.worker import JobError
from physiostat.errors import InputError

Handler = Callable[[Visit, Task, Request], Awaitable[Response]]


def _not_found() -> Response:
    return PlainTextResponse("There is nothing here. The visit may be over.", 404)


async def _upload(visit: Visit, _: Task, request: Request) -> Response:
    if request.method == "DELETE":
        visit.discard_uploads()
    else:
        size = int(request.headers.get("content-length", 0))
        await visit.receive(request.query_params.get("name", ""), size, request.stream())
    return Response(status_code=204)


async def _file(visit: Visit, task: Task, request: Request) -> Response:
    path = (visit.folder / request.path_params["path"]).resolve()
    if visit.folder not in path.parents or not path.is_file():
        return _not_found()
    if path.suffix == ".html" and visit.folder / task.out in path.parents:
        return FileResponse(path)
    return FileResponse(path, filename=path.name)


async def _download(visit: Visit, task: Task, _: Request) -> Response:
    if not visit.outcome:
        return _not_found()
    archive = visit.home / "download.zip"
    await visit.worker.call(jobs.pack, archive, task.out, visit.inputs, visit.outcome.command)
    return FileResponse(archive, filename=f"{task.out}.zip")


async def _view(visit: Visit, task: Task, request: Request) -> Response:
    if not (visit.outcome and task.view):
        return _not_found()
    try:
        numbers = {name: float(value) for name, value in request.query_params.items()}
        asked = numbers | ({"index": int(numbers["index"])} if "index" in numbers else {})
    except (ValueError, OverflowError):
        raise InputError("A live view takes numbers only.") from None
    return JSONResponse(await visit.worker.call(jobs.view, task.view, asked))


def visit_routes(visits: Mapping[str, Visit]) -> list[Route]:
    def route(path: str, handler: Handler, *methods: str) -> Route:
        async def endpoint(request: Request) -> Response:
            visit = visits.get(request.path_params["visit"])
            if visit is None or visit.task is None:
                return _not_found()
            try:
                return await handler(visit, visit.task, request)
            except (InputError, JobError, ClientDisconnect) as error:
                return PlainTextResponse(str(error), 400)

        return Route(f"/visit/{{visit}}/{path}", endpoint, methods=methods)

    return [
        route("upload", _upload, "PUT", "DELETE"),
        route("files/{path:path}", _file, "GET"),
        route("download", _download, "GET"),
        route("view", _view, "GET"),
    ]
