"""A pressure waveform split into its cardiac and respiratory parts."""
