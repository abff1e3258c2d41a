"""`physiostat perfusion`."""

from physiostat.cli.options import command_group

app = command_group("Oxygen extraction on cardiopulmonary bypass.")
