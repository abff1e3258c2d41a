"""The risk area."""
