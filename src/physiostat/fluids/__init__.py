"""The fluids area."""
