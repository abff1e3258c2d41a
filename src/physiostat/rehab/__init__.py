"""The rehab area."""
