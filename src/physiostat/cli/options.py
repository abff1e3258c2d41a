"""The options that commands share, and the one way that a command ends."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from physiostat.result import Result

Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Folder for the results.")]
Report = Annotated[bool, typer.Option("--report/--no-report", help="Write report.html.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=HEADER[:UNIT]",
        help="Which header, in which unit, holds a column. Repeatable.",
    ),
]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**31 - 1, metavar="N", help="Seed for random numbers.")
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", help="Local cores to use. [default: all]")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which gets the data."
    ),
]
Preset = Annotated[
    str,
    typer.Option(
        "--preset", metavar="default|published", help="'published' does what the paper did."
    ),
]


def option(meaning: str, metavar: str = "X", *names: str) -> Any:
    """A command's own option, for `Annotated`."""
    return typer.Option(*names, help=meaning, metavar=metavar)


def command_group(description: str) -> typer.Typer:
    # Plain help: drawing it with rich would double the start-up time.
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def column_choices(options: list[str] | None) -> dict[str, str]:
    from physiostat.io.columns import parse_column_options

    return parse_column_options(options or [])


def comma_list(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def say(text: object, *, error: bool = False) -> None:
    """Print, without the control characters that a file could hold."""
    stream = sys.stderr if error else sys.stdout
    safe = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(text))
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show progress and time left on standard error, once a job reports any."""
    from physiostat.work import watch_progress

    bars: Any = None
    tasks: dict[str, Any] = {}

    def show(label: str, done: int, total: int) -> None:
        nonlocal bars
        if bars is None:
            from rich.console import Console
            from rich.progress import Progress

            bars = Progress(console=Console(stderr=True), transient=True, speed_estimate_period=600)
            if sys.stderr.isatty():
                bars.start()
        if label not in tasks:
            tasks[label] = bars.add_task(label)
        elif not done:
            bars.reset(tasks[label])
        bars.update(tasks[label], completed=done, total=total, visible=done < total)
        task = bars.tasks[tasks[label]]
        new_tenth = 10 * done // max(total, 1) > 10 * (done - 1) // max(total, 1)
        if not sys.stderr.isatty() and new_tenth and task.elapsed > 10:
            say(
                f"{label}: {done} of {total}, about {task.time_remaining or 0:.0f} s left",
                error=True,
            )

    try:
        with watch_progress(show):
            yield
    finally:
        if bars is not None and sys.stderr.isatty():
            bars.stop()


def deliver(analysis: "Callable[[], Result]", out: Path, report: bool) -> None:
    """Run an analysis with progress shown, save it, and print its summary."""
    from physiostat.io.outputs import REPORT, SUMMARY, check_destination

    check_destination(out, [SUMMARY, REPORT])
    with progress_bars():
        result = analysis()
    result.save(out, report=report)
    say(result)
    say(f"Results are in {out / REPORT if report else out}")
