"""`physiostat cvp`."""

from physiostat.cli.options import command_group

top_level = command_group("")
