"""Long jobs: progress reports, and tasks on local cores or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from physiostat.errors import InputError, require_extra

Item = TypeVar("Item")
Output = TypeVar("Output")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Call `listener(label, done, total)` as the jobs inside the block advance."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(label: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(label, done, total)


def tracked(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting progress after each."""
    report_progress(label, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report_progress(label, done, total)


def count_jobs(jobs: int | None) -> int:
    """The number of local workers; `None` means every core."""
    from joblib import cpu_count

    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; it must be at least 1.")
    return min(jobs or cpu_count(), cpu_count())


def in_threads(
    function: Callable[[Sequence[Item]], list[Output]], items: Sequence[Item], jobs: int | None
) -> list[Output]:
    """`function` over batches of `items` on all cores; compiled code releases the GIL."""
    from concurrent.futures import ThreadPoolExecutor

    batches = [items[first : first + 128] for first in range(0, len(items), 128)]
    if len(batches) < 2:
        return function(items) if items else []
    with ThreadPoolExecutor(count_jobs(jobs)) as pool:
        return [output for batch in pool.map(function, batches) for output in batch]


def run_tasks(
    function: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    label: str,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Output]:
    """Yield `function(item)` for each item in order, as the results arrive."""
    from joblib import Parallel, delayed, parallel_config

    workers = max(1, min(count_jobs(jobs), len(items)))
    with ExitStack() as stack:
        if scheduler:
            require_extra("cluster")
            from distributed import Client

            try:
                stack.enter_context(Client(scheduler, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
            stack.enter_context(parallel_config(backend="dask"))
            workers = -1
        parallel = Parallel(n_jobs=workers, return_as="generator", batch_size=1)
        yield from tracked(parallel(delayed(function)(item) for item in items), label, len(items))
