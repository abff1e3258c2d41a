"""`physiostat fluids`."""

from physiostat.cli.options import command_group

app = command_group("Fluid-responsiveness studies.")
