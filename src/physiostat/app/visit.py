"""One visitor's files, worker and place in a task."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from physiostat.app import inputs, jobs
from physiostat.app.catalogue import TASKS
from physiostat.app.inputs import Inputs
from physiostat.app.server import MEGABYTE
from physiostat.app.tasks import MODEL, SOURCE, Form, Task, make_call
from physiostat.app.worker import JobError, Worker, Workers
from physiostat.errors import InputError, check_choice
from physiostat.io.limits import check_limit

MAX_FILES = 5000
_PLAIN_NAME = re.compile(r"(?!\.)[^/\\:\x00-\x1f]+")


class Visit:
    """Everything is under `home`, a private folder that `end` deletes."""

    def __init__(self, workers: Workers, max_upload_mb: float) -> None:
        self.home = workers.new_home()
        self.folder, self._incoming = self.home / "work", self.home / "incoming"
        self.folder.mkdir()
        self._incoming.mkdir()
        self._workers, self._max_upload_mb = workers, max_upload_mb
        self._upload_sizes: list[int] = []
        self._worker: Worker | None = None
        self._has_left = False
        self.task: Task | None = None
        self.inputs = Inputs()
        self.form: Form = {}
        self.outcome: jobs.Outcome | None = None
        self.problem = ""
        self.is_running = False

    @property
    def worker(self) -> Worker:
        if self._has_left:
            raise JobError("The visit is over.")
        if self._worker is None or self._worker.has_ended:
            self._worker = self._workers.take(self.home, self.folder)
        return self._worker

    @property
    def progress(self) -> tuple[str, int, int]:
        return self._worker.progress if self._worker else ("", 0, 0)

    def fitted_model(self, task: Task) -> Path:
        """Where the area's latest model is kept, for its other tasks."""
        return self.home / f"{task.area}-model"

    async def receive(self, name: str, size: int, chunks: AsyncIterator[bytes]) -> None:
        """Keep an uploaded file until the page says which slot it is for."""
        if not _PLAIN_NAME.fullmatch(name) or len(name.encode()) > 200:
            raise InputError(f"A file cannot be named {name!r} here. Rename it.")
        check_limit("files", len(self._upload_sizes) + 1, MAX_FILES)
        if sum(self._upload_sizes) + size > self._max_upload_mb * MEGABYTE:
            raise InputError(f"An upload can be at most {self._max_upload_mb:g} MB.")
        self._upload_sizes.append(size)
        try:
            with (self._incoming / name).open("xb") as file:
                async for chunk in chunks:
                    file.write(chunk)
        except OSError as error:
            raise InputError(f"Cannot keep {name}: {error.strerror}.") from error

    def discard_uploads(self) -> None:
        self._upload_sizes.clear()
        for path in self._incoming.glob("*"):
            path.unlink()

    async def act(self, action: Mapping[str, Any]) -> None:
        """Do what the page asks. A refusal ends up in `problem`."""
        self.problem, self.form = "", action.get("form", {})
        try:
            if action["do"] == "open":
                await self._open(action["task"])
            elif self.task and action["do"] == "run":
                await self._run(self.task)
            elif self.task:
                await self._change_inputs(self.task, action)
        except (InputError, JobError) as error:
            self.problem = str(error)

    async def _open(self, key: str) -> None:
        check_choice("task", key, TASKS)
        task = TASKS[key]
        self.task, self.form, self.outcome, self.inputs = task, {}, None, Inputs()
        if any(self.folder.iterdir()):
            await self.worker.call(inputs.clear)
        slot = task.slot(MODEL)
        if slot and slot.required and self.fitted_model(task).is_dir():
            await self._change_inputs(task, {"do": "fitted"})
        self.worker.begin(jobs.warm_up, task.function)

    async def _change_inputs(self, task: Task, action: Mapping[str, Any]) -> None:
        self.outcome, before = None, self.inputs
        if action["do"] == "example":
            self.inputs = await self.worker.call(inputs.take_example, task, before)
            self.form = task.example_form
        elif action["do"] == "fitted":
            model = self.fitted_model(task)
            self.inputs = await self.worker.call(inputs.take_model, task, before, model)
        elif slot := task.slot(action["slot"]):
            uploads = sorted(self._incoming.iterdir()) if action["do"] == "upload" else []
            try:
                self.inputs = await self.worker.call(
                    inputs.take_uploads, task, before, slot, uploads
                )
            finally:
                self.discard_uploads()
            if slot.keyword == SOURCE:
                # A unit chosen for one file must not pass to the next unseen.
                was_example = SOURCE in before.held and before.held[SOURCE].origin
                kept = {} if was_example else self.form
                self.form = {name: value for name, value in kept.items() if ":" not in name}

    async def _run(self, task: Task) -> None:
        self.outcome = None
        paths = {keyword: held.paths for keyword, held in self.inputs.held.items()}
        call = make_call(task, paths, self.inputs.column_choices(self.form), self.form)
        self.is_running = True
        try:
            self.outcome = await self.worker.call(
                jobs.run, task.function, call, task.out, self.fitted_model(task)
            )
        finally:
            self.is_running = False

    async def stop_running(self) -> None:
        if self.is_running and self._worker:
            await self._worker.stop()

    async def end(self) -> None:
        self._has_left = True
        if self._worker:
            await self._worker.stop()
        await asyncio.to_thread(shutil.rmtree, self.home, ignore_errors=True)
