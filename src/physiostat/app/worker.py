"""A process for each visitor, so that a job can be stopped and holds up nobody else."""

import asyncio
import gc
import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from physiostat.errors import InputError, MissingExtraError
from physiostat.work import watch_progress

Output = TypeVar("Output")
_GRACE_S = 2


class JobError(Exception):
    """A job gave no result. The message is for the visitor."""


class Worker:
    """Runs functions one after another, in the order of the calls.

    If the server dies, the worker deletes every folder whose path starts with `homes`.
    """

    def __init__(self, homes: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, their_end = context.Pipe()
        self._process = context.Process(target=_work, args=(their_end, homes))
        self._process.start()
        their_end.close()
        self.progress = ("", 0, 0)
        self.has_ended = False
        self._ending = "The analysis ended unexpectedly, perhaps for lack of memory."
        self._waiting: deque[asyncio.Future[tuple[str, Any]]] = deque()
        self._turn = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, daemon=True).start()

    def call(self, function: Callable[..., Output], *arguments: Any) -> asyncio.Task[Output]:
        return asyncio.create_task(self._call(function, arguments))

    def begin(self, function: Callable[..., object], *arguments: Any) -> None:
        """A call that nobody waits for. Whatever it fails on, a later call will meet too."""
        self._begun = asyncio.gather(self.call(function, *arguments), return_exceptions=True)

    async def _call(self, function: Callable[..., Output], arguments: tuple[Any, ...]) -> Output:
        # One message at a time: a write to a full pipe would stall the whole server.
        async with self._turn:
            if self.has_ended:
                raise JobError(self._ending)
            self.progress = ("", 0, 0)
            self._waiting.append(answer := self._loop.create_future())
            with suppress(OSError):  # The listener reports a worker that has ended.
                await asyncio.to_thread(self._pipe.send, (function, arguments))
            kind, value = await answer
        if kind == "fault":
            sys.stderr.write(value)
            raise JobError("physiostat met a fault of its own. Its terminal window shows where.")
        if kind == "refusal":
            raise JobError(value)
        return value

    async def stop(self) -> None:
        self._ending = "The analysis was stopped."
        with suppress(OSError):
            self._pipe.send(None)
        await asyncio.to_thread(self._process.join, _GRACE_S)
        self._process.kill()
        await asyncio.to_thread(self._process.join)
        self._end()

    def _listen(self) -> None:
        with suppress(RuntimeError):  # The event loop has closed.
            with suppress(EOFError, OSError):
                while True:
                    self._loop.call_soon_threadsafe(self._receive, *self._pipe.recv())
            self._loop.call_soon_threadsafe(self._end)

    def _receive(self, kind: str, value: Any) -> None:
        if kind == "progress":
            self.progress = value
        elif self._waiting and not (answer := self._waiting.popleft()).done():
            answer.set_result((kind, value))

    def _end(self) -> None:
        self.has_ended = True
        while self._waiting:
            self._receive("refusal", self._ending)


class Workers:
    """Keeps one worker ready, so that no visitor waits for Python and its libraries to load.

    That spare also deletes the files of a visitor who has no worker when the server dies.
    """

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare = prepare
        self._homes = Path(tempfile.gettempdir(), f"physiostat-{secrets.token_hex(4)}-")

    def start_spare(self) -> None:
        self._spare = Worker(self._homes)
        self._spare.begin(self._prepare)

    def new_home(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=self._homes.name, dir=self._homes.parent)).resolve()

    def take(self, home: Path, folder: Path) -> Worker:
        """A worker that runs in `folder`, and keeps its temporary files in `home`."""
        if self._spare.has_ended:
            self.start_spare()
        worker = self._spare
        worker.begin(_move_in, home, folder)
        self.start_spare()
        return worker

    async def stop(self) -> None:
        await self._spare.stop()
        _delete(self._homes)


def _move_in(home: Path, folder: Path) -> None:
    os.chdir(folder)
    tempfile.tempdir = os.environ["JOBLIB_TEMP_FOLDER"] = str(home)
    # The processes of a parallel job start here, and must not take an upload for a module.
    os.environ["PYTHONSAFEPATH"] = "1"


def _delete(homes: Path) -> None:
    for home in homes.parent.glob(f"{homes.name}*"):
        shutil.rmtree(home, ignore_errors=True)


def _work(pipe: Any, homes: Path) -> None:
    # The worker outlives Ctrl+C and a closed terminal for long enough to clean up.
    for name in {"SIGINT", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    # A library's warning could quote a patient's value.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    gc.set_threshold(200_000)  # As the command does.

    def run(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with watch_progress(lambda *state: pipe.send(("progress", state))):
            return function(*arguments)

    def answer(job: Future[Any]) -> None:
        if (error := job.exception()) is None:
            pipe.send(("result", job.result()))
        elif isinstance(error, InputError | MissingExtraError):
            pipe.send(("refusal", str(error)))
        else:
            pipe.send(("fault", "".join(traceback.format_exception(error))))

    jobs = ThreadPoolExecutor(max_workers=1)
    try:
        while request := pipe.recv():
            jobs.submit(run, *request).add_done_callback(answer)
    except (EOFError, OSError):
        os.chdir(homes.parent)
        _delete(homes)
    finally:
        for child in multiprocessing.active_children():
            child.terminate()
        os._exit(0)
