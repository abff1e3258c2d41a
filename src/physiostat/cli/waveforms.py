"""`physiostat ppv` and `physiostat waveforms`."""

from physiostat.cli.options import command_group

top_level = command_group("")
app = command_group("Simulated monitor recordings.")
