"""`physiostat risk serve`."""

from pathlib import Path
from typing import Annotated

import typer

from physiostat.cli.options import command_group
from physiostat.cli.web import Browser, Host, Port
from physiostat.errors import require_extra

under_risk = command_group("")


@under_risk.command()
def serve(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")],
    host: Host = "127.0.0.1",
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Open a calculator that gives one patient's risk and explains it."""
    require_extra("app")
    from physiostat.app import server
    from physiostat.app.calculator import calculator

    server.serve(calculator(model), host, port, browser)
