"""`physiostat app` and `physiostat risk serve`."""

from physiostat.cli.options import command_group

top_level = command_group("")
under_risk = command_group("")
