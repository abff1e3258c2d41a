"""`physiostat risk`."""

from physiostat.cli.options import command_group

app = command_group("Multi-site clinical risk models.")
