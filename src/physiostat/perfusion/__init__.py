"""The perfusion area."""
