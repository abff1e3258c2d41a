"""The `physiostat` command."""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from physiostat import __version__
from physiostat.cli import cvp, fluids, perfusion, rehab, risk, serve, waveforms, web
from physiostat.cli.options import Out, Report, Seed, command_group, progress_bars, say
from physiostat.errors import InputError, MissingExtraError

app = command_group(
    "Statistical modelling for critical care. Research software, not a medical device."
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"physiostat {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    area: Annotated[
        str | None,
        typer.Argument(help="waveforms, fluids, rehab, perfusion or risk. [default: all]"),
    ] = None,
    out: Out = Path("physiostat-demo"),
    seed: Seed = 0,
    report: Report = True,
) -> None:
    """Run the analyses on simulated data."""
    from physiostat.demo import INDEX, run_demo

    with progress_bars():
        for result in run_demo(out, area, seed=seed, report=report):
            say(result)
    say(f"Open {out / INDEX}")


app.add_typer(waveforms.top_level)
app.add_typer(cvp.top_level)
app.add_typer(waveforms.app, name="waveforms")
app.add_typer(fluids.app, name="fluids")
app.add_typer(rehab.app, name="rehab")
app.add_typer(perfusion.app, name="perfusion")
app.add_typer(risk.app, name="risk")
app.add_typer(web.top_level)
risk.app.add_typer(serve.under_risk)


def run(arguments: Sequence[str] | None = None) -> None:
    """Bad input exits 2 with one message."""
    try:
        app(arguments, prog_name="physiostat")
    except (InputError, MissingExtraError) as error:
        say(f"Error: {error}", error=True)
        raise SystemExit(2) from None


def main() -> None:
    """The process's entry point. Collecting garbage among imports and at exit costs a tenth."""
    gc.set_threshold(200_000)
    # NumPy and SciPy each bring a pool of BLAS threads, and the two slow each other down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        run()
    finally:
        gc.freeze()
