"""Mathematics with no physiology in it."""
