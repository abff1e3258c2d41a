"""`physiostat app`, and the options of every command that serves pages."""

from typing import Annotated

import typer

from physiostat.cli.options import command_group

top_level = command_group("")
under_risk = command_group("")

Host = Annotated[
    str,
    typer.Option(
        "--host",
        metavar="ADDRESS",
        help="Where to listen. By default only this computer is served.",
    ),
]
Port = Annotated[int, typer.Option("--port", metavar="N", help="0 takes a free port.")]
Browser = Annotated[bool, typer.Option("--browser/--no-browser", help="Open the page at once.")]
