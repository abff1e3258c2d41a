"""`physiostat app`, and the options of every command that serves pages."""

from typing import Annotated

import typer

from physiostat.cli.options import command_group
from physiostat.errors import check_range, require_extra

top_level = command_group("")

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


@top_level.command()
def app(
    host: Host = "127.0.0.1",
    port: Port = 0,
    browser: Browser = True,
    max_upload_mb: Annotated[
        float, typer.Option(metavar="MB", help="The most that one upload may hold.")
    ] = 500,
) -> None:
    """Do the analyses in a web browser."""
    require_extra("app")
    check_range("--max-upload-mb", max_upload_mb, 0.001, 100_000)
    from physiostat.app.main import build_app
    from physiostat.app.server import serve

    serve(build_app(max_upload_mb), host, port, browser, max_upload_mb)
