"""`physiostat rehab`."""

from physiostat.cli.options import command_group

app = command_group("Oxygen uptake and exercise intensity in ventilated patients.")
