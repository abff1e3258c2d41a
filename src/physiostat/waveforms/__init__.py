"""The waveforms area."""
